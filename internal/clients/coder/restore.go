package coderdb

import (
	"github.com/crossplane-contrib/provider-coder/internal/coder"
	"github.com/crossplane-contrib/provider-coder/internal/problem"
)

// A restore loads tables one by one, so for a while a database has a deployment ID, and
// lacks users and tokens. To the provider those would look lost. If it created the user
// again, the restore could not build its unique indexes. A restore takes no lock that
// would tell of it, so the provider goes by two signs.

// The first sign is a session of pg_restore. With several jobs it works in any order.
// Every role can see the application name and the database of other sessions.
const restoreIsRunningSQL = `
EXISTS (SELECT FROM pg_stat_get_activity(NULL) WHERE datid = d.oid AND application_name = 'pg_restore')`

// The second sign is for psql, and for a restore that is run in parts or was cut off.
// Each builds a table's indexes and foreign keys after loading its rows, and with --clean
// drops them first. So they must be there for the tables that the provider uses. The
// foreign key from workspaces to templates is the last of a whole dump, by its name.
//
// Names of indexes are not used, since Coder changes them. The result is one thing that
// is missing, or "".
const notYetRestoredSQL = `
coalesce((SELECT 'the foreign key from ' || child || ' to ' || parent
          FROM (VALUES ('workspaces', 'templates'), ('api_keys', 'users'),
                       ('organization_members', 'users'), ('organization_members', 'organizations')) AS needed (child, parent)
          WHERE to_regclass(child) IS NOT NULL AND to_regclass(parent) IS NOT NULL
            AND NOT EXISTS (SELECT FROM pg_constraint WHERE conrelid = to_regclass(child) AND confrelid = to_regclass(parent))
          LIMIT 1),
         (SELECT 'a unique index on ' || relation
          FROM unnest('{api_keys,site_configs,organization_members,custom_roles}'::text[]) AS relation
          WHERE to_regclass(relation) IS NOT NULL
            AND NOT EXISTS (SELECT FROM pg_index WHERE indrelid = to_regclass(relation) AND indisunique AND indisvalid)
          LIMIT 1),
         '')`

// isFinishedSQL is true only for a database of Coder's that no restore is building: that last
// foreign key is also the first that --clean drops. A table that is missing then is gone for good.
const isFinishedSQL = `
EXISTS (SELECT FROM pg_constraint WHERE conrelid = to_regclass('workspaces') AND confrelid = to_regclass('templates'))
AND to_regclass('provisioner_jobs') IS NOT NULL`

func restoreIsRunning(conn coder.Connection) *problem.Problem {
	return problem.New(problem.Restoring, "pg_restore is connected to the database at %s; the provider continues when it has finished", conn)
}

func restoreIsUnfinished(conn coder.Connection, missing string) *problem.Problem {
	return problem.New(problem.Restoring, "the database at %s lacks %s, so a restore has not finished; wait for it, or see why it failed", conn, missing)
}
