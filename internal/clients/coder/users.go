package coderdb

import (
	"context"
	"slices"
	"strings"

	"github.com/jackc/pgx/v5"
	"github.com/jackc/pgx/v5/pgconn"

	"github.com/crossplane-contrib/provider-coder/internal/coder"
	"github.com/crossplane-contrib/provider-coder/internal/problem"
)

// Coder does not check users.deleted when it authenticates. The lock makes a
// deletion wait for our commit, and so remove the new token with the others. A shared
// lock would do that too, but two mints that share it deadlock if a trigger on
// api_keys locks the user's row.
const lockUserSQL = `SELECT FROM users WHERE lower(username) = lower($1) AND NOT deleted FOR NO KEY UPDATE`

// lockAccount sends a batch, and then locks and reads a user. It returns nil if there is none.
func (t *tx) lockAccount(ctx context.Context, batch *pgx.Batch, name string, count counting) (*coder.Account, error) {
	var locked bool
	batch.Queue(lockUserSQL, name).Exec(func(tag pgconn.CommandTag) error {
		locked = tag.RowsAffected() > 0
		return nil
	})
	l, err := t.list(ctx, batch, coder.Query{Users: []string{name}}, count)
	if !locked {
		return nil, err
	}
	return l.Accounts[strings.ToLower(name)], err
}

// lockOwnAccount is lockAccount for a user that the provider created. It also returns the
// user's valid keys. The lock keeps out new tokens.
func (t *tx) lockOwnAccount(ctx context.Context, name string) (*coder.Account, []coder.Row, error) {
	account, err := t.lockAccount(ctx, &pgx.Batch{}, name, withCounts)
	if err != nil || !account.IsProviderUser(name) {
		return nil, nil, err
	}
	l, err := t.list(ctx, &pgx.Batch{}, coder.Query{KeysOf: name}, withoutCounts)
	return account, l.Rows, err
}

// ChangeUser gives a user that the provider created other roles or organizations, and returns
// the account. approve sees all the user's valid keys first, and may refuse with a problem.
func (c *Client) ChangeUser(ctx context.Context, conn coder.Connection, deploymentID string, change coder.UserChange, approve func([]coder.Row) *problem.Problem) (*coder.Account, error) {
	var changed *coder.Account
	err := c.transact(ctx, conn, deploymentID, readWrite, func(ctx context.Context, t *tx) error {
		account, keys, err := t.lockOwnAccount(ctx, change.To.Name)
		if err != nil {
			return err
		}
		if !account.Matches(change.From) {
			return problem.New(problem.UserConflict, "user %q has just been changed by someone else", change.To.Name)
		}
		if p := approve(keys); p != nil {
			return p
		}
		if err := t.applyChange(ctx, account, change); err != nil {
			return err
		}
		if changed, err = t.lockAccount(ctx, &pgx.Batch{}, change.To.Name, withCounts); err != nil {
			return err
		}
		t.auditEntries = append(t.auditEntries, entryForUser(account, changed, change.Motive))
		return nil
	})
	if err != nil {
		return nil, err
	}
	return changed, nil
}

const (
	setSiteRolesSQL       = `UPDATE users SET rbac_roles = $2::text[], updated_at = now() WHERE id = $1::uuid`
	setMembershipRolesSQL = `UPDATE organization_members SET roles = $3::text[] WHERE user_id = $1::uuid AND organization_id = $2::uuid`
	leaveOrganizationSQL  = `
DELETE FROM organization_members
WHERE user_id = $1::uuid AND organization_id IN (SELECT id FROM organizations WHERE name = $2 AND NOT deleted)`
)

// applyChange writes only what differs, and so needs only the privileges for that.
func (t *tx) applyChange(ctx context.Context, account *coder.Account, change coder.UserChange) error {
	organizations, err := t.check(ctx, coder.Access{User: change.To})
	if err != nil {
		return err
	}

	var needed []privilege
	batch := &pgx.Batch{}
	if roles := account.SiteRolesAfter(change); !slices.Equal(account.SiteRoles(), roles) {
		needed = append(needed, updateSiteRoles)
		batch.Queue(setSiteRolesSQL, account.ID, roles)
	}
	for _, o := range organizations {
		i := slices.IndexFunc(account.Organizations, func(m coder.Membership) bool { return m.Name == o.Name })
		if i < 0 {
			batch.Queue(insertMemberSQL, account.ID, o.ID, change.To.RolesIn(o.Membership))
			continue
		}
		membership := account.Organizations[i]
		if roles := account.RolesAfter(change, membership); !slices.Equal(membership.StoredRoles(), roles) {
			needed = append(needed, updateMembershipRoles)
			batch.Queue(setMembershipRolesSQL, account.ID, o.ID, roles)
		}
	}
	for _, m := range account.OrganizationsToLeave(change.From, change.To) {
		needed = append(needed, leaveOrganizations...)
		batch.Queue(leaveOrganizationSQL, account.ID, m.Name)
	}

	if err := t.require(ctx, "change the user", needed...); err != nil {
		return err
	}
	return t.SendBatch(ctx, batch).Close()
}
