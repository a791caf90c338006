package coder

import (
	"strings"
	"testing"
)

// withRoles describes a user by its site-wide roles, and its roles in one organization.
func withRoles(site, organization string) User {
	return User{Name: "operator", Roles: strings.Fields(site), Organizations: []Membership{{Name: "first", Roles: strings.Fields(organization)}}}
}

func TestOnlyWhatAMigrationDidIsNoConflict(t *testing.T) {
	plain, siteWide, inOrganization := withRoles("", ""), withRoles(AgentsAccess, ""), withRoles("", AgentsAccess)
	for name, tc := range map[string]struct {
		schema       int64
		actual, spec User
		matches      bool
	}{
		"a custom role of that name":   {456, siteWide, plain, false},
		"given site-wide":              {457, siteWide, plain, true},
		"given with another role":      {457, withRoles("agents-access owner", ""), plain, false},
		"taken site-wide by a person":  {474, plain, siteWide, false},
		"a custom organization role":   {474, inOrganization, plain, false},
		"given, and then moved":        {475, inOrganization, plain, true},
		"asked for, and then moved":    {475, inOrganization, siteWide, true},
		"taken there by a person":      {569, plain, inOrganization, false},
		"taken there by a migration":   {570, plain, inOrganization, true},
		"taken there with other roles": {570, plain, withRoles("", "agents-access organization-admin"), false},
	} {
		account := &Account{User: tc.actual, CreatedAs: tc.actual.Name, SchemaVersion: tc.schema}
		if got := account.Matches(tc.spec); got != tc.matches {
			t.Errorf("%s: matches is %t", name, got)
		}
		if tc.matches && account.IsChangedBy(UserChange{From: tc.spec, To: tc.spec}) {
			t.Errorf("%s: the account would be changed without an edit", name)
		}
	}
}

func TestAnEditOfAgentsAccessChangesTheAccount(t *testing.T) {
	plain, chatter := withRoles("", ""), withRoles("", AgentsAccess)
	for _, schema := range []int64{475, 570} {
		for _, change := range []UserChange{{From: plain, To: chatter}, {From: chatter, To: plain}} {
			before := &Account{User: change.From, CreatedAs: change.From.Name, SchemaVersion: schema}
			after := &Account{User: change.To, CreatedAs: change.To.Name, SchemaVersion: schema}
			if !before.IsChangedBy(change) || after.IsChangedBy(change) {
				t.Errorf("at %d, %+v: want a change before it is made, and none after", schema, change)
			}
		}
	}
}
