package coderdb

import (
	"context"
	"slices"

	"github.com/jackc/pgx/v5"
	"github.com/jackc/pgx/v5/pgconn"

	"github.com/crossplane-contrib/provider-coder/internal/coder"
	"github.com/crossplane-contrib/provider-coder/internal/problem"
)

// An identity token works once, across replicas, and the provider adds no table. So a spent one leaves a
// marker in api_keys, whose primary key refuses a second. The token's own row would not do, since its holder can delete that.
//
// A marker is no key: it has expired from the start, and has neither a secret nor an ID of a key's form. The slash in its ID
// keeps it out of reach of Coder's API. Its updated_at says when the identity token expires.
const (
	spentPrefix = "spent/"

	insertSpentSQL = `
INSERT INTO api_keys (id, hashed_secret, user_id, token_name, login_type, lifetime_seconds,
                      last_used, created_at, updated_at, expires_at, scopes, allow_list)
VALUES ('` + spentPrefix + `' || $1, '', $2::uuid, '', 'none', 0, '0001-01-01 00:00:00+00', now(), $3, now(), $4::text[]::api_key_scope[], $5::text[])
ON CONFLICT (id) DO NOTHING`

	deleteSpentSQL = `DELETE FROM api_keys WHERE user_id = ANY ($1::text[]::uuid[]) AND starts_with(id, '` + spentPrefix + `') AND updated_at < now()`

	// The owner's lock keeps the count true until the commit.
	countLiveSQL = `SELECT count(*) FROM api_keys WHERE user_id = $1::uuid AND expires_at > now() AND starts_with(token_name, $2)`
)

// PostgreSQL resets its statistics when it recovers, as after a crash or from an online backup, and keeps them through a clean restart.
const hasRecoveredSinceSQL = `SELECT coalesce(stats_reset > $1, false) FROM pg_stat_bgwriter`

// checkMarkers returns a problem unless a marker would be there if the identity token were spent.
func (t *tx) checkMarkers(ctx context.Context, conn coder.Connection, user *coder.Account, e *coder.Exchange) error {
	if e.Identity == "" {
		return nil
	}
	if coder.MarkerStoreOf(conn, t.Identity, user) != e.Markers {
		return coder.MarkersAreLost()
	}
	// A backup of the server's files has the same table and the same user.
	issuedAt := e.IssuedAt.Add(t.skew)
	if issuedAt.After(t.StartedAt) {
		return nil
	}
	var hasRecovered bool
	if err := t.QueryRow(ctx, hasRecoveredSinceSQL, issuedAt).Scan(&hasRecovered); err != nil || !hasRecovered {
		return err
	}
	return problem.New(problem.NotGranted, "the server has recovered since the identity token was issued").WithCause(problem.IdentityMayBeSpent)
}

// queueExchangeChecks makes a batch fail if the identity token is spent, or the TokenExchange has all the tokens that it may.
func queueExchangeChecks(batch *pgx.Batch, m coder.NewRow, row coder.Row) {
	if e := m.Exchange; e.Identity != "" {
		batch.Queue(insertSpentSQL, e.Identity, row.User.ID, e.SpentUntil.Add(row.CreatedAt.Sub(m.CreatedAt)), row.Scopes, row.AllowList).Exec(func(tag pgconn.CommandTag) error {
			if tag.RowsAffected() == 0 && !e.IsRepeat {
				return problem.New(problem.NotGranted, "the identity token has been traded before").WithCause(problem.IdentitySpent)
			}
			return nil
		})
	}
	batch.Queue(countLiveSQL, row.User.ID, coder.RowName(m.Owner, "")).QueryRow(func(r pgx.Row) error {
		var live int
		if err := r.Scan(&live); err != nil || live < coder.MaxLiveExchanged {
			return err
		}
		return coder.TooManyExchanged()
	})
}

// forgetSpentIdentities deletes the markers that are no longer needed, whenever exchanged tokens of their
// user are deleted. Coder itself purges the last ones, as it does any expired key.
func (t *tx) forgetSpentIdentities(ctx context.Context, deleted []coder.Row) error {
	var users []string
	for _, row := range deleted {
		if row.Series() != "" && row.User != nil && !slices.Contains(users, row.User.ID) {
			users = append(users, row.User.ID)
		}
	}
	if len(users) == 0 {
		return nil
	}
	_, err := t.Exec(ctx, deleteSpentSQL, users)
	return err
}
