package monitor

import (
	"reflect"
	"slices"
	"strings"

	"github.com/crossplane-contrib/provider-coder/internal/clients/coder"
	"github.com/crossplane-contrib/provider-coder/internal/wake"
)

// queryFor returns one query that answers every subscriber.
func queryFor(subscribers map[wake.Waker]*subscriber) coder.Query {
	var q coder.Query
	for _, s := range subscribers {
		q.AllOwners = q.AllOwners || s.request.Owner != ""
		q.Users = append(q.Users, s.request.User)
		for _, id := range s.request.IDs {
			// Nearly all rows are found by their names, which keeps the query small.
			if r := s.view.row(id); r == nil || s.request.Owner == "" || r.Owner() == "" || r.User == nil || !r.User.Own {
				q.IDs = append(q.IDs, id)
			}
		}
	}
	q.Users = coder.Set(q.Users)
	return q
}

// covers reports whether the subscriber's view also answers req.
func (s *subscriber) covers(req Request) bool {
	isNew := func(id string) bool { return !slices.Contains(s.request.IDs, id) && s.view.row(id) == nil }
	return req.Owner == s.request.Owner && req.User == s.request.User && !slices.ContainsFunc(req.IDs, isNew)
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

func (x index) viewFor(req Request) View {
	v := View{Identity: x.Identity, Skew: x.Skew, User: x.Accounts[strings.ToLower(req.User)]}
	for _, r := range x.byOwner[req.Owner] {
		v.Rows = append(v.Rows, *r)
	}
	for _, id := range req.IDs {
		if r := x.byID[id]; r != nil && v.row(id) == nil {
			v.Rows = append(v.Rows, *r)
		}
	}
	slices.SortFunc(v.Rows, byID)
	return v
}

// With returns the view after a mint.
func (v View) With(r coder.Row) View {
	v.Rows, v.User = append(slices.Clone(v.Rows), r), r.User
	slices.SortFunc(v.Rows, byID)
	return v
}

// Without returns the view after a revocation.
func (v View) Without(revoked func(coder.Row) bool) View {
	v.Rows = slices.DeleteFunc(slices.Clone(v.Rows), revoked)
	return v
}

func byID(a, b coder.Row) int { return strings.Compare(a.ID, b.ID) }

// row returns the row with this ID, if there is one. v may be nil.
func (v *View) row(id string) *coder.Row {
	if v == nil {
		return nil
	}
	if i := slices.IndexFunc(v.Rows, func(r coder.Row) bool { return r.ID == id }); i >= 0 {
		return &v.Rows[i]
	}
	return nil
}

func (v *View) equal(other View) bool {
	return v.Identity == other.Identity && reflect.DeepEqual(v.User, other.User) &&
		slices.EqualFunc(v.Rows, other.Rows, func(a, b coder.Row) bool { return reflect.DeepEqual(a, b) })
}
