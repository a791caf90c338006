package plugin

import (
	"errors"
	"fmt"
)

// An exitCode tells a script what has happened. The values never change.
type exitCode int

const (
	exitFailed      exitCode = 1
	exitUsage       exitCode = 2
	exitIncomplete  exitCode = 3
	exitUnknown     exitCode = 4
	exitUnconfirmed exitCode = 5
)

const exitCodesHelp = `Exit codes:
  0  Done. After revoke, the database has confirmed that the keys are gone.
  1  It failed, or you did not agree.
  2  The command line or the input cannot be used.
  3  What was printed is true, but incomplete.
  4  The key or the resource is unknown. That does not mean revoked.
  5  It was asked for, and not confirmed in time. The provider keeps trying.`

// An exitError is an error with another exit code than exitFailed.
type exitError struct {
	code    exitCode
	message string
}

func failf(code exitCode, format string, args ...any) error {
	return &exitError{code: code, message: fmt.Sprintf(format, args...)}
}

func (e *exitError) Error() string { return e.message }

func exitCodeOf(err error) exitCode {
	if e, ok := errors.AsType[*exitError](err); ok {
		return e.code
	}
	return exitFailed
}
