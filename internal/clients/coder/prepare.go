package coderdb

import (
	"context"
	"errors"

	"github.com/jackc/pgx/v5/pgconn"
)

// PostgreSQL takes longer to parse and plan these statements than to run them, and nearly every
// transaction has them. So a session that is used again prepares them. They still run each time.
var frequentSQL = []string{settingsSQL, guardSQL, identitySQL, accountsSQL, rowsSQL}

// prepare must follow the guards, which make sure that the tables are there.
//
// Behind a pooler, the next transaction may get a server that lacks the statements. A pooler makes
// up the process ID that it gives a client, so the server's own tells whether there is one.
func (s *session) prepare(ctx context.Context, serverPID uint32) error {
	if s.isPrepared || serverPID != s.PgConn().PID() {
		return nil
	}
	for _, sql := range frequentSQL {
		if _, err := s.Prepare(ctx, sql, sql); err != nil {
			return err
		}
	}
	s.isPrepared = true
	return nil
}

// isOutdatedBy reports whether an error is about a prepared statement: a migration has changed the
// type of its result, or it is gone. A new session then does better.
func (s *session) isOutdatedBy(err error) bool {
	pgErr, _ := errors.AsType[*pgconn.PgError](err)
	return s.isPrepared && pgErr != nil && (pgErr.Routine == "RevalidateCachedQuery" || pgErr.Code == "26000")
}
