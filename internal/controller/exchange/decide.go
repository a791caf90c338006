package exchange

import (
	"cmp"
	"strings"

	xpv2 "github.com/crossplane/crossplane/apis/v2/core/v2"
	"k8s.io/apimachinery/pkg/api/equality"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"github.com/crossplane-contrib/provider-coder/apis/coder/v1alpha1"
	"github.com/crossplane-contrib/provider-coder/internal/coder"
	"github.com/crossplane-contrib/provider-coder/internal/controller/collector"
	"github.com/crossplane-contrib/provider-coder/internal/controller/collector/keys"
	"github.com/crossplane-contrib/provider-coder/internal/exchange/permit"
	"github.com/crossplane-contrib/provider-coder/internal/problem"
	"github.com/crossplane-contrib/provider-coder/internal/reconcile/conditions"
)

// A TokenExchange has a permit while it is granted, and the service is installed and lists its issuer.
//
// While only its database fails, the permit stays as it is, so that jobs get tokens again the moment
// that the database is back. Like an OperatorToken, it stays in its old database while a move waits.

// A decision is what to do now about a snapshot.
type decision struct {
	keys.Verdict

	tokens *keys.Inventory
	// permit is what the permit should say. Its series is empty if a new one is needed.
	permit permit.Permit
	// blocked says why that permit cannot be written, if so.
	blocked *problem.Problem

	writePermit, withdrawPermit bool
	changeUser                  *keys.UserChange
}

func (s snapshot) decide() decision {
	var d decision
	d.Verdict, d.tokens = keys.Judge(s.Now())
	d.permit = s.wantedPermit(d)

	if d.blocked = s.whyNoRight(d.tokens); d.blocked != nil {
		d.withdrawPermit = s.Permit != nil && s.Permit.DeletionTimestamp == nil
	} else if d.blocked = s.whyDatabaseFails(d.tokens); d.blocked != nil {
		d.withdrawPermit = s.allowsMoreThan(d.permit) || s.hasLostRecordOfPermit() && !d.blocked.Has(problem.Connecting)
	} else {
		d.writePermit = d.permit.Series == "" || !s.hasPermit(d.permit)
	}
	if s.isServable() && s.refusedUserChange == nil {
		d.changeUser = d.tokens.UserChange(d.Record)
	}
	return d
}

func (s snapshot) hasWork() bool {
	d := s.decide()
	return collector.HasWork(d.Verdict) || d.writePermit || d.withdrawPermit || d.changeUser != nil || s.mustMove()
}

// mustMove reports whether the config has come to another Coder deployment, or back to one that the TokenExchange had left.
func (s snapshot) mustMove() bool {
	f := s.Facts
	isConfirmed := s.confirmedDeploymentID != "" && f.Configured.WhyUnavailable(s.confirmedDeploymentID) == nil
	isThere := f.Standing == keys.Attended && f.Record.DeploymentID == s.confirmedDeploymentID
	return isConfirmed && !isThere && f.Standing != keys.Deleted
}

func (s snapshot) isServable() bool {
	return s.Facts.Standing == keys.Attended && s.Facts.Record.DeploymentID != "" && s.service.notInstalled == nil
}

func (s snapshot) wantedPermit(d decision) permit.Permit {
	home, spec := d.tokens.Home, s.Facts.Spec
	p := permit.Permit{
		Exchange: client.ObjectKeyFromObject(s.exchange), Owner: d.Record.UID, Series: d.tokens.SeriesAtHome(),
		Trust: permit.TrustOf(s.exchange.Spec.Trust), IssuedFrom: keys.EndOfSecond(d.Record.RevokeAt), Reusable: s.exchange.Spec.Reusable,
		Access: spec.Access, Duration: min(spec.Duration, cmp.Or(home.MaxDuration, spec.Duration)),
		Connection: home.Connection.WithoutLargeBundle(home.Authority), DeploymentID: d.Record.DeploymentID, SchemaVersion: home.SchemaVersion,
	}
	p.Access.User = home.MintFor
	stored, _ := permit.FromSecret(s.Permit)
	p.Markers = coder.MarkerStoreOf(home.Connection, home.Identity, home.AccountCreatedAs(home.MintFor.Name))
	// An earlier TokenExchange of this name had the same audience, and nothing says where its markers were.
	p.MarkedFrom = keys.Later(stored.MarkedFrom, s.exchange.CreationTimestamp.UTC())
	if stored.DeploymentID == p.DeploymentID {
		p.URL = stored.URL
	}
	if url, isKnown := s.Config.URLOf(p.DeploymentID); isKnown {
		p.URL = url
	}
	return p
}

