package coderdb

import (
	"cmp"
	"fmt"

	"github.com/crossplane-contrib/provider-coder/internal/coder"
	"github.com/crossplane-contrib/provider-coder/internal/problem"
)

// A restore loads tables one by one, so for a while a database has a deployment ID, and
// lacks users and tokens. To the provider those would look lost. If it created the user
// again, the restore could not build its unique indexes. A restore takes no lock that
// would tell of it, so the provider goes by three signs.

// The first sign is a session of pg_restore. With several jobs it works in any order.
// Every role can see the application name and the database of other sessions.
const restoreIsRunningSQL = `
EXISTS (SELECT FROM pg_stat_get_activity(NULL) WHERE datid = d.oid AND application_name = 'pg_restore')`

// The second sign is for psql, and for a restore that is run in parts or was cut off.
// Each builds a table's indexes and foreign keys after loading its rows, and with --clean
// drops them first. So they must be there for the tables that the provider uses. The
// foreign key from workspaces to templates is the last of a whole dump, by its name.
//
// Names of indexes are not used, since Coder changes them. Each query gives one thing that
// is missing, or "".
const missingIndexSQL = `
coalesce((SELECT 'a unique index on ' || relation
          FROM unnest('{api_keys,site_configs,organization_members,custom_roles}'::text[]) AS relation
          WHERE to_regclass(relation) IS NOT NULL
            AND NOT EXISTS (SELECT FROM pg_index WHERE indrelid = to_regclass(relation) AND indisunique AND indisvalid)
          LIMIT 1),
         '')`

// Some tools make a copy that never gets foreign keys. Its owner can then say that it is whole,
// in a comment. That has the table's OID in it, so it does not hold for a restore of that copy.
const missingForeignKeySQL = `
coalesce((SELECT 'the foreign key from ' || child || ' to ' || parent
          FROM (VALUES ('workspaces', 'templates'), ('api_keys', 'users'),
                       ('organization_members', 'users'), ('organization_members', 'organizations')) AS needed (child, parent)
          WHERE to_regclass(child) IS NOT NULL AND to_regclass(parent) IS NOT NULL
            AND NOT EXISTS (SELECT FROM pg_constraint WHERE conrelid = to_regclass(child) AND confrelid = to_regclass(parent))
            AND obj_description(to_regclass('api_keys'), 'pg_class') IS DISTINCT FROM ` + wholeCopyCommentSQL + `
          LIMIT 1),
         '')`

const wholeCopyCommentSQL = `'whole without foreign keys: ' || to_regclass('api_keys')::oid`

// notYetRestored has the answers to those three queries.
type notYetRestored struct{ index, foreignKey, wholeCopyComment string }

func (n notYetRestored) lacksAnything() bool { return n.index != "" || n.foreignKey != "" }

// The third sign is for logical replication, whose target has its indexes before its rows. A
// table is filled when its state is synchronized or ready. Every role can read this catalog. Only the
// provider's tables count, since a live database may subscribe to others.
const isBeingFilledSQL = `
EXISTS (SELECT FROM pg_subscription_rel
        WHERE srsubstate NOT IN ('s', 'r')
          AND srrelid IN (SELECT to_regclass(relation)
                          FROM unnest('{api_keys,site_configs,users,organizations,organization_members,custom_roles,gitsshkeys}'::text[]) AS relation))`

// isFinishedSQL is true only for a database of Coder's that no restore is building: that last
// foreign key is also the first that --clean drops. A table that is missing then is gone for good.
const isFinishedSQL = `
EXISTS (SELECT FROM pg_constraint WHERE conrelid = to_regclass('workspaces') AND confrelid = to_regclass('templates'))
AND to_regclass('provisioner_jobs') IS NOT NULL`

func restoreIsRunning(conn coder.Connection) *problem.Problem {
	return problem.New(problem.Restoring, "pg_restore is connected to the database at %s; the provider continues when it has finished", conn)
}

func isBeingFilled(conn coder.Connection) *problem.Problem {
	return problem.New(problem.Restoring, "a subscription is still copying tables into the database at %s; the provider continues when it has finished, or is dropped", conn)
}

func restoreIsUnfinished(conn coder.Connection, missing notYetRestored) *problem.Problem {
	p := problem.New(problem.Restoring, "the database at %s lacks %s, so a restore has not finished; wait for it, or see why it failed", conn, cmp.Or(missing.foreignKey, missing.index))
	if missing.foreignKey != "" {
		p.Message += fmt.Sprintf("; if this is a whole copy that is to have no foreign keys, run COMMENT ON TABLE api_keys IS '%.64s'", missing.wholeCopyComment)
	}
	return p
}
