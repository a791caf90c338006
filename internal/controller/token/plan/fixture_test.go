package plan

import (
	"cmp"
	"fmt"
	"maps"
	"slices"
	"strings"
	"testing"
	"time"

	gocmp "github.com/google/go-cmp/cmp"

	"github.com/crossplane-contrib/provider-coder/internal/coder"
	"github.com/crossplane-contrib/provider-coder/internal/controller/collector/keys"
	"github.com/crossplane-contrib/provider-coder/internal/problem"
	"github.com/crossplane-contrib/provider-coder/internal/record"
	"github.com/crossplane-contrib/provider-coder/internal/secrets/publish/naming"
)

const (
	testUID        = "uid"
	testRecordUID  = "record"
	testDeployment = "deployment"
	testSecret     = "published"
	overlap        = time.Hour
	lifetime       = 90 * time.Hour
)

var (
	epoch    = time.Date(2030, 1, 1, 0, 0, 0, 0, time.UTC)
	operator = &coder.Account{ID: "user", CreatedAs: "operator", User: coder.User{Name: "operator"}}
	down     = problem.New(problem.Unreachable, "it is down")
)

// key returns the token whose ID is ten times one letter, such as "a".
func key(letter string) coder.Key {
	k, _ := coder.ParseKey([]byte(id(letter) + "-" + strings.Repeat(letter, 22)))
	return k
}

func id(letter string) string { return strings.Repeat(letter, 10) }

func database(host string) keys.EndpointView {
	return keys.EndpointView{
		Endpoint: record.Endpoint{Connection: coder.Connection{Hosts: []coder.Host{{Name: host}}}},
		View:     coder.View{Identity: coder.Identity{DeploymentID: testDeployment}, User: operator},
	}
}

// A world builds Facts.
type world struct{ Facts }

// newWorld has one token for each letter, minted an hour apart, and each replaced
// at once by the next. It is a minute after the last, and there is nothing to do.
func newWorld(letters ...string) *world {
	w := &world{Facts{Attempts: Attempts{AccessCheck: &Check{}}, Facts: keys.Facts{
		Now: epoch,
		Spec: keys.Spec{
			Access:    coder.Access{User: operator.User, Scopes: []string{"coder:all"}},
			Timings:   coder.Timings{Duration: lifetime, RenewBefore: lifetime / 3, RenewBeforeIsDefault: true, Overlap: overlap},
			CreatedAt: epoch,
		},
		Record:          record.Record{Resource: record.Resource{Namespace: "team", UID: testUID}},
		Configured:      database("here"),
		Published:       naming.Secrets{WantedName: testSecret},
		CopiesConfirmed: true,
	}}}
	for i, letter := range letters {
		at := epoch.Add(time.Duration(i) * time.Hour)
		if i > 0 {
			w.Record.Tokens[i-1].Delivered = true
			w.Record.Tokens[i-1].ReplacedAt = at
		}
		w.Record.Tokens = append(w.Record.Tokens, record.TokenEntry{
			ID: id(letter), Hash: key(letter).Hash(), User: operator.User,
			IssuedAt: at, CreatedAt: at, ExpiresAt: at.Add(lifetime), Addresses: []string{w.Configured.Address()},
		})
		w.Record = keys.WithTimesOf(w.Record, w.Record.Tokens[i])
		w.Record.DeploymentID = testDeployment
		w.Record.Endpoints = []record.Endpoint{w.Configured.Endpoint}
		w.RecordUID = testRecordUID
		w.addRow(letter, testUID, at)
		w.Recorded = []keys.EndpointView{w.Configured}
		w.TokenSecrets = append(w.TokenSecrets, keys.TokenSecret{Key: key(letter), IssuedAt: at, UpToDate: true})
		w.Published.Existing = []naming.Secret{{Name: testSecret, Key: key(letter), UpToDate: true}}
		w.Spec.ExternalName = id(letter)
		w.Now = at.Add(time.Minute)
	}
	return w
}

// decide returns the plan once the record has been saved, since some actions wait for that.
func (w *world) decide() Plan {
	// A new record learns the UID of its Secret in a second write.
	for range 2 {
		if p := Decide(w.Facts); p.SaveRecord {
			w.Record, w.RecordUID = p.Record, testRecordUID
		}
	}
	return Decide(w.Facts)
}

func (w *world) addRow(letter, owner string, at time.Time) {
	w.Configured.Rows = append(w.Configured.Rows, coder.Row{
		ID: id(letter), Name: coder.RowName(owner, id(letter)), Hash: key(letter).Hash(),
		CreatedAt: at, ExpiresAt: at.Add(lifetime), Scopes: w.Spec.Scopes, User: operator,
	})
}

func (w *world) pass(d time.Duration) { w.Now = w.Now.Add(d) }

func (w *world) secret(letter string) *keys.TokenSecret {
	return &w.TokenSecrets[slices.IndexFunc(w.TokenSecrets, func(s keys.TokenSecret) bool { return s.Key == key(letter) })]
}

