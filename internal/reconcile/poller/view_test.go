package poller

import (
	"testing"
	"time"

	"github.com/crossplane-contrib/provider-coder/internal/coder"
	"github.com/crossplane-contrib/provider-coder/internal/reconcile/wake"
)

// listingOfAllKinds has a token 1 and a session 2 of our user, a session 3 of one that has
// been renamed, a person's key 4, and a key 5 of a deleted user.
func listingOfAllKinds() coder.Listing {
	ours := &coder.Account{ID: "b", CreatedAs: "operator", User: coder.User{Name: "operator"}}
	renamed := &coder.Account{ID: "a", CreatedAs: "first", User: coder.User{Name: "renamed"}}
	person := &coder.Account{ID: "c", User: coder.User{Name: "alice"}}
	token := rowOf("a", "1")
	token.User = ours
	return coder.Listing{
		Rows:     []coder.Row{token, {ID: "5"}, {ID: "4", User: person}, {ID: "3", User: renamed}, {ID: "2", User: ours}},
		Accounts: map[string]*coder.Account{"operator": ours, "renamed": renamed, "alice": person},
	}
}

func TestWhatEachRequestSees(t *testing.T) {
	for name, tc := range map[string]struct {
		request        Request
		rows, accounts []string
	}{
		"AllKeys":        {Request{AllKeys: true}, []string{"1", "2", "3"}, []string{"renamed", "operator"}},
		"AllKeysAndAnID": {Request{AllKeys: true, IDs: []string{"4", "absent"}}, []string{"1", "2", "3", "4"}, []string{"renamed", "operator"}},
		"AnOwner":        {Request{Owner: "a"}, []string{"1"}, nil},
		"OtherUsers":     {Request{Owner: "b", OtherUsers: []string{"first", "renamed", "alice"}}, nil, []string{"renamed"}},
	} {
		t.Run(name, func(t *testing.T) {
			withRig(t, func(r *rig) {
				r.listing = listingOfAllKinds()
				// Another subscriber is why the listing has the person's key.
				r.get("observer", Request{IDs: []string{"4", "5"}})
				for _, when := range []string{"from its own query", "from a poll"} {
					v := r.get("subscriber", tc.request)
					var accounts []string
					for _, a := range v.Accounts {
						accounts = append(accounts, a.Name)
					}
					expect(r, "the rows "+when, idsIn(v), tc.rows)
					expect(r, "the accounts "+when, accounts, tc.accounts)
					r.pass(2 * Interval)
				}
			})
		})
	}
}

func TestOtherKeysAreListedOnlyForAllKeys(t *testing.T) {
	withRig(t, func(r *rig) {
		subscribers := map[wake.Waker]*subscriber{r.waker("token"): {request: Request{Owner: "a"}}}
		expect(r, "the query for a token", queryFor(subscribers), coder.Query{AllOwners: true, Users: []string{""}})
		subscribers = map[wake.Waker]*subscriber{r.waker("config"): {request: Request{AllKeys: true, IDs: []string{"4"}}}}
		expect(r, "the query for a config", queryFor(subscribers), coder.Query{AllOwners: true, OtherKeys: true, IDs: []string{"4"}, Users: []string{""}})
	})
}

func TestAllKeysIsNoReasonToPollOften(t *testing.T) {
	withRig(t, func(r *rig) {
		r.get("config", Request{AllKeys: true, IDs: []string{"4"}})
		calls, _ := r.pass(80 * time.Second)
		expect(r, "seconds of the listings", calls, []int{0, 35, 70})
	})
}

func TestWhoIsWokenByAChangeOfAKey(t *testing.T) {
	configs := []string{"config", "lister", "second"}
	for name, tc := range map[string]struct {
		edit  func(*coder.Listing)
		woken []string
	}{
		"Nothing":           {func(*coder.Listing) {}, nil},
		"ATokenIsUsed":      {func(l *coder.Listing) { l.Rows[0].LastUsedAt = time.Now() }, append(configs, "token")},
		"ASessionEnds":      {func(l *coder.Listing) { l.Rows = l.Rows[:4] }, configs},
		"ATokenEnds":        {func(l *coder.Listing) { l.Rows = l.Rows[1:] }, append(configs, "token")},
		"APersonsKeyIsUsed": {func(l *coder.Listing) { l.Rows[2].LastUsedAt = time.Now() }, []string{"lister"}},
	} {
		t.Run(name, func(t *testing.T) {
			withRig(t, func(r *rig) {
				r.listing = listingOfAllKinds()
				r.get("token", Request{Owner: "a"})
				r.get("config", Request{AllKeys: true})
				r.get("second", Request{AllKeys: true})
				r.get("lister", Request{AllKeys: true, IDs: []string{"4"}})
				r.pass(0)
				_, woken := r.pass(Interval)
				expect(r, "woken by the first poll for all", woken, nil)

				r.change(func() {
					r.listing = listingOfAllKinds()
					tc.edit(&r.listing)
				})
				_, woken = r.pass(Interval)
				expect(r, "woken by the change", woken, tc.woken)
				_, woken = r.pass(Interval)
				expect(r, "woken after that", woken, nil)
			})
		})
	}
}

func TestASubscriberThatComesToAskForAllKeysGetsThemAtOnce(t *testing.T) {
	withRig(t, func(r *rig) {
		r.listing = listingOfAllKinds()
		expect(r, "the rows for the identity alone", idsIn(r.get("config", Request{})), nil)
		expect(r, "the rows for all keys", idsIn(r.get("config", Request{AllKeys: true})), []string{"1", "2", "3"})
	})
}
