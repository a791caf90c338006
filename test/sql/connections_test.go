package sql

import (
	"crypto/rand"
	"errors"
	"fmt"
	"net/url"
	"os"
	"regexp"
	"strings"
	"testing"
	"time"

	xpv2 "github.com/crossplane/crossplane/apis/v2/core/v2"

	"github.com/crossplane-contrib/provider-coder/apis/coder/v1alpha1"
	"github.com/crossplane-contrib/provider-coder/internal/clients/coder/dsn"
	"github.com/crossplane-contrib/provider-coder/test/harness"
)

func TestConnectionStringsAsTheyAreStored(t *testing.T) {
	r := own(t)
	login := r.db.NewLogin().Grant()
	login.SetPassword(`12/a@b:c?d#e[f]%g &h+'é\` + rand.Text())
	fill := strings.NewReplacer("USER", login.Name, "DB", r.db.Name, "RAW", login.Password, "CLOSED", harness.FreeAddress(),
		"ESCAPED", strings.ReplaceAll(url.QueryEscape(login.Password), "+", "%20"),
		"QUOTED", strings.NewReplacer(`\`, `\\`, `'`, `\'`).Replace(login.Password))
	for _, form := range []string{
		"postgres://USER:ESCAPED@127.0.0.1:5432/DB?sslmode=disable",
		" postgresql://USER:ESCAPED@localhost/DB\r\n",
		"postgres://USER:RAW@127.0.0.1:5432/DB?sslmode=disable",
		"postgres://USER@127.0.0.1/DB?password=ESCAPED&connect_timeout=5",
		"postgres://USER:ESCAPED@[::1]:5432/DB",
		"postgres://USER:ESCAPED@CLOSED,[::1]/DB?target_session_attrs=read-write",
		"postgres://USER:ESCAPED@localhost/DB?sslnegotiation=direct&channel_binding=require",
		"host=127.0.0.1 port=5432 user=USER password='QUOTED' dbname=DB\n",
	} {
		r.expect(form, r.via(fill.Replace(form)).lifeCycle(), works)
	}
}

func TestSearchPath(t *testing.T) {
	t.Parallel()
	r := newRig(t, (*harness.World).EmptyDatabase)
	r.db.Exec(`CREATE SCHEMA coder`)
	// Only the harness's own role is led there by default.
	r.db.Exec(`ALTER ROLE postgres IN DATABASE ` + r.db.Name + ` SET search_path = coder`)
	r.db.Pool().Reset()
	r.db.MigrateTo(newestSchema)
	login := r.db.NewLogin().GrantAsReleased()

	r.expect("without USAGE", r.via(login.URL()+"&search_path=coder").lifeCycle(), v1alpha1.ReasonMissingPrivilege, `USAGE ON SCHEMA "coder"`)

	// The file's own command finds the schema through Coder's URL alone.
	r.db.Exec(`ALTER ROLE postgres IN DATABASE ` + r.db.Name + ` RESET search_path`)
	grants, err := os.ReadFile(harness.Path("cluster/sql/grants.sql"))
	r.Must(err)
	command := strings.Replace(regexp.MustCompile(`psql ".*`).FindString(string(grants)), "provider_coder", login.Name, 1)
	_, err = r.Run("", "env", "--chdir", harness.Path("cluster/sql"), "CODER_PG_CONNECTION_URL="+r.db.URL+"&search_path=coder", "bash", "-c", command+" -v ON_ERROR_STOP=1")
	r.Must(err)
	r.db.Exec(`ALTER ROLE postgres IN DATABASE ` + r.db.Name + ` SET search_path = coder`)

	r.expect("without search_path", r.via(login.URL()).lifeCycle(), v1alpha1.ReasonNotMigrated, `schema "coder"`, "search_path")
	r.expect("as a parameter", r.via(login.URL()+"&search_path=coder,public").lifeCycle(), works)
	r.expect("in options", r.via(login.URL()+"&options=-c%20search_path%3Dcoder").lifeCycle(), works)
	r.expect("through a pooler", r.via(login.ThroughPgBouncer()+"&search_path=coder").lifeCycle(), works)
}

func TestTLS(t *testing.T) {
	r := own(t)
	login, certified := r.db.NewLogin().Grant(), r.db.CertificateLogin()
	address, name, plain := login.URL(), harness.AtAddress(login.URL(), "localhost"), login.ThroughPgBouncer()
	byCertificate := harness.AtAddress(certified.URL(), "localhost")
	ca, strange := harness.PostgresCA(), harness.StrangeCA()
	valid, expired := harness.ClientCertificate(time.Now().Add(time.Hour)), harness.ClientCertificate(time.Now().Add(-time.Hour))
	const failed = v1alpha1.ReasonTLSFailed

	for what, tc := range map[string]struct {
		url, mode, ca string
		client        harness.Certificate
		want          xpv2.ConditionReason
		phrase        string
	}{
		"no mode, and no TLS offered":   {url: strings.TrimSuffix(plain, "?sslmode=disable"), want: failed, phrase: "offers no TLS"},
		"prefer, and no TLS offered":    {url: plain, mode: "prefer"},
		"require checks nothing":        {url: address, mode: "require"},
		"require checks a given CA":     {url: address, mode: "require", ca: strange, want: failed, phrase: "unknown authority"},
		"verify-ca ignores the name":    {url: address, mode: "verify-ca", ca: ca},
		"verify-ca with another CA":     {url: name, mode: "verify-ca", ca: strange, want: failed, phrase: "unknown authority"},
		"verify-full":                   {url: name, mode: "verify-full", ca: strange + ca},
		"verify-full with another name": {url: address, mode: "verify-full", ca: ca, want: failed, phrase: "another name"},
		"verify-full with public roots": {url: name, mode: "verify-full", want: failed, phrase: "unknown authority"},
		"a CA that is not PEM":          {url: name, mode: "verify-full", ca: "text", want: failed, phrase: "PEM"},
		"a client certificate":          {url: byCertificate, mode: "verify-full", ca: ca, client: valid},
		"allow moves on to TLS":         {url: byCertificate, mode: "allow", client: valid},
		"no client certificate":         {url: byCertificate, mode: "require", want: failed, phrase: "clientCertSecretRef"},
		"an expired client certificate": {url: byCertificate, mode: "require", client: expired, want: failed, phrase: "clientCertSecretRef"},
		"another certificate's key":     {url: byCertificate, mode: "require", client: harness.Certificate{Cert: valid.Cert, Key: expired.Key}, want: failed, phrase: "its key"},
		"the server insists on TLS":     {url: byCertificate, mode: "disable", want: failed, phrase: "database.sslMode"},
	} {
		via := r.via(tc.url, func(s *dsn.Input) {
			s.SSLMode, s.CA, s.ClientCert, s.ClientKey = tc.mode, tc.ca, tc.client.Cert, tc.client.Key
		})
		via.expect(what, via.lifeCycle(), tc.want, tc.phrase)
	}
}

func TestPgBouncer(t *testing.T) {
	r := own(t)
	login := r.db.NewLogin().Grant()
	pooled := login.ThroughPgBouncer()
	via := r.via(pooled)
	r.Must(errors.Join(together(6, func(int) error { return errors.Join(via.lifeCycle(), via.lifeCycle()) })...))

	for want, url := range map[xpv2.ConditionReason]string{
		v1alpha1.ReasonAuthenticationFailed: strings.Replace(pooled, login.Password, rand.Text(), 1),
		v1alpha1.ReasonDatabaseNotFound:     strings.Replace(pooled, r.db.Name, "absent", 1),
	} {
		via := r.via(url)
		via.expect(string(want), via.lifeCycle(), want)
	}
}

func TestStandbyAndSeveralHosts(t *testing.T) {
	r := own(t)
	token := r.mint("a")
	address, promote := r.db.StartStandby()
	standby := r.via(harness.AtAddress(r.db.URL, address))

	_, listErr := standby.list("a")
	_, mintErr := standby.tryMint("a")
	_, revokeErr := standby.revoke("a")
	for call, err := range map[string]error{"List": listErr, "Mint": mintErr, "Revoke": revokeErr} {
		r.expect(call, err, v1alpha1.ReasonStandby, address)
	}
	r.expect("a standby and the primary", r.via(harness.AtAddress(r.db.URL, address+",127.0.0.1:5432")).lifeCycle(), works)
	r.expect("a standby and nothing", r.via(harness.AtAddress(r.db.URL, harness.FreeAddress()+","+address)).lifeCycle(), v1alpha1.ReasonStandby)

	promote()
	rows, err := standby.revoke("a")
	r.Must(errors.Join(err, harness.Equal("revoked after promotion", idsOf(rows), []string{harness.ID(token)})))
}

func TestHangingHost(t *testing.T) {
	r := own(t)
	proxy := r.Proxy(r.db)
	proxy.Hang()
	hanging := r.via(proxy.URL)
	first := r.via(harness.AtAddress(r.db.URL, fmt.Sprintf("127.0.0.1:%d,127.0.0.1:5432", hanging.conn.Hosts[0].Port)))
	errs := together(2, func(i int) error { return []*rig{hanging, first}[i].lifeCycle() })
	r.expect("alone", errs[0], v1alpha1.ReasonUnreachable, "did not answer in time")
	r.expect("before a host that answers", errs[1], works)
}

// It is not parallel, since it changes the environment.
func TestEnvironmentIsIgnored(t *testing.T) {
	r := newRig(t, (*harness.World).Database)
	login := r.db.NewLogin().Grant()
	absent := t.TempDir() + "/absent"
	for name, value := range map[string]string{
		"PGHOST": absent, "PGPORT": "x", "PGDATABASE": "absent", "PGUSER": "absent", "PGPASSWORD": login.Password, "PGPASSFILE": absent,
		"PGOPTIONS": "-c search_path=absent", "PGTZ": "absent", "PGAPPNAME": "other", "PGCONNECT_TIMEOUT": "x",
		"PGSSLMODE": "verify-full", "PGSSLROOTCERT": absent, "PGSSLCERT": absent, "PGSSLKEY": absent, "PGSSLCERTMODE": "require", "PGSSLNEGOTIATION": "direct",
		"PGTARGETSESSIONATTRS": "standby", "PGCHANNELBINDING": "x", "PGREQUIREAUTH": "x", "PGMINPROTOCOLVERSION": "x", "PGMAXPROTOCOLVERSION": "x",
	} {
		t.Setenv(name, value)
	}
	r.expect("with a password", r.via(login.URL()).lifeCycle(), works)
	r.expect("without one", r.via(strings.Replace(login.URL(), login.Password, "", 1)).lifeCycle(), v1alpha1.ReasonAuthenticationFailed)
}
