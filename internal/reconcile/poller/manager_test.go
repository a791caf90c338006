package poller

import (
	"context"
	"testing"
	"time"

	"github.com/google/go-cmp/cmp"

	coderdb "github.com/crossplane-contrib/provider-coder/internal/clients/coder"
	"github.com/crossplane-contrib/provider-coder/internal/coder"
	"github.com/crossplane-contrib/provider-coder/internal/problem"
	"github.com/crossplane-contrib/provider-coder/internal/reconcile/backoff"
)

func expect[T any](r *rig, what string, got, want T) {
	r.t.Helper()
	if diff := cmp.Diff(want, got); diff != "" {
		r.t.Errorf("%s: -want +got:\n%s", what, diff)
	}
}

func TestOnePollServesAllAndWakesOnlyTheChanged(t *testing.T) {
	withRig(t, func(r *rig) {
		r.listing.Rows = []coder.Row{rowOf("a", "1"), rowOf("b", "2"), {ID: "3", Name: "adopted"}}
		a, b := Request{Owner: "a"}, Request{Owner: "b", IDs: []string{"3"}}
		expect(r, "a's rows", idsIn(r.get("a", a)), []string{"1"})
		expect(r, "b's rows", idsIn(r.get("b", b)), []string{"2", "3"})
		r.pass(0)

		r.get("a", a)
		calls, woken := r.pass(2 * Interval)
		expect(r, "idle listings", calls, []int{3, 6})
		expect(r, "woken while idle", woken, nil)

		r.change(func() { r.listing.Rows = r.listing.Rows[:2] })
		_, woken = r.pass(Interval)
		expect(r, "woken by a lost row", woken, []string{"b"})
		expect(r, "b's rows", idsIn(r.get("b", b)), []string{"2"})

		r.Unsubscribe(r.waker("a"))
		r.Unsubscribe(r.waker("b"))
		calls, _ = r.pass(time.Hour)
		expect(r, "listings for nobody", calls, nil)
		expect(r, "what is remembered", len(r.pollers)+len(r.subscriptions), 0)
	})
}

func TestPollSchedule(t *testing.T) {
	cases := map[string]struct {
		down    bool
		missing string
		backoff backoff.Policy
		span    time.Duration
		want    []int
	}{
		"OnlyAConfig":      {span: 80 * time.Second, want: []int{0, 35, 70}},
		"AwaitingGrant":    {missing: "DELETE ON api_keys", span: 7 * time.Second, want: []int{0, 3, 6}},
		"DefaultBackoff":   {down: true, span: 40 * time.Second, want: []int{0, 1, 3, 7, 15, 25, 35}},
		"Policy":           {down: true, backoff: backoff.Policy{First: 20 * time.Second, Max: time.Minute}, span: 3 * time.Minute, want: []int{0, 20, 60, 120, 180}},
		"BaseAboveDefault": {down: true, backoff: backoff.Policy{First: time.Minute}, span: 2 * time.Minute, want: []int{0, 60, 120}},
	}
	for name, tc := range cases {
		t.Run(name, func(t *testing.T) {
			withRig(t, func(r *rig) {
				r.down, r.listing.MissingPrivileges = tc.down, tc.missing
				r.get("config", Request{Backoff: tc.backoff})
				calls, _ := r.pass(tc.span)
				expect(r, "seconds of the listings", calls, tc.want)
			})
		})
	}
}

func TestFailureAndRecoveryEachWakeOnce(t *testing.T) {
	withRig(t, func(r *rig) {
		req := Request{Owner: "a", Fresh: true}
		r.get("a", req)
		r.pass(0)
		r.change(func() { r.down = true })
		_, woken := r.pass(Interval)
		expect(r, "woken by the failure", woken, []string{"a"})

		expect(r, "the problem", r.get("a", req).Problem, errDown)
		calls, _ := r.pass(0)
		expect(r, "listings for a get from a failing database", calls, nil)
		_, woken = r.pass(time.Hour)
		expect(r, "woken by the same failure", woken, nil)

		r.change(func() { r.down = false })
		_, woken = r.pass(10 * time.Second)
		expect(r, "woken by the recovery", woken, []string{"a"})
		expect(r, "the problem", r.get("a", req).Problem, nil)
	})
}

func TestHangingDatabaseCostsOneShortWait(t *testing.T) {
	withRig(t, func(r *rig) {
		r.delays = map[string]time.Duration{"hangs": coderdb.Timeout}
		for _, name := range []string{"a", "b", "c"} {
			v := r.get(name, Request{Connection: coder.Connection{Database: "hangs"}, Owner: name, Fresh: true})
			expect(r, "still connecting", v.Problem.Has(problem.Connecting), true)
		}
		expect(r, "the other database's problem", r.get("other", Request{}).Problem, nil)
		expect(r, "the wait of all four", time.Since(r.start), firstAnswerWait)
		_, woken := r.pass(coderdb.Timeout)
		expect(r, "woken by the answer", woken, []string{"a", "b", "c", "other"})
	})
}

func TestSlowPollDoesNotUndoAMint(t *testing.T) {
	withRig(t, func(r *rig) {
		req := Request{Owner: "a"}
		v := r.get("a", req)
		r.change(func() { r.delays = map[string]time.Duration{"": 2 * time.Second} })
		r.pass(Interval + time.Second)
		r.Update(r.waker("a"), req.Connection, v.WithRow(rowOf("a", "1"), req.User))
		r.pass(2 * time.Second)
		expect(r, "rows", idsIn(r.get("a", req)), []string{"1"})
	})
}

func TestCallerOutOfTimeDoesNotFailOthers(t *testing.T) {
	withRig(t, func(r *rig) {
		r.get("a", Request{Owner: "a"})
		r.change(func() { r.delays = map[string]time.Duration{"": time.Second} })
		ctx, cancel := context.WithCancel(r.t.Context())
		cancel()
		expect(r, "b's problem", r.Get(ctx, r.waker("b"), Request{Owner: "b"}).Problem, errDown)
		expect(r, "a's problem", r.get("a", Request{Owner: "a"}).Problem, nil)
	})
}

func TestOtherCredentialsGetNoCachedAnswer(t *testing.T) {
	withRig(t, func(r *rig) {
		r.get("a", Request{Connection: coder.Connection{Password: []byte("right")}})
		r.change(func() { r.down = true })
		expect(r, "the problem", r.get("b", Request{Connection: coder.Connection{Password: []byte("wrong")}}).Problem, errDown)
	})
}

// A resource that was told "connecting" is woken once, by the first poll. If its next
// reconcile were told the same, nothing would wake it again.
func TestTheFirstAnswerIsThereWhenItWakesAResource(t *testing.T) {
	for name, down := range map[string]bool{"Rows": false, "Failure": true} {
		t.Run(name, func(t *testing.T) {
			withRig(t, func(r *rig) {
				r.down, r.delays = down, map[string]time.Duration{"": 2 * firstAnswerWait}
				expect(r, "still connecting", r.get("a", Request{Owner: "a"}).Problem.Has(problem.Connecting), true)

				answered := r.pollers[coder.Connection{}.Key()].answered
				var answeredAtWake []bool
				r.change(func() {
					r.onWake = func() {
						select {
						case <-answered:
							answeredAtWake = append(answeredAtWake, true)
						default:
							answeredAtWake = append(answeredAtWake, false)
						}
					}
				})
				r.pass(firstAnswerWait)
				expect(r, "whether the answer was there at each wake", answeredAtWake, []bool{true})
			})
		})
	}
}
