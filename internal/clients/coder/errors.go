package coderdb

import (
	"bytes"
	"context"
	"crypto/tls"
	"crypto/x509"
	"errors"
	"fmt"
	"net"
	"slices"
	"strings"
	"syscall"

	"github.com/jackc/pgx/v5/pgconn"

	"github.com/crossplane-contrib/provider-coder/internal/clients/coder/dsn"
	"github.com/crossplane-contrib/provider-coder/internal/coder"
	"github.com/crossplane-contrib/provider-coder/internal/problem"
)

const maxQuoteLength = 200

// explain turns any failure into a Problem. Network errors contain details that
// change with every attempt, such as a local port, so it writes its own messages.
func explain(err error, conn coder.Connection, id coder.Identity) *problem.Problem {
	if p := problem.From(err); p != nil {
		return p
	}
	if pgErr, ok := errors.AsType[*pgconn.PgError](err); ok {
		return explainServerError(pgErr, conn, id)
	}
	if errors.Is(err, pgconn.ErrStandbyConnection) {
		return standbyAt(conn)
	}
	if cause := tlsCause(err); cause != "" {
		return problem.New(problem.TLSFailed, "cannot use TLS with the database at %s and sslmode %s: %s", conn, conn.SSLMode, cause)
	}
	if strings.Contains(err.Error(), "channel binding") {
		return problem.New(problem.AuthenticationFailed, "the database at %s offers no channel binding, which the connection string requires", conn)
	}

	if strings.Contains(err.Error(), "require_auth check failed") && conn.RequireAuth != "" {
		return problem.New(problem.AuthenticationFailed, "the server at %s does not ask for a way to log in that require_auth allows, which is %s; check its pg_hba.conf", conn, conn.RequireAuth)
	}
	if strings.Contains(err.Error(), "require_auth check failed") {
		return problem.New(problem.AuthenticationFailed, "the server at %s asks for the password in clear, which is never sent to a server that only database.host or database.port names; "+
			"put the host and port in the Secret, or have the server use scram-sha-256", conn)
	}

	cause := "the connection failed"
	netErr, isNet := errors.AsType[net.Error](err)
	_, isDNS := errors.AsType[*net.DNSError](err)
	switch {
	case isDNS:
		cause = "its name does not resolve"
	case errors.Is(err, syscall.ECONNREFUSED):
		cause = "the connection was refused"
	case errors.Is(err, context.DeadlineExceeded), isNet && netErr.Timeout():
		cause = fmt.Sprintf("it did not answer in time (a login may take %s, and up to %s with connect_timeout in a connection string)", timeForLogin(conn), dsn.MaxConnectTimeout)
	}
	return unreachable(conn, cause)
}

// explainServerError goes by SQLSTATE. PgBouncer sends 08P01 for everything, so its
// errors go by their text.
func explainServerError(e *pgconn.PgError, conn coder.Connection, id coder.Identity) *problem.Problem {
	said := quote(e, conn)
	says := func(phrases ...string) bool {
		for _, phrase := range phrases {
			if strings.Contains(e.Message, phrase) {
				return true
			}
		}
		return false
	}
	switch {
	case e.Code == "28000" && says("no encryption", "SSL off", "certificate"), says("SSL required"):
		return problem.New(problem.TLSFailed, "the database at %s refused the connection with sslmode %s: %s; check database.sslMode and database.clientCertSecretRef", conn, conn.SSLMode, said)
	case strings.HasPrefix(e.Code, "28") && conn.AWSRegion != "":
		return iamLoginRefused(conn, said)
	case strings.HasPrefix(e.Code, "28"), says("authentication failed", "no such user"):
		return problem.New(problem.AuthenticationFailed, "the database at %s refused the login: %s; %s", conn, said, adviceOnLogin(conn))
	case e.Code == "3D000":
		return conn.NotFound()
	case says("no such database"):
		// The database may well exist behind the pooler.
		return problem.New(problem.DatabaseNotFound, "the pooler knows no database at %s; add it there, or set database.name to the one that Coder uses", conn)
	case e.Code == "42501" && e.Routine == "check_enable_rls":
		return problem.New(problem.MissingPrivilege,
			"row-level security applies to the database role at %s, so it could not confirm that a key is gone: %s; give it the attribute BYPASSRLS", conn, said)
	case e.Code == "42501" && id.MissingPrivileges != "":
		return id.CheckPrivileges()
	case e.Code == "42501":
		return problem.New(problem.MissingPrivilege, "the database role lacks a privilege at %s: %s; grant it, with CONNECT on the database and USAGE on the schema", conn, said)
	case e.Code == "25006", e.Code == "0A000" && says("during recovery"):
		return standbyAt(conn)
	case strings.HasPrefix(e.Code, "08"), strings.HasPrefix(e.Code, "53"), strings.HasPrefix(e.Code, "57"), e.Code == "55000":
		return unreachable(conn, said)
	}
	return problem.New(problem.DatabaseError, "the database at %s failed with SQLSTATE %.5s: %s; see its log", conn, e.Code, said)
}

