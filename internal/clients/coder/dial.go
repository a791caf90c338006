package coderdb

import (
	"cmp"
	"context"
	"crypto/tls"
	"crypto/x509"
	"encoding/pem"
	"errors"
	"fmt"
	"net"
	"os"
	"strings"
	"syscall"
	"time"

	"github.com/jackc/pgx/v5"
	"github.com/jackc/pgx/v5/pgconn"

	"github.com/crossplane-contrib/provider-coder/internal/coder"
	"github.com/crossplane-contrib/provider-coder/internal/problem"
)

// ApplicationName is how the provider appears in pg_stat_activity.
const ApplicationName = "provider-coder"

const (
	defaultConnectTimeout = 4 * time.Second
	// maxAddresses is how many addresses of one name are tried.
	maxAddresses = 8
	// A config can point to a hostile server, so limit the size of its messages.
	maxMessageSize = 1 << 20
)

// pgx makes configs only by parsing, and takes each missing setting from the
// environment or the home folder. This string has every setting that could fail
// or name a file. Only PGSERVICE cannot be overridden: see UnsetVariables.
const blankConfig = `host=unset port=1 user=unset password=unset connect_timeout=0 target_session_attrs=any
sslmode=disable sslcertmode=allow sslrootcert='' sslcert='' sslkey='' sslnegotiation=postgres
channel_binding=prefer require_auth='' min_protocol_version=3.0 max_protocol_version=3.0`

// UnsetVariables must be called when a program starts. pgx reads PG* variables, but a connection
// must be only what its Secret says.
func UnsetVariables() error {
	var errs []error
	for _, variable := range os.Environ() {
		if name, _, _ := strings.Cut(variable, "="); strings.HasPrefix(name, "PG") {
			errs = append(errs, os.Unsetenv(name))
		}
	}
	return errors.Join(errs...)
}

// timeForLogin returns how long one login may take.
func timeForLogin(conn coder.Connection) time.Duration {
	return cmp.Or(conn.ConnectTimeout, defaultConnectTimeout)
}

// dial opens a session on the first primary among the addresses of a connection's hosts.
func (c *Client) dial(ctx context.Context, conn coder.Connection) (*pgx.Conn, error) {
	names := resolver{lookup: c.lookup(), conn: conn, ownNamespace: c.Namespace}
	return firstSession(ctx, conn.Hosts, func(ctx context.Context, host coder.Host) (*pgx.Conn, error) {
		conn, err := c.withLoginToken(ctx, conn, host)
		if err != nil {
			return nil, err
		}
		addresses, err := names.resolve(ctx, host.Name)
		if err != nil {
			return nil, err
		}
		addresses = addresses[:min(len(addresses), maxAddresses)]
		s, err := firstSession(ctx, addresses, func(ctx context.Context, address string) (*pgx.Conn, error) {
			return logIn(ctx, conn, host, address, len(conn.Hosts) > 1 || len(addresses) > 1)
		})
		if _, isServers := errors.AsType[*pgconn.PgError](err); isServers && conn.AWSRegion != "" {
			// Only here is the login token known, which the server's message must not give away.
			return nil, explain(err, conn, coder.Identity{})
		}
		return s, err
	})
}

func (c *Client) lookup() func(context.Context, string) ([]string, error) {
	if c.LookupHost != nil {
		return c.LookupHost
	}
	return net.DefaultResolver.LookupHost
}

// logIn opens a session at one address of a host. If there are others to try, it refuses a standby.
func logIn(ctx context.Context, c coder.Connection, host coder.Host, address string, hasOthers bool) (*pgx.Conn, error) {
	cfg, err := pgx.ParseConfig(blankConfig)
	if err != nil {
		return nil, err
	}
	cfg.Database = c.Database
	cfg.User = c.User
	cfg.Password = string(c.Password)
	cfg.SSLNegotiation = c.SSLNegotiation
	cfg.ChannelBinding = cmp.Or(c.ChannelBinding, "prefer")
	cfg.RequireAuth = c.RequireAuth
	if c.NoClearPassword && c.RequireAuth == "" {
		// A list of the user's own has lost that method already, when it was parsed.
		cfg.RequireAuth = "!password"
	}
	cfg.LookupFunc = func(context.Context, string) ([]string, error) { return []string{address}, nil }
	cfg.ConnectTimeout = timeForLogin(c)
	cfg.MaxProtocolMessageBodyLen = maxMessageSize
	cfg.RuntimeParams = map[string]string{"application_name": ApplicationName, "client_encoding": "UTF8", "DateStyle": "ISO"}
	if c.Options != "" {
		cfg.RuntimeParams["options"] = c.Options
	}
	// Named statements do not survive a pooler in transaction mode. prepare.go has the exceptions.
	cfg.DefaultQueryExecMode = pgx.QueryExecModeExec
	cfg.StatementCacheCapacity = 0
	cfg.DescriptionCacheCapacity = 0
	if hasOthers {
		cfg.ValidateConnect = pgconn.ValidateConnectTargetSessionAttrsPrimary
	}

	configs, err := tlsConfigs(c, host.Name)
	if err != nil {
		return nil, err
	}
	cfg.Host, cfg.Port, cfg.TLSConfig, cfg.Fallbacks = host.Name, host.Port, configs[0], nil
	for _, next := range configs[1:] {
		cfg.Fallbacks = append(cfg.Fallbacks, &pgconn.FallbackConfig{Host: host.Name, Port: host.Port, TLSConfig: next})
	}
	s, err := pgx.ConnectConfig(ctx, cfg)
	if c.ClientCert != "" && isCutOffWhileWriting(err) {
		// With TLS 1.3, a server refuses a certificate after the client's handshake has ended.
		// If it hangs up before the client's next write, the client never reads why.
		err = fmt.Errorf("%w: %w", errCertificateRefused, err)
	}
	return s, err
}

