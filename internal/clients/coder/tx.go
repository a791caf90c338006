package coderdb

import (
	"context"
	"errors"
	"time"

	"github.com/jackc/pgx/v5"
	"github.com/jackc/pgx/v5/pgconn"

	"github.com/crossplane-contrib/provider-coder/internal/coder"
	"github.com/crossplane-contrib/provider-coder/internal/problem"
)

const (
	// Timeout bounds one call, from waiting for a session to the commit. A longer connect_timeout adds to it.
	Timeout = 8 * time.Second

	// Coder takes its migration lock for a moment at every start, with or
	// without anything to migrate. These retries keep that out of any status.
	lockRetries    = 5
	lockRetryDelay = 200 * time.Millisecond
)

// A tx is a transaction in a database whose identity has been checked.
type tx struct {
	*pgx.Conn
	coder.Identity

	// skew is how far the database's clock is ahead of the provider's, at least.
	skew time.Duration
	// serverPID is the ID of the process that runs the transaction.
	serverPID uint32

	// auditEntries are written before the commit, if mayAudit says that the role has the privilege.
	auditEntries []auditEntry
	mayAudit     bool
}

type accessMode string

const (
	readOnly  accessMode = "READ ONLY"
	readWrite accessMode = "READ WRITE"
)

// lockTimeout is how long a statement waits for a lock.
//
// If the provider and a restore wait for each other, PostgreSQL ends whichever has
// waited for a second first. A read runs every few seconds, and must never be the cause
// of that. So it lets go of its locks sooner, and tries again. A write waits its turn
// behind other mints, which takes longer over a slow link.
func (m accessMode) lockTimeout() string {
	if m == readOnly {
		return "500ms"
	}
	return "3s"
}

func (m accessMode) triesAgainAfter(err error) bool {
	pgErr, _ := errors.AsType[*pgconn.PgError](err)
	return errors.Is(err, errMigrating) || m == readOnly && pgErr != nil && pgErr.Code == lockNotAvailable
}

const lockNotAvailable = "55P03"

var (
	errMigrating    = problem.New(problem.NotMigrated, "Coder is migrating its database; the provider continues when it has finished")
	errStaleSession = errors.New("a session that was used before is of no use any more")
)

// transact is the only way to the database. It calls work in a transaction on a
// primary, after the checks in guard.go have passed.
func (c *Client) transact(ctx context.Context, conn coder.Connection, deploymentID string, mode accessMode, work func(context.Context, *tx) error) error {
	ctx, cancel := context.WithTimeout(ctx, Timeout+max(0, timeForLogin(conn)-defaultConnectTimeout))
	defer cancel()
	for locked := 0; ; {
		t := &tx{}
		err := c.withSession(ctx, conn, func(s *session, reused bool) error {
			t.Conn = s.Conn
			t.Authority = s.authority
			err := t.begin(ctx, conn, deploymentID, mode)
			if err != nil && reused && s.IsClosed() && ctx.Err() == nil {
				return errStaleSession
			}
			if err == nil && reused {
				err = s.prepare(ctx, t.serverPID)
			}
			if err == nil {
				t.NoAuditEntries = c.whyNoAuditEntries(conn, t.mayAudit)
				err = work(ctx, t)
			}
			if err == nil {
				err = c.writeAuditEntries(ctx, t, conn)
			}
			if s.isOutdatedBy(err) {
				closeSession(s.Conn)
				return errStaleSession
			}
			return t.end(ctx, err)
		})
		switch {
		case err == nil:
			return nil
		case errors.Is(err, errStaleSession):
		case mode.triesAgainAfter(err) && locked < lockRetries:
			locked++
			select {
			case <-time.After(lockRetryDelay):
			case <-ctx.Done():
				return explain(err, conn, t.Identity)
			}
		default:
			return explain(err, conn, t.Identity)
		}
	}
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
