package coder

import (
	"slices"
	"strings"
	"time"
)

// A Grant lets namespaces have tokens.
type Grant struct {
	// Namespaces may include "*", which stands for all.
	Namespaces []string
	// User is the only user that the tokens may be for. Nil allows any user.
	User *User
	// MaxDuration is the longest that a new token may live. Zero is no limit.
	MaxDuration time.Duration
	// Exchange is set if the grant is for TokenExchanges too.
	Exchange bool
}

// Grants are all the grants of one config.
type Grants []Grant

// For returns the grants that apply to a namespace.
func (grants Grants) For(namespace string) Grants {
	return slices.DeleteFunc(slices.Clone(grants), func(g Grant) bool {
		return !slices.Contains(g.Namespaces, namespace) && !slices.Contains(g.Namespaces, "*")
	})
}

// ForExchanges returns the grants that a TokenExchange can go by.
func (grants Grants) ForExchanges() Grants {
	return slices.DeleteFunc(slices.Clone(grants), func(g Grant) bool { return !g.Exchange })
}

// Allow reports whether a namespace may have tokens of a user.
func (grants Grants) Allow(namespace string, user User) bool {
	return len(grants.allowing(namespace, user)) > 0
}

func (grants Grants) allowing(namespace string, user User) Grants {
	return slices.DeleteFunc(grants.For(namespace), func(g Grant) bool { return g.User != nil && !g.User.Equal(user) })
}

// Keep reports whether a namespace may keep a token that it has. One that follows its grant stays
// through an edit of the roles, which changes the user instead.
func (grants Grants) Keep(namespace string, user User) bool {
	return len(grants.keeping(namespace, user)) > 0
}

func (grants Grants) keeping(namespace string, user User) Grants {
	if exact := grants.allowing(namespace, user); len(exact) > 0 || !user.FollowsGrant {
		return exact
	}
	return slices.DeleteFunc(grants.For(namespace), func(g Grant) bool { return !g.User.IsSameAccount(user) })
}

// Supply returns the users that a token without roles could have, each once. name is the one in
// its spec, or "". A token keeps the user that it had for as long as a grant names that.
func (grants Grants) Supply(namespace, name string, had User) []User {
	var users []User
	for _, g := range grants.For(namespace) {
		if g.User != nil && (name == "" || strings.EqualFold(g.User.Name, name)) && !slices.ContainsFunc(users, g.User.Equal) {
			user := *g.User
			user.FollowsGrant = true
			users = append(users, user)
		}
	}
	for _, isKept := range []func(User) bool{had.Equal, had.IsSameAccount} {
		if slices.ContainsFunc(users, isKept) {
			return slices.DeleteFunc(users, func(u User) bool { return !isKept(u) })
		}
	}
	return users
}

// MaxDuration returns the longest life that any grant allows for such a token. It is
// zero if one of them sets no limit.
func (grants Grants) MaxDuration(namespace string, user User) time.Duration {
	var longest time.Duration
	for _, g := range grants.keeping(namespace, user) {
		if g.MaxDuration == 0 {
			return 0
		}
		longest = max(longest, g.MaxDuration)
	}
	return longest
}

// AllowName reports whether a namespace may have tokens of the user of this name, with some roles or other.
func (grants Grants) AllowName(namespace, name string) bool {
	return grants.AllowAnyUser(namespace) || grants.For(namespace).Name(name)
}

// Name reports whether any grant, for any namespace, names a user.
func (grants Grants) Name(name string) bool {
	return slices.ContainsFunc(grants, func(g Grant) bool { return g.User != nil && strings.EqualFold(g.User.Name, name) })
}

// Cover reports whether some grant allows a namespace all the roles and organizations that an account has.
func (grants Grants) Cover(namespace string, a *Account) bool {
	return grants.AllowAnyUser(namespace) || slices.ContainsFunc(grants.For(namespace).naming(a), a.isWithin)
}

// Limit returns what a grant allows an account, if some name it and none of those allows all that it has.
func (grants Grants) Limit(a *Account) (allowed User, isBeyond bool) {
	named := grants.naming(a)
	if len(named) == 0 || slices.ContainsFunc(named, a.isWithin) {
		return User{}, false
	}
	return named[0], true
}

func (grants Grants) naming(a *Account) []User {
	var users []User
	for _, g := range grants {
		if g.User != nil && strings.EqualFold(g.User.Name, a.CreatedAs) {
			users = append(users, *g.User)
		}
	}
	return users
}

// AllowAnyUser reports whether a namespace may have tokens of every user.
func (grants Grants) AllowAnyUser(namespace string) bool {
	return slices.ContainsFunc(grants.For(namespace), func(g Grant) bool { return g.User == nil })
}
