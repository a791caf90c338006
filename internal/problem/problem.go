// Package problem defines the errors that users are meant to read.
package problem

import (
	"errors"
	"fmt"
)

// A Reason names a kind of problem. Package reason lists them.
type Reason string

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

// Is reports whether target has the same reason and message as p.
func (p *Problem) Is(target error) bool {
	other, ok := target.(*Problem)
	return ok && other != nil && *other == *p
}

// Has reports whether p is a problem with this reason. p may be nil.
func (p *Problem) Has(r Reason) bool {
	return p != nil && p.Reason == r
}
