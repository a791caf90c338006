package coderdb

import (
	"context"
	"strings"
	"time"

	"github.com/jackc/pgx/v5"

	"github.com/crossplane-contrib/provider-coder/internal/coder"
	"github.com/crossplane-contrib/provider-coder/internal/problem"
)

// This file has the checks with which every transaction begins.

const maxDeploymentIDLength = 128

// The settings are local to the transaction, so they are safe behind a pooler.
// The timeouts bound how long Coder can wait for a lock of ours. The planner
// settings keep api_keys from being scanned, or read by several workers, when one user has most of its rows.
// With row_security off, a statement that a policy would filter fails instead. A key that
// a policy only hides would otherwise count as revoked.
//
// Coder holds the advisory lock while it migrates. The provider never waits for it, and
// takes it here, so that the next statement sees a schema that no migration will change.
const settingsSQL = `
SELECT pg_try_advisory_xact_lock_shared(1037453835920848937),
       pg_backend_pid(),
       set_config('statement_timeout', '5s', true),
       set_config('lock_timeout', $2, true),
       set_config('idle_in_transaction_session_timeout', '5s', true),
       set_config('enable_seqscan', 'off', true),
       set_config('jit', 'off', true),
       set_config('max_parallel_workers_per_gather', '0', true),
       set_config('row_security', 'off', true),
       set_config('search_path', coalesce(nullif($1, ''), current_setting('search_path')), true)`

// This reads only the catalog, so it waits for no lock on a table of Coder's.
const guardSQL = `
SELECT pg_is_in_recovery(),
       to_regclass('schema_migrations') IS NOT NULL AND to_regclass('site_configs') IS NOT NULL AND to_regclass('api_keys') IS NOT NULL,
       ARRAY(SELECT privilege || CASE privilege WHEN 'UPDATE' THEN ' (updated_at)' ELSE '' END || ' ON ' || relation
             FROM (VALUES ('schema_migrations', 'SELECT'), ('site_configs', 'SELECT'), ('organizations', 'SELECT'), ('custom_roles', 'SELECT'),
                          ('api_keys', 'SELECT'), ('api_keys', 'INSERT'), ('api_keys', 'DELETE'),
                          ('users', 'SELECT'), ('users', 'INSERT'), ('users', 'UPDATE'), ('user_status_changes', 'INSERT'),
                          ('organization_members', 'SELECT'), ('organization_members', 'INSERT')) AS needed (relation, privilege)
             WHERE NOT CASE privilege WHEN 'DELETE' THEN has_table_privilege(to_regclass(relation), privilege)
                                      ELSE has_any_column_privilege(to_regclass(relation), privilege) END),
       ` + restoreIsRunningSQL + `,
       ` + isBeingFilledSQL + `,
       ` + isReadOnlySQL + `,
       ` + mayAuditSQL + `,
       ` + lackingSQL + `,
       ` + isFinishedSQL + `
FROM pg_database d WHERE d.datname = current_database()`

// Operators set a database read-only before they dump it. PostgreSQL applies that to
// new sessions only, and ours may be older. So a setting for the database or the role is
// read from the catalog, and the session's own value counts only if it came from elsewhere.
const isReadOnlySQL = `
coalesce((SELECT split_part(setting, '=', 2)::boolean
          FROM pg_db_role_setting, unnest(setconfig) AS setting
          WHERE setdatabase IN (0, d.oid) AND setrole IN (0, quote_ident(session_user)::regrole)
            AND starts_with(setting, 'default_transaction_read_only=')
          ORDER BY setrole DESC, setdatabase DESC LIMIT 1),
         current_setting('default_transaction_read_only')::boolean
         AND (SELECT source NOT IN ('global', 'database', 'user', 'database user')
              FROM pg_show_all_settings() WHERE name = 'default_transaction_read_only'))`

// The deployment ID and the signs of a restore are read in one statement, so that both
// are of the same moment. From then on, our lock on site_configs holds a restore up.
//
// Loading a dump makes api_keys anew. Loading only its data writes the deployment ID's row anew,
// which gives that another xmin. Coder never updates the row, and VACUUM keeps its xmin.
const identitySQL = `
SELECT coalesce((SELECT value FROM site_configs WHERE key = 'deployment_id'), ''),
       coalesce((SELECT max(version) FROM schema_migrations), 0),
       clock_timestamp(),
       pg_postmaster_start_time(),
       concat_ws('/', (SELECT oid FROM pg_database WHERE datname = current_database()), to_regclass('api_keys')::oid,
                 (SELECT xmin FROM site_configs WHERE key = 'deployment_id')),
       ` + missingIndexSQL + `,
       ` + missingForeignKeySQL + `,
       ` + wholeCopyCommentSQL

