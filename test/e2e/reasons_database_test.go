package e2e

import (
	"crypto/rand"
	"errors"
	"net/http"
	"strings"
	"sync"
	"testing"
	"time"

	xpv2 "github.com/crossplane/crossplane/apis/v2/core/v2"
	upjet "github.com/crossplane/upjet/v2/apis/configuration/v1alpha1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/crossplane-contrib/provider-coder/apis/coder/v1alpha1"
	coderdb "github.com/crossplane-contrib/provider-coder/internal/clients/coder"
	"github.com/crossplane-contrib/provider-coder/test/harness"
)

func TestReasonsThatTheSecretFixes(t *testing.T) {
	w := parallelWorld(t)
	db := w.Database()
	login := db.NewLogin().Grant()
	trio := newConnectionTrio(w)
	trio.allSay(v1alpha1.ReasonSecretNotFound, "create it")
	w.PutSecret(harness.DatabaseSecret, map[string]string{"dsn": login.URL()})
	trio.allSay(v1alpha1.ReasonSecretKeyNotFound, "url, uri or host")

	for _, step := range []struct {
		url    string
		want   xpv2.ConditionReason
		phrase string
	}{
		{"jdbc:" + login.URL(), v1alpha1.ReasonInvalidURL, "must start with postgres://"},
		{strings.Replace(login.URL(), login.Password, rand.Text(), 1), v1alpha1.ReasonAuthenticationFailed, "check the user and password"},
		{strings.Replace(login.URL(), "disable", "verify-full", 1), v1alpha1.ReasonTLSFailed, "its certificate"},
		{strings.Replace(login.URL(), db.Name, "absent", 1), v1alpha1.ReasonDatabaseNotFound, "set database.name"},
		{login.URL() + "&options=-c%20absent%3D1", v1alpha1.ReasonDatabaseError, "SQLSTATE 42704"},
	} {
		w.PointAt(step.url)
		trio.allSay(step.want, step.phrase)
	}
	w.PointAt(login.URL())
	trio.allWork(db)
}

// No object is touched once the cause is fixed, so the provider alone must notice.
func TestReasonsThatTheDatabaseFixes(t *testing.T) {
	t.Parallel()
	type broken struct {
		db  *harness.Database
		url string
		fix func()
	}
	cases := map[xpv2.ConditionReason]struct {
		phrase string
		start  func(w *harness.World) broken
	}{
		v1alpha1.ReasonUnreachable: {"check that it is up", func(w *harness.World) broken {
			db := w.B()
			proxy := w.Proxy(db)
			proxy.Down()
			return broken{db, proxy.URL, func() { proxy.PointTo(db) }}
		}},
		v1alpha1.ReasonMissingPrivilege: {"grant it DELETE ON api_keys", func(w *harness.World) broken {
			db := w.Database()
			login := db.NewLogin().Grant()
			db.Exec(`REVOKE DELETE ON api_keys FROM ` + login.Name)
			return broken{db, login.URL(), func() {
				w.Must(db.HasOnly())
				login.Grant()
			}}
		}},
		v1alpha1.ReasonSchemaTooOld: {"at migration 372, and the provider needs 373 or later; upgrade Coder to 2.27.0", func(w *harness.World) broken {
			db := w.EmptyDatabase()
			db.MigrateTo(coderdb.OldestSchema - 1)
			return broken{db, db.URL, func() { db.MigrateTo(coderdb.OldestSchema) }}
		}},
		v1alpha1.ReasonStandby: {"name the primary", func(w *harness.World) broken {
			db := w.Database()
			address, promote := db.StartStandby()
			return broken{db.At(address), harness.AtAddress(db.URL, address), promote}
		}},
	}
	for want, tc := range cases {
		t.Run(string(want), func(t *testing.T) {
			w := parallelWorld(t)
			b := tc.start(w)
			w.PointAt(b.url)
			trio := newConnectionTrio(w)
			trio.allSay(want, tc.phrase)
			b.fix()
			trio.allWork(b.db)
		})
	}
}

// Only a mint writes the column that goes, and no mint is due.
func TestACoderThatIsTooNewShowsAtOnceAndCostsNoToken(t *testing.T) {
	w := parallelWorld(t)
	db := w.Database()
	w.PointAt(db.URL)
	trio := newConnectionTrio(w)
	token := trio.allWork(db)
	rows := db.Rows()

	db.Exec(`ALTER TABLE api_keys RENAME lifetime_seconds TO lifetime`)
	connectionAwaitConfig(w, trio.config, v1alpha1.ReasonSchemaTooNew, "upgrade the provider")
	connectionAwaitToken(w, trio.token, v1alpha1.ReasonSchemaTooNew, "lacks api_keys.lifetime_seconds")
	w.Eventually("the ControlPlane gives the reason", func() error {
		return errors.Join(harness.Refresh(w, trio.plane), harness.HasReason(trio.plane.Status.GetCondition(v1alpha1.TypeHealthy), v1alpha1.ReasonSchemaTooNew))
	})
	w.Must(errors.Join(harness.Equal("rows", db.Rows(), rows), harness.Equal("the published token", harness.ID(w.Published("lone")), harness.ID(token))))

	db.Exec(`ALTER TABLE api_keys RENAME lifetime TO lifetime_seconds`)
	w.Must(errors.Join(harness.Equal("the token afterwards", harness.ID(trio.allWork(db)), harness.ID(token)), harness.Equal("rows afterwards", db.Rows(), rows)))
}

