package e2e

import (
	"encoding/json"
	"errors"
	"fmt"
	"net/http"
	"slices"
	"testing"
	"time"

	xpv2 "github.com/crossplane/crossplane/apis/v2/core/v2"

	"github.com/crossplane-contrib/provider-coder/apis/coder/v1alpha1"
	"github.com/crossplane-contrib/provider-coder/test/harness"
)

// An auditEntry is as Coder's API gives it.
type auditEntry struct {
	ResourceType string `json:"resource_type"`
	Action       string
	Details      struct {
		Resource, Cause string
		KeyID           string    `json:"key_id"`
		LastUsed        time.Time `json:"last_used"`
	} `json:"additional_fields"`
}

// readAuditLog returns the entries of the World's user, oldest first.
func readAuditLog(w *harness.World, db *harness.Database, token string) []auditEntry {
	w.Helper()
	status, body, err := db.Call(http.MethodGet, "/api/v2/audit?limit=100&q=username:"+w.User(), token, "")
	w.Must(errors.Join(err, harness.Expect(status == http.StatusOK, "Coder answers %d: %s", status, body)))
	var answer struct {
		Entries []auditEntry `json:"audit_logs"`
	}
	w.Must(json.Unmarshal([]byte(body), &answer))
	slices.Reverse(answer.Entries)
	return answer.Entries
}

// use sends Coder a request with the current token, and waits until every status shows that.
func (s *subject) use(token string) (lastUse time.Time) {
	s.Helper()
	s.Must(s.db.Accepts(token))
	lastUse = harness.Value[time.Time](s.db, `SELECT last_used FROM api_keys WHERE id = $1`, harness.ID(token))
	want := lastUse.Truncate(time.Second)
	s.Eventually("status shows the last use", func() error {
		shown := s.resource().Status.AtProvider.LastUsedAt
		if s.plane != nil {
			s.Must(harness.Refresh(s.World, s.plane))
			shown = s.plane.Status.LastUsedAt
		}
		return harness.Expect(shown != nil && !shown.Time.Before(want), "it has %v, want %s", shown, want)
	})
	return lastUse
}

func TestCodersAuditLogHasATokensWholeLife(t *testing.T) {
	w := parallelWorld(t)
	db := w.A()
	s := newLone(w, db, db.NewLogin().Grant().URL(), withOverlap(shortOverlap))
	old := s.await("")
	lastUse := s.use(old)
	session := db.AddOtherKey(w.User())
	s.change(func(t *settings) { t.User.Roles = []string{"auditor"} })
	awaitRoles(w, db, w.User(), "auditor")
	s.change(func(t *settings) { t.RevokeAt = harness.Now() })
	token := s.await(old)
	awaitRevoked(w, db, old, session)

	var got []string
	for _, e := range readAuditLog(w, db, token) {
		got = append(got, fmt.Sprint(e.ResourceType, " ", e.Action, " ", e.Details.KeyID, " ", e.Details.Cause))
		w.Must(harness.Equal("the resource of an entry", e.Details.Resource, "OperatorToken "+w.Namespace+"/"+tokenName))
		if e.Action == "delete" && e.Details.KeyID == harness.ID(old) {
			w.Must(harness.Expect(e.Details.LastUsed.Equal(lastUse), "the entry has the last use %s, want %s", e.Details.LastUsed, lastUse))
		}
	}
	w.Must(harness.Equal("entries", got, []string{
		"user create  Initial", "api_key create " + harness.ID(old) + " Initial", "user write  SpecChanged",
		"api_key create " + harness.ID(token) + " RevokeAt", "api_key delete " + harness.ID(old) + " RevokeAt", "api_key delete " + harness.ID(session) + " RevokeAt",
	}))
	awaitEvent(w, "Revoked", "last use: "+lastUse.UTC().Format(time.RFC3339))
	awaitEvent(w, "Revoked", harness.ID(session)+", last use: ")
}

func TestAConfigSaysOnceThatThereAreNoAuditEntries(t *testing.T) {
	w := parallelWorld(t)
	db := w.Database()
	login := db.NewLogin().GrantAsReleased()
	w.PointAt(login.URL())
	config := w.Config()
	s := &subject{World: w, db: db, lone: w.Token(tokenName)}
	token := s.rotate(s.await(""))
	awaitEvent(w, "NoAuditEntries", "INSERT ON audit_logs")
	w.AwaitReconcile(config)
	awaitConfigHealth(w, config, xpv2.ReasonAvailable, "")

	login.Grant()
	w.Eventually("the config notices the privilege", func() error { return harness.Equal("noAuditEntries", statusOf(w, config).NoAuditEntries, "") })
	s.rotate(token)
	w.Must(errors.Join(harness.Equal("entries", harness.Value[int](db, `SELECT count(*) FROM audit_logs`), 1),
		harness.Equal("warnings", w.Warnings(config), map[string]int{"NoAuditEntries": 1})))
}

func TestOrganizationRolesAndScopesAreShown(t *testing.T) {
	forBothKinds(t, func(t *settings) {
		t.User.Roles, t.User.Organizations = []string{}, []v1alpha1.Membership{{Name: "default", Roles: []string{"organization-admin"}}}
		t.Scopes = []string{"template:read"}
	}, func(s *subject) {
		s.await("")
		user, scopes := s.resource().Status.AtProvider.User, s.resource().Status.AtProvider.Scopes
		if s.plane != nil {
			user, scopes = s.plane.Status.User, s.plane.Status.Scopes
		}
		organization := harness.Value[string](s.db, `SELECT name FROM organizations WHERE is_default`)
		s.Must(errors.Join(harness.Equal("scopes", scopes, []string{"template:read"}),
			harness.Equal("organizations", user.Organizations, []v1alpha1.ObservedMembership{{Name: organization, Roles: []string{"organization-admin"}}})))
		awaitEvent(s.World, "Minted", "the organizations ["+organization+" as organization-admin], with the scopes [template:read]")
	})
}

func TestAReplacedTokenThatIsStillUsedRaisesAWarningInTime(t *testing.T) {
	const overlap = 40 * time.Second
	w := parallelWorld(t)
	db := w.A()
	s := newPlane(w, db, db.URL, withOverlap(v1alpha1.NewDuration(overlap)))
	// Coder records the first use of a token at once, and the next only after an hour.
	old := s.await("")
	s.rotate(old)
	retiring := func() v1alpha1.RetiringToken { return s.resource().Status.AtProvider.Retiring[0] }
	w.Eventually("the overlap has begun", func() error { return harness.Expect(retiring().RevokeAfter != nil, "got %+v, want an end", retiring()) })
	w.AwaitTime(retiring().RevokeAfter.Add(-overlap * 4 / 5))
	w.Must(db.Accepts(old))

	w.Eventually("the warning, the metric and the status say so", func() error {
		w.Must(db.Accepts(old))
		metrics, err := harness.Scrape("PROVIDER")
		inUse, _ := metrics.Sum("provider_coder_token_replaced_in_use", fmt.Sprintf("namespace=%q", w.Namespace))
		return errors.Join(err, harness.Equal("the metric", inUse, 1), harness.Equal("stillInUse", retiring().StillInUse, true),
			harness.Equal("warnings on the ControlPlane", w.Warnings(s.plane), map[string]int{"StillInUse": 1}))
	})
}
