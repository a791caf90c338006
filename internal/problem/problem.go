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

// A Problem has a stable reason and a message that says what to do.
//
// The message ends up in conditions and events. So it must contain no secret,
// and must stay the same for as long as the cause does, or every reconcile
// would write a new status.
type Problem struct { //nolint:errname // It is passed as a fact more often than as an error.
	Reason  Reason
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

// Is reports whether target has the same reason and message as p. p may be nil.
func (p *Problem) Is(target error) bool {
	other, ok := target.(*Problem)
	return ok && p != nil && other != nil && *other == *p
}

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
	return New(p.Reason, "%s %q: %s", kind, name, p.Message)
}

// IsOf reports whether p came from Of with this kind. p may be nil.
func (p *Problem) IsOf(kind string) bool {
	return p != nil && strings.HasPrefix(p.Message, kind+` "`) && strings.Contains(p.Message, `": `)
}
