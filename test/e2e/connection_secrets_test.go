package e2e

import (
	"crypto/rand"
	"errors"
	"fmt"
	"net/url"
	"strings"
	"testing"
	"time"

	xpv2 "github.com/crossplane/crossplane/apis/v2/core/v2"

	"github.com/crossplane-contrib/provider-coder/apis/coder/v1alpha1"
	"github.com/crossplane-contrib/provider-coder/test/harness"
)

func TestSecretsOfOtherOperatorsWorkUnedited(t *testing.T) {
	w := parallelWorld(t)
	w.AddService("pg-rw")
	db := w.Database()
	login := db.NewLogin().Grant()
	admin, err := url.Parse(db.URL)
	w.Must(err)
	adminPassword, _ := admin.User.Password()
	cloudNativePG := func(user, password, database string) map[string]string {
		uri := "postgresql://" + user + ":" + password + "@%s:5432/" + database
		return map[string]string{
			"uri": fmt.Sprintf(uri, "pg-rw"), "fqdn-uri": fmt.Sprintf(uri, "pg-rw."+w.Namespace+".svc.cluster.local"),
			"host": "pg-rw", "port": "5432", "dbname": database, "user": user, "username": user, "password": password,
		}
	}
	cases := map[string]struct {
		data          map[string]string
		key, database string
	}{
		"cnpg-app":       {data: cloudNativePG(login.Name, login.Password, db.Name)},
		"cnpg-superuser": {data: cloudNativePG("postgres", adminPassword, "*"), database: db.Name},
		"rds-instance": {database: db.Name, data: map[string]string{
			"address": "localhost", "endpoint": "localhost:5432", "port": "5432", "username": login.Name, "attribute.password": login.Password,
		}},
		"rds-endpoint": {database: db.Name, data: map[string]string{"endpoint": "localhost", "port": "5432", "username": login.Name, "password": login.Password}},
		"cloud-sql": {database: db.Name, data: map[string]string{
			"connectionName": "project:region:coder", "publicIP": "", "privateIP": "127.0.0.1", "attribute.root_password": adminPassword,
		}},
		"own-key": {key: "dsn", data: map[string]string{"url": "https://coder.example", "dsn": "host=::1 user=" + login.Name + " dbname=" + db.Name + " password=" + login.Password + "\n"}},
	}
	var tokens []*v1alpha1.OperatorToken
	for name, tc := range cases {
		w.PutSecret(name, tc.data)
		w.Config(func(pc *v1alpha1.ProviderConfig) {
			pc.Name, pc.Spec.Database.Name = name, tc.database
			pc.Spec.Database.SecretRef.Name, pc.Spec.Database.SecretRef.Key = v1alpha1.ObjectName(name), tc.key
		})
		tokens = append(tokens, w.Token(name+"-token", func(t *v1alpha1.OperatorToken) { t.Spec.ProviderConfigRef.Name = v1alpha1.ObjectName(name) }))
	}

	// The same Secret in another namespace names that namespace's service.
	other := harness.New(t)
	other.PutSecret(harness.DatabaseSecret, cases["cnpg-app"].data)
	connectionAwaitConfig(other, other.Config(), v1alpha1.ReasonUnreachable, "pg-rw."+other.Namespace+".svc")

	for _, token := range tokens {
		w.Must(db.Accepts(w.AwaitToken(token, "")))
	}
}

func TestLifeCycleUnderTheDocumentedGrants(t *testing.T) {
	t.Parallel()
	for name, urlOf := range map[string]func(*harness.Login) string{"Direct": (*harness.Login).URL, "PgBouncer": (*harness.Login).ThroughPgBouncer} {
		t.Run(name, func(t *testing.T) {
			w := parallelWorld(t)
			db := w.B()
			w.PointAt(urlOf(db.NewLogin().Grant()))
			trio := newConnectionTrio(w)
			rotated := connectionRotate(w, db, trio.token, trio.allWork(db))

			db.Exec(`DELETE FROM api_keys WHERE id = $1`, harness.ID(rotated))
			healed := w.AwaitToken(trio.token, rotated)
			w.Must(db.Accepts(healed))
			connectionDelete(w, db, trio.token, healed)
		})
	}
}

