package coderdb

import (
	"context"
	"errors"
	"strings"

	"github.com/jackc/pgx/v5"
	"github.com/jackc/pgx/v5/pgconn"

	"github.com/crossplane-contrib/provider-coder/internal/coder"
	"github.com/crossplane-contrib/provider-coder/internal/problem"
	"github.com/crossplane-contrib/provider-coder/internal/reason"
)

// Mint inserts a token, and its user if there is none.
func (c *Client) Mint(ctx context.Context, conn coder.Connection, deploymentID string, m coder.NewRow) (coder.Row, error) {
	row := coder.Row{
		ID: m.ID, Name: coder.RowName(m.Owner, m.ID), Hash: m.Hash, CreatedAt: m.CreatedAt, ExpiresAt: m.ExpiresAt,
		Scopes: coder.SortedSet(m.Scopes), AllowList: coder.SortedSet(m.AllowList),
	}
	err := c.transact(ctx, conn, deploymentID, readWrite, func(ctx context.Context, t *tx) (err error) {
		if row.User, err = t.ensureUser(ctx, lockOwner(m.Owner), m.Access); err != nil {
			return err
		}
		_, err = t.Exec(ctx, insertKeySQL, row.ID, row.Hash, row.User.ID, row.Name, row.CreatedAt, row.ExpiresAt, row.Scopes, row.AllowList)
		return err
	})
	return row, err
}

// Coder pushes a token's expiry out whenever less than lifetime_seconds minus
// an hour is left. With 3599 that never happens, so the expiry is hard.
const insertKeySQL = `
INSERT INTO api_keys (id, hashed_secret, user_id, token_name, login_type, lifetime_seconds,
                      last_used, created_at, updated_at, expires_at, scopes, allow_list)
VALUES ($1, decode($2, 'hex'), $3::uuid, $4, 'token', 3599,
        '0001-01-01 00:00:00+00', $5, $5, $6, $7::text[]::api_key_scope[], $8::text[])`

// lockOwner starts a batch that waits for the other transactions of one OperatorToken.
// A process can die while its COMMIT is on the way to the server. Without the lock, the
// next process could list the rows, miss the new one, and leave it valid.
func lockOwner(owner string) *pgx.Batch {
	batch := &pgx.Batch{}
	batch.Queue(`SELECT pg_advisory_xact_lock(hashtext($1), hashtext($2))`, ApplicationName, owner)
	return batch
}

// Coder does not check users.deleted when it authenticates. The lock makes a
// deletion wait for our commit, and so remove the new token with the others. A shared
// lock would do that too, but two mints that share it deadlock if a trigger on
// api_keys locks the user's row.
const lockUserSQL = `SELECT FROM users WHERE lower(username) = lower($1) AND NOT deleted FOR NO KEY UPDATE`

// lockAccount sends a batch, and then locks and reads a user. It returns nil if there is none.
func (t *tx) lockAccount(ctx context.Context, batch *pgx.Batch, name string) (*coder.Account, error) {
	var locked bool
	batch.Queue(lockUserSQL, name).Exec(func(tag pgconn.CommandTag) error {
		locked = tag.RowsAffected() > 0
		return nil
	})
	l, err := t.list(ctx, batch, coder.Query{Users: []string{name}})
	if !locked {
		return nil, err
	}
	return l.Accounts[strings.ToLower(name)], err
}

// ensureUser sends a batch, and returns the locked account that a token may be minted for.
func (t *tx) ensureUser(ctx context.Context, batch *pgx.Batch, a coder.Access) (*coder.Account, error) {
	account, err := t.lockAccount(ctx, batch, a.User.Name)
	if err == nil && account == nil {
		if err = t.createUser(ctx, a); err == nil {
			account, err = t.lockAccount(ctx, &pgx.Batch{}, a.User.Name)
		}
	}
	if err != nil {
		return nil, err
	}
	if account == nil {
		return nil, problem.New(reason.UserConflict, "another user has the email address of user %q; choose another user.name", a.User.Name)
	}
	if p := account.CheckMintable(a.User); p != nil {
		return nil, p
	}
	return account, nil
}

// emailDomain marks the users that the provider created. Being a system user
// proves nothing, since Coder has system users of its own.
const emailDomain = "@provider-coder.invalid"

// A system user does not count as Coder's first user, and cannot log in.
const insertUserSQL = `
INSERT INTO users (id, username, email, name, hashed_password, login_type, status, is_system, rbac_roles, created_at, updated_at)
VALUES (gen_random_uuid(), $1::text, lower($1::text) || $2, 'Managed by provider-coder', '', 'none', 'active', true, $3::text[], now(), now())
ON CONFLICT DO NOTHING
RETURNING id::text`

const insertMemberSQL = `
INSERT INTO organization_members (user_id, organization_id, roles, created_at, updated_at)
VALUES ($1::uuid, $2::uuid, $3::text[], now(), now())
ON CONFLICT DO NOTHING`

func (t *tx) createUser(ctx context.Context, a coder.Access) error {
	organizations, err := t.check(ctx, a)
	if err != nil {
		return err
	}
	var id string
	err = t.QueryRow(ctx, insertUserSQL, a.User.Name, emailDomain, a.User.SiteRoles()).Scan(&id)
	if errors.Is(err, pgx.ErrNoRows) {
		// Another transaction created the user first. The caller checks that user.
		return nil
	}
	if err != nil {
		return err
	}
	for _, o := range organizations {
		if _, err := t.Exec(ctx, insertMemberSQL, id, o.ID, a.User.RolesIn(o.Membership)); err != nil {
			return err
		}
	}
	return nil
}
