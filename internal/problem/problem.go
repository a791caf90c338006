// Package problem defines the errors that users are meant to read.
package problem

import (
	"cmp"
	"errors"
	"fmt"

	xpv2 "github.com/crossplane/crossplane/apis/v2/core/v2"
	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
)

// A Problem has a stable reason and a message that says what to do. The message
// ends up in conditions and events, so it has no secret in it and stays the
// same for as long as the cause does.
type Problem struct { //nolint:errname // It is passed as a fact more often than as an error.
	Reason  xpv2.ConditionReason
	Message string
}

// New returns a Problem with a formatted message.
func New(reason xpv2.ConditionReason, format string, args ...any) *Problem {
	return &Problem{Reason: reason, Message: fmt.Sprintf(format, args...)}
}

// From returns the Problem in err, or nil if there is none.
func From(err error) *Problem {
	p, _ := errors.AsType[*Problem](err)
	return p
}

func (p *Problem) Error() string { return p.Message }

// Is reports whether target says the same as p.
func (p *Problem) Is(target error) bool {
	other, ok := target.(*Problem)
	return ok && other != nil && *other == *p
}

// Has reports whether p is a problem with this reason. p may be nil.
func (p *Problem) Has(reason xpv2.ConditionReason) bool {
	return p != nil && p.Reason == reason
}

// Condition returns a condition that is false because of p, or true if p is nil.
func (p *Problem) Condition(t xpv2.ConditionType) xpv2.Condition {
	c := xpv2.Available()
	if p != nil {
		c = xpv2.Condition{Status: corev1.ConditionFalse, Reason: p.Reason, Message: p.Message, LastTransitionTime: metav1.Now()}
	}
	c.Type = t
	return c
}

// FromCondition returns nil if c is true, and otherwise why it is not. A
// condition that is missing belongs to a resource that is still being created.
func FromCondition(c xpv2.Condition) *Problem {
	if c.Status == corev1.ConditionTrue {
		return nil
	}
	return &Problem{Reason: cmp.Or(c.Reason, xpv2.ReasonCreating), Message: c.Message}
}
