package publication

import (
	"cmp"
	"slices"
	"time"

	"github.com/crossplane/crossplane-runtime/v2/pkg/meta"
	xpv2 "github.com/crossplane/crossplane/apis/v2/core/v2"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/crossplane-contrib/provider-coder/apis/coder/v1alpha1"
	"github.com/crossplane-contrib/provider-coder/internal/coder"
	"github.com/crossplane-contrib/provider-coder/internal/problem"
	"github.com/crossplane-contrib/provider-coder/internal/providerconfig"
	"github.com/crossplane-contrib/provider-coder/internal/reconcile/conditions"
	"github.com/crossplane-contrib/provider-coder/internal/secrets"
	"github.com/crossplane-contrib/provider-coder/internal/secrets/publish"
	"github.com/crossplane-contrib/provider-coder/internal/secrets/publish/naming"
)

// A ControlPlane creates its publication and its OperatorToken together, and the
// token is ready a moment later. Reporting the wait would cost a status write, and
// with it a pass of Crossplane. So a new publication stays quiet about it this long.
const quietStart = 10 * time.Second

// A decision is what to do about a publication now, and how things stand before that.
type decision struct {
	changes naming.Changes
	content publish.Content

	// status has no conditions. They come from notReady and unhealthy.
	status    v1alpha1.TokenPublicationStatus
	notReady  *problem.Problem
	unhealthy *problem.Problem
	// quiet is set if the status is not worth writing yet.
	quiet bool

	// wake is the next time at which the decision may change with no other cause, or zero.
	wake time.Time
}

func decide(f facts) decision {
	from := chooseSource(f)
	token, hasToken := tokenToPublish(f, from)
	d := decision{content: publish.Content{DeploymentID: token.DeploymentID, URL: token.URL, Template: f.publication.Spec.SecretTemplate}}

	published := f.secrets.Describe(d.content)
	switch {
	case from.hasLostItsGrant():
		d.changes = published.Unpublish()
	case hasToken:
		d.changes = published.Publish(token.Key, f.now, from.overlap())
	}

	d.status = status(f, from)
	d.notReady = whyNotReady(f, published, d.status)
	var badTemplate *problem.Problem
	if hasToken {
		// Without a token there is no URL for the template.
		badTemplate = f.secrets.CheckTemplate(d.content)
	}
	d.unhealthy = problem.Join(published.CheckConflict(), badTemplate, f.wanted.whyUnhealthy())

	times := published.OverlapEnds(from.overlap())
	quietUntil := f.publication.CreationTimestamp.Add(quietStart)
	awaitsToken := d.notReady.Has(problem.Creating, problem.OperatorTokenNotFound)
	composed := f.secrets.Owner.ControlPlane != ""
	if composed && awaitsToken && len(f.publication.Status.Conditions) == 0 && f.now.Before(quietUntil) {
		d.quiet = true
		times = append(times, quietUntil)
	}
	if future := slices.DeleteFunc(times, func(t time.Time) bool { return !t.After(f.now) }); len(future) > 0 {
		d.wake = slices.MinFunc(future, time.Time.Compare)
	}
	return d
}

// chooseSource returns the OperatorToken to publish from. After tokenRef has changed,
// readers stay with the earlier OperatorToken, renewals included, until the new one
// is ready. So a switch is one write, from a working token to a working token.
func chooseSource(f facts) sourceToken {
	wantedIsReady := f.canPublishFrom(f.wanted) && f.wanted.condition(xpv2.TypeReady) == nil
	if wantedIsReady || f.followed.resource == nil {
		return f.wanted
	}
	return f.followed
}

// canPublishFrom reports whether a source has a token that may go into the Secret. The Secret's
// URL may be another Coder's, so a token from a new source must bring its own.
func (f facts) canPublishFrom(s sourceToken) bool {
	return s.current != nil && (s.current.URL != nil || s.name == f.followed.name || len(f.secrets.Published()) == 0)
}

// splitCurrent picks an OperatorToken's current token from those that have their Secrets.
//
// Only the newest can be current, and only once the OperatorToken names it. A sync can set the
// external name back, and the status can be lost, so either will do, and neither leads to an earlier token.
func splitCurrent(t *v1alpha1.OperatorToken, tokens []secrets.TokenSecret) (current *secrets.TokenSecret, others []secrets.TokenSecret) {
	if len(tokens) == 0 {
		return nil, nil
	}
	tokens = slices.Clone(tokens)
	slices.SortStableFunc(tokens, func(a, b secrets.TokenSecret) int { return b.IssuedAt.Compare(a.IssuedAt) })
	id, at := tokens[0].Key.ID(), t.Status.AtProvider
	// The status of a resource that is being deleted no longer shows which tokens were replaced.
	mayBeStale := isReplaced(tokens[0], at) || tokens[0].Terminating || meta.WasDeleted(t)
	if id == at.ID || id == meta.GetExternalName(t) && !mayBeStale {
		return &tokens[0], tokens[1:]
	}
	return nil, tokens
}

