package keys

import (
	"cmp"
	"fmt"
	"maps"
	"slices"
	"strings"
	"testing"
	"time"

	gocmp "github.com/google/go-cmp/cmp"
	"github.com/google/go-cmp/cmp/cmpopts"

	"github.com/crossplane-contrib/provider-coder/internal/coder"
	"github.com/crossplane-contrib/provider-coder/internal/problem"
	"github.com/crossplane-contrib/provider-coder/internal/record"
	"github.com/crossplane-contrib/provider-coder/internal/secrets/publish/naming"
)

const (
	testUID        = "uid"
	testRecordUID  = "secret"
	testDeployment = "deployment"
	operator       = "operator"
	overlap        = time.Hour
	lifetime       = 90 * time.Hour
)

var (
	epoch        = time.Date(2030, 1, 1, 0, 0, 0, 0, time.UTC)
	testResource = record.Resource{Namespace: "team", Name: "token", UID: testUID}
	plainUser    = coder.User{Name: operator}
	auditor      = coder.User{Name: operator, Roles: []string{"auditor"}}

	errDown       = problem.New(problem.Unreachable, "it is down")
	errNotGranted = problem.New(problem.NotGranted, "there is no grant")
	errNoConfig   = problem.New(problem.ProviderConfigNotFound, "there is no config")
)

// A world is one resource, its config and some databases. Its views of those are filled in by facts.
type world struct {
	Facts

	t *testing.T
	// here is the database that the tokens were minted in, and there is a second one.
	here, there *server
	// host is where the config points, and grantor is its name if it is a ClusterProviderConfig.
	host, grantor string
	// configProblem is set if the config leads nowhere.
	configProblem *problem.Problem
	// abandoned has what the saved records gave up on.
	abandoned []Abandoned
}

// newWorld has one token for each letter, minted an hour apart from the epoch on, and each
// replaced at once by the next. It is a minute after the last, and there is nothing to do.
func newWorld(t *testing.T, letters string) *world {
	t.Helper()
	w := &world{t: t, host: "here", here: &server{deploymentID: testDeployment, accounts: map[string]*coder.Account{}}}
	w.Facts = Facts{
		Now: epoch,
		Spec: Spec{
			Access: coder.Access{User: plainUser}, Timings: coder.Timings{Duration: lifetime, Overlap: overlap},
			ConfigKind: "ProviderConfig", ConfigName: "default", CreatedAt: epoch.Add(-24 * time.Hour),
		},
		Record:          record.Record{Resource: testResource},
		Published:       naming.Secrets{WantedName: "published"},
		CopiesConfirmed: true,
	}
	w.here.account(operator)
	for i, letter := range strings.Fields(letters) {
		w.Now = epoch.Add(time.Duration(i) * time.Hour)
		w.mint(letter)
		w.pass(time.Minute)
	}
	return w
}

// mint adds a token of the spec's user, and publishes it.
func (w *world) mint(letter string) {
	w.t.Helper()
	w.server(w.host).add(w.Spec.User.Name, tokenRow(letter, w.Record.UID, w.Now))
	w.TokenSecrets = append(w.TokenSecrets, TokenSecret{Key: key(letter), DeploymentID: testDeployment, IssuedAt: w.Now, UpToDate: true, Controlled: true})
	w.Published.Existing = []naming.Secret{{Name: "published", Key: key(letter), UpToDate: true}}
	w.Spec.ExternalName = id(letter)
	w.judge()
}

func (w *world) server(host string) *server {
	return map[string]*server{"here": w.here, "there": w.there}[host]
}

func (w *world) facts() Facts {
	f := w.Facts
	f.Configured = EndpointView{View: coder.View{Problem: w.configProblem}}
	if w.configProblem == nil {
		f.Configured = EndpointView{Endpoint: record.Endpoint{Connection: connectionTo(w.host), Grantor: w.grantor}, View: w.server(w.host).view(f.Spec.User.Name)}
	}
	for _, e := range f.Record.Endpoints {
		f.Recorded = append(f.Recorded, EndpointView{Endpoint: e, View: w.server(e.Connection.Hosts[0].Name).view(f.Spec.User.Name)})
	}
	return f
}

// judge returns the verdict once the record has been saved, since some actions wait for that.
// The record goes through its stored form, so that nothing is known that would not be stored.
func (w *world) judge() Verdict {
	w.t.Helper()
	for range 4 {
		v, _ := Judge(w.facts())
		if v.SaveRecord || v.Close {
			w.abandoned = append(w.abandoned, v.Abandoned...)
		}
		if !v.SaveRecord {
			return v
		}
		stored, err := record.Decode(record.Encode(v.Record))
		if err != nil {
			w.t.Fatalf("the record %v", err)
		}
		w.Record, w.RecordUID = stored, cmp.Or(w.RecordUID, testRecordUID)
	}
	w.t.Fatalf("the record changes with every verdict, want it to settle: %+v", w.Record)
	return Verdict{}
}

// collect carries verdicts out until one has nothing left to do, and returns that.
func (w *world) collect() Verdict {
	w.t.Helper()
	defer func() { w.RevokedAt, w.Swept = nil, nil }()
	for range 8 {
		v := w.judge()
		if !v.ChangesDatabase() && len(v.DeleteTokenSecrets) == 0 {
			return v
		}
		w.carryOut(v)
	}
	w.t.Fatalf("every verdict has more to do, want an end: %+v", w.judge())
	return Verdict{}
}