var errCertificateRefused = errors.New("the server hung up on the client certificate")

func isCutOffWhileWriting(err error) bool {
	failed, _ := errors.AsType[*net.OpError](err)
	return failed != nil && failed.Op == "write" && (errors.Is(failed, syscall.ECONNRESET) || errors.Is(failed, syscall.EPIPE))
}

// tlsConfigs returns what to try for one host, in order. Nil is no TLS.
func tlsConfigs(c coder.Connection, host string) ([]*tls.Config, error) {
	if c.SSLMode == "disable" {
		return []*tls.Config{nil}, nil
	}
	t := &tls.Config{ServerName: host, MinVersion: tls.VersionTLS12}
	if c.NeedsTLS13 {
		t.MinVersion = tls.VersionTLS13
	}
	if c.SSLNegotiation == "direct" {
		t.NextProtos = []string{"postgresql"}
	}
	if c.CA != "" {
		t.RootCAs = x509.NewCertPool()
		if !t.RootCAs.AppendCertsFromPEM([]byte(c.CA)) {
			return nil, problem.New(problem.TLSFailed, "cannot read the CA certificate: database.caSecretRef must name a Secret with certificates in PEM form")
		}
	}
	if c.ClientCert != "" {
		pair, err := tls.X509KeyPair([]byte(c.ClientCert), []byte(c.ClientKey))
		if err != nil {
			return nil, problem.New(problem.TLSFailed, "cannot read the client certificate: database.clientCertSecretRef must name a Secret with a certificate and its key in PEM form")
		}
		t.Certificates = []tls.Certificate{pair}
	}

	// Only verify-full checks the name. As in libpq, a CA makes require check
	// the chain.
	t.InsecureSkipVerify = c.SSLMode != "verify-full"
	if c.SSLMode == "verify-ca" || c.SSLMode == "require" && c.CA != "" {
		t.VerifyConnection = func(s tls.ConnectionState) error {
			_, err := verifyChain(s.PeerCertificates, t.RootCAs)
			return err
		}
	}
	switch c.SSLMode {
	case "allow":
		return []*tls.Config{nil, t}, nil
	case "prefer":
		return []*tls.Config{t, nil}, nil
	}
	return []*tls.Config{t}, nil
}

// verifyChain returns each path from the server's certificate to one of the roots.
func verifyChain(chain []*x509.Certificate, roots *x509.CertPool) ([][]*x509.Certificate, error) {
	opts := x509.VerifyOptions{Roots: roots, Intermediates: x509.NewCertPool()}
	for _, cert := range chain[1:] {
		opts.Intermediates.AddCert(cert)
	}
	paths, err := chain[0].Verify(opts)
	if err != nil {
		return nil, &tls.CertificateVerificationError{UnverifiedCertificates: chain, Err: err}
	}
	return paths, nil
}

// authorityOf returns the certificates of a large CA bundle that vouch for a session's server.
func authorityOf(s *pgx.Conn, c coder.Connection) string {
	secured, usesTLS := s.PgConn().Conn().(*tls.Conn)
	roots := x509.NewCertPool()
	if !usesTLS || !c.HasLargeBundle() || !roots.AppendCertsFromPEM([]byte(c.CA)) {
		return ""
	}
	// It fails only under an sslmode that checks no certificate. None vouches then.
	paths, _ := verifyChain(secured.ConnectionState().PeerCertificates, roots)
	var authorities []string
	for _, path := range paths {
		authorities = append(authorities, string(pem.EncodeToMemory(&pem.Block{Type: "CERTIFICATE", Bytes: path[len(path)-1].Raw})))
	}
	return strings.Join(coder.SortedSet(authorities), "")
}
