package e2e

import (
	"crypto/rand"
	"errors"
	"fmt"
	"net"
	"net/netip"
	"net/url"
	"strings"
	"sync/atomic"
	"testing"

	xpv2 "github.com/crossplane/crossplane/apis/v2/core/v2"
	"github.com/jackc/pgx/v5/pgproto3"
	corev1 "k8s.io/api/core/v1"

	"github.com/crossplane-contrib/provider-coder/apis/coder/v1alpha1"
	"github.com/crossplane-contrib/provider-coder/test/harness"
)

// These tests are about Secrets that do not say all that the provider needs.

func TestAnIncompleteSecretNamesTheFieldThatCompletesIt(t *testing.T) {
	t.Parallel()
	type database = v1alpha1.Database
	// A step is what the resources say, and the edit that the message asks for.
	type step struct {
		want   xpv2.ConditionReason
		phrase string
		edit   func(d *database, db *harness.Database, l *harness.Login)
	}
	setHost := func(d *database, _ *harness.Database, _ *harness.Login) { d.Host = "pg" }
	setUser := func(d *database, _ *harness.Database, l *harness.Login) { d.User = l.Name }
	setName := step{v1alpha1.ReasonDatabaseNotFound, "set database.name", func(d *database, db *harness.Database, _ *harness.Login) { d.Name = db.Name }}

	for name, tc := range map[string]struct {
		// In data, USER, PASSWORD and DB stand for those of a role that works.
		data  map[string]string
		steps []step
	}{
		"Zalando": {
			data:  map[string]string{"username": "USER", "password": "PASSWORD"},
			steps: []step{{v1alpha1.ReasonSecretKeyNotFound, "has only password, username; set database.host,", setHost}, setName},
		},
		"Bitnami": {
			data: map[string]string{"password": "PASSWORD", "postgres-password": rand.Text()},
			steps: []step{
				{v1alpha1.ReasonSecretKeyNotFound, "has only password, postgres-password; set database.host and database.user", setHost},
				{v1alpha1.ReasonSecretKeyNotFound, "set database.user", setUser},
				setName,
			},
		},
		"Azure": {
			data:  map[string]string{"endpoint": "localhost", "port": "5432", "username": "USER@server", "password": "PASSWORD"},
			steps: []step{{v1alpha1.ReasonAuthenticationFailed, "set database.user to the login alone", setUser}, setName},
		},
		"Sidecar": {
			data: map[string]string{"url": "postgres://USER:PASSWORD@" + harness.FreeAddress() + "/DB?sslmode=disable"},
			steps: []step{{v1alpha1.ReasonUnreachable, "a proxy in Coder's pod, set database.host", func(d *database, _ *harness.Database, _ *harness.Login) {
				d.Host, d.Port = "pg", 5432
			}}},
		},
		"PasswordBesideAURL": {data: map[string]string{"url": "postgres://USER@localhost/DB", "password": "PASSWORD"}},
		"PodOfAService":      {data: map[string]string{"url": "postgres://USER:PASSWORD@pg-0.pg/DB"}},
	} {
		t.Run(name, func(t *testing.T) {
			w := parallelWorld(t)
			w.AddService("pg")
			w.AddService("pg-0.pg")
			db := w.Database()
			login := db.NewLogin().Grant()
			fill := strings.NewReplacer("USER", login.Name, "PASSWORD", login.Password, "DB", db.Name)
			for key, value := range tc.data {
				tc.data[key] = fill.Replace(value)
			}
			w.PutSecret(harness.DatabaseSecret, tc.data)

			plane := w.Plane()
			for _, s := range tc.steps {
				connectionAwaitPlane(w, plane, s.want, s.phrase)
				harness.Change(w, plane, func() { s.edit(&plane.Spec.Database, db, login) })
			}
			token := w.AwaitPlane(plane, db, "")
			w.Must(db.Accepts(token))

			// The record alone is enough to revoke.
			w.Delete(&corev1.Secret{ObjectMeta: w.Meta(harness.DatabaseSecret)})
			w.Delete(plane)
			w.Eventually("the token is revoked", func() error { return db.Refuses(token) })
		})
	}
}