func TestAResourceAppliedBeforeCoderHasMigrated(t *testing.T) {
	w := parallelWorld(t)
	db := w.EmptyDatabase()
	db.Exec(`CREATE TABLE orders ()`)
	w.PointAt(db.URL)
	trio := newConnectionTrio(w)
	trio.allSay(v1alpha1.ReasonNotCoderDatabase, "has tables, but not Coder's")
	db.Exec(`DROP TABLE orders`)
	trio.allSay(v1alpha1.ReasonNotMigrated, "start Coder on it")

	db.Serve(harness.FreeAddress())
	token := trio.allWork(db)

	status, _, err := db.Call(http.MethodGet, "/api/v2/users/first", "", "")
	w.Must(errors.Join(err, harness.Equal("asking for a first user", status, http.StatusNotFound)))
	login := `{"email": "alice@example.org", "password": "` + rand.Text() + `"`
	status, body, err := db.Call(http.MethodPost, "/api/v2/users/first", "", login+`, "username": "alice"}`)
	w.Must(errors.Join(err, harness.Expect(status == http.StatusCreated, "creating the first user: %d %s", status, body)))
	status, _, err = db.Call(http.MethodPost, "/api/v2/users/login", "", login+"}")
	w.Must(errors.Join(err, harness.Equal("logging in", status, http.StatusCreated), db.Accepts(token)))
}

func TestAHangingDatabaseDoesNotDelayOthers(t *testing.T) {
	w := parallelWorld(t)
	db := w.B()
	proxy := w.Proxy(db)
	// The login succeeds, and then no statement gets through.
	answer := make(chan struct{})
	resume := sync.OnceFunc(func() { close(answer) })
	t.Cleanup(resume)
	proxy.Intercept(func(string) harness.Fault {
		<-answer
		return harness.Pass
	})
	w.PointAt(proxy.URL)
	config := w.Config()
	var waiting []*v1alpha1.OperatorToken
	for _, name := range strings.Split("abcdefghijklmnopqrst", "") {
		waiting = append(waiting, w.Token(name))
	}
	w.Eventually("the provider is waiting for the database", func() error {
		open, _ := proxy.Connections()
		return harness.AtLeast("open sessions", open, 1)
	})

	other := harness.New(t)
	other.PointAt(other.A().URL)
	other.Config()
	other.AwaitToken(other.Token("other"), "")

	connectionAwaitConfig(w, config, v1alpha1.ReasonUnreachable, "did not answer in time")
	for _, token := range waiting {
		connectionAwaitToken(w, token, v1alpha1.ReasonUnreachable, "did not answer in time")
	}
	// A worker that waited for the database would have needed a session.
	_, accepted := proxy.Connections()
	w.Must(harness.Expect(accepted < len(waiting)/2, "%d attempts for %d resources, want fewer than half as many", accepted, len(waiting)))
	for _, token := range waiting[1:] {
		w.Delete(token)
	}
	resume()
	w.Must(db.Accepts(w.AwaitToken(waiting[0], "")))
}

func TestReconciliationPolicySetsTheBackOff(t *testing.T) {
	w := parallelWorld(t)
	db := w.B()
	patient, usual := w.Proxy(db), w.Proxy(db)
	patient.Down()
	usual.Down()
	attempts := func(p *harness.Proxy) int {
		_, accepted := p.Connections()
		return accepted
	}
	w.PointAt(patient.URL)
	hour := &metav1.Duration{Duration: time.Hour}
	config := w.Config(func(pc *v1alpha1.ProviderConfig) {
		pc.Spec.ReconciliationPolicy = &upjet.ReconciliationPolicy{ExponentialFailureRateLimiter: &upjet.ExponentialFailureRateLimiter{BaseDelay: hour, MaxDelay: hour}}
	})
	token := w.Token("token")
	connectionAwaitToken(w, token, v1alpha1.ReasonUnreachable, "")

	// A config without a policy is the clock.
	w.PutSecret("usual", map[string]string{"url": usual.URL})
	w.Config(func(pc *v1alpha1.ProviderConfig) { pc.Name, pc.Spec.Database.SecretRef.Name = "usual", "usual" })
	w.Eventually("the usual back-off has tried three times", func() error { return harness.AtLeast("attempts", attempts(usual), 3) })
	w.Must(harness.Equal("attempts under the policy", attempts(patient), 1))

	patient.PointTo(db)
	harness.Change(w, config, func() { config.Spec.ReconciliationPolicy = nil })
	w.Must(db.Accepts(w.AwaitToken(token, "")))
}
