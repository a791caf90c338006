package harness

import (
	"crypto/ecdsa"
	"crypto/elliptic"
	"crypto/rand"
	"crypto/tls"
	"crypto/x509"
	"crypto/x509/pkix"
	"encoding/pem"
	"fmt"
	"net/url"
	"os"
	"strings"
	"sync"
	"time"
)

// CertificateUser is the role that logs in by client certificate alone.
const CertificateUser = "certuser"

// A Login is a role that is no superuser. It lasts as long as the sandbox.
type Login struct {
	Name, Password string

	db *Database
}

// NewLogin returns a role without grants.
func (db *Database) NewLogin() *Login {
	db.w.Helper()
	l := &Login{Name: "role_" + strings.ToLower(rand.Text()[:10]), db: db}
	db.Exec("CREATE ROLE " + l.Name + " LOGIN")
	l.SetPassword(rand.Text())
	return l
}

var createCertificateUser sync.Once

// CertificateLogin returns CertificateUser, with the documented grants.
func (db *Database) CertificateLogin() *Login {
	db.w.Helper()
	createCertificateUser.Do(func() {
		db.Exec(`DO $$ BEGIN CREATE ROLE ` + CertificateUser + ` LOGIN; EXCEPTION WHEN duplicate_object THEN END $$`)
	})
	return (&Login{Name: CertificateUser, db: db}).Grant()
}

// Two grants at once on the same table fail, and some databases are shared.
var granting sync.Mutex

// Grant runs the file that the docs show.
func (l *Login) Grant() *Login { return l.grantFrom("cluster/sql/grants.sql") }

// GrantAsReleased runs that file as the first release had it.
func (l *Login) GrantAsReleased() *Login { return l.grantFrom("test/sql/testdata/released-grants.sql") }

func (l *Login) grantFrom(file string) *Login {
	l.db.w.Helper()
	granting.Lock()
	defer granting.Unlock()
	l.db.Load(string(must(os.ReadFile(Path(file)))), "--set=role="+l.Name)
	return l
}

// SetPassword changes the role's password.
func (l *Login) SetPassword(password string) {
	l.db.w.Helper()
	l.db.Exec(fmt.Sprintf("ALTER ROLE %s PASSWORD '%s'", l.Name, strings.ReplaceAll(password, "'", "''")))
	l.Password = password
}

// URL returns the role's URL for its database, without TLS.
func (l *Login) URL() string {
	u := must(url.Parse(l.db.URL))
	u.User = url.UserPassword(l.Name, l.Password)
	return u.String()
}

// AtAddress returns a URL with other hosts and ports.
func AtAddress(databaseURL, address string) string {
	return strings.Replace(databaseURL, "@"+must(url.Parse(databaseURL)).Host, "@"+address, 1)
}

// PostgresCA returns the authority of PostgreSQL's certificate, in PEM form.
func PostgresCA() string { return string(must(os.ReadFile(Getenv("PG_CA_CERT")))) }

// A Certificate and its key, in PEM form.
type Certificate struct{ Cert, Key string }

// ClientCertificate returns one for CertificateUser that PostgreSQL's authority signed.
func ClientCertificate(notAfter time.Time) Certificate {
	ca := must(tls.LoadX509KeyPair(Getenv("PG_CA_CERT"), Getenv("PG_CA_KEY")))
	return certify(&x509.Certificate{
		Subject: pkix.Name{CommonName: CertificateUser}, NotAfter: notAfter,
		KeyUsage: x509.KeyUsageDigitalSignature, ExtKeyUsage: []x509.ExtKeyUsage{x509.ExtKeyUsageClientAuth},
	}, ca.Leaf, ca.PrivateKey)
}

// ServerCertificate returns one for localhost that PostgreSQL's authority signed.
func ServerCertificate() Certificate {
	ca := must(tls.LoadX509KeyPair(Getenv("PG_CA_CERT"), Getenv("PG_CA_KEY")))
	return certify(&x509.Certificate{
		DNSNames: []string{"localhost"}, NotAfter: time.Now().Add(time.Hour),
		KeyUsage: x509.KeyUsageDigitalSignature, ExtKeyUsage: []x509.ExtKeyUsage{x509.ExtKeyUsageServerAuth},
	}, ca.Leaf, ca.PrivateKey)
}

// StrangeCA returns an authority that has signed nothing.
func StrangeCA() string {
	return certify(&x509.Certificate{
		Subject: pkix.Name{CommonName: "stranger"}, NotAfter: time.Now().Add(time.Hour),
		IsCA: true, BasicConstraintsValid: true, KeyUsage: x509.KeyUsageCertSign,
	}, nil, nil).Cert
}

func certify(cert, issuer *x509.Certificate, issuerKey any) Certificate {
	key := must(ecdsa.GenerateKey(elliptic.P256(), rand.Reader))
	if issuer == nil {
		issuer, issuerKey = cert, key
	}
	cert.NotBefore = time.Now().Add(-24 * time.Hour)
	return Certificate{
		Cert: string(pem.EncodeToMemory(&pem.Block{Type: "CERTIFICATE", Bytes: must(x509.CreateCertificate(rand.Reader, cert, issuer, key.Public(), issuerKey))})),
		Key:  string(pem.EncodeToMemory(&pem.Block{Type: "PRIVATE KEY", Bytes: must(x509.MarshalPKCS8PrivateKey(key))})),
	}
}
