// Package problem defines the errors that users are meant to read.
package problem

import (
	"errors"
	"fmt"
	"slices"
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
}

// New returns a Problem with a formatted message.
func New(r Reason, format string, args ...any) *Problem {
	return &Problem{Reason: r, Message: fmt.Sprintf(format, args...)}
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
	return &Problem{Reason: p.Reason, Cause: cause, Message: p.Message}
}

// HasCause reports whether p is a problem with this cause. p may be nil.
func (p *Problem) HasCause(cause Cause) bool { return p != nil && p.Cause == cause }
