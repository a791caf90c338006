package exchange

import (
	"context"
	"crypto/rand"
	"errors"
	"fmt"
	"strings"
	"time"

	"github.com/crossplane/crossplane-runtime/v2/pkg/meta"

	"github.com/crossplane-contrib/provider-coder/internal/coder"
	"github.com/crossplane-contrib/provider-coder/internal/controller/collector"
	"github.com/crossplane-contrib/provider-coder/internal/controller/collector/keys"
	"github.com/crossplane-contrib/provider-coder/internal/exchange/permit"
	"github.com/crossplane-contrib/provider-coder/internal/problem"
	"github.com/crossplane-contrib/provider-coder/internal/reconcile/conditions"
	"github.com/crossplane-contrib/provider-coder/internal/record"
)

// execute carries out what a fresh snapshot calls for. It returns the snapshot with whatever succeeded, also on an error.
//
// The permit comes first. After an edit, the next permit then takes the place of the last one, and no job finds none.
func (r *reconciler) execute(ctx context.Context, s snapshot) (snapshot, error) {
	var moveErr error
	if s.mustMove() {
		s, moveErr = r.move(ctx, s)
	}
	if s.Facts.Standing == keys.Left {
		// The move is half done. The collector's own controller sees to this record, but the permit must not outlast its right.
		s, err := r.updatePermit(ctx, s)
		return s, errors.Join(moveErr, err)
	}
	for hasChangedUser := false; ; hasChangedUser = true {
		var permitErr, collectErr error
		s, permitErr = r.updatePermit(ctx, s)
		if conditions.IsRace(permitErr) {
			return s, permitErr
		}
		if collector.HasWork(s.Verdict()) {
			s.Dossier, collectErr = r.Collect(ctx, s.Dossier)
		}
		d := s.decide()
		if permitErr != nil || moveErr != nil || conditions.IsRace(collectErr) || d.changeUser == nil {
			return s, errors.Join(collectErr, permitErr, moveErr)
		}
		// A key that is owed must not get the new roles. One at an earlier address cannot, and holds up no job.
		if collectErr != nil && (d.WithdrawPermit || d.Pending.IsAtCurrentAddress) {
			s.refusedUserChange = problem.New(problem.RevocationPending, "user %q keeps its roles until its owed keys are revoked", d.changeUser.To.Name)
			return s, collectErr
		}
		if hasChangedUser {
			s.refusedUserChange = problem.New(problem.UserConflict, "user %q does not stay as it was changed to", d.changeUser.To.Name)
			return s, collectErr
		}
		var err error
		if s.Dossier, s.refusedUserChange, err = r.ChangeUser(ctx, s.Dossier, d.Record, *d.changeUser); err != nil {
			return s, errors.Join(collectErr, err)
		}
	}
}

// move retires the record that is in use, and takes up that of the config's Coder deployment.
// The tokens that jobs already have stay valid.
func (r *reconciler) move(ctx context.Context, s snapshot) (snapshot, error) {
	var err error
	if s.Saved != nil && s.Saved.RetiredAt.IsZero() {
		retired := s.Saved.Record
		retired.RetiredAt = time.Now().UTC()
		if s.Dossier, err = r.SaveRecord(ctx, s.Dossier, retired, nil); err != nil {
			return s, err
		}
		s.Facts.Standing = keys.Left
	}
	revokeAt := s.Facts.Record.RevokeAt

	next, err := r.gatherAt(ctx, s, s.confirmedDeploymentID, true)
	if err == nil && next.Facts.Standing == keys.Left {
		resumed := next.Saved.Record
		resumed.RetiredAt, resumed.End, resumed.EndedAt = time.Time{}, "", time.Time{}
		if _, err = r.SaveRecord(ctx, next.Dossier, resumed, nil); err == nil {
			next, err = r.gatherAt(ctx, s, s.confirmedDeploymentID, true)
		}
	}
	if err != nil {
		return s, err
	}
	if next.Saved == nil {
		// The identity tokens that a revokeAt has refused stay refused.
		next.Facts.Record.RevokeAt = revokeAt
	}
	return next, nil
}