func (w *world) deleteSecret(letter string) {
	w.TokenSecrets = slices.DeleteFunc(w.TokenSecrets, func(s keys.TokenSecret) bool { return s.Key == key(letter) })
}

func (w *world) deleteRow(letter string) {
	w.Configured.View = w.Configured.WithoutRows([]coder.Row{{ID: id(letter)}})
}

// moveTo points the config at another database. The first is still in the record.
func (w *world) moveTo(deploymentID string) {
	w.Recorded = []keys.EndpointView{w.Configured}
	w.Configured = database("there")
	w.Configured.DeploymentID = deploymentID
}

// renamedAt adds a published Secret whose name was replaced at some time.
func (w *world) renamedAt(at time.Time) {
	old := w.Published.Existing[0]
	old.Name = "old"
	old.ReplacedAt = at
	w.Published.Existing = append(w.Published.Existing, old)
}

// grantedBy makes the connection one from a ClusterProviderConfig with these grants.
// With nil, that config has been deleted.
func (w *world) grantedBy(grants coder.Grants) {
	w.Record.Endpoints[0].Grantor = "grantor"
	w.Recorded[0].Grantor = "grantor"
	for i := range w.Record.Tokens {
		w.Record.Tokens[i].Grantors = []string{"grantor"}
	}
	if grants != nil {
		w.Grants = map[string]coder.Grants{"grantor": grants}
	}
}

func (w *world) takeDown() {
	w.Configured.View = coder.View{Problem: down}
	w.Recorded = []keys.EndpointView{w.Configured}
}

func (w *world) loseRecord() {
	w.Spec.DeploymentID = testDeployment
	w.Record = record.Record{Resource: w.Record.Resource}
	w.RecordUID = ""
	w.Recorded = nil
}

// restored leaves what a backup of the namespace has: no record, and another UID.
func (w *world) restored() {
	w.Record = record.Record{Resource: record.Resource{Namespace: "team", UID: "another"}}
	w.RecordUID = ""
	w.Recorded = nil
	w.Spec.CreatedAt = w.Now
}

// An outcome is a Plan in short, with a letter for each token.
type outcome struct {
	Mint record.Cause
	// Revoke has entries such as "a at here: Replaced".
	Revoke                                         []string
	DeleteSecrets, WriteTokens, Publish, Unpublish []string
	NotReady, Unhealthy                            problem.Reason
}

func outcomeOf(p Plan) outcome {
	o := outcome{Unpublish: p.Published.Delete}
	if p.Mint != nil {
		o.Mint = p.Mint.Cause
	}
	o.Revoke = describe(p.Revocations)
	for _, id := range p.DeleteTokenSecrets {
		o.DeleteSecrets = append(o.DeleteSecrets, id[:1])
	}
	for _, t := range p.WriteTokenSecrets {
		o.WriteTokens = append(o.WriteTokens, t.Key.ID()[:1])
	}
	for _, as := range p.Published.Write {
		o.Publish = append(o.Publish, fmt.Sprintf("%.1s as %s", as.Key.ID(), as.Name))
	}
	if p.Report.NotReady != nil {
		o.NotReady = p.Report.NotReady.Reason
	}
	if p.Report.Unhealthy != nil {
		o.Unhealthy = p.Report.Unhealthy.Reason
	}
	return o
}

func describe(revocations []keys.Revocation) []string {
	var described []string
	for _, r := range revocations {
		for _, id := range slices.Sorted(maps.Keys(r.Causes)) {
			described = append(described, fmt.Sprintf("%.1s at %s: %s", id, r.Connection.Hosts[0].Name, r.Causes[id]))
		}
	}
	return described
}

type planCase struct {
	why    string
	tokens string
	edit   func(w *world)
	want   outcome
}

func runCases(t *testing.T, cases map[string]planCase) {
	t.Helper()
	for name, tc := range cases {
		t.Run(name, func(t *testing.T) {
			w := newWorld(strings.Fields(tc.tokens)...)
			tc.edit(w)
			p := w.decide()
			if diff := gocmp.Diff(tc.want, outcomeOf(p)); diff != "" {
				t.Errorf("%s\n-want, +got:\n%s", tc.why, diff)
			}
			// Nothing but the timer makes the provider look again in time.
			if hasWork(p) {
				return
			}
			w.Now = cmp.Or(p.Wake, w.Now.Add(10*lifetime)).Add(-time.Microsecond)
			if diff := gocmp.Diff(outcomeOf(p), outcomeOf(w.decide())); diff != "" {
				t.Errorf("the plan changes before its timer at %s:\n%s", p.Wake, diff)
			}
		})
	}
}

func list(values ...string) []string { return values }

// hasWork reports whether a plan changes a row, a Secret or the record, or needs another fact before it can.
func hasWork(p Plan) bool {
	return p.CheckSecret || p.CheckAccess || p.ConfirmCopies || p.SaveRecord || p.ChangeUser != nil || p.Mint != nil || !p.Published.Empty() ||
		len(p.WriteTokenSecrets)+len(p.DeleteTokenSecrets) > 0 || p.ChangesDatabase()
}
