package coderdb

import (
	"context"
	"errors"
	"strings"
	"time"

	"github.com/jackc/pgx/v5"

	"github.com/crossplane-contrib/provider-coder/internal/coder"
	"github.com/crossplane-contrib/provider-coder/internal/problem"
	"github.com/crossplane-contrib/provider-coder/internal/reason"
)

const (
	// OldestSchema is the migration that gave api_keys its scopes and allow list.
	OldestSchema = 373

	// Timeout bounds one call, from waiting for a session to the commit.
	Timeout = 8 * time.Second

	// Coder takes its migration lock for a moment at every start, with or
	// without anything to migrate. These retries keep that out of any status.
	lockRetries    = 5
	lockRetryDelay = 200 * time.Millisecond

	maxDeploymentIDLength = 128
)

// A tx is a transaction in a database whose identity has been checked.
type tx struct {
	*pgx.Conn
	coder.Identity

	// skew is how far the database's clock is ahead of the provider's, at least.
	skew time.Duration
}

type accessMode string

const (
	readOnly  accessMode = "READ ONLY"
	readWrite accessMode = "READ WRITE"
)

var (
	errMigrating    = problem.New(reason.NotMigrated, "Coder is migrating its database; the provider continues when it has finished")
	errStaleSession = errors.New("an idle session was closed by the server")
)

// transact is the only way to the database. It calls work in a transaction on a
// primary, after that transaction has read and checked the deployment ID.
func (c *Client) transact(ctx context.Context, conn coder.Connection, deploymentID string, mode accessMode, work func(context.Context, *tx) error) error {
	ctx, cancel := context.WithTimeout(ctx, Timeout)
	defer cancel()
	for locked := 0; ; {
		t := &tx{}
		err := c.withSession(ctx, conn, func(s *pgx.Conn, reused bool) error {
			t.Conn = s
			err := t.begin(ctx, conn, deploymentID, mode)
			if err != nil && reused && s.IsClosed() && ctx.Err() == nil {
				return errStaleSession
			}
			if err == nil {
				err = work(ctx, t)
			}
			return t.end(ctx, err)
		})
		switch {
		case err == nil:
			return nil
		case errors.Is(err, errStaleSession):
		case errors.Is(err, errMigrating) && locked < lockRetries:
			locked++
			select {
			case <-time.After(lockRetryDelay):
			case <-ctx.Done():
				return errMigrating
			}
		default:
			return explain(err, conn, t.Identity)
		}
	}
}

// The settings are local to the transaction, so they are safe behind a pooler.
// The timeouts bound how long Coder can wait for a lock of ours. The planner
// settings keep api_keys from being scanned when one user has most of its rows.
const settingsSQL = `
SELECT set_config('statement_timeout', '5s', true),
       set_config('lock_timeout', '2s', true),
       set_config('idle_in_transaction_session_timeout', '5s', true),
       set_config('enable_seqscan', 'off', true),
       set_config('jit', 'off', true),
       set_config('search_path', coalesce(nullif($1, ''), current_setting('search_path')), true)`

// Coder holds this advisory lock while it migrates. The provider takes it before
// touching any table, and never waits for it.
const guardSQL = `
SELECT pg_is_in_recovery(),
       pg_try_advisory_xact_lock_shared(1037453835920848937),
       to_regclass('schema_migrations') IS NOT NULL AND to_regclass('site_configs') IS NOT NULL AND to_regclass('api_keys') IS NOT NULL,
       ARRAY(SELECT privilege || CASE privilege WHEN 'UPDATE' THEN ' (updated_at)' ELSE '' END || ' ON ' || relation
             FROM (VALUES ('schema_migrations', 'SELECT'), ('site_configs', 'SELECT'), ('organizations', 'SELECT'), ('custom_roles', 'SELECT'),
                          ('api_keys', 'SELECT'), ('api_keys', 'INSERT'), ('api_keys', 'DELETE'),
                          ('users', 'SELECT'), ('users', 'INSERT'), ('users', 'UPDATE'), ('user_status_changes', 'INSERT'),
                          ('organization_members', 'SELECT'), ('organization_members', 'INSERT')) AS needed (relation, privilege)
             WHERE NOT CASE privilege WHEN 'DELETE' THEN has_table_privilege(to_regclass(relation), privilege)
                                      ELSE has_any_column_privilege(to_regclass(relation), privilege) END)`

