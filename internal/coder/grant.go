package coder

import "slices"

// A Grant lets namespaces have tokens.
type Grant struct {
	// Namespaces may include "*", which stands for all.
	Namespaces []string
	// User is the only user that the tokens may be for. Nil allows any user.
	User *User
}

// Grants are all the grants of one config.
type Grants []Grant

// For returns the grants that apply to a namespace.
func (grants Grants) For(namespace string) Grants {
	return slices.DeleteFunc(slices.Clone(grants), func(g Grant) bool {
		return !slices.Contains(g.Namespaces, namespace) && !slices.Contains(g.Namespaces, "*")
	})
}

// Allow reports whether a namespace may have tokens of a user.
func (grants Grants) Allow(namespace string, user User) bool {
	return slices.ContainsFunc(grants.For(namespace), func(g Grant) bool { return g.User == nil || g.User.Equal(user) })
}

// AllowAnyUser reports whether a namespace may have tokens of every user.
func (grants Grants) AllowAnyUser(namespace string) bool {
	return slices.ContainsFunc(grants.For(namespace), func(g Grant) bool { return g.User == nil })
}
