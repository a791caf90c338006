package coder

import (
	"fmt"
	"slices"
	"strings"
	"time"

	"github.com/crossplane-contrib/provider-coder/internal/problem"
)

// Identity is what a database says about itself.
type Identity struct {
	DeploymentID  string
	SchemaVersion int64
	// LoadID changes whenever a dump is loaded, with its schema or without.
	LoadID string
	// StartedAt is when the server started. Restoring a backup of its files changes only this.
	StartedAt time.Time
	// MissingPrivileges lists the documented privileges that the role lacks.
	MissingPrivileges string
	// NoAuditEntries says why the provider's changes do not reach Coder's audit log, if so.
	NoAuditEntries string
	// ReadOnly is set if someone has told the database to refuse writes.
	ReadOnly bool
	// Authority has the certificates of a large CA bundle that vouch for the server,
	// in PEM form. It is empty for any other connection.
	Authority string
}

// CopyID tells copies of the database apart. It changes with a restore from a dump or from a backup of files, and also when the server restarts.
func (id Identity) CopyID() string { return fmt.Sprintf("%s@%d", id.LoadID, id.StartedAt.Unix()) }

// CheckDeployment returns a problem unless the database belongs to the wanted
// Coder deployment. An empty deploymentID accepts any.
func (id Identity) CheckDeployment(deploymentID string, at Connection) *problem.Problem {
	if deploymentID == "" || id.DeploymentID == deploymentID {
		return nil
	}
	return problem.New(problem.DeploymentMismatch,
		"the database at %s belongs to Coder deployment %s, but this token is for %s; point the config at the original database, or create another OperatorToken",
		at, id.DeploymentID, deploymentID)
}

// CheckPrivileges returns a problem if the role lacks a documented privilege.
func (id Identity) CheckPrivileges() *problem.Problem {
	if id.MissingPrivileges == "" {
		return nil
	}
	return problem.New(problem.MissingPrivilege, "the database role lacks privileges; grant it %s", id.MissingPrivileges)
}

// CheckWritable returns a problem if the database is set read-only.
func (id Identity) CheckWritable(at Connection) *problem.Problem {
	if !id.ReadOnly {
		return nil
	}
	return problem.New(problem.ReadOnly, "the database at %s is set read-only, so nothing is minted or revoked there; turn default_transaction_read_only off", at)
}

// A View is the part of one database that one resource is interested in. Views
// are shared, so nobody may change what a View points to.
type View struct {
	Identity

	// Problem is set if the database could not be read. Only Skew is known then.
	Problem *problem.Problem
	// Skew is how far the database's clock was last seen to be ahead of the provider's.
	Skew time.Duration
	// Rows are in order of ID.
	Rows []Row
	// User is the account with the name in the resource's spec, or nil.
	User *Account
	// Accounts are further accounts of the provider's that were asked for, in order of ID. The
	// one that it created under the name in the spec is among them if that has been renamed.
	Accounts []*Account
}

// AccountCreatedAs returns the view's account that the provider created under a name, or nil.
func (v View) AccountCreatedAs(name string) *Account {
	for _, a := range append([]*Account{v.User}, v.Accounts...) {
		if a != nil && a.CreatedAs != "" && strings.EqualFold(a.CreatedAs, name) {
			return a
		}
	}
	return nil
}

// Row returns the row with this ID, or nil. v may be nil.
func (v *View) Row(id string) *Row {
	if v == nil {
		return nil
	}
	if i := slices.IndexFunc(v.Rows, func(r Row) bool { return r.ID == id }); i >= 0 {
		return &v.Rows[i]
	}
	return nil
}

// WithRow returns the view after a token has been minted, which leaves the user's other keys as they were.
// userInSpec is the name that the view was asked about. While an edit is put aside, the token is another user's.
func (v View) WithRow(r Row, userInSpec string) View {
	if v.User != nil && r.User != nil && v.User.ID == r.User.ID {
		account := *r.User
		account.OtherKeys, account.OldestOtherKey = v.User.OtherKeys, v.User.OldestOtherKey
		r.User = &account
	}
	v.Rows = append(slices.Clone(v.Rows), r)
	SortRows(v.Rows)
	if r.User != nil && strings.EqualFold(r.User.Name, userInSpec) {
		v.User = r.User
	}
	return v
}

// WithUser returns the view after an account has changed.
func (v View) WithUser(a *Account) View {
	updated := func(old *Account) *Account {
		if old != nil && old.ID == a.ID {
			return a
		}
		return old
	}
	v.User = updated(v.User)
	v.Rows, v.Accounts = slices.Clone(v.Rows), slices.Clone(v.Accounts)
	for i, row := range v.Rows {
		v.Rows[i].User = updated(row.User)
	}
	for i, old := range v.Accounts {
		v.Accounts[i] = updated(old)
	}
	return v
}

// WithoutRows returns the view after some rows have been deleted.
func (v View) WithoutRows(deleted []Row) View {
	isDeleted := make(map[string]bool, len(deleted))
	for _, r := range deleted {
		isDeleted[r.ID] = true
	}
	v.Rows = slices.DeleteFunc(slices.Clone(v.Rows), func(r Row) bool { return isDeleted[r.ID] })
	return v
}

// SortRows puts rows in the order that a View has them in.
func SortRows(rows []Row) {
	slices.SortFunc(rows, func(a, b Row) int { return strings.Compare(a.ID, b.ID) })
}
