package publication

import (
	"testing"
	"time"

	"github.com/crossplane/crossplane-runtime/v2/pkg/meta"
	xpv2 "github.com/crossplane/crossplane/apis/v2/core/v2"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/types"
	"sigs.k8s.io/controller-runtime/pkg/client"
	"sigs.k8s.io/controller-runtime/pkg/client/fake"

	"github.com/crossplane-contrib/provider-coder/apis/coder/v1alpha1"
	"github.com/crossplane-contrib/provider-coder/internal/coder"
	"github.com/crossplane-contrib/provider-coder/internal/problem"
	"github.com/crossplane-contrib/provider-coder/internal/reconcile/backoff"
	"github.com/crossplane-contrib/provider-coder/internal/reconcile/conditions"
	"github.com/crossplane-contrib/provider-coder/internal/reconcile/wake"
	"github.com/crossplane-contrib/provider-coder/internal/secrets"
	"github.com/crossplane-contrib/provider-coder/internal/secrets/publish"
)

var now = time.Date(2030, 1, 1, 0, 0, 0, 0, time.UTC)

// readySource returns an OperatorToken that is ready with a new token.
func readySource(name string) sourceToken {
	key := coder.GenerateKey()
	resource := &v1alpha1.OperatorToken{ObjectMeta: metav1.ObjectMeta{Name: name}}
	meta.SetExternalName(resource, key.ID())
	resource.Spec.ManagementPolicies = v1alpha1.ManagementPolicies{xpv2.ManagementActionAll}
	resource.SetConditions(conditions.FromProblem(xpv2.TypeReady, nil), conditions.FromProblem(v1alpha1.TypeHealthy, nil))
	return sourceToken{name: name, resource: resource, current: &secrets.TokenSecret{Key: key, Owner: name, DeploymentID: "of-" + name, URL: new("")}}
}

func (s sourceToken) notReadyBecause(why problem.Reason) sourceToken {
	s.resource = s.resource.DeepCopy()
	s.resource.SetConditions(conditions.FromProblem(xpv2.TypeReady, problem.New(why, "the token's words")))
	return s
}

func newFacts(wanted sourceToken) facts {
	p := &v1alpha1.TokenPublication{ObjectMeta: metav1.ObjectMeta{Namespace: "team", Name: "p", UID: "p"}}
	return facts{now: now, publication: p, wanted: wanted, secrets: publish.Owned{Owner: publish.OwnerOf(v1alpha1.TokenPublicationKind, p, "published")}}
}

// settle carries the decisions out, and returns the last.
func settle(t *testing.T, f *facts, api client.Client) decision {
	t.Helper()
	writer := publish.Writer{API: api, Repairs: new(backoff.RepairHistory).For(new(wake.Queue).For(types.NamespacedName{}))}
	_, d, err := write(t.Context(), writer, *f, decide(*f))
	if err == nil {
		f.secrets, err = f.secrets.Refresh(t.Context(), api)
	}
	if err != nil || !d.changes.Empty() {
		t.Fatalf("changes are left: %+v, %v", d.changes, err)
	}
	f.publication.Status = d.status
	return d
}