// carryOut takes the tokens of every other resource for unmanaged.
func (w *world) carryOut(v Verdict) {
	w.TokenSecrets = slices.DeleteFunc(w.TokenSecrets, func(s TokenSecret) bool { return slices.Contains(v.DeleteTokenSecrets, s.Key.ID()) })
	for _, d := range v.Demotions {
		w.server(d.Connection.Hosts[0].Name).account(d.Account.CreatedAs).User = d.To
	}
	for _, r := range v.Revocations {
		s := w.server(r.Connection.Hosts[0].Name)
		s.delete(coder.IDsOf(r.Pick(coder.Listing{Rows: s.rows}))...)
		w.RevokedAt = append(w.RevokedAt, r.Connection.Address())
	}
	for _, sweep := range v.Sweeps {
		s := w.server(sweep.Connection.Hosts[0].Name)
		s.delete(coder.IDsOf(sweep.Choose(s.validKeysOf(sweep.User, w.Now), v.Record.Owns).Revoke)...)
		w.Swept = append(w.Swept, sweep.ID())
	}
}

// An edit is something that happens to a world.
type edit = func(*world)

// all makes edits one after the other.
func all(edits ...edit) edit {
	return func(w *world) {
		for _, e := range edits {
			e(w)
		}
	}
}

func after(d time.Duration) edit { return func(w *world) { w.pass(d) } }

func standing(s Standing) edit { return func(w *world) { w.Standing = s } }

func otherKeys(policy record.OtherKeysPolicy) edit {
	return func(w *world) { w.Spec.OtherKeys = policy }
}

func judged(w *world) { w.judge() }

func collected(w *world) { w.collect() }

func (w *world) pass(d time.Duration) { w.Now = w.Now.Add(d) }

func (w *world) secret(letter string) *TokenSecret {
	return &w.TokenSecrets[slices.IndexFunc(w.TokenSecrets, func(s TokenSecret) bool { return s.Key == key(letter) })]
}

func (w *world) deleteSecret(letter string) {
	w.TokenSecrets = slices.DeleteFunc(w.TokenSecrets, func(s TokenSecret) bool { return s.Key == key(letter) })
}

// revokeNow sets revokeAt, and lets its second pass.
func revokeNow(w *world) {
	w.Spec.RevokeAt = w.Now
	w.pass(time.Second)
}

func hereIsDown(w *world) { w.here.problem = errDown }

func hereIsUp(w *world) { w.here.problem = nil }

func hereIsDropped(w *world) { w.here.problem = connectionTo("here").NotFound() }

func configIsGone(w *world) { w.configProblem = errNoConfig }

// moveToACopy points the config at a dump of the first database.
func moveToACopy(w *world) {
	w.host, w.there = "there", &server{deploymentID: testDeployment, accounts: map[string]*coder.Account{}}
	for name, account := range w.here.accounts {
		w.there.accounts[name] = new(*account)
	}
	for _, row := range w.here.rows {
		w.there.add(row.User.CreatedAs, row)
	}
}

// moveToAnotherCoder points the config at the database of another Coder deployment.
func moveToAnotherCoder(w *world) {
	w.host, w.there = "there", &server{deploymentID: "another"}
}

func grantsOf(users ...coder.User) coder.Grants {
	grants := coder.Grants{}
	for _, user := range users {
		grants = append(grants, coder.Grant{Namespaces: []string{testResource.Namespace}, User: &user})
	}
	return grants
}

// granted makes the config a ClusterProviderConfig, which grants the user.
func granted(w *world) {
	w.grantor, w.Grants = "grantor", map[string]coder.Grants{"grantor": grantsOf(plainUser)}
	w.judge()
}

// regrant leaves that config with grants of these users, which need not include the spec's.
func regrant(users ...coder.User) edit {
	return func(w *world) {
		w.Grants["grantor"], w.configProblem = grantsOf(users...), nil
		if w.grantor == "grantor" && !w.Grants["grantor"].Allow(testResource.Namespace, w.Spec.User) {
			w.configProblem = errNotGranted
		}
	}
}

func withdraw(w *world) { regrant()(w) }

// gone leaves only the record of the resource.
func gone(w *world) {
	w.Standing, w.Spec = StandingWithoutResource(w.Record, w.RecordUID), SpecWithoutResource(w.Record)
	w.TokenSecrets, w.Published, w.Copies = nil, naming.Secrets{}, nil
}

// onlyTheRecordIsRestored puts the record in a new cluster.
func onlyTheRecordIsRestored(w *world) {
	w.RecordUID = "restored"
	gone(w)
}

func loseRecord(w *world) {
	w.Spec.DeploymentID = testDeployment
	w.Record, w.RecordUID = record.Record{Resource: w.Record.Resource}, ""
}

// recreated leaves what a backup of the namespace has: the Secrets, no record, and another UID.
func recreated(w *world) {
	w.Record, w.RecordUID = record.Record{Resource: record.Resource{Namespace: "team", Name: "token", UID: "successor"}}, ""
	w.Spec.CreatedAt = w.Now
	for i := range w.TokenSecrets {
		w.TokenSecrets[i].Controlled = false
	}
}

func expect[T any](t *testing.T, what string, got, want T) {
	t.Helper()
	if diff := gocmp.Diff(want, got, cmpopts.EquateEmpty()); diff != "" {
		t.Errorf("%s: -want +got:\n%s", what, diff)
	}
}

// letters names the keys that a server has.
func (s *server) letters() string { return lettersOf(coder.IDsOf(s.rows)) }

// revocationsOf returns entries such as "a at here: Replaced".
func revocationsOf(v Verdict) []string {
	var described []string
	for _, r := range v.Revocations {
		for _, id := range slices.Sorted(maps.Keys(r.Causes)) {
			described = append(described, fmt.Sprintf("%.1s at %s: %s", id, r.Connection.Hosts[0].Name, r.Causes[id]))
		}
	}
	return described
}

func list(values ...string) []string { return values }
