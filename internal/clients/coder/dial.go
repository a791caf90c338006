package coderdb

import (
	"cmp"
	"context"
	"crypto/tls"
	"crypto/x509"
	"encoding/pem"
	"net"
	"strings"
	"time"

	"github.com/jackc/pgx/v5"
	"github.com/jackc/pgx/v5/pgconn"

	"github.com/crossplane-contrib/provider-coder/internal/coder"
	"github.com/crossplane-contrib/provider-coder/internal/problem"
)

// ApplicationName is how the provider appears in pg_stat_activity.
const ApplicationName = "provider-coder"

const (
	connectTimeout = 4 * time.Second
	// A config can point to a hostile server, so limit the size of its messages.
	maxMessageSize = 1 << 20
)

// pgx makes configs only by parsing, and takes each missing setting from the
// environment or the home folder. This string has every setting that could fail
// or name a file. Only PGSERVICE cannot be overridden, so the provider unsets it
// when it starts.
const blankConfig = `host=unset port=1 user=unset password=unset connect_timeout=0 target_session_attrs=any
sslmode=disable sslcertmode=allow sslrootcert='' sslcert='' sslkey='' sslnegotiation=postgres
channel_binding=prefer require_auth='' min_protocol_version=3.0 max_protocol_version=3.0`

func dial(ctx context.Context, c coder.Connection, ownNamespace string) (*pgx.Conn, error) {
	cfg, err := pgx.ParseConfig(blankConfig)
	if err != nil {
		return nil, err
	}
	cfg.Database = c.Database
	cfg.User = c.User
	cfg.Password = string(c.Password)
	cfg.SSLNegotiation = c.SSLNegotiation
	cfg.ChannelBinding = cmp.Or(c.ChannelBinding, "prefer")
	if c.NoClearPassword {
		cfg.RequireAuth = "!password"
	}
	cfg.LookupFunc = resolver{lookup: net.DefaultResolver.LookupHost, conn: c, ownNamespace: ownNamespace}.resolve
	cfg.ConnectTimeout = connectTimeout
	cfg.MaxProtocolMessageBodyLen = maxMessageSize
	cfg.RuntimeParams = map[string]string{"application_name": ApplicationName, "client_encoding": "UTF8", "DateStyle": "ISO"}
	if c.Options != "" {
		cfg.RuntimeParams["options"] = c.Options
	}
	// Named statements do not survive a pooler in transaction mode.
	cfg.DefaultQueryExecMode = pgx.QueryExecModeExec
	cfg.StatementCacheCapacity = 0
	cfg.DescriptionCacheCapacity = 0
	if len(c.Hosts) > 1 {
		cfg.ValidateConnect = pgconn.ValidateConnectTargetSessionAttrsPrimary
	}

	var attempts []*pgconn.FallbackConfig
	for _, h := range c.Hosts {
		configs, err := tlsConfigs(c, h.Name)
		if err != nil {
			return nil, err
		}
		for _, t := range configs {
			attempts = append(attempts, &pgconn.FallbackConfig{Host: h.Name, Port: h.Port, TLSConfig: t})
		}
	}
	cfg.Host = attempts[0].Host
	cfg.Port = attempts[0].Port
	cfg.TLSConfig = attempts[0].TLSConfig
	cfg.Fallbacks = attempts[1:]
	return pgx.ConnectConfig(ctx, cfg)
}

// tlsConfigs returns what to try for one host, in order. Nil is no TLS.
func tlsConfigs(c coder.Connection, host string) ([]*tls.Config, error) {
	if c.SSLMode == "disable" {
		return []*tls.Config{nil}, nil
	}
	t := &tls.Config{ServerName: host, MinVersion: tls.VersionTLS12}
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