func TestWhichTokenIsPublished(t *testing.T) {
	a, b := readySource("a"), readySource("b")
	renewed := readySource("a")
	renewed.others = []secrets.TokenSecret{*a.current}
	revoked := a.notReadyBecause(problem.Creating)
	revoked.current = nil
	withdrawn := revoked.notReadyBecause(problem.NotGranted)
	meta.SetExternalName(withdrawn.resource, "")

	for name, tc := range map[string]struct {
		// The Secret starts with a's token.
		wanted, followed sourceToken
		inSecret         *secrets.TokenSecret
		// inStatus is set if status names that token as live.
		inStatus bool
		notReady problem.Reason
	}{
		"AtRest":                    {a, a, a.current, true, ""},
		"Renewed":                   {renewed, renewed, renewed.current, true, ""},
		"DatabaseDown":              {a.notReadyBecause(problem.Unreachable), a, a.current, true, problem.Unreachable},
		"SwitchToAReadyToken":       {b, a, b.current, true, ""},
		"SwitchWaits":               {b.notReadyBecause(problem.UserConflict), a, a.current, true, problem.UserConflict},
		"RenewedWhileASwitchWaits":  {sourceToken{name: "b"}, renewed, renewed.current, true, problem.OperatorTokenNotFound},
		"RevokedWithNoSuccessorYet": {revoked, revoked, a.current, false, problem.Creating},
		"OperatorTokenDeleted":      {sourceToken{name: "a"}, sourceToken{name: "a"}, a.current, false, problem.OperatorTokenNotFound},
		"GrantWithdrawn":            {withdrawn, withdrawn, nil, false, problem.NotGranted},
	} {
		t.Run(name, func(t *testing.T) {
			api := fake.NewClientBuilder().Build()
			f := newFacts(a)
			settle(t, &f, api)

			f.wanted, f.followed = tc.wanted, tc.followed
			d := settle(t, &f, api)
			var wantID, gotID string
			if tc.inSecret != nil {
				wantID = tc.inSecret.Key.ID()
			}
			if secret := f.secrets.Get("published"); secret != nil {
				gotID = string(secret.Data[v1alpha1.KeyTokenID])
			}
			if gotID != wantID || (d.status.TokenID != "") != tc.inStatus || tc.inStatus && d.status.TokenID != wantID {
				t.Errorf("the Secret has %q and status %q; want %q, and in status: %t", gotID, d.status.TokenID, wantID, tc.inStatus)
			}
			if (d.notReady == nil) != (tc.notReady == "") || d.notReady != nil && !d.notReady.Has(tc.notReady) {
				t.Errorf("not ready because of %v, want %q", d.notReady, tc.notReady)
			}
		})
	}
}

func TestTheURLSwitchesWithTheToken(t *testing.T) {
	a, b := readySource("a"), readySource("b")
	a.current.URL, b.current.URL = new("https://a.example.org"), new("https://b.example.org")
	api := fake.NewClientBuilder().Build()
	f := newFacts(a)
	wantURL := func(want string) {
		t.Helper()
		settle(t, &f, api)
		if got := string(f.secrets.Get("published").Data[v1alpha1.KeyURL]); got != want {
			t.Errorf("the URL is %s, want %s", got, want)
		}
	}
	wantURL(*a.current.URL)

	f.wanted, f.followed = b.notReadyBecause(problem.UserConflict), a
	wantURL(*a.current.URL)
	f.wanted = b
	wantURL(*b.current.URL)
}

// A token has no URL if it was minted while its config led elsewhere, and no earlier token's Secret was left.
func TestATokenWithNoURLGetsOnlyThatOfItsOwnPredecessor(t *testing.T) {
	const url = "https://a.example.org"
	withNoURL := func(name, deploymentID string) sourceToken {
		s := readySource(name)
		s.current.URL, s.current.DeploymentID = nil, deploymentID
		return s
	}
	renewed, recreated := withNoURL("a", "of-a"), withNoURL("a", "of-b")

	for name, tc := range map[string]struct {
		// The Secret starts with a's token, and its URL.
		wanted, followed sourceToken
		isPublished      bool
		url              string
	}{
		"Renewed":                     {renewed, renewed, true, url},
		"CreatedAgainForAnotherCoder": {recreated, recreated, true, ""},
		"AfterADeletion":              {withNoURL("b", "of-b"), sourceToken{name: "a"}, false, url},
		"OfACopyAfterADeletion":       {withNoURL("b", "of-a"), sourceToken{name: "a"}, false, url},
		"WithNoWordOfThePredecessor":  {withNoURL("b", "of-a"), sourceToken{}, false, url},
	} {
		t.Run(name, func(t *testing.T) {
			a := readySource("a")
			a.current.URL = new(url)
			api := fake.NewClientBuilder().Build()
			f := newFacts(a)
			settle(t, &f, api)

			f.wanted, f.followed = tc.wanted, tc.followed
			settle(t, &f, api)
			data := f.secrets.Get("published").Data
			isPublished := string(data[v1alpha1.KeyTokenID]) == tc.wanted.current.Key.ID()
			if got := string(data[v1alpha1.KeyURL]); isPublished != tc.isPublished || got != tc.url {
				t.Errorf("published is %t, with the URL %q; want %t and %q", isPublished, got, tc.isPublished, tc.url)
			}
		})
	}
}

