package e2e

import (
	"encoding/csv"
	"encoding/json"
	"errors"
	"strings"
	"testing"

	"github.com/crossplane-contrib/provider-coder/apis/coder/v1alpha1"
	"github.com/crossplane-contrib/provider-coder/test/harness"
)

// A listedKey is what a script may read of the plugin's JSON.
type listedKey struct {
	ID, State, User, Resource string
	Roles, Scopes             []string
	Organizations             []v1alpha1.ObservedMembership
}

type listing struct {
	Complete bool
	Keys     []listedKey
}

// TestThePluginListsEveryKindOfKeyOnce runs alone, since a config that grants to every namespace would count for its list.
func TestThePluginListsEveryKindOfKeyOnce(t *testing.T) {
	w := harness.New(t)
	db := w.Database()
	organizations := []v1alpha1.Membership{{Name: "default", Roles: []string{"organization-admin"}}}
	s := newPlane(w, db, db.URL, func(t *settings) { t.User.Roles, t.User.Organizations = []string{"auditor"}, organizations })
	// A second config lists the same keys.
	w.Config()
	old := s.await("")
	s.change(func(t *settings) { t.Scopes = []string{"template:read"} })
	token, session, unmanaged := s.await(old), db.AddOtherKey(w.User()), db.AddUnmanagedToken(w.User())
	// No deletion of a resource ends it.
	defer db.Exec(`DELETE FROM api_keys WHERE id = $1`, harness.ID(unmanaged))

	organization := harness.Value[string](db, `SELECT name FROM organizations WHERE is_default`)
	key := func(value, state, scope, resource string) listedKey {
		return listedKey{
			ID: harness.ID(value), State: state, User: w.User(), Resource: resource, Roles: []string{"auditor"}, Scopes: []string{scope},
			Organizations: []v1alpha1.ObservedMembership{{Name: organization, Roles: []string{"organization-admin"}}},
		}
	}
	want := map[string]listedKey{}
	for _, k := range []listedKey{
		key(old, "Wanted", "coder:all", nameOf(s)), key(token, "Wanted", "template:read", nameOf(s)),
		key(session, "Other", "coder:all", ""), key(unmanaged, "Unmanaged", "coder:all", ""),
	} {
		want[k.ID] = k
	}
	w.Eventually("the list has them all", func() error {
		var listed listing
		run := inNamespace(w, "list", "-o", "json")
		err := errors.Join(run.check(exitDone), json.Unmarshal([]byte(run.stdout), &listed))
		got := map[string]listedKey{}
		for _, k := range listed.Keys {
			got[k.ID] = k
		}
		return errors.Join(err, harness.Equal("keys", got, want), harness.Equal("lines", len(listed.Keys), len(want)), harness.Equal("complete", listed.Complete, true))
	})

	server := newRecorder(w, 0)
	inNamespace(w, "list", "--server", server.url).expect(exitDone, "LAST-USED", harness.ID(session), "auditor,"+organization+":organization-admin")
	w.Must(harness.Equal("requests", len(server.seen()), 4))
	inNamespace(w, "list", "-o", "wide").expect(exitDone, db.DeploymentID)
	inNamespace(w, "list", "-o", "yaml").expect(exitDone, "id: ", "complete: true")
	inNamespace(w, "list", "--coder-user", "nobody").expect(exitDone, "No valid keys")
}

