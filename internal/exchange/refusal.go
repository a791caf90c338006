package exchange

import (
	"fmt"
	"net/http"
	"strings"
	"time"
)

// A result says what became of a request. It is a label of a metric.
type result string

const (
	issued result = "Issued"
	// badRequest is not RFC 8693, or not for this service.
	badRequest result = "BadRequest"
	// badIdentity is not validly signed, or not for this audience.
	badIdentity result = "BadIdentity"
	// refused is validly signed, and is not trusted or not valid now.
	refused     result = "Refused"
	replayed    result = "Replayed"
	limited     result = "Limited"
	unavailable result = "Unavailable"
)

var results = []result{issued, badRequest, badIdentity, refused, replayed, limited, unavailable}

// A Refusal is an OAuth error. Its description is for the caller, and quotes nothing that was not validly signed.
type Refusal struct { //nolint:errname // It is an answer more than it is an error.
	Code        string `json:"error"`
	Description string `json:"error_description"`

	status int
	result result
	// retryAfter is set if trying again sooner is of no use.
	retryAfter time.Duration
	// cause is only for the log, since it may name a database.
	cause error
}

func (r *Refusal) Error() string { return r.Description }

func refuse(status int, result result, code, format string, args ...any) *Refusal {
	// RFC 6749 allows printable ASCII, without quotes and backslashes.
	description := strings.Map(func(r rune) rune {
		if r < ' ' || r > '~' || r == '"' || r == '\\' {
			return '?'
		}
		return r
	}, fmt.Sprintf(format, args...))
	return &Refusal{Code: code, Description: description, status: status, result: result}
}

// invalid is what RFC 8693 prescribes both for a malformed request and for a token that is not accepted.
func invalid(result result, format string, args ...any) *Refusal {
	return refuse(http.StatusBadRequest, result, "invalid_request", format, args...)
}

func invalidTarget(result result, format string, args ...any) *Refusal {
	return refuse(http.StatusBadRequest, result, "invalid_target", format, args...)
}

func tooMany(format string, args ...any) *Refusal {
	return refuse(http.StatusTooManyRequests, limited, "temporarily_unavailable", format, args...)
}

func cannotNow(cause error, format string, args ...any) *Refusal {
	r := refuse(http.StatusServiceUnavailable, unavailable, "temporarily_unavailable", format, args...)
	r.cause = cause
	return r
}
