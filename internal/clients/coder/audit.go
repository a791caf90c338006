package coderdb

import (
	"cmp"
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"net/http"
	"time"

	"github.com/google/uuid"
	"github.com/jackc/pgx/v5"
	"github.com/jackc/pgx/v5/pgconn"

	"github.com/crossplane-contrib/provider-coder/internal/coder"
)

// The provider bypasses Coder's API, so it writes the entries of Coder's audit log itself, in the
// transaction that makes the change. An entry that cannot be written stops no mint and no revocation.

// An auditEntry has the columns of audit_logs that differ between the provider's entries.
type auditEntry struct {
	// UserID is both the resource and the actor, as in the entries of Coder's own background work.
	UserID       string       `json:"user_id"`
	ResourceType string       `json:"resource_type"`
	Target       string       `json:"resource_target"`
	Action       string       `json:"action"`
	StatusCode   int          `json:"status_code"`
	Diff         auditDiff    `json:"diff"`
	Details      auditDetails `json:"additional_fields"`
}

// An auditDiff is what Coder's web page shows of an entry.
type auditDiff struct {
	ExpiresAt *change[time.Time] `json:"expires_at,omitempty"`
	LastUsed  *change[time.Time] `json:"last_used,omitempty"`
	Scopes    *change[[]string]  `json:"scopes,omitempty"`
	AllowList *change[[]string]  `json:"allow_list,omitempty"`

	Roles *change[[]string] `json:"rbac_roles,omitempty"`
	// Organizations has the user's roles by the name of the organization.
	Organizations *change[map[string][]string] `json:"organizations,omitempty"`
}

type change[T any] struct {
	Old T `json:"old,omitzero"`
	New T `json:"new,omitzero"`
}

type auditDetails struct {
	// Actor says that no person did this.
	Actor    string    `json:"automatic_actor"`
	Resource string    `json:"resource"`
	Cause    string    `json:"cause"`
	KeyID    string    `json:"key_id,omitempty"`
	LastUsed time.Time `json:"last_used,omitzero"`

	auditCaller
}

type auditCaller struct {
	Issuer     string `json:"issuer,omitempty"`
	Subject    string `json:"subject,omitempty"`
	Repository string `json:"repository,omitempty"`
	Ref        string `json:"ref,omitempty"`
	Run        string `json:"run,omitempty"`
}

func detailsOf(motive coder.Motive) auditDetails {
	return auditDetails{Actor: ApplicationName, Resource: motive.Resource, Cause: motive.Cause, auditCaller: auditCaller(motive.Caller)}
}

func entryForKey(row coder.Row, motive coder.Motive) auditEntry {
	// A session has no name, and the user of a key may have been deleted.
	e := auditEntry{UserID: uuid.Nil.String(), ResourceType: "api_key", Target: cmp.Or(row.Name, row.ID), Details: detailsOf(motive)}
	if row.User != nil {
		e.UserID = row.User.ID
	}
	e.Details.KeyID, e.Details.LastUsed = row.ID, row.LastUsedAt
	return e
}

func entryForMint(row coder.Row, motive coder.Motive) auditEntry {
	e := entryForKey(row, motive)
	e.Action, e.StatusCode = "create", http.StatusCreated
	e.Diff = auditDiff{ExpiresAt: &change[time.Time]{New: row.ExpiresAt}, Scopes: &change[[]string]{New: row.Scopes}, AllowList: &change[[]string]{New: row.AllowList}}
	return e
}

func entryForRevocation(row coder.Row, motive coder.Motive) auditEntry {
	e := entryForKey(row, motive)
	e.Action, e.StatusCode = "delete", http.StatusNoContent
	e.Diff = auditDiff{ExpiresAt: &change[time.Time]{Old: row.ExpiresAt}, Scopes: &change[[]string]{Old: row.Scopes}}
	if !row.LastUsedAt.IsZero() {
		e.Diff.LastUsed = &change[time.Time]{Old: row.LastUsedAt}
	}
	return e
}

// entryForUser is for a change of a user, or for its creation if before is nil.
func entryForUser(before, after *coder.Account, motive coder.Motive) auditEntry {
	e := auditEntry{UserID: after.ID, ResourceType: "user", Target: after.Name, Action: "create", StatusCode: http.StatusCreated, Details: detailsOf(motive)}
	e.Diff = auditDiff{Roles: &change[[]string]{New: after.SiteRoles()}, Organizations: &change[map[string][]string]{New: rolesByOrganization(after)}}
	if before != nil {
		e.Action, e.StatusCode = "write", http.StatusOK
		e.Diff.Roles.Old, e.Diff.Organizations.Old = before.SiteRoles(), rolesByOrganization(before)
	}
	return e
}

func rolesByOrganization(a *coder.Account) map[string][]string {
	roles := map[string][]string{}
	for _, m := range a.Organizations {
		roles[m.Name] = m.StoredRoles()
	}
	return roles
}

// mayAuditSQL is part of guardSQL.
const mayAuditSQL = `coalesce(has_table_privilege(to_regclass('audit_logs'), 'INSERT'), false)`

// whyNoAuditEntries returns "" unless the role lacks the privilege, or the last entries were refused.
func (c *Client) whyNoAuditEntries(conn coder.Connection, mayAudit bool) string {
	if !mayAudit {
		return "the database role lacks INSERT ON audit_logs"
	}
	refusal, _ := c.auditRefusals.Load(conn.Key())
	why, _ := refusal.(string)
	return why
}

const insertAuditSQL = `
INSERT INTO audit_logs (id, time, user_id, organization_id, user_agent, resource_type, resource_id, resource_target,
                        action, diff, status_code, additional_fields, request_id, resource_icon)
SELECT gen_random_uuid(), clock_timestamp(), user_id, '00000000-0000-0000-0000-000000000000', '` + ApplicationName + `', resource_type, user_id, resource_target,
       action, diff, status_code, additional_fields, $2::uuid, ''
FROM jsonb_populate_recordset(NULL::audit_logs, $1::jsonb)`

// writeAuditEntries is the last step of a transaction. A policy, a trigger, a lock or a later Coder's new
// column can refuse the entries. The savepoint then keeps the rest of the work.
func (c *Client) writeAuditEntries(ctx context.Context, t *tx, conn coder.Connection) error {
	if len(t.auditEntries) == 0 || !t.mayAudit {
		return nil
	}
	entries, err := json.Marshal(t.auditEntries)
	if err != nil {
		return err
	}
	batch := &pgx.Batch{}
	batch.Queue(`SAVEPOINT audit`)
	batch.Queue(`SET LOCAL lock_timeout = '250ms'`)
	batch.Queue(insertAuditSQL, string(entries), uuid.NewString())
	// A deferred check would otherwise fail at the commit, which the savepoint does not cover.
	batch.Queue(`SET CONSTRAINTS ALL IMMEDIATE`)
	err = t.SendBatch(ctx, batch).Close()
	if refusal, isRefused := errors.AsType[*pgconn.PgError](err); isRefused {
		c.auditRefusals.Store(conn.Key(), fmt.Sprintf("the database refused the last one: %s", quote(refusal, conn)))
		_, err = t.Exec(ctx, `ROLLBACK TO SAVEPOINT audit`)
	} else if err == nil {
		c.auditRefusals.Delete(conn.Key())
	}
	return err
}
