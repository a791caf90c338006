package poller

import (
	"reflect"
	"slices"
	"strings"

	"github.com/crossplane-contrib/provider-coder/internal/coder"
	"github.com/crossplane-contrib/provider-coder/internal/reconcile/wake"
)

// queryFor returns one query that answers every subscriber.
func queryFor(subscribers map[wake.Waker]*subscriber) coder.Query {
	var q coder.Query
	for _, s := range subscribers {
		q.AllOwners = q.AllOwners || s.request.Owner != "" || s.request.AllKeys
		q.OtherKeys = q.OtherKeys || s.request.AllKeys
		q.Users = append(q.Users, s.request.User)
		for _, id := range s.request.IDs {
			if s.request.Owner == "" || !foundByName(s.view.Row(id)) {
				q.IDs = append(q.IDs, id)
			}
		}
	}
	q.Users = coder.SortedSet(q.Users)
	return q
}

// foundByName reports whether a query for all owners finds a row without being
// given its ID. That is true of nearly all rows, which keeps the query small.
func foundByName(r *coder.Row) bool {
	return r != nil && r.Owner() != "" && r.User != nil && r.User.IsUnderItsOwnName()
}

// covers reports whether the subscriber's view also answers req.
func (s *subscriber) covers(req Request) bool {
	isNew := func(id string) bool { return !slices.Contains(s.request.IDs, id) && s.view.Row(id) == nil }
	asksTheSame := req.Owner == s.request.Owner && req.User == s.request.User && req.AllKeys == s.request.AllKeys && slices.Equal(req.OtherUsers, s.request.OtherUsers)
	return asksTheSame && !slices.ContainsFunc(req.IDs, isNew)
}

// An index finds the rows of one subscriber in a listing for all.
type index struct {
	coder.Listing

	byID    map[string]*coder.Row
	byOwner map[string][]*coder.Row
}

func indexed(l coder.Listing) index {
	x := index{Listing: l, byID: make(map[string]*coder.Row, len(l.Rows)), byOwner: make(map[string][]*coder.Row, len(l.Rows))}
	for i := range l.Rows {
		r := &l.Rows[i]
		x.byID[r.ID] = r
		if owner := r.Owner(); owner != "" {
			x.byOwner[owner] = append(x.byOwner[owner], r)
		}
	}
	return x
}

func (x index) viewFor(req Request) coder.View {
	if req.AllKeys {
		return x.viewOfAllKeys(req.IDs)
	}
	v := coder.View{Identity: x.Identity, Skew: x.Skew, User: x.Accounts[strings.ToLower(req.User)]}
	if v.User == nil || !v.User.IsUnderItsOwnName() {
		// The user may have been renamed.
		req.OtherUsers = append(slices.Clone(req.OtherUsers), req.User)
	}
	for _, name := range req.OtherUsers {
		if a := x.AccountCreatedAs(name); a != nil {
			v.Accounts = append(v.Accounts, a)
		}
	}
	sortAccounts(v.Accounts)
	for _, r := range x.byOwner[req.Owner] {
		v.Rows = append(v.Rows, *r)
	}
	for _, id := range req.IDs {
		if r := x.byID[id]; r != nil && v.Row(id) == nil {
			v.Rows = append(v.Rows, *r)
		}
	}
	coder.SortRows(v.Rows)
	return v
}

// viewOfAllKeys has the rows of the provider's users, and those with some IDs. The listing
// may have rows of other people that only another subscriber asked for.
func (x index) viewOfAllKeys(ids []string) coder.View {
	v := coder.View{Identity: x.Identity, Skew: x.Skew}
	for _, r := range x.Rows {
		if r.IsOfOurUser() || slices.Contains(ids, r.ID) {
			v.Rows = append(v.Rows, r)
		}
	}
	coder.SortRows(v.Rows)
	for _, a := range x.Accounts {
		if a.CreatedAs != "" {
			v.Accounts = append(v.Accounts, a)
		}
	}
	sortAccounts(v.Accounts)
	return v
}

func sortAccounts(accounts []*coder.Account) {
	slices.SortFunc(accounts, func(a, b *coder.Account) int { return strings.Compare(a.ID, b.ID) })
}

func sameView(v, other coder.View) bool {
	return v.Identity == other.Identity && reflect.DeepEqual(v.User, other.User) && reflect.DeepEqual(v.Accounts, other.Accounts) &&
		slices.EqualFunc(v.Rows, other.Rows, func(a, b coder.Row) bool { return reflect.DeepEqual(a, b) })
}
