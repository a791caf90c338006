package coderdb

import (
	"context"
	"fmt"
	"slices"
	"strings"

	"github.com/jackc/pgx/v5"

	"github.com/crossplane-contrib/provider-coder/internal/problem"
)

// A privilege is one that only some features need. Those that every token needs are in guardSQL.
type privilege struct {
	action, table string
	// column is empty for a privilege on the whole table.
	column string
}

var (
	insertSSHKeys         = privilege{action: "INSERT", table: "gitsshkeys"}
	updateSiteRoles       = privilege{action: "UPDATE", table: "users", column: "rbac_roles"}
	updateMembershipRoles = privilege{action: "UPDATE", table: "organization_members", column: "roles"}
	// A trigger of Coder's takes a user out of the groups of an organization that it leaves. In later
	// releases, another deletes its budgets there.
	leaveOrganizations = []privilege{
		{action: "DELETE", table: "organization_members"},
		{action: "SELECT", table: "groups"},
		{action: "SELECT", table: "group_members"},
		{action: "DELETE", table: "group_members"},
		{action: "SELECT", table: "user_ai_budget_overrides"},
		{action: "DELETE", table: "user_ai_budget_overrides"},
	}
)

// String returns the privilege as GRANT spells it.
func (p privilege) String() string {
	if p.column == "" {
		return p.action + " ON " + p.table
	}
	return fmt.Sprintf("%s (%s) ON %s", p.action, p.column, p.table)
}

// Some tables are used only by Coder's triggers. If one of them is gone, no privilege on it is needed.
const hasPrivilegeSQL = `
SELECT coalesce(CASE $3::text WHEN '' THEN has_table_privilege(to_regclass($2), $1::text)
                              ELSE has_column_privilege(to_regclass($2), $3::text, $1::text) END, true)`

// require returns a problem that names the privileges which the role lacks for a purpose.
func (t *tx) require(ctx context.Context, purpose string, privileges ...privilege) error {
	var missing []string
	batch := &pgx.Batch{}
	for _, p := range privileges {
		batch.Queue(hasPrivilegeSQL, p.action, p.table, p.column).QueryRow(func(r pgx.Row) error {
			var has bool
			err := r.Scan(&has)
			if !has && !slices.Contains(missing, p.String()) {
				missing = append(missing, p.String())
			}
			return err
		})
	}
	if err := t.SendBatch(ctx, batch).Close(); err != nil || len(missing) == 0 {
		return err
	}
	return problem.New(problem.MissingPrivilege, "the database role lacks privileges to %s; grant it %s", purpose, strings.Join(missing, ", "))
}
