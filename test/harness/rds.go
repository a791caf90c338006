package harness

import (
	"context"
	"crypto/hmac"
	"crypto/sha256"
	"crypto/tls"
	"encoding/binary"
	"encoding/hex"
	"errors"
	"fmt"
	"io"
	"net"
	"net/url"
	"strings"
	"sync"
	"time"

	"github.com/jackc/pgx/v5/pgconn"
	"github.com/jackc/pgx/v5/pgproto3"
)

// The Makefile gives the provider these made-up credentials.
const (
	AWSAccessKeyID     = "made-up-id"
	AWSSecretAccessKey = "made-up-secret" //nolint:gosec // It is made up.
	AWSRegion          = "eu-west-1"
)

// An RDS stands in for the IAM login of Amazon RDS, in front of the real PostgreSQL. It asks for a
// password in clear inside TLS, checks its signature and age, and then joins the client to one role.
type RDS struct {
	// Port is on localhost, which is the name in its certificate.
	Port int32

	login *Login
	mu    sync.Mutex
	// notBefore is the earliest signature that has not expired.
	notBefore time.Time
	conns     []net.Conn
	passwords []string
}

// BehindRDS starts an RDS for the role.
func (l *Login) BehindRDS() *RDS {
	certificate := ServerCertificate()
	config := &tls.Config{
		Certificates: []tls.Certificate{must(tls.X509KeyPair([]byte(certificate.Cert), []byte(certificate.Key)))},
		MinVersion:   tls.VersionTLS12, MaxVersion: tls.VersionTLS12,
	}
	listener := must(net.Listen("tcp", "127.0.0.1:0"))
	r := &RDS{Port: int32(listener.Addr().(*net.TCPAddr).Port), login: l} //nolint:forcetypeassert,gosec // It listens on a TCP port.
	go func() {
		for {
			c, err := listener.Accept()
			if err != nil {
				return
			}
			go r.serve(c, config)
		}
	}()
	l.db.w.Defer(func() {
		listener.Close()
		r.ExpireLogins()
	})
	return r
}

// URL returns the role's URL, which has no password.
func (r *RDS) URL() string {
	return fmt.Sprintf("postgres://%s@localhost:%d/%s", r.login.Name, r.Port, r.login.db.Name)
}

// ExpireLogins does what 15 minutes would: every login token from before this second has expired. It also cuts every session.
func (r *RDS) ExpireLogins() {
	r.mu.Lock()
	defer r.mu.Unlock()
	r.notBefore = time.Now().Truncate(time.Second)
	for _, c := range r.conns {
		c.Close()
	}
	r.conns = nil
}

// Passwords returns all that clients have sent.
func (r *RDS) Passwords() []string {
	r.mu.Lock()
	defer r.mu.Unlock()
	return append([]string(nil), r.passwords...)
}

func (r *RDS) serve(plain net.Conn, config *tls.Config) {
	defer plain.Close()
	// The first message asks for TLS.
	var request [2]uint32
	if binary.Read(plain, binary.BigEndian, &request) != nil {
		return
	}
	_, _ = plain.Write([]byte("S")) // If this fails, so does the next read.
	c := tls.Server(plain, config)
	client := pgproto3.NewBackend(c, c)
	user, password, err := askForPassword(client)
	if err != nil {
		return
	}

	if err := r.admit(plain, user, password); err != nil {
		// RDS does not echo the password. A server that does must not get it into a status.
		client.Send(&pgproto3.ErrorResponse{Severity: "FATAL", Code: "28000", Message: fmt.Sprintf("PAM authentication failed for user %q: %v: %s", user, err, password)})
		_ = client.Flush() // The client may have gone.
		return
	}
	r.join(c, client)
}

func askForPassword(client *pgproto3.Backend) (user, password string, err error) {
	first, err := client.ReceiveStartupMessage()
	startup, ok := first.(*pgproto3.StartupMessage)
	if !ok {
		return "", "", errors.Join(err, errors.New("no startup message"))
	}
	client.Send(&pgproto3.AuthenticationCleartextPassword{})
	if err := errors.Join(client.Flush(), client.SetAuthType(pgproto3.AuthTypeCleartextPassword)); err != nil {
		return "", "", err
	}
	second, err := client.Receive()
	answer, ok := second.(*pgproto3.PasswordMessage)
	if !ok {
		return "", "", errors.Join(err, errors.New("no password"))
	}
	return startup.Parameters["user"], answer.Password, nil
}

// admit checks a login token as AWS's Signature Version 4 defines it, without AWS's library.
func (r *RDS) admit(c net.Conn, user, token string) error {
	r.mu.Lock()
	defer r.mu.Unlock()
	r.conns, r.passwords = append(r.conns, c), append(r.passwords, token)

	_, rawQuery, _ := strings.Cut(token, "?")
	query, queryErr := url.ParseQuery(rawQuery)
	signedAt, timeErr := time.Parse("20060102T150405Z", query.Get("X-Amz-Date"))
	signature := query.Get("X-Amz-Signature")
	query.Del("X-Amz-Signature")

	scope := signedAt.Format("20060102") + "/" + AWSRegion + "/rds-db/aws4_request"
	request := fmt.Sprintf("GET\n/\n%s\nhost:localhost:%d\n\nhost\n%x", query.Encode(), r.Port, sha256.Sum256(nil))
	toSign := fmt.Sprintf("AWS4-HMAC-SHA256\n%s\n%s\n%x", query.Get("X-Amz-Date"), scope, sha256.Sum256([]byte(request)))
	key := []byte("AWS4" + AWSSecretAccessKey)
	for _, part := range append(strings.Split(scope, "/"), toSign) {
		mac := hmac.New(sha256.New, key)
		mac.Write([]byte(part))
		key = mac.Sum(nil)
	}

	switch {
	case errors.Join(queryErr, timeErr) != nil, signature != hex.EncodeToString(key), query.Get("X-Amz-Credential") != AWSAccessKeyID+"/"+scope:
		return errors.New("wrong signature")
	case signedAt.Before(r.notBefore), query.Get("X-Amz-Expires") != "900", time.Since(signedAt) > 900*time.Second:
		return errors.New("expired")
	case query.Get("Action") != "connect", query.Get("DBUser") != user, user != r.login.Name:
		return errors.New("not allowed")
	}
	return nil
}

// join opens a session as the role, and passes everything on until either side ends.
func (r *RDS) join(c net.Conn, client *pgproto3.Backend) {
	session, err := pgconn.Connect(context.Background(), r.login.URL())
	if err != nil {
		return
	}
	server := must(session.Hijack())
	defer server.Conn.Close()
	client.Send(&pgproto3.AuthenticationOk{})
	for name, value := range server.ParameterStatuses {
		client.Send(&pgproto3.ParameterStatus{Name: name, Value: value})
	}
	client.Send(&pgproto3.BackendKeyData{ProcessID: server.PID, SecretKey: server.SecretKey})
	client.Send(&pgproto3.ReadyForQuery{TxStatus: 'I'})
	if client.Flush() != nil {
		return
	}
	go func() {
		defer c.Close()
		_, _ = io.Copy(c, server.Conn)
	}()
	_, _ = io.Copy(server.Conn, c)
}