// updatePermit writes or withdraws the permit, if the snapshot calls for that.
func (r *reconciler) updatePermit(ctx context.Context, s snapshot) (snapshot, error) {
	d := s.decide()
	var err error
	if d.writePermit {
		s, err = r.writePermit(ctx, s, d)
	}
	// A permit that could not be replaced may allow more than the spec now does.
	isOutdated := err != nil && !conditions.IsRace(err) && s.allowsMoreThan(d.permit)
	if s.decide().withdrawPermit || isOutdated {
		var withdrawErr error
		s.Dossier, withdrawErr = r.WithdrawPermit(ctx, s.Dossier)
		err = errors.Join(err, withdrawErr)
	}
	return s, err
}

func (r *reconciler) writePermit(ctx context.Context, s snapshot, d decision) (snapshot, error) {
	p := d.permit
	if _, err := r.Database.Check(ctx, p.Connection, p.DeploymentID, p.Access); err != nil {
		if refusal := problem.From(err); refusal.Has(problem.UnknownScope, problem.UnknownResourceType, problem.UnknownRole, problem.UnknownOrganization) {
			s.refusedAccess = refusal
		}
		return s, err
	}
	before := s
	// Safety: save the series before its user and its permit, so that no crash leaves either without a record.
	if p.Series == "" || d.SaveRecord {
		next := d.Record
		if p.Series == "" {
			p.Series = keys.SeriesID(s.Facts.Spec.Terms, strings.ToLower(rand.Text()[:8]))
			next = d.tokens.WithNewSeries(next, p.Series)
		}
		var err error
		if s.Dossier, err = r.SaveRecord(ctx, s.Dossier, next, d.Abandoned); err != nil {
			return s, err
		}
	}
	// The permit names the user that has the markers, so that the service notices if that is deleted.
	if p.Markers.UserID == "" {
		var err error
		if s, p.Markers.UserID, err = r.createUser(ctx, s, p, d.tokens.Home.Connection); err != nil {
			return s, err
		}
	}
	mustRefuseEarlier := !p.Reusable && before.mayLackMarkers(p)
	if err := r.markAsServed(ctx, s.exchange); err != nil {
		return s, err
	}
	if mustRefuseEarlier {
		// An identity token has its time in whole seconds. So the permits change over as a
		// second ends, which lets that time tell an earlier identity token from a later one.
		p.MarkedFrom = keys.EndOfSecond(time.Now().Truncate(time.Second)).UTC()
		time.Sleep(time.Until(p.MarkedFrom))
	}
	return r.storePermit(ctx, s, p)
}

// createUser returns the ID of the permit's user. home is the connection that the snapshot was read through.
func (r *reconciler) createUser(ctx context.Context, s snapshot, p permit.Permit, home coder.Connection) (snapshot, string, error) {
	resource := s.Facts.Record.Resource
	user, err := r.Database.EnsureUser(ctx, p.Connection, p.DeploymentID, p.Access, collector.MotiveOf(resource, record.CauseInitial))
	if err != nil {
		return s, "", err
	}
	if user.LacksSSHKey {
		r.Announce.NoSSHKey(resource, user.Account)
	}
	s.Dossier = r.WithView(s.Dossier, home, func(v coder.View) coder.View {
		v.User = user.Account
		return v
	})
	return s, user.ID, nil
}

func (r *reconciler) storePermit(ctx context.Context, s snapshot, p permit.Permit) (snapshot, error) {
	wanted := p.ToSecret(r.ExchangeNamespace)
	secret := s.Permit.DeepCopy()
	var err error
	switch {
	case secret == nil:
		secret, err = wanted, r.API.Create(ctx, wanted)
	case meta.WasDeleted(secret):
		return s, problem.New(problem.KubernetesRefused, "the last permit, Secret %s/%s, is kept by the finalizers %v", secret.Namespace, secret.Name, secret.Finalizers)
	default:
		secret.Data = wanted.Data
		meta.AddLabels(secret, wanted.Labels)
		meta.AddAnnotations(secret, wanted.Annotations)
		err = r.API.Update(ctx, secret)
	}
	if err != nil {
		return s, fmt.Errorf("cannot write the permit for the exchange service: %w", err)
	}
	s.Dossier = s.WithPermit(secret)
	return s, nil
}
