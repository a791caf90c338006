package keys

import (
	"slices"

	"github.com/crossplane-contrib/provider-coder/internal/coder"
)

// followUser notes when the database has come to agree with the spec. That may be
// the doing of this resource, of another one, or of someone in Coder.
//
// A namespace can point its own ProviderConfig at a server that says anything. So what is
// learned through one never counts for a ClusterProviderConfig, or for a token that one granted.
func (j *judge) followUser() {
	f := j.facts
	if !f.Spec.resourceExists() {
		// There is no spec to follow.
		j.AgreedUser = f.Record.User
		return
	}
	j.AgreedUser = j.lastAgreedUser()
	account := f.Configured.User
	if j.ConfigProblem != nil || !account.Matches(f.Spec.User) || j.IsUserEdited() {
		return
	}

	j.AgreedUser = f.Spec.User
	for _, t := range j.Tokens {
		isTrusted := len(t.Grantors) == 0 || f.Configured.Grantor != ""
		// Two descriptions can both match, say with "default" and with the organization's name.
		// The token then keeps the one that its grants allow.
		onlyOldIsGranted := account.Matches(t.User) && !AllAllow(f.Grants, t.Grantors, f.Record.Namespace, j.AgreedUser)
		if t.User.IsSameAccount(j.AgreedUser) && t.Owed == "" && isTrusted && !onlyOldIsGranted {
			// From now on its grants judge the token by the roles that it has.
			t.User = j.AgreedUser
		}
	}
}

// lastAgreedUser returns what the spec last asked for while the database agreed, or the zero User.
func (inv *Inventory) lastAgreedUser() coder.User {
	r := inv.facts.Record
	needsGrant := inv.facts.Configured.Grantor != ""
	cameFromOwnConfig := len(r.Endpoints) > 0 && r.Endpoints[len(r.Endpoints)-1].Grantor == ""
	if r.User.Name != "" && (!needsGrant || !cameFromOwnConfig) {
		return r.User
	}
	for _, t := range slices.Backward(r.Tokens) {
		if !needsGrant || len(t.Grantors) > 0 {
			return t.User
		}
	}
	return coder.User{}
}

// IsUserEdited reports whether the spec has been edited, and the database has not followed yet.
func (inv *Inventory) IsUserEdited() bool {
	account, asked := inv.facts.Configured.User, inv.facts.Spec.User
	if inv.ConfigProblem != nil || !inv.AgreedUser.IsSameAccount(asked) || !account.Matches(inv.AgreedUser) {
		return false
	}
	return account.IsChangedBy(coder.UserChange{From: inv.AgreedUser, To: asked})
}

// UserToMintFor returns the unchanged user while an edit waits, if the config still grants that.
func (inv *Inventory) UserToMintFor() coder.User {
	f := inv.facts
	if inv.IsUserEdited() && AllAllow(f.Grants, []string{f.Configured.Grantor}, f.Record.Namespace, inv.AgreedUser) {
		return inv.AgreedUser
	}
	return f.Spec.User
}

// noteGrantors notes under which grants the tokens are being used.
func (j *judge) noteGrantors() {
	f := j.facts
	for _, t := range j.Tokens {
		if j.ConfigProblem == nil && !f.Standing.HasEnded() && t.User.Equal(j.UserToMintFor()) {
			// The config grants that user, so it grants this token too.
			t.Grantors = WithGrantor(t.Grantors, f.Configured.Grantor)
		}
		// A record of an earlier release may have a token whose grant was withdrawn long ago.
		// That must not offboard its user now.
		if t.Owed == "" && !IsGrantWithdrawn(f.Record.Namespace, t.TokenEntry, f.Grants) {
			j.next = j.next.WithGrantedUserOf(t.TokenEntry)
		}
	}
}

// AllAllow reports whether each of some configs that exists grants a user to a namespace.
func AllAllow(grantsByConfig map[string]coder.Grants, grantors []string, namespace string, user coder.User) bool {
	return !slices.ContainsFunc(grantors, func(grantor string) bool {
		grants, exists := grantsByConfig[grantor]
		return exists && !grants.Allow(namespace, user)
	})
}

// WithGrantor adds a grantor, which is "" for a ProviderConfig.
func WithGrantor(grantors []string, grantor string) []string {
	if grantor == "" {
		return grantors
	}
	return coder.SortedSet(append(slices.Clone(grantors), grantor))
}

// A Demotion takes from a user the roles that a token's grant does not allow. Someone may have
// given them in Coder, or a restore may have brought them back.
//
// It waits for nobody else who has a token of the user. They report the conflict, and cannot
// give the roles back while this token is valid, so the roles do not flap.
type Demotion struct {
	coder.UserChange

	Connection coder.Connection
	// Account is the user as it is.
	Account *coder.Account
	// Agreed is the token's user, if that has roles which the account lacks. They were replaced by
	// the ones to take away, and the resource could not renew without them. They are given back
	// if every valid token of the user is granted them.
	Agreed *coder.User
}

func (j *judge) demotions() []Demotion {
	var demotions []Demotion
	for _, e := range j.endpoints {
		for _, t := range j.Tokens {
			account := j.accountBeyondGrant(t, e)
			isPlanned := func(d Demotion) bool { return d.Account.ID == account.ID && d.Connection.Address() == e.address }
			if account != nil && t.Owed == "" && !slices.ContainsFunc(demotions, isPlanned) {
				demotions = append(demotions, demotionOf(account, t.User, e.Connection))
			}
		}
	}
	return demotions
}

func demotionOf(account *coder.Account, agreed coder.User, conn coder.Connection) Demotion {
	limited := *account
	limited.User = account.LimitedTo(agreed)
	d := Demotion{UserChange: coder.UserChange{From: account.User, To: limited.User}, Connection: conn, Account: account}
	if account.IsSameAccount(agreed) && !limited.Matches(agreed) {
		d.Agreed = &agreed
	}
	return d
}

// accountBeyondGrant returns the token's user at an endpoint if that has more roles than one of
// the token's grantors allows, and otherwise nil.
func (j *judge) accountBeyondGrant(t *Token, e *endpoint) *coder.Account {
	row := t.rows[e]
	if row == nil || !row.IsOfOurUser() || j.facts.Standing == Restored {
		return nil
	}
	for _, grantor := range t.Grantors {
		if grants, exists := j.facts.Grants[grantor]; exists && !grants.Cover(j.facts.Record.Namespace, row.User) {
			return row.User
		}
	}
	return nil
}

// exceedsGrantForGood reports whether the token has roles beyond its grant that cannot be taken away.
func (j *judge) exceedsGrantForGood(t *Token) bool {
	return slices.ContainsFunc(j.endpoints, func(e *endpoint) bool {
		account := j.accountBeyondGrant(t, e)
		return account != nil && (!account.IsProviderUser(t.User.Name) || slices.Contains(j.facts.CannotDemote, account.ID))
	})
}