const identitySQL = `
SELECT coalesce((SELECT value FROM site_configs WHERE key = 'deployment_id'), ''),
       coalesce((SELECT max(version) FROM schema_migrations), 0),
       clock_timestamp()`

func (t *tx) begin(ctx context.Context, conn coder.Connection, deploymentID string, mode accessMode) error {
	var standby, locked, hasTables bool
	var missing []string
	batch := &pgx.Batch{}
	batch.Queue("BEGIN ISOLATION LEVEL READ COMMITTED " + string(mode))
	batch.Queue(settingsSQL, conn.SearchPath)
	batch.Queue(guardSQL).QueryRow(func(r pgx.Row) error { return r.Scan(&standby, &locked, &hasTables, &missing) })
	if err := t.SendBatch(ctx, batch).Close(); err != nil {
		return err
	}
	t.MissingPrivileges = strings.Join(missing, ", ")
	switch {
	case standby:
		return standbyAt(conn)
	case !locked:
		return errMigrating
	case !hasTables:
		return t.explainMissingTables(ctx, conn)
	}

	var now time.Time
	if err := t.QueryRow(ctx, identitySQL).Scan(&t.DeploymentID, &t.SchemaVersion, &now); err != nil {
		return err
	}
	t.skew = time.Until(now)
	switch {
	case t.SchemaVersion < OldestSchema:
		return problem.New(reason.SchemaTooOld, "the database at %s is at migration %d, and the provider needs %d or later; upgrade Coder", conn, t.SchemaVersion, OldestSchema)
	case t.DeploymentID == "":
		return problem.New(reason.NotMigrated, "the database at %s has no deployment ID yet; Coder writes one when it first starts", conn)
	case len(t.DeploymentID) > maxDeploymentIDLength:
		return problem.New(reason.NotCoderDatabase, "the deployment ID in the database at %s is not one that Coder writes", conn)
	}
	if p := t.CheckDeployment(deploymentID, conn); p != nil {
		return p
	}
	return nil
}

// end commits, or rolls back if the work failed.
func (t *tx) end(ctx context.Context, failure error) error {
	if failure != nil {
		// If this fails too, the pool closes the session, which does the same.
		_, _ = t.Exec(ctx, "ROLLBACK")
		return failure
	}
	_, err := t.Exec(ctx, "COMMIT")
	return err
}

// The tables of extensions are left out, since they do not show that another
// application uses the database.
const otherTablesSQL = `
SELECT coalesce(min(n.nspname::text) FILTER (WHERE c.relname = 'site_configs' AND NOT pg_table_is_visible(c.oid)), ''),
       coalesce(bool_and(has_schema_privilege(n.oid, 'USAGE')) FILTER (WHERE c.relname = 'site_configs'), true),
       count(*) FILTER (WHERE c.relname <> 'schema_migrations' AND n.nspname = ANY (current_schemas(false)))
FROM pg_class c JOIN pg_namespace n ON n.oid = c.relnamespace
WHERE c.relkind IN ('r', 'p') AND NOT EXISTS (SELECT FROM pg_depend WHERE objid = c.oid AND deptype = 'e')`

func (t *tx) explainMissingTables(ctx context.Context, conn coder.Connection) error {
	var schema string
	var usable bool
	var tables int
	if err := t.QueryRow(ctx, otherTablesSQL).Scan(&schema, &usable, &tables); err != nil {
		return err
	}
	switch {
	case schema != "" && !usable:
		return coder.Identity{MissingPrivileges: "USAGE ON SCHEMA " + pgx.Identifier{schema}.Sanitize()}.CheckPrivileges()
	case schema != "":
		return problem.New(reason.NotMigrated, "the database at %s has Coder's tables only in schema %q; put it on the search_path, or wait for Coder to migrate", conn, schema)
	case tables > 0:
		return problem.New(reason.NotCoderDatabase, "the database at %s has tables, but not Coder's; check the Secret, or set database.name", conn)
	}
	return problem.New(reason.NotMigrated, "the database at %s is empty; start Coder on it, or set database.name to the one that Coder uses", conn)
}
