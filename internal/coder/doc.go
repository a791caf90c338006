// Package coder has the plain types that the provider reasons about: tokens,
// their rows and users, grants, and connections to Coder's database.
//
// It does no I/O, and links neither a database driver nor a Kubernetes client.
package coder
