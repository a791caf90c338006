package problem

import (
	"slices"
	"testing"

	"github.com/google/go-cmp/cmp"
)

var (
	errOwed     = New(RevocationPending, "a key is owed")
	errDown     = New(Unreachable, "it is down")
	errReadOnly = New(ReadOnly, "it is read-only")
	errTemplate = New(InvalidTemplate, "the template is bad")
	errTooOften = New(RenewsTooOften, "it renews too often")
	errInUse    = New(InUse, "it is in use")
)

func TestWorstFirst(t *testing.T) {
	for name, tc := range map[string]struct{ in, want []*Problem }{
		"OnlyNil":          {[]*Problem{nil, nil}, nil},
		"AnOwedKeyIsFirst": {[]*Problem{errTemplate, nil, errDown, errOwed}, []*Problem{errOwed, errDown, errTemplate}},
		"MinorOnesAreLast": {[]*Problem{errTooOften, errInUse, errTemplate, errDown}, []*Problem{errDown, errTooOften, errInUse, errTemplate}},
		"EqualsKeepOrder":  {[]*Problem{errReadOnly, errDown}, []*Problem{errReadOnly, errDown}},
	} {
		in := slices.Clone(tc.in)
		if got := WorstFirst(in...); !slices.Equal(got, tc.want) {
			t.Errorf("%s: got %q, want %q", name, got, tc.want)
		}
		if !slices.Equal(in, tc.in) {
			t.Errorf("%s: the arguments are now %v, want them unchanged", name, in)
		}
	}
}

func TestJoin(t *testing.T) {
	quoting := New(RevocationPending, "cannot revoke: it is down")
	for name, tc := range map[string]struct {
		in   []*Problem
		want *Problem
	}{
		"None":       {nil, nil},
		"OnlyNil":    {[]*Problem{nil, nil}, nil},
		"One":        {[]*Problem{nil, errDown.WithCause(DatabaseDropped)}, errDown.WithCause(DatabaseDropped)},
		"WorstFirst": {[]*Problem{errTemplate, errDown, errOwed}, New(RevocationPending, "a key is owed; also, it is down; also, the template is bad")},
		"Twice":      {[]*Problem{errDown, errDown}, errDown},
		"Quoted":     {[]*Problem{errDown, quoting}, quoting},
		"ACauseOfAll": {
			[]*Problem{errDown.WithCause(AnotherResource), errTemplate.WithCause(AnotherResource)},
			New(Unreachable, "it is down; also, the template is bad").WithCause(AnotherResource),
		},
		"ACauseOfOne": {[]*Problem{errDown.WithCause(AnotherResource), errTemplate}, New(Unreachable, "it is down; also, the template is bad")},
	} {
		if diff := cmp.Diff(tc.want, Join(tc.in...)); diff != "" {
			t.Errorf("%s: -want +got:\n%s", name, diff)
		}
	}
}

func TestJoinChangesNoProblem(t *testing.T) {
	first := New(Unreachable, "it is down").WithCause(AnotherResource)
	want := *first
	if joined := Join(first, errTemplate); *first != want {
		t.Errorf("after joining it into %q, the first problem is %+v, want %+v", joined, *first, want)
	}
}
