package keys

import (
	"slices"

	"github.com/crossplane-contrib/provider-coder/internal/coder"
	"github.com/crossplane-contrib/provider-coder/internal/record"
)

// A State is the reason why a key is valid. Each key of the provider's users has exactly one.
type State string

const (
	// Wanted is a token that a resource has as current, in its overlap or held, or that a TokenExchange has issued.
	Wanted State = "Wanted"
	// Kept is a token that the user chose to leave.
	Kept State = "Kept"
	// Owed should be revoked.
	Owed State = "Owed"
	// Unmanaged is named like ours, and nothing in this cluster knows it.
	Unmanaged State = "Unmanaged"
	// Other is a session, a workspace's key, or a token that the user made.
	Other State = "Other"
)

// Knowledge is what this cluster knows of one row.
type Knowledge struct {
	// IsListed is set if the config's revokeKeys has, or had, the row's ID.
	IsListed bool
	// Memories are the ledger's entries for the row's ID, and for the resource that minted it.
	Memories []record.Memory
	// Owner is the resource that minted or adopted the row. It is nil if neither that nor its record is here.
	Owner *Owner
	// IsForgotten is set if the owner has revoked the token, and has dropped it from its record since.
	IsForgotten bool
}

// An Owner is the resource that has the authority over a row.
type Owner struct {
	// Record has only the resource's identity if the record is not saved.
	Record   record.Record
	Standing Standing
	Exists   bool
	// Overlooks is set if the resource has had the time to list the token in its status, and does not.
	Overlooks bool
	// Grants has the grants of the record's grantors.
	Grants map[string]coder.Grants
}

// A Finding is the state of one key.
type Finding struct {
	State State
	// Cause is set if any config that sees the key is to revoke it.
	Cause record.Cause
	// Resource is the one that has or had the key. It is zero if none is known.
	Resource record.Resource
	// IsShown is set if that resource exists, and shows the key itself.
	IsShown bool
	// IsRemembered is set if the ledger says that the key was revoked.
	IsRemembered bool
}

// Classify returns the state of a valid key of one of the provider's users.
func Classify(row coder.Row, k Knowledge) Finding {
	f := Finding{State: Unmanaged}
	if row.Owner() == "" {
		f.State = Other
	}
	if i := slices.IndexFunc(k.Memories, func(m record.Memory) bool { return m.IsAbout(row) }); i >= 0 {
		f = Finding{State: Kept, Resource: k.Memories[i].Resource}
	}
	if k.Owner != nil {
		f = k.Owner.classify(row)
	}

	f.IsRemembered = record.IsRevoked(row, k.Memories)
	switch {
	case k.IsListed:
		f.State, f.Cause = Owed, record.CauseRevokeKeys
	case f.IsRemembered, k.IsForgotten:
		f.State, f.Cause = Owed, record.CauseReturned
	}
	return f
}

// Outranks reports whether an owner has the authority over a token that another one has too.
func (o Owner) Outranks(other Owner, id string) bool {
	mine, theirs := o.Record.Token(id), other.Record.Token(id)
	switch {
	case o.Exists != other.Exists, mine == nil, theirs == nil:
		return o.Exists
	case mine.Adopted != theirs.Adopted:
		return mine.Adopted
	}
	return mine.AdoptedAt.After(theirs.AdoptedAt)
}

// AllowsRolesOf reports whether this cluster has a token for exactly this user, or is about to
// revoke it. A restore brings back revoked tokens together with old roles.
func (k Knowledge) AllowsRolesOf(row coder.Row, user coder.User) bool {
	state := Classify(row, k).State
	if k.Owner == nil || state == Unmanaged {
		return state == Owed
	}
	entry := k.Owner.Record.EntryOf(row)
	// A team that has lost its grant must gain nothing, not even for a moment.
	if entry != nil && IsGrantWithdrawn(k.Owner.Record.Namespace, *entry, k.Owner.Grants) {
		return false
	}
	if state == Owed {
		return true
	}
	// A cached record also lacks a token that has just been minted. That one is later than all that the record has had.
	isDropped := entry == nil && k.Owner.Record.SecretUID != "" && row.Series() == "" && !row.CreatedAt.After(k.Owner.Record.LastMint)
	return isDropped || entry != nil && entry.User.Equal(user)
}

func (o Owner) classify(row coder.Row) Finding {
	f := Finding{State: Wanted, Resource: o.Record.Resource, IsShown: o.Exists && !o.Overlooks}
	entry := o.Record.EntryOf(row)
	switch {
	case entry != nil && entry.Owed != "":
		f.State, f.Cause = Owed, entry.Owed
	case o.Record.End == record.Deleted:
		f.State, f.Cause = Owed, record.CauseDeleted
	case o.Standing == Restored:
		return Finding{State: Unmanaged}
	case o.Standing == Deleted, entry != nil && IsGrantWithdrawn(o.Record.Namespace, *entry, o.Grants):
		// The cache may be behind, so revoking is left to the verdict on the record, which reads afresh.
		f.State = Owed
	case o.Standing == Unattended, o.Standing == Left && row.Series() == "":
		f.State = Kept
	}
	return f
}
