package coderdb

import (
	"slices"
	"strings"

	"github.com/crossplane-contrib/provider-coder/internal/coder"
	"github.com/crossplane-contrib/provider-coder/internal/problem"
)

// This file says which of Coder's schemas the provider can work with.

const (
	// OldestSchema is the migration from which api_keys has its scopes and allow list in today's form.
	OldestSchema = 373
	// oldestRelease is the first release of Coder that has that migration.
	oldestRelease = "2.27.0"
)

// A later Coder may drop or rename what the provider's SQL names. What is left may then mean
// something else: a deleted row might no longer revoke a token. So every transaction looks for all of
// it, whatever its own work needs. The result lists what is missing, such as "users.status" or "api_keys".
//
// to_regclass also finds a table that a restore committed after the statement began. The
// statement cannot see the columns of that table, so it is not judged.
const lackingSQL = `
ARRAY(SELECT CASE WHEN to_regclass(relation) IS NULL THEN relation ELSE relation || '.' || name END
      FROM (VALUES ('schema_migrations', '{version}'),
                   ('site_configs', '{key, value}'),
                   ('api_keys', '{id, hashed_secret, user_id, token_name, login_type, lifetime_seconds,
                                  last_used, created_at, updated_at, expires_at, scopes, allow_list}'),
                   ('users', '{id, username, email, name, hashed_password, login_type, status,
                               is_system, rbac_roles, created_at, updated_at, deleted}'),
                   ('organizations', '{id, name, is_default, deleted}'),
                   ('organization_members', '{user_id, organization_id, roles, created_at, updated_at}'),
                   ('custom_roles', '{name, organization_id}'),
                   ('gitsshkeys', '{user_id, private_key, public_key, created_at, updated_at}')) AS needed (relation, names),
           LATERAL (SELECT ARRAY(SELECT attname::text FROM pg_attribute WHERE attrelid = to_regclass(relation)) OFFSET 0) AS found (columns),
           unnest(names::text[]) AS name
      WHERE to_regclass(relation) IS NULL OR (cardinality(columns) > 0 AND name <> ALL (columns))
      UNION
      SELECT 'the type ' || name FROM unnest('{api_key_scope, login_type}'::text[]) AS name WHERE to_regtype(name) IS NULL
      ORDER BY 1)`

// A schema is what the catalog says of Coder's tables.
type schema struct {
	// lacking is the result of lackingSQL, and isFinished that of isFinishedSQL.
	lacking    []string
	isFinished bool
}

// lacksIdentity reports whether a column that identitySQL reads is missing.
func (s schema) lacksIdentity() bool {
	return slices.ContainsFunc(s.lacking, func(name string) bool {
		return strings.HasPrefix(name, "schema_migrations.") || strings.HasPrefix(name, "site_configs.")
	})
}

func (s schema) tooNew(conn coder.Connection) *problem.Problem {
	return problem.New(problem.SchemaTooNew,
		"the database at %s lacks %s, so this Coder is newer than the provider knows, and nothing is minted or revoked there; upgrade the provider before the tokens expire",
		conn, strings.Join(s.lacking, ", "))
}

func schemaIsTooOld(conn coder.Connection, version int64) *problem.Problem {
	return problem.New(problem.SchemaTooOld, "the database at %s is at migration %d, and the provider needs %d or later; upgrade Coder to %s or later",
		conn, version, OldestSchema, oldestRelease)
}