func TestAChangedPasswordTakesEffect(t *testing.T) {
	w := parallelWorld(t)
	db := w.Database()
	login := db.NewLogin().Grant()
	w.PointAt(login.URL())
	trio := newConnectionTrio(w)
	token := trio.allWork(db)

	login.SetPassword("p@ss/w?rd#" + rand.Text())
	db.Exec(`SELECT pg_terminate_backend(pid) FROM pg_stat_activity WHERE usename = $1`, login.Name)
	trio.allSay(v1alpha1.ReasonAuthenticationFailed, "check the user and password")

	w.PointAt(fmt.Sprintf("postgres://%s:%s@127.0.0.1/%s\n", login.Name, login.Password, db.Name))
	w.Must(harness.Equal("token", harness.ID(trio.allWork(db)), harness.ID(token)))
	connectionDelete(w, db, trio.token, token)
}

func TestChangedCertificatesTakeEffect(t *testing.T) {
	w := parallelWorld(t)
	db := w.Database()
	w.PointAt(harness.AtAddress(db.CertificateLogin().URL(), "localhost") + "&sslrootcert=/coder/ca.crt&sslcert=/coder/tls.crt&sslkey=/coder/tls.key")
	trust := func(ca string) { w.PutSecret("ca", map[string]string{"ca.crt": ca}) }
	present := func(validFor time.Duration) {
		c := harness.ClientCertificate(time.Now().Add(validFor))
		w.PutSecret("client", map[string]string{"tls.crt": c.Cert, "tls.key": c.Key})
	}
	trio := newConnectionTrio(w)
	withTLS := func(d *v1alpha1.Database) {
		d.SSLMode, d.ClientCertSecretRef = "verify-full", &v1alpha1.SecretReference{Name: "client"}
		d.CASecretRef = &v1alpha1.SecretKeyReference{SecretReference: v1alpha1.SecretReference{Name: "ca"}}
	}
	harness.Change(w, trio.config, func() { withTLS(&trio.config.Spec.Database) })
	harness.Change(w, trio.plane, func() { withTLS(&trio.plane.Spec.Database) })
	trio.allSay(v1alpha1.ReasonSecretNotFound, w.Namespace+"/ca")

	present(time.Hour)
	trust(harness.StrangeCA())
	trio.allSay(v1alpha1.ReasonTLSFailed, "unknown authority")
	trust(harness.PostgresCA())
	token := trio.allWork(db)

	present(-time.Hour)
	trio.allSay(v1alpha1.ReasonTLSFailed, "clientCertSecretRef")
	present(time.Hour)
	w.Must(harness.Equal("token", harness.ID(trio.allWork(db)), harness.ID(token)))
	connectionDelete(w, db, trio.token, token)
}

func TestAURLReachesNoFileAndNoSocket(t *testing.T) {
	w := parallelWorld(t)
	db := w.B()
	proxy, dir := w.Proxy(db), t.TempDir()
	withTLS := strings.TrimSuffix(proxy.URL, "sslmode=disable")
	parsed, err := url.Parse(proxy.URL)
	w.Must(err)
	config := w.Config()
	for phrase, url := range map[string]string{
		"sslrootcert names a file": withTLS + "sslrootcert=" + dir + "/ca.crt",
		"sslkey name files":        withTLS + "sslkey=" + dir + "/tls.key",
		"passfile names a file":    "postgres://postgres@" + parsed.Host + "?passfile=" + dir + "/pgpass",
		"service refers to a file": proxy.URL + "&service=coder",
		"Unix socket":              proxy.URL + "&host=" + dir,
		"names no host":            "user=postgres dbname=" + db.Name,
		"runs into other text":     "host=127.0.0.1 port=" + parsed.Port() + " user=postgres dbname= password=" + rand.Text(),
	} {
		w.PointAt(url)
		connectionAwaitConfig(w, config, v1alpha1.ReasonInvalidURL, phrase)
	}
	_, accepted := proxy.Connections()
	w.PointAt(proxy.URL)
	connectionAwaitConfig(w, config, xpv2.ReasonAvailable, "")
	w.Must(errors.Join(harness.Equal("connections for the refused URLs", accepted, 0), harness.Equal("deployment", config.Status.DeploymentID, db.DeploymentID)))
}