func TestOnlyANewComposedPublicationKeepsQuietAboutItsWait(t *testing.T) {
	for name, tc := range map[string]struct {
		plane string
		age   time.Duration
		quiet bool
	}{
		"Composed":      {"coder", time.Second, true},
		"WaitedTooLong": {"coder", quietStart, false},
		"OfAUser":       {"", time.Second, false},
	} {
		p := &v1alpha1.TokenPublication{ObjectMeta: metav1.ObjectMeta{CreationTimestamp: metav1.NewTime(now.Add(-tc.age))}}
		d := decide(facts{now: now, publication: p, wanted: sourceToken{name: "a"}, secrets: publish.Owned{Owner: publish.Owner{ControlPlane: tc.plane}}})
		if d.quiet != tc.quiet || d.wake.IsZero() == tc.quiet {
			t.Errorf("%s: quiet is %t until %s, want %t", name, d.quiet, d.wake, tc.quiet)
		}
	}
}

func TestAnEarlierTokenNeverBecomesCurrentAgain(t *testing.T) {
	old, next := secrets.TokenSecret{Key: coder.GenerateKey(), IssuedAt: now}, secrets.TokenSecret{Key: coder.GenerateKey(), IssuedAt: now.Add(time.Hour)}
	revoked := old
	revoked.Terminating = true
	createdAt := map[string]*metav1.Time{old.Key.ID(): conditions.StatusTime(old.IssuedAt), next.Key.ID(): conditions.StatusTime(next.IssuedAt)}
	for name, tc := range map[string]struct {
		externalName, inStatus, retiring string
		tokens                           []secrets.TokenSecret
		want                             string
	}{
		"ASyncSetsTheNameBack":   {old.Key.ID(), next.Key.ID(), "", []secrets.TokenSecret{revoked, next}, next.Key.ID()},
		"ASyncRemovesTheName":    {"", next.Key.ID(), "", []secrets.TokenSecret{next}, next.Key.ID()},
		"TheStatusIsLost":        {next.Key.ID(), "", "", []secrets.TokenSecret{old, next}, next.Key.ID()},
		"BothAreBehind":          {old.Key.ID(), old.Key.ID(), "", []secrets.TokenSecret{old, next}, ""},
		"TheNewSecretIsDeleted":  {old.Key.ID(), "", old.Key.ID(), []secrets.TokenSecret{old}, ""},
		"TheOldOneHasExpiredToo": {old.Key.ID(), next.Key.ID(), "", []secrets.TokenSecret{old}, ""},
		"OnlyACopyHasTheNewOne":  {old.Key.ID(), "", next.Key.ID(), []secrets.TokenSecret{old}, ""},
		"OnlyTheStatusIsBehind":  {next.Key.ID(), old.Key.ID(), "", []secrets.TokenSecret{old, next}, next.Key.ID()},
		"OnlyARevokedOneIsNamed": {old.Key.ID(), "", "", []secrets.TokenSecret{revoked}, ""},
	} {
		resource := &v1alpha1.OperatorToken{}
		meta.SetExternalName(resource, tc.externalName)
		resource.Status.AtProvider = v1alpha1.OperatorTokenObservation{
			ID: tc.inStatus, CreatedAt: createdAt[tc.inStatus], Retiring: []v1alpha1.RetiringToken{{ID: tc.retiring, CreatedAt: createdAt[tc.retiring]}},
		}
		var got string
		if current, _ := splitCurrent(resource, tc.tokens); current != nil {
			got = current.Key.ID()
		}
		if got != tc.want {
			t.Errorf("%s: the current token is %q, want %q", name, got, tc.want)
		}
	}
}

// The status of a resource that is being deleted names no token, and a sync may have set its external name back.
func TestAnOperatorTokenThatIsBeingDeletedHasNoCurrentToken(t *testing.T) {
	old := secrets.TokenSecret{Key: coder.GenerateKey(), IssuedAt: now}
	resource := &v1alpha1.OperatorToken{ObjectMeta: metav1.ObjectMeta{DeletionTimestamp: conditions.StatusTime(now)}}
	meta.SetExternalName(resource, old.Key.ID())
	if current, _ := splitCurrent(resource, []secrets.TokenSecret{old}); current != nil {
		t.Errorf("the current token is %s, want none", current.Key.ID())
	}
}
