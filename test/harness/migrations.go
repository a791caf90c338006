package harness

import (
	"os"
	"path/filepath"
	"strconv"

	"github.com/google/uuid"
)

// MigrationLock is the advisory lock under which Coder migrates.
const MigrationLock = 1037453835920848937

// BeginMigration applies Coder's own migrations up to a version as Coder does:
// in one transaction, under its lock. They take effect when commit is called.
func (db *Database) BeginMigration(version int) (commit func()) {
	w := db.w
	w.Helper()
	db.Exec(`CREATE TABLE IF NOT EXISTS schema_migrations (version bigint PRIMARY KEY, dirty boolean NOT NULL)`)
	from := Value[int](db, `SELECT coalesce(max(version), 0) FROM schema_migrations`)
	tx, err := db.pool.Begin(w.Context())
	w.Must(err)
	// After a commit this fails, and is not needed.
	w.Defer(func() { _ = tx.Rollback(w.Context()) })
	exec := func(sql string, args ...any) {
		w.Helper()
		_, err := tx.Exec(w.Context(), sql, args...)
		w.Must(err)
	}
	exec(`SELECT pg_advisory_xact_lock($1)`, MigrationLock)
	exec(`TRUNCATE schema_migrations`)
	for _, path := range must(filepath.Glob(filepath.Join(Getenv("CODER_MIGRATIONS"), "*.up.sql"))) {
		if n := must(strconv.Atoi(filepath.Base(path)[:6])); from < n && n <= version {
			exec(string(must(os.ReadFile(path))))
		}
	}
	exec(`INSERT INTO schema_migrations VALUES ($1, false)`, version)
	return func() {
		w.Helper()
		w.Must(tx.Commit(w.Context()))
	}
}

// MigrateTo leaves the database as a Coder of that version would after starting.
func (db *Database) MigrateTo(version int) {
	db.w.Helper()
	db.BeginMigration(version)()
	db.Exec(`INSERT INTO site_configs (key, value) VALUES ('deployment_id', $1) ON CONFLICT DO NOTHING`, uuid.NewString())
	db.Migrated()
}

// AddPerson inserts an owner who logs in with a password, and returns the ID.
func (db *Database) AddPerson(name string) string {
	db.w.Helper()
	return Value[string](db, `
INSERT INTO users (id, username, email, hashed_password, login_type, status, rbac_roles, created_at, updated_at)
VALUES (gen_random_uuid(), $1::text, $1::text || '@example.org', 'hash', 'password', 'active', '{owner}', now(), now())
RETURNING id::text`, name)
}

// AddPersonalToken inserts a token that the provider did not mint.
func (db *Database) AddPersonalToken(userID, name, id, hash string) {
	db.w.Helper()
	db.Exec(`
INSERT INTO api_keys (id, hashed_secret, user_id, token_name, login_type, last_used, created_at, updated_at, expires_at, scopes, allow_list)
VALUES ($1, decode($2, 'hex'), $3, $4, 'token', now(), now(), now(), now() + '1 day', '{coder:all}', '{*:*}')`, id, hash, userID, name)
}