// mayLackMarkers reports whether identity tokens may have been traded that a permit's store knows nothing of.
// That is false for the first permit, so that a pod which starts together with its TokenExchange gets a token.
func (s snapshot) mayLackMarkers(p permit.Permit) bool {
	if stored, unusable := permit.FromSecret(s.Permit); unusable == nil {
		return stored.Reusable || stored.Markers != p.Markers
	}
	// If there has been a permit, nothing says any more which store it had.
	return s.Saved != nil || metav1.HasAnnotation(s.exchange.ObjectMeta, v1alpha1.AnnotationServed)
}

func (s snapshot) hasPermit(p permit.Permit) bool {
	if s.Permit == nil || s.Permit.DeletionTimestamp != nil {
		return false
	}
	wanted := p.ToSecret(s.Permit.Namespace)
	return equality.Semantic.DeepEqual(wanted.Data, s.Permit.Data) &&
		equality.Semantic.DeepDerivative(wanted.Labels, s.Permit.Labels) && equality.Semantic.DeepDerivative(wanted.Annotations, s.Permit.Annotations)
}

// allowsMoreThan reports whether the stored permit may be looser than another. The collector withdraws
// a permit with other terms too, but only if the record has its series.
func (s snapshot) allowsMoreThan(p permit.Permit) bool {
	stored, unusable := permit.FromSecret(s.Permit)
	hasOtherTerms := !strings.HasPrefix(stored.Series, s.Facts.Spec.Terms)
	return unusable == nil && (hasOtherTerms || stored.Duration > p.Duration || stored.Reusable && !p.Reusable || stored.IssuedFrom.Before(p.IssuedFrom))
}

// hasLostRecordOfPermit reports whether the service issues tokens that nothing could revoke.
func (s snapshot) hasLostRecordOfPermit() bool {
	stored, unusable := permit.FromSecret(s.Permit)
	return unusable == nil && stored.Owner == s.Facts.Record.UID && s.Saved == nil
}

// whyNoRight says why the service must not have the database's credentials for this TokenExchange, if so.
func (s snapshot) whyNoRight(tokens *keys.Inventory) *problem.Problem {
	f, home := s.Facts, tokens.Home
	issuer := permit.TrustOf(s.exchange.Spec.Trust).Issuer
	// One that follows its grant goes on while a change of the grant's roles waits.
	isAsAsked := home.MintFor.Equal(f.Spec.User) || f.Spec.User.FollowsGrant && home.MintFor.IsSameAccount(f.Spec.User)
	switch {
	case f.Standing == keys.Deleted:
		return beingDeleted()
	case s.Config == nil || len(home.Connection.Hosts) == 0:
		return f.Configured.Problem
	case s.service.notInstalled != nil:
		return s.service.notInstalled
	case s.service.URL != "" && !s.service.Lists(issuer):
		return problem.New(problem.UnknownIssuer, "the exchange service does not list the issuer %q; check it to the letter, or ask the cluster's administrator to add it", issuer)
	case !isAsAsked:
		// The same edit may have widened the trust, which was not meant for the user as it was.
		return cmp.Or(s.refusedUserChange, s.whyMoveWaits(tokens), problem.New(problem.Connecting, "the user is being changed"))
	}
	return s.refusedAccess
}

// whyDatabaseFails says why no token could be minted just now, if so.
func (s snapshot) whyDatabaseFails(tokens *keys.Inventory) *problem.Problem {
	home := tokens.Home
	switch {
	case home.Unusable.Unless(problem.DeploymentMismatch) != nil:
		return home.Unusable
	case home.Unusable != nil, !s.isServable():
		return s.whyConfigIsNotReady()
	case s.service.URL == "":
		return s.service.notRunning
	}
	return home.CheckMintable()
}

// whyMoveWaits returns nil unless the config points to a database that the TokenExchange cannot use yet.
func (s snapshot) whyMoveWaits(tokens *keys.Inventory) *problem.Problem {
	if s.Config != nil && tokens.ConfigProblem.Has(problem.DeploymentMismatch) {
		return s.whyConfigIsNotReady()
	}
	return tokens.ConfigProblem
}

func (s snapshot) whyConfigIsNotReady() *problem.Problem {
	return cmp.Or(conditions.IfFalse(s.Config.Status.GetCondition(xpv2.TypeReady)), problem.New(problem.Connecting, "waiting for the config to report its Coder deployment"))
}

func beingDeleted() *problem.Problem {
	return problem.New(conditions.Deleting, "the TokenExchange is being deleted")
}