func tlsCause(err error) string {
	_, wrongName := errors.AsType[x509.HostnameError](err)
	_, unknownCA := errors.AsType[x509.UnknownAuthorityError](err)
	_, badCert := errors.AsType[*tls.CertificateVerificationError](err)
	switch {
	case wrongName:
		return "its certificate is for another name; use that name, or verify-ca"
	case unknownCA:
		return "its certificate is signed by an unknown authority; check database.caSecretRef"
	case badCert:
		return "its certificate has expired or is not valid for a server; renew it"
	case strings.Contains(err.Error(), "server refused TLS"):
		return "it offers no TLS; turn TLS on, or set database.sslMode to disable"
	case errors.Is(err, errCertificateRefused), strings.Contains(err.Error(), "tls: "):
		return "the handshake failed; check database.clientCertSecretRef, ssl_min_protocol_version and the server's log"
	}
	return ""
}

func adviceOnLogin(conn coder.Connection) string {
	const usual = "check the user and password in the Secret"
	switch {
	case len(conn.Password) == 0 && conn.ClientCert == "":
		return "the Secret has no password under the usual keys, so " + dsn.AdviceOnPassword
	case bytes.Contains(conn.Password, []byte("X-Amz-Signature=")):
		return "the password is a token for IAM, which lasts 15 minutes; " + dsn.AdviceOnIAM
	case strings.Contains(conn.User, "@"):
		return usual + "; if the user has the form login@server, as for Azure, set database.user to the login alone"
	}
	return usual
}

func unreachable(conn coder.Connection, cause string) *problem.Problem {
	advice := "check that it is up and that the provider may connect to it"
	if slices.ContainsFunc(conn.Hosts, isLoopback) {
		advice += "; if this address is a proxy in Coder's pod, set database.host to one that other pods can reach"
	}
	return problem.New(problem.Unreachable, "cannot reach the database at %s: %s; %s", conn, cause, advice)
}

func isLoopback(h coder.Host) bool { return h.Name == "localhost" || net.ParseIP(h.Name).IsLoopback() }

func standbyAt(conn coder.Connection) *problem.Problem {
	return problem.New(problem.Standby, "the database at %s is a standby; name the primary in the Secret, or in database.host", conn)
}

// quote shortens a server's message for a status, and removes the password if the server has echoed it.
func quote(e *pgconn.PgError, conn coder.Connection) string {
	said := e.Message
	if mayEcho(e, conn) {
		said = strings.ReplaceAll(said, string(conn.Password), "***")
	}
	return problem.Shorten(strings.ToValidUTF8(said, ""), maxQuoteLength)
}

// wordsOfPoolers are those of the usual refusals of PgBouncer and its like.
const wordsOfPoolers = "SASL password authentication failed, no such user or database, SSL required, no more connections allowed, server login has been failing"

// mayEcho tells an echo from a password that only happens to be a name or a word of the message. A
// reader knows what belongs in such a place, so a mask there would give the password away.
//
// PostgreSQL itself, which names the routine that failed, repeats what it was sent as options, but never a password.
func mayEcho(e *pgconn.PgError, conn coder.Connection) bool {
	password := string(conn.Password)
	isForeseen := strings.Contains(conn.User+" "+conn.Address()+" "+wordsOfPoolers, password)
	return !isForeseen && (e.Routine == "" || strings.Contains(conn.Options+" "+conn.SearchPath, password))
}