func TestAViewerListsItsNamespaceAndIsToldWhatItLacks(t *testing.T) {
	w := parallelWorld(t)
	db := w.Database()
	s := newLone(w, db, db.URL, withOverlap(shortOverlap))
	token, viewer := s.await(""), newViewer(w)
	id := harness.ID(token)
	awaitPlugin(w, "list "+viewer, exitDone, id)
	inNamespace(w, "whois", id, viewer).expect(exitDone, "Secret/"+tokenName)
	inNamespace(w, "status", nameOf(s), viewer).expect(exitDone, id)
	runPlugin(w, "", "list", "-A", viewer).expect(exitIncomplete, "Incomplete: you may not list OperatorTokens across the cluster")
	runPlugin(w, "", "whois", id, viewer).expect(exitUnknown, "Incomplete: you may not list", "may still be valid")
	inNamespace(w, "revoke", id, "--yes", viewer).expect(exitFailed, "forbidden", "stay valid")
	w.Must(db.Accepts(token))

	granted := w.AwaitToken(w.Token("granted", harness.Using(w.ClusterConfig(harness.AnyUser(w.Namespace)))), "")
	inNamespace(w, "list", viewer).expect(exitIncomplete, id, harness.ID(granted), "Incomplete: you may not list ClusterProviderConfigs")
	inNamespace(w, "list", viewer, "-o", "json").expect(exitIncomplete, `"complete": false`)
	inNamespace(w, "status", "granted", viewer).expect(exitIncomplete, harness.ID(granted), "you may not read ClusterProviderConfig")
}

func TestAListThatWasCutShortOrIsOutOfDateSaysSo(t *testing.T) {
	w := parallelWorld(t)
	db := w.Database()
	proxy := w.Proxy(db)
	s := newLone(w, db, proxy.URL, withOverlap(shortOverlap))
	token := s.await("")
	for range 103 {
		db.AddOtherKey(w.User())
	}
	run := awaitPlugin(w, "list -o csv", exitIncomplete, "has 3 more keys than its status has room for")
	rows, err := csv.NewReader(strings.NewReader(run.stdout)).ReadAll()
	w.Must(errors.Join(err, harness.Equal("rows, with the header and the gap", len(rows), 103), harness.Equal("the last row's state", rows[len(rows)-1][1], "Incomplete")))

	proxy.Down()
	awaitPlugin(w, "list", exitIncomplete, harness.ID(token), w.User(), "has only what it last saw: cannot reach the database")
	proxy.PointTo(db)
}

func TestThePluginShowsAResourceAsATree(t *testing.T) {
	w := parallelWorld(t)
	db := w.Database()
	s := newPlane(w, db, db.URL, withOverlap("1h"))
	old := s.await("")
	w.Deployment("app")
	consumer := s.consume("Deployment", "app")
	w.AwaitApplied(consumer, old)
	defer s.hold(old)()
	token := s.rotate(old)
	w.AwaitApplied(consumer, token)
	s.change(func(t *settings) { t.Scopes = []string{"no:such"} })

	// An alert names the OperatorToken, and leads to the whole ControlPlane.
	awaitPlugin(w, "status operatortoken/"+s.resource().Name, exitDone,
		"ControlPlane/coder: ready, not healthy", "├─ ProviderConfig/coder: ready", `! UnknownScope: this Coder has no scope "no:such"`,
		"token "+harness.ID(old)+": Wanted: replaced", "held by test", "token "+harness.ID(token)+": Wanted: the current token",
		"is published in Secret/"+harness.PlaneSecret, "Deployment/app last rolled out token "+harness.ID(token))
	inNamespace(w, "whois", harness.ID(old)).expect(exitDone, "Held by:", "test")
	inNamespace(w, "whois", harness.ID(token)).expect(exitDone, "Secret/"+harness.PlaneSecret, "TokenConsumer/"+consumer.Name)
	inNamespace(w, "status", "misspelt").expect(exitUnknown, "there is no misspelt")
}

func TestKubectlCompletesThePluginsArguments(t *testing.T) {
	w := parallelWorld(t)
	db := w.Database()
	s := newLone(w, db, db.URL, withOverlap(shortOverlap))
	id := harness.ID(s.await(""))
	for typed, want := range map[string]string{
		"rev": "revoke", "list -o cs": "csv", "whois " + id[:5]: id, "list -n " + w.Namespace[:len(w.Namespace)-1]: w.Namespace,
		"rotate -n " + w.Namespace + " op": nameOf(s),
	} {
		offered, err := w.Run("", "kubectl", append([]string{"__complete", "coder-token"}, strings.Fields(typed)...)...)
		w.Must(errors.Join(err, harness.Contains("the completions of "+typed, offered, want)))
	}
}
