// Package problem defines the errors that users are meant to read.
package problem

import (
	"errors"
	"fmt"
	"slices"
	"strings"
)

// A Reason names a kind of problem to users. To add one, declare it in apis/ and run
// `make generate`, which repeats it in this package. The API packages link a Kubernetes
// client, which code that only decides, such as the token plan, must not.
type Reason string

// Creating is Crossplane's own reason for a resource that is not ready yet.
const Creating = "Creating"

// A Cause tells problems apart where their reason does not, and the provider must act
// differently. Messages are for people: no code reads them. Most problems need no cause.
type Cause int

const (
	// DatabaseDropped is for a server that itself says that it has no such database.
	// A pooler that says so may only lack an entry, with the database still behind it.
	DatabaseDropped Cause = iota + 1
	// AnotherResource is for a problem that a resource only repeats.
	AnotherResource
	// IdentitySpent is for an identity token that has been traded before.
	IdentitySpent
	// IdentityMayBeSpent is for one of which the database may have forgotten that.
	IdentityMayBeSpent
)

// A Problem has a stable reason and a message that says what to do.
//
// The message ends up in conditions and events. So it must contain no secret,
// and must stay the same for as long as the cause does, or every reconcile
// would write a new status.
type Problem struct { //nolint:errname // It is passed as a fact more often than as an error.
	Reason  Reason
	Cause   Cause
	Message string
	// IsUnsteady is set if the message quotes an error whose words may change with every attempt.
	IsUnsteady bool
}

// maxMessageLength keeps a status writable, however much of a user's text a message quotes.
const maxMessageLength = 4096

// New returns a Problem with a formatted message.
func New(r Reason, format string, args ...any) *Problem {
	return &Problem{Reason: r, Message: Shorten(fmt.Sprintf(format, args...), maxMessageLength)}
}

// Shorten cuts the middle out of a text of more than limit bytes. A message starts with
// what is wrong, and ends with what to do.
func Shorten(text string, limit int) string {
	const gap = " ... "
	if len(text) <= limit {
		return text
	}
	half := (limit - len(gap)) / 2
	return strings.ToValidUTF8(text[:half]+gap+text[len(text)-half:], "")
}

// From returns the Problem in err, or nil if there is none.
func From(err error) *Problem {
	p, _ := errors.AsType[*Problem](err)
	return p
}

func (p *Problem) Error() string { return p.Message }

// Has reports whether p is a problem with one of these reasons. p may be nil.
func (p *Problem) Has(reasons ...Reason) bool {
	return p != nil && slices.Contains(reasons, p.Reason)
}

// Unless returns p, or nil if it has one of these reasons. p may be nil.
func (p *Problem) Unless(reasons ...Reason) *Problem {
	if p.Has(reasons...) {
		return nil
	}
	return p
}

// Of returns p as the problem of another resource than the one that reports it. p may be nil.
func (p *Problem) Of(kind, name string) *Problem {
	if p == nil {
		return nil
	}
	return New(p.Reason, "%s %q: %s", kind, name, p.Message).WithCause(AnotherResource)
}

// WithCause returns a copy of p that has a cause.
func (p *Problem) WithCause(cause Cause) *Problem {
	return &Problem{Reason: p.Reason, Cause: cause, Message: p.Message, IsUnsteady: p.IsUnsteady}
}

// HasCause reports whether p is a problem with this cause. p may be nil.
func (p *Problem) HasCause(cause Cause) bool { return p != nil && p.Cause == cause }

// Join returns one problem that has the reason of the worst, and the messages of all. So a worse
// problem is never hidden by a lesser one. Any may be nil, and the result is nil if all are.
func Join(problems ...*Problem) *Problem {
	problems = WorstFirst(problems...)
	if len(problems) == 0 {
		return nil
	}
	joined := *problems[0]
	for _, p := range problems[1:] {
		// A problem often quotes the one that caused it.
		if !strings.Contains(joined.Message, p.Message) {
			joined.Message += "; also, " + p.Message
		}
		joined.IsUnsteady = joined.IsUnsteady || p.IsUnsteady
		if p.Cause != joined.Cause {
			joined.Cause = 0
		}
	}
	joined.Message = Shorten(joined.Message, maxMessageLength)
	return &joined
}

// IsMinor reports whether p fails no request by itself, and keeps no key valid. p may be nil.
func (p *Problem) IsMinor() bool { return p.Has(RenewsTooOften, InvalidTemplate, InUse) }

// WorstFirst sorts problems, and leaves out those that are nil. A key that is valid and should
// not be comes first, and a minor problem last. Otherwise the order stays.
func WorstFirst(problems ...*Problem) []*Problem {
	rank := func(p *Problem) int {
		switch {
		case p.Has(RevocationPending):
			return 0
		case p.IsMinor():
			return 2
		}
		return 1
	}
	problems = slices.DeleteFunc(slices.Clone(problems), func(p *Problem) bool { return p == nil })
	slices.SortStableFunc(problems, func(a, b *Problem) int { return rank(a) - rank(b) })
	return problems
}
