package plan

import (
	"cmp"
	"fmt"
	"slices"
	"strings"
	"testing"
	"time"

	xpv2 "github.com/crossplane/crossplane/apis/v2/core/v2"
	gocmp "github.com/google/go-cmp/cmp"

	"github.com/crossplane-contrib/provider-coder/apis/coder/v1alpha1"
	"github.com/crossplane-contrib/provider-coder/internal/apikey"
	"github.com/crossplane-contrib/provider-coder/internal/clients/coder"
	"github.com/crossplane-contrib/provider-coder/internal/controller/token/record"
	"github.com/crossplane-contrib/provider-coder/internal/monitor"
	"github.com/crossplane-contrib/provider-coder/internal/problem"
	"github.com/crossplane-contrib/provider-coder/internal/secrets"
	"github.com/crossplane-contrib/provider-coder/internal/timing"
)

const (
	testUID        = "uid"
	testDeployment = "deployment"
	testSecret     = "published"
	overlap        = time.Hour
	lifetime       = 90 * time.Hour
)

var (
	epoch    = time.Date(2030, 1, 1, 0, 0, 0, 0, time.UTC)
	operator = &coder.Account{ID: "user", Own: true, User: coder.User{Name: "operator"}}
	down     = problem.New(v1alpha1.ReasonUnreachable, "it is down")
)

// key returns the token whose ID is ten times one letter, such as "a".
func key(letter string) apikey.Key {
	k, _ := apikey.Parse([]byte(id(letter) + "-" + strings.Repeat(letter, 22)))
	return k
}

func id(letter string) string { return strings.Repeat(letter, 10) }

func database(host string) Database {
	return Database{
		Place: record.Place{Connection: coder.Connection{Hosts: []coder.Host{{Name: host}}}},
		View:  monitor.View{Identity: coder.Identity{DeploymentID: testDeployment}, User: operator},
	}
}

// A world builds Facts.
type world struct{ Facts }

// newWorld has one token for each letter, minted an hour apart, and each replaced
// at once by the next. It is a minute after the last, and there is nothing to do.
func newWorld(letters ...string) *world {
	timings, _ := timing.Of(v1alpha1.TokenSettings{Duration: v1alpha1.NewDuration(lifetime), Overlap: v1alpha1.NewDuration(overlap)})
	w := &world{Facts{
		Now:        epoch,
		Spec:       Spec{Access: coder.Access{User: operator.User, Scopes: []string{"coder:all"}}, Timings: timings, SecretName: testSecret, CreatedAt: epoch},
		Record:     record.Record{UID: testUID},
		Configured: database("here"),
	}}
	for i, letter := range letters {
		at := epoch.Add(time.Duration(i) * time.Hour)
		if i > 0 {
			w.Record.Tokens[i-1].Delivered, w.Record.Tokens[i-1].ReplacedAt = true, at
		}
		w.Record.Tokens = append(w.Record.Tokens, record.Token{
			ID: id(letter), Hash: key(letter).Hash(), User: operator.User, IssuedAt: at, CreatedAt: at, ExpiresAt: at.Add(lifetime), At: []string{w.Configured.Address()},
		})
		w.addRow(letter, testUID, at)
		w.Tokens = append(w.Tokens, TokenSecret{Token: secrets.Token{Key: key(letter), IssuedAt: at}, Intact: true})
		w.Published = []PublishedSecret{{Name: testSecret, Key: key(letter), Intact: true}}
		w.Now, w.Spec.ExternalName = at.Add(time.Minute), id(letter)
		w.Record.Version, w.Record.DeploymentID, w.Record.Places = record.Version, testDeployment, []record.Place{w.Configured.Place}
		w.Remembered = []Database{w.Configured}
	}
	return w
}

func (w *world) addRow(letter, owner string, at time.Time) {
	w.Configured.Rows = append(w.Configured.Rows, coder.Row{
		ID: id(letter), Name: coder.RowName(owner, id(letter)), Hash: key(letter).Hash(),
		CreatedAt: at, ExpiresAt: at.Add(lifetime), Scopes: w.Spec.Scopes, User: operator,
	})
}

func (w *world) pass(d time.Duration) { w.Now = w.Now.Add(d) }

func (w *world) secret(letter string) *TokenSecret {
	return &w.Tokens[slices.IndexFunc(w.Tokens, func(s TokenSecret) bool { return s.Key == key(letter) })]
}

func (w *world) deleteSecret(letter string) {
	w.Tokens = slices.DeleteFunc(w.Tokens, func(s TokenSecret) bool { return s.Key == key(letter) })
}

func (w *world) deleteRow(letter string) {
	w.Configured.View = w.Configured.Without(func(r coder.Row) bool { return r.ID == id(letter) })
}

// moveTo leads the config to another database. The first is still remembered.
func (w *world) moveTo(deploymentID string) {
	w.Remembered = []Database{w.Configured}
	w.Configured = database("there")
	w.Configured.DeploymentID = deploymentID
}

func (w *world) takeDown() {
	w.Configured.View = monitor.View{Problem: down}
	w.Remembered = []Database{w.Configured}
}

// restored leaves what a backup of the namespace has: no record, and another UID.
func (w *world) restored() {
	w.Record, w.Remembered, w.Spec.CreatedAt = record.Record{UID: "another"}, nil, w.Now
}

// An outcome is a Plan in short, with a letter for each token.
type outcome struct {
	Mint Cause
	// Revoke has entries such as "a at here: Replaced".
	Revoke                                         []string
	DeleteSecrets, WriteTokens, Publish, Unpublish []string
	NotReady, Unhealthy                            xpv2.ConditionReason
}

func outcomeOf(p Plan) outcome {
	o := outcome{Unpublish: p.Unpublish}
	if p.Mint != nil {
		o.Mint = p.Mint.Cause
	}
	for _, r := range p.Revoke {
		o.Revoke = append(o.Revoke, fmt.Sprintf("%.1s at %s: %s", r.ID, r.Database.Connection.Hosts[0].Name, r.Cause))
	}
	for _, id := range p.DeleteSecrets {
		o.DeleteSecrets = append(o.DeleteSecrets, id[:1])
	}
	for _, t := range p.WriteTokens {
		o.WriteTokens = append(o.WriteTokens, t.Key.ID()[:1])
	}
	for _, as := range p.Publish {
		o.Publish = append(o.Publish, fmt.Sprintf("%.1s as %s", as.Token.Key.ID(), as.Name))
	}
	if p.Report.NotReady != nil {
		o.NotReady = p.Report.NotReady.Reason
	}
	if p.Report.Unhealthy != nil {
		o.Unhealthy = p.Report.Unhealthy.Reason
	}
	return o
}

type planCase struct {
	reason string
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
			p := Decide(&w.Facts)
			if diff := gocmp.Diff(tc.want, outcomeOf(p)); diff != "" {
				t.Errorf("%s\n-want, +got:\n%s", tc.reason, diff)
			}
			// Nothing but the timer makes the provider look again in time.
			if p.Writes() {
				return
			}
			w.Now = cmp.Or(p.Wake, w.Now.Add(10*lifetime)).Add(-time.Microsecond)
			if diff := gocmp.Diff(outcomeOf(p), outcomeOf(Decide(&w.Facts))); diff != "" {
				t.Errorf("the plan changes before its timer at %s:\n%s", p.Wake, diff)
			}
		})
	}
}

func list(values ...string) []string { return values }
