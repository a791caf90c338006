package keys

import (
	"slices"
	"strings"

	"github.com/crossplane-contrib/provider-coder/internal/coder"
	"github.com/crossplane-contrib/provider-coder/internal/record"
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
	for _, t := range j.Tokens {
		// That needs no database. An edit of the grant must not revoke the token while that is down.
		t.User.FollowsGrant = t.User.FollowsGrant || f.Spec.User.FollowsGrant && strings.EqualFold(t.User.Name, f.Spec.User.Name)
	}
	j.followDemotion()
	if j.ConfigProblem != nil || !account.Matches(f.Spec.User) || j.IsUserEdited() {
		return
	}

	j.AgreedUser = f.Spec.User
	for _, t := range j.Tokens {
		isTrusted := len(t.Grantors) == 0 || f.Configured.Grantor != ""
		// Two descriptions can both match, say with "default" and with the organization's name.
		// The token then keeps the one that its grants allow.
		onlyOldIsGranted := account.Matches(t.User) && !allAllow(f.Grants, t.TokenEntry, f.Record.Namespace, j.AgreedUser)
		if t.User.IsSameAccount(j.AgreedUser) && t.Owed == "" && isTrusted && !onlyOldIsGranted {
			// From now on its grants judge the token by the roles that it has.
			t.User = j.AgreedUser
		}
	}
}

// followDemotion notes that the user has lost what its grant no longer gives. A grant's edit takes
// roles away at once, even while a move waits. It may have to wait to give the new ones.
func (j *judge) followDemotion() {
	active, asked := j.activeEndpoint(), j.facts.Spec.User
	if active == nil || active.unavailable != nil || !asked.FollowsGrant || !j.AgreedUser.IsSameAccount(asked) {
		return
	}
	account := active.AccountCreatedAs(asked.Name)
	if lowered := j.AgreedUser.Within(asked); !account.Matches(j.AgreedUser) && account.Matches(lowered) {
		j.AgreedUser = lowered
	}
}

// lastAgreedUser returns what the spec last asked for while the database agreed, or the zero User.
func (inv *Inventory) lastAgreedUser() coder.User {
	r := inv.facts.Record
	needsGrant := inv.facts.Configured.Grantor != "" || inv.isActiveUnderGrant()
	cameFromGrantor := len(r.Endpoints) > 0 && r.Endpoints[len(r.Endpoints)-1].Grantor != ""
	if r.User.Name != "" && (!needsGrant || cameFromGrantor) {
		return r.User
	}
	for _, t := range slices.Backward(r.Tokens) {
		if !needsGrant || len(t.Grantors) > 0 {
			return t.User
		}
	}
	return coder.User{}
}

// userToRecord returns the user that goes with the record's last endpoint. That stays as it is while a
// switch to a ClusterProviderConfig waits for the database, since it chooses the grant of a spec without a user.
func (inv *Inventory) userToRecord() coder.User {
	if inv.facts.Configured.Grantor != "" && !inv.isActiveUnderGrant() {
		return inv.facts.Record.User
	}
	return inv.AgreedUser
}

func (inv *Inventory) isActiveUnderGrant() bool {
	active := inv.activeEndpoint()
	return active != nil && active.Grantor != ""
}

// IsUserEdited reports whether the spec has been edited, and the database has not followed yet.
func (inv *Inventory) IsUserEdited() bool {
	account, asked := inv.facts.Configured.User, inv.facts.Spec.User
	if inv.ConfigProblem != nil || !inv.AgreedUser.IsSameAccount(asked) || !account.Matches(inv.AgreedUser) {
		return false
	}
	return account.IsChangedBy(coder.UserChange{From: inv.AgreedUser, To: asked})
}

// noteGrantors notes under which grants the tokens are being used.
func (j *judge) noteGrantors() {
	f := j.facts
	for _, t := range j.Tokens {
		if j.ConfigProblem == nil && !f.Standing.HasEnded() && t.User.Equal(j.Home.MintFor) {
			// The config grants that user, so it grants this token too.
			t.Grantors = WithGrantor(t.Grantors, f.Configured.Grantor)
		}
		// A record of an earlier release may have a token whose grant was withdrawn long ago.
		// That must not offboard its user now.
		if t.Owed == "" && !IsGrantWithdrawn(f.Record.Namespace, t.TokenEntry, f.Grants) {
			j.next = j.next.WithGrantedUserOf(t.TokenEntry)
		}
	}
	if f.Record.AwaitsMigration() {
		j.migrateGrantedUsers()
	}
}