// isReplaced reports whether a status has a token as retiring, or has a later one. That one's Secret may have been deleted.
func isReplaced(t secrets.TokenSecret, at v1alpha1.OperatorTokenObservation) bool {
	isLater := func(createdAt *metav1.Time) bool { return createdAt != nil && createdAt.After(t.IssuedAt) }
	return isLater(at.CreatedAt) || slices.ContainsFunc(at.Retiring, func(r v1alpha1.RetiringToken) bool { return r.ID == t.Key.ID() || isLater(r.CreatedAt) })
}

// tokenToPublish returns the source's current token. If there is none just now, the
// Secret keeps the token that it has, even a dead one, so that pods can still start.
func tokenToPublish(f facts, from sourceToken) (secrets.TokenSecret, bool) {
	if f.canPublishFrom(from) {
		return *from.current, true
	}
	for _, published := range f.secrets.Published() {
		if key, ok := secrets.Key(published); ok {
			return secrets.TokenSecret{Key: key, DeploymentID: string(published.Data[v1alpha1.KeyDeploymentID])}, true
		}
	}
	return secrets.TokenSecret{}, false
}

// status describes the Secret as it is, and not as it is about to be.
func status(f facts, from sourceToken) v1alpha1.TokenPublicationStatus {
	for _, published := range f.secrets.Published() {
		key, _ := secrets.Key(published)
		for _, s := range []sourceToken{f.wanted, f.followed} {
			token := s.liveToken(key)
			if token == nil {
				continue
			}
			status := v1alpha1.TokenPublicationStatus{
				TokenName: s.name, TokenID: key.ID(), DeploymentID: token.DeploymentID, SecretName: published.Name, SecretUID: published.UID,
			}
			if at := s.resource.Status.AtProvider; at.ID == key.ID() {
				status.ExpiresAt = at.ExpiresAt
			}
			return status
		}
	}
	if from.name == f.followed.name && f.publication.Status.TokenName != "" {
		// There is no live token just now. Remember whose next token to publish.
		return v1alpha1.TokenPublicationStatus{TokenName: from.name}
	}
	return v1alpha1.TokenPublicationStatus{}
}

func whyNotReady(f facts, published naming.Secrets, status v1alpha1.TokenPublicationStatus) *problem.Problem {
	if p := cmp.Or(published.CheckConflict(), f.wanted.condition(xpv2.TypeReady)); p != nil {
		return p
	}
	if status.TokenID == "" || status.TokenName != f.wanted.name || status.SecretName != published.WantedName {
		if !f.wanted.resource.Spec.ManagementPolicies.Allow(xpv2.ManagementActionCreate) && f.wanted.current == nil {
			return problem.New(problem.TokenNotPublished, "OperatorToken %q only observes or is paused, and no Secret has its token; name one that mints", f.wanted.name)
		}
		return problem.New(problem.Creating, "waiting for the token of OperatorToken %q", f.wanted.name)
	}
	return nil
}

// condition returns why one of the OperatorToken's conditions is not true, or nil.
func (s sourceToken) condition(conditionType xpv2.ConditionType) *problem.Problem {
	if s.resource == nil || meta.WasDeleted(s.resource) {
		return problem.New(problem.OperatorTokenNotFound, "there is no OperatorToken %q; create it, or change tokenRef", s.name)
	}
	return conditions.ToProblem(s.resource.GetCondition(conditionType))
}

func (s sourceToken) whyUnhealthy() *problem.Problem {
	p := s.condition(v1alpha1.TypeHealthy)
	if p.Has(problem.OperatorTokenNotFound) {
		return p
	}
	return p.Of(v1alpha1.OperatorTokenKind, s.name)
}

// liveToken returns the source's token with this value, or nil if it has none that
// is still valid. A token's Secret is deleted just before the token is revoked,
// unless a hold keeps both.
func (s sourceToken) liveToken(key coder.Key) *secrets.TokenSecret {
	if s.resource == nil || meta.WasDeleted(s.resource) {
		return nil
	}
	tokens := s.others
	if s.current != nil {
		tokens = append(slices.Clone(tokens), *s.current)
	}
	i := slices.IndexFunc(tokens, func(t secrets.TokenSecret) bool { return t.Key == key })
	if i < 0 || tokens[i].Terminating && !s.reportsAsValid(key.ID()) {
		return nil
	}
	return &tokens[i]
}

func (s sourceToken) reportsAsValid(id string) bool {
	at := s.resource.Status.AtProvider
	return at.ID == id || slices.ContainsFunc(at.Retiring, func(t v1alpha1.RetiringToken) bool { return t.ID == id && len(t.HeldBy) > 0 })
}

// hasLostItsGrant reports whether the OperatorToken has revoked its tokens for good.
// It has then deleted its own published Secret, and a publication does the same.
func (s sourceToken) hasLostItsGrant() bool {
	hasNoToken := s.resource != nil && meta.GetExternalName(s.resource) == "" && s.resource.Status.AtProvider.ID == ""
	return hasNoToken && s.condition(xpv2.TypeReady).Has(problem.NotGranted)
}

// overlap returns how long an earlier name is kept.
func (s sourceToken) overlap() time.Duration {
	var settings v1alpha1.TokenSettings
	if s.resource != nil {
		settings = s.resource.Spec.ForProvider.TokenSettings
	}
	// Admission refuses timings that cannot be read.
	timings, _ := providerconfig.Timings(settings)
	return timings.Overlap
}
