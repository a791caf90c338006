package coderdb

import (
	"context"
	"crypto/ed25519"
	"crypto/rand"
	"encoding/base64"
	"encoding/pem"
	"errors"

	"github.com/google/uuid"
	"github.com/jackc/pgx/v5"
	"golang.org/x/crypto/ssh"

	"github.com/crossplane-contrib/provider-coder/internal/coder"
	"github.com/crossplane-contrib/provider-coder/internal/problem"
)

// What proves that the provider created a user must be something that Coder's API cannot do.
//
// The API cannot create a system user. Coder has some of its own, which lack our email domain.
// It can create an ordinary user with any email address, but chooses the ID itself, as a UUID
// of version 4. The ID of a Regular user of ours has a fixed start, which includes version 8.
const (
	emailDomain     = "@provider-coder.invalid"
	regularIDPrefix = "c0de70ce-7e57-8"

	// hasRegularIDSQL is about a row u of users. It is a range, so that it can use the index.
	hasRegularIDSQL = `u.id BETWEEN '` + regularIDPrefix + `000-0000-000000000000' AND '` + regularIDPrefix + `fff-ffff-ffffffffffff'`
	// hasOurMarksSQL is about the same row. It stays true if the user is renamed.
	hasOurMarksSQL = `((u.is_system AND u.login_type = 'none' OR NOT u.is_system AND ` + hasRegularIDSQL + `) AND lower(u.email) LIKE '%` + emailDomain + `')`
	// createdAsSQL is the name under which a user with those marks was created.
	createdAsSQL = `split_part(lower(u.email), '@', 1)`
)

const insertUserSQL = `
INSERT INTO users (id, username, email, name, hashed_password, login_type, status, is_system, rbac_roles, created_at, updated_at)
VALUES ($1::uuid, $2::text, lower($2::text) || $3, 'Managed by provider-coder', convert_to($4, 'UTF8'), $5::login_type, 'active', $6, $7::text[], now(), now())
ON CONFLICT DO NOTHING`

const insertMemberSQL = `
INSERT INTO organization_members (user_id, organization_id, roles, created_at, updated_at)
VALUES ($1::uuid, $2::uuid, $3::text[], now(), now())
ON CONFLICT DO NOTHING`

const insertSSHKeySQL = `
INSERT INTO gitsshkeys (user_id, private_key, public_key, created_at, updated_at)
VALUES ($1::uuid, $2, $3, now(), now())`

// EnsureUser creates a user as a mint would, unless it exists. It does not count the user's other keys.
func (c *Client) EnsureUser(ctx context.Context, conn coder.Connection, deploymentID string, a coder.Access, motive coder.Motive) (user coder.EnsuredUser, err error) {
	err = c.transact(ctx, conn, deploymentID, readWrite, func(ctx context.Context, t *tx) (err error) {
		user, err = t.ensureUser(ctx, &pgx.Batch{}, a, motive)
		return err
	})
	return user, err
}

// ensureUser sends a batch, and returns the locked account that a token may be minted for.
func (t *tx) ensureUser(ctx context.Context, batch *pgx.Batch, a coder.Access, motive coder.Motive) (coder.EnsuredUser, error) {
	var created createdUser
	account, err := t.lockAccount(ctx, batch, a.User.Name, withoutCounts)
	if err == nil && account == nil {
		if created, err = t.createUser(ctx, a); err == nil {
			account, err = t.lockAccount(ctx, &pgx.Batch{}, a.User.Name, withoutCounts)
		}
	}
	if err != nil {
		return coder.EnsuredUser{}, err
	}
	if account == nil {
		return coder.EnsuredUser{}, problem.New(problem.UserConflict, "another user has the email address of user %q; choose another user.name", a.User.Name)
	}
	if p := account.CheckMintable(a.User); p != nil {
		return coder.EnsuredUser{}, p
	}
	if account.ID == created.id {
		t.auditEntries = append(t.auditEntries, entryForUser(nil, account, motive))
	}
	return coder.EnsuredUser{Account: account, LacksSSHKey: created.lacksSSHKey}, nil
}

// A createdUser is zero if another transaction has created the user first.
type createdUser struct {
	id          string
	lacksSSHKey bool
}

// createUser inserts a user with its memberships and its Git SSH key. The first release
// needed no privilege for that key, so a system user is created without one if need be.
func (t *tx) createUser(ctx context.Context, a coder.Access) (createdUser, error) {
	organizations, err := t.check(ctx, a)
	if err != nil {
		return createdUser{}, err
	}
	err = t.require(ctx, "create a Regular user", insertSSHKeys)
	lacksSSHKey := problem.From(err) != nil && !a.User.Regular
	if err != nil && !lacksSSHKey {
		return createdUser{}, err
	}

	id, password, loginType := uuid.NewString(), "", "none"
	if a.User.Regular {
		id, password, loginType = regularIDPrefix+id[len(regularIDPrefix):], hashOfNoPassword(), "password"
	}
	inserted, err := t.Exec(ctx, insertUserSQL, id, a.User.Name, emailDomain, password, loginType, !a.User.Regular, a.User.SiteRoles())
	if err != nil || inserted.RowsAffected() == 0 {
		// Another transaction may have created the user first. The caller checks that user.
		return createdUser{}, err
	}

	batch := &pgx.Batch{}
	for _, o := range organizations {
		batch.Queue(insertMemberSQL, id, o.ID, a.User.RolesIn(o.Membership))
	}
	if !lacksSSHKey {
		private, public, err := generateSSHKey()
		if err != nil {
			return createdUser{}, err
		}
		batch.Queue(insertSSHKeySQL, id, private, public)
	}
	return createdUser{id: id, lacksSSHKey: lacksSSHKey}, t.SendBatch(ctx, batch).Close()
}

// hashOfNoPassword returns random bytes in the form of Coder's password hashes. An empty
// hash would not do: Coder then compares with the hash of a password that is in its source.
func hashOfNoPassword() string {
	random := func(n int) string {
		b := make([]byte, n)
		_, _ = rand.Read(b) // It never fails.
		return base64.RawStdEncoding.EncodeToString(b)
	}
	return "$pbkdf2-sha256$65535$" + random(16) + "$" + random(64)
}

// generateSSHKey returns a key pair of Coder's default kind, in OpenSSH's forms.
func generateSSHKey() (private, public string, err error) {
	publicKey, privateKey, keyErr := ed25519.GenerateKey(nil)
	block, privateErr := ssh.MarshalPrivateKey(privateKey, "")
	authorized, publicErr := ssh.NewPublicKey(publicKey)
	if err := errors.Join(keyErr, privateErr, publicErr); err != nil {
		return "", "", problem.New(problem.DatabaseError, "cannot generate a Git SSH key: %v", err)
	}
	return string(pem.EncodeToMemory(block)), string(ssh.MarshalAuthorizedKey(authorized)), nil
}