// migrateGrantedUsers finds the granted users of a record of format 1 or 2, which does not list
// them. Its tokens may all be revoked or gone, while their users still have other keys.
//
// Safety: such a record does not show a withdrawal, after which the user may be another team's.
// So only a grant that still names the user counts, and a config that is gone has none.
func (j *judge) migrateGrantedUsers() {
	r := j.facts.Record
	note := func(grantor string, user coder.User) {
		if j.facts.Grants[grantor].AllowName(r.Namespace, user.Name) {
			j.next = j.next.WithGrantedUserOf(record.TokenEntry{User: user, Grantors: []string{grantor}})
		}
	}
	for _, grantor := range r.Grantors() {
		if r.WasLastUnder(grantor) {
			note(grantor, r.User)
		}
	}
	for _, t := range r.Tokens {
		for _, grantor := range t.Grantors {
			note(grantor, t.User)
		}
	}
}

// allAllow reports whether each of a token's grantors that exists grants a user to a namespace.
func allAllow(grantsByConfig map[string]coder.Grants, t record.TokenEntry, namespace string, user coder.User) bool {
	return !slices.ContainsFunc(t.Grantors, func(grantor string) bool {
		grants, exists := grantsByConfig[grantor]
		return exists && !grantsFor(t, grants).Allow(namespace, user)
	})
}

// WithGrantor adds a grantor, which is "" for a ProviderConfig.
func WithGrantor(grantors []string, grantor string) []string {
	if grantor == "" {
		return grantors
	}
	return coder.SortedSet(append(slices.Clone(grantors), grantor))
}

// A Demotion takes from a user the roles and organizations that a token's grant does not allow. Someone may have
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
			account, allowed := j.accountBeyondGrant(t, e)
			isPlanned := func(d Demotion) bool { return d.Account.ID == account.ID && d.Connection.Address() == e.address }
			if account != nil && t.Owed == "" && !slices.ContainsFunc(demotions, isPlanned) {
				demotions = append(demotions, demotionOf(account, allowed, t.User, e.Connection))
			}
		}
	}
	return demotions
}

func demotionOf(account *coder.Account, allowed, agreed coder.User, conn coder.Connection) Demotion {
	limited := *account
	limited.User = account.LimitedTo(allowed)
	limited.Organizations = slices.DeleteFunc(limited.Organizations, func(m coder.Membership) bool { return agreed.IsIn(m) && !allowed.IsIn(m) })
	d := Demotion{UserChange: coder.UserChange{From: account.User, To: limited.User}, Connection: conn, Account: account}
	if account.IsSameAccount(agreed) && !limited.Matches(agreed) && allowed.Equal(agreed) {
		d.Agreed = &agreed
	}
	return d
}

// accountBeyondGrant returns the token's user at an endpoint if that has more roles than one of
// the token's grantors allows, and otherwise nil. allowed is what to limit it to.
func (j *judge) accountBeyondGrant(t *Token, e *endpoint) (account *coder.Account, allowed coder.User) {
	row, namespace := t.rows[e], j.facts.Record.Namespace
	if row == nil || !row.IsOfOurUser() || j.facts.Standing == Restored {
		return nil, t.User
	}
	for _, grantor := range t.Grantors {
		grants, exists := j.facts.Grants[grantor]
		grants, allowed = grantsFor(t.TokenEntry, grants), t.User
		if t.User.FollowsGrant {
			if supplied := grants.Supply(namespace, t.User.Name, t.User); len(supplied) > 0 {
				allowed = supplied[0]
			}
		}
		// Even an owner leaves an organization that the grant has dropped.
		hasLostOrganization := len(row.User.OrganizationsToLeave(t.User, allowed)) > 0 && !grants.AllowAnyUser(namespace)
		if exists && (hasLostOrganization || !grants.Cover(namespace, row.User)) {
			return row.User, allowed
		}
	}
	return nil, t.User
}

// exceedsGrantForGood reports whether the token has roles beyond its grant that cannot be taken away.
func (j *judge) exceedsGrantForGood(t *Token) bool {
	return slices.ContainsFunc(j.endpoints, func(e *endpoint) bool {
		account, _ := j.accountBeyondGrant(t, e)
		return account != nil && (!account.IsProviderUser(t.User.Name) || slices.Contains(j.facts.CannotDemote, account.ID))
	})
}