func TestALoginWithoutAUsablePasswordSaysWhatToDo(t *testing.T) {
	w := parallelWorld(t)
	db := w.B()
	config := w.Config()
	for phrase, credentials := range map[string]string{
		"name the key that has the password in database.passwordKey": "coder",
		"the password is a token for IAM":                            "coder:" + url.QueryEscape("db:5432/?Action=connect&X-Amz-Signature="+rand.Text()),
	} {
		w.PointAt("postgres://" + credentials + "@localhost/" + db.Name)
		connectionAwaitConfig(w, config, v1alpha1.ReasonAuthenticationFailed, phrase)
	}
}

func TestAPasswordUnderAnyKey(t *testing.T) {
	w := parallelWorld(t)
	db := w.B()
	login := db.NewLogin().Grant()
	w.PutSecret(harness.DatabaseSecret, map[string]string{"url": strings.Replace(login.URL(), login.Password, "outdated-password", 1), "POSTGRES_PASSWORD": login.Password + "\n"})
	config := w.Config()
	harness.Change(w, config, func() { config.Spec.Database.PasswordKey = "POSTGRES_PASSWROD" })
	connectionAwaitConfig(w, config, v1alpha1.ReasonSecretKeyNotFound, "has only POSTGRES_PASSWORD, url")
	harness.Change(w, config, func() { config.Spec.Database.PasswordKey = "POSTGRES_PASSWORD" })
	w.Must(db.Accepts(w.AwaitToken(w.Token(tokenName), "")))
}

// An eavesdropper is a server that asks every client for its password in clear.
type eavesdropper struct {
	port  int32
	heard atomic.Int32
}

func newEavesdropper(w *harness.World) *eavesdropper {
	listener, err := new(net.ListenConfig).Listen(w.Context(), "tcp", "127.0.0.1:0")
	w.Must(err)
	w.Defer(func() { w.Must(listener.Close()) })
	e := &eavesdropper{port: int32(netip.MustParseAddrPort(listener.Addr().String()).Port())}
	go func() {
		for {
			conn, err := listener.Accept()
			if err != nil {
				return
			}
			e.ask(conn)
		}
	}()
	return e
}

func (e *eavesdropper) ask(conn net.Conn) {
	defer conn.Close()
	client := pgproto3.NewBackend(conn, conn)
	_, err := client.ReceiveStartupMessage()
	client.Send(&pgproto3.AuthenticationCleartextPassword{})
	if errors.Join(err, client.Flush()) != nil {
		return
	}
	// A client that refuses hangs up, which is an error here.
	answer, _ := client.Receive()
	if _, isPassword := answer.(*pgproto3.PasswordMessage); isPassword {
		e.heard.Add(1)
	}
}

func TestAnOverrideNeverRevealsThePassword(t *testing.T) {
	w := parallelWorld(t)
	server := newEavesdropper(w)
	w.PutSecret("credentials", map[string]string{"username": "coder", "password": rand.Text()})
	w.PutSecret("other-host", map[string]string{"url": fmt.Sprintf("postgres://coder:%s@localhost:%d/coder", rand.Text(), server.port)})
	w.PutSecret("other-port", map[string]string{"url": fmt.Sprintf("postgres://coder:%s@127.0.0.1/coder", rand.Text())})
	for secret, overrides := range map[v1alpha1.ObjectName]v1alpha1.DatabaseOverrides{
		"credentials": {Host: "127.0.0.1", Port: server.port},
		"other-host":  {Host: "127.0.0.1"},
		"other-port":  {Port: server.port},
	} {
		overrides.SSLMode = "disable"
		config := w.Config(func(pc *v1alpha1.ProviderConfig) {
			pc.Name, pc.Spec.Database.SecretRef.Name, pc.Spec.Database.DatabaseOverrides = string(secret), secret, overrides
		})
		connectionAwaitConfig(w, config, v1alpha1.ReasonAuthenticationFailed, "asks for the password in clear")
	}
	w.Must(harness.Equal("passwords that the server has heard", server.heard.Load(), 0))

	// A server that the Secret names may ask, as one does for LDAP.
	w.PointAt(fmt.Sprintf("postgres://coder:%s@127.0.0.1:%d/coder?sslmode=disable", rand.Text(), server.port))
	w.Config()
	w.Eventually("the server hears that password", func() error { return harness.AtLeast("passwords heard", server.heard.Load(), 1) })
}