// begin starts the transaction, and returns an error unless work may be done in it.
func (t *tx) begin(ctx context.Context, conn coder.Connection, deploymentID string, mode accessMode) error {
	s, err := t.checkServer(ctx, conn, mode)
	if err != nil {
		return err
	}
	if err := t.checkContent(ctx, conn, s); err != nil {
		return err
	}
	if p := t.CheckDeployment(deploymentID, conn); p != nil {
		return p
	}
	if p := t.CheckWritable(conn); p != nil && mode == readWrite {
		return p
	}
	return nil
}

// checkServer begins the transaction, and makes the checks that lock no table of Coder's.
func (t *tx) checkServer(ctx context.Context, conn coder.Connection, mode accessMode) (schema, error) {
	var s schema
	var standby, locked, hasTables, restoring, beingFilled bool
	var missing []string
	batch := &pgx.Batch{}
	batch.Queue("BEGIN ISOLATION LEVEL READ COMMITTED " + string(mode))
	batch.Queue(settingsSQL, conn.SearchPath, mode.lockTimeout()).QueryRow(func(r pgx.Row) error {
		return r.Scan(&locked, &t.serverPID, nil, nil, nil, nil, nil, nil, nil, nil)
	})
	batch.Queue(guardSQL).QueryRow(func(r pgx.Row) error {
		return r.Scan(&standby, &hasTables, &missing, &restoring, &beingFilled, &t.ReadOnly, &t.mayAudit, &s.lacking, &s.isFinished)
	})
	if err := t.SendBatch(ctx, batch).Close(); err != nil {
		return s, err
	}
	t.MissingPrivileges = strings.Join(missing, ", ")
	switch {
	case standby:
		return s, standbyAt(conn)
	case !locked:
		return s, errMigrating
	case restoring:
		return s, restoreIsRunning(conn)
	case beingFilled:
		return s, isBeingFilled(conn)
	case s.isFinished && (!hasTables || s.lacksIdentity()):
		return s, s.tooNew(conn)
	case !hasTables:
		return s, t.explainMissingTables(ctx, conn)
	}
	return s, nil
}

// checkContent reads the identity, and checks that the database is a whole one of Coder's.
func (t *tx) checkContent(ctx context.Context, conn coder.Connection, s schema) error {
	var now time.Time
	var missing notYetRestored
	row := t.QueryRow(ctx, identitySQL)
	if err := row.Scan(&t.DeploymentID, &t.SchemaVersion, &now, &t.StartedAt, &t.LoadID, &missing.index, &missing.foreignKey, &missing.wholeCopyComment); err != nil {
		return err
	}
	t.skew, t.StartedAt = time.Until(now), t.StartedAt.UTC()
	switch {
	case len(s.lacking) > 0 && t.SchemaVersion >= OldestSchema && (s.isFinished || !missing.lacksAnything()):
		// Dropping a column drops its indexes and foreign keys too, which would look like a restore.
		return s.tooNew(conn)
	case missing.lacksAnything():
		return restoreIsUnfinished(conn, missing)
	case t.SchemaVersion < OldestSchema:
		return schemaIsTooOld(conn, t.SchemaVersion)
	case t.DeploymentID == "":
		return problem.New(problem.NotMigrated, "the database at %s has no deployment ID yet; Coder writes one when it first starts", conn)
	case len(t.DeploymentID) > maxDeploymentIDLength:
		return problem.New(problem.NotCoderDatabase, "the deployment ID in the database at %s is not one that Coder writes", conn)
	}
	return nil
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
	var otherSchema string
	var usable bool
	var tables int
	if err := t.QueryRow(ctx, otherTablesSQL).Scan(&otherSchema, &usable, &tables); err != nil {
		return err
	}
	switch {
	case otherSchema != "" && !usable:
		return coder.Identity{MissingPrivileges: "USAGE ON SCHEMA " + pgx.Identifier{otherSchema}.Sanitize()}.CheckPrivileges()
	case otherSchema != "":
		return problem.New(problem.NotMigrated, "the database at %s has Coder's tables only in schema %q; put it on the search_path, or wait for Coder to migrate", conn, otherSchema)
	case tables > 0:
		return problem.New(problem.NotCoderDatabase, "the database at %s has tables, but not Coder's; check the Secret, or set database.name", conn)
	}
	return problem.New(problem.NotMigrated, "the database at %s is empty; start Coder on it, or set database.name to the one that Coder uses", conn)
}
