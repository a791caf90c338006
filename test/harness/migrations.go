package harness

import (
	"context"
	"fmt"
	"os"
	"path/filepath"
	"slices"
	"strconv"

	"github.com/google/uuid"
	"github.com/jackc/pgx/v5"
)

// MigrationLock is the advisory lock under which Coder migrates.
const MigrationLock = 1037453835920848937

const (
	createMigrationsTableSQL = `CREATE TABLE IF NOT EXISTS schema_migrations (version bigint PRIMARY KEY, dirty boolean NOT NULL)`
	schemaVersionSQL         = `SELECT coalesce(max(version), 0) FROM schema_migrations`
	insertDeploymentIDSQL    = `INSERT INTO site_configs (key, value) VALUES ('deployment_id', $1) ON CONFLICT DO NOTHING`
)

func migrationFiles() []string {
	return must(filepath.Glob(filepath.Join(Getenv("CODER_MIGRATIONS"), "*.up.sql")))
}

func versionOf(migrationFile string) int { return must(strconv.Atoi(filepath.Base(migrationFile)[:6])) }

// LastMigration returns the newest migration that the tests can apply. The sandbox's Coder may be
// older or newer than that.
func LastMigration() int { return versionOf(slices.Max(migrationFiles())) }

// SchemaOfCoder returns the last migration of the sandbox's Coder.
func SchemaOfCoder() (version int) {
	err := sharedPools()["A"].QueryRow(context.Background(), schemaVersionSQL).Scan(&version)
	return must(version, err)
}

func migrate(ctx context.Context, tx pgx.Tx, version int) error {
	var from int
	if err := tx.QueryRow(ctx, schemaVersionSQL).Scan(&from); err != nil {
		return err
	}
	scripts := []string{fmt.Sprintf(`SELECT pg_advisory_xact_lock(%d); TRUNCATE schema_migrations`, MigrationLock)}
	for _, path := range migrationFiles() {
		if n := versionOf(path); from < n && n <= version {
			scripts = append(scripts, string(must(os.ReadFile(path))))
		}
	}
	for _, script := range append(scripts, fmt.Sprintf(`INSERT INTO schema_migrations VALUES (%d, false)`, version)) {
		if _, err := tx.Exec(ctx, script); err != nil {
			return fmt.Errorf("cannot migrate from %d to %d: %w", from, version, err)
		}
	}
	return nil
}

// UseSchema makes World.Database return databases at a migration, until undo is called.
// No test may be running at either moment.
func UseSchema(version int) (undo func()) {
	ctx, name, before := context.Background(), newDatabaseName(), databaseTemplate
	must(Admin().Exec(ctx, "CREATE DATABASE "+name+" TEMPLATE template0"))
	conn := must(pgx.Connect(ctx, URLOf(name)))
	defer conn.Close(ctx)
	must(conn.Exec(ctx, createMigrationsTableSQL))
	must(name, pgx.BeginFunc(ctx, conn, func(tx pgx.Tx) error { return migrate(ctx, tx, version) }))
	must(conn.Exec(ctx, insertDeploymentIDSQL, uuid.NewString()))
	databaseTemplate = name
	return func() {
		databaseTemplate = before
		must(Admin().Exec(ctx, "DROP DATABASE "+name))
	}
}

// BeginMigration applies Coder's own migrations up to a version as Coder does:
// in one transaction, under its lock. They take effect when commit is called.
func (db *Database) BeginMigration(version int) (commit func()) {
	w := db.w
	w.Helper()
	db.Exec(createMigrationsTableSQL)
	tx, err := db.pool.Begin(w.Context())
	w.Must(err)
	// After a commit this fails, and is not needed.
	w.Defer(func() { _ = tx.Rollback(w.Context()) })
	w.Must(migrate(w.Context(), tx, version))
	return func() {
		w.Helper()
		w.Must(tx.Commit(w.Context()))
	}
}

// MigrateTo leaves the database as a Coder of that version would after starting.
func (db *Database) MigrateTo(version int) {
	db.w.Helper()
	db.BeginMigration(version)()
	db.Exec(insertDeploymentIDSQL, uuid.NewString())
	db.Migrated()
}

// AddOrganization inserts a copy of the default organization, and so fills the
// columns that a later Coder requires.
func (db *Database) AddOrganization(name string) {
	db.w.Helper()
	db.Exec(`
INSERT INTO organizations
SELECT added.* FROM organizations o,
       jsonb_populate_record(o, jsonb_build_object('id', gen_random_uuid(), 'name', $1::text, 'is_default', false)) AS added
WHERE o.is_default`, name)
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
