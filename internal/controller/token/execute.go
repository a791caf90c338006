package token

import (
	"context"
	"crypto/sha256"
	"errors"
	"slices"
	"time"

	"github.com/crossplane/crossplane-runtime/v2/pkg/meta"
	kerrors "k8s.io/apimachinery/pkg/api/errors"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"github.com/crossplane-contrib/provider-coder/internal/coder"
	"github.com/crossplane-contrib/provider-coder/internal/controller/token/plan"
	"github.com/crossplane-contrib/provider-coder/internal/reconcile/conditions"
	"github.com/crossplane-contrib/provider-coder/internal/reconcile/wake"
	"github.com/crossplane-contrib/provider-coder/internal/record"
	"github.com/crossplane-contrib/provider-coder/internal/record/recordstore"
	"github.com/crossplane-contrib/provider-coder/internal/secrets/publish"
)

// A rotation takes two rounds. The other two are for races with another writer.
const maxRounds = 4

// An executor carries out plans. It decides nothing: after each action it asks
// the plan again, with a snapshot that includes what the action did.
type executor struct {
	gatherer    gatherer
	records     recordstore.Store
	secrets     publish.Writer
	database    DatabaseWriter
	failedMints *failedMints
	revoker     revoker
	announcer   announcer
	poller      Poller
	waker       wake.Waker

	// storeExternalName differs between Create and Update, so each supplies its own.
	storeExternalName func(ctx context.Context, name string) error
}

// An action is one kind of work that a plan can ask for. run returns the snapshot
// with whatever part of the work succeeded, also on an error.
type action struct {
	needed func(snapshot, plan.Plan) bool
	run    func(executor, context.Context, snapshot, plan.Plan) (snapshot, error)
}

// actions are in the order that gets a new token to its readers soonest. Any order
// would do, since the plan asks for an action only when that action is safe.
var actions = []action{
	{func(_ snapshot, p plan.Plan) bool { return len(p.WriteTokenSecrets) > 0 }, executor.writeTokenSecrets},
	{func(_ snapshot, p plan.Plan) bool { return p.ChangeUser != nil }, executor.changeUser},
	{func(_ snapshot, p plan.Plan) bool { return p.CheckSecret }, executor.checkSecret},
	{func(_ snapshot, p plan.Plan) bool { return p.CheckAccess }, executor.checkAccess},
	{func(_ snapshot, p plan.Plan) bool { return p.Mint != nil }, executor.mint},
	{func(_ snapshot, p plan.Plan) bool { return len(p.Published.Write) > 0 }, executor.publish},
	{func(s snapshot, p plan.Plan) bool { return p.ExternalName != s.base.Spec.ExternalName }, executor.setExternalName},
	{func(_ snapshot, p plan.Plan) bool { return p.ConfirmCopies }, executor.confirmCopies},
	{func(_ snapshot, p plan.Plan) bool { return p.SaveRecord }, executor.saveNextRecord},
	{func(_ snapshot, p plan.Plan) bool { return len(p.DeleteTokenSecrets) > 0 }, executor.deleteTokenSecrets},
	{func(_ snapshot, p plan.Plan) bool { return len(p.Revocations) > 0 }, executor.revoke},
	{func(_ snapshot, p plan.Plan) bool { return len(p.Published.Delete) > 0 }, executor.unpublish},
}

// A decision is a snapshot, and the plan for it.
type decision struct {
	snapshot snapshot
	plan     plan.Plan
}

func decide(s snapshot) decision { return decision{snapshot: s, plan: plan.Decide(s.facts())} }

func (d decision) needsAction() bool {
	return slices.ContainsFunc(actions, func(a action) bool { return a.needed(d.snapshot, d.plan) })
}

// execute works until the plan asks for nothing more, or something fails. It
// returns the last decision.
func (e executor) execute(ctx context.Context, d decision) (decision, error) {
	var err error
	for round := 0; round < maxRounds && d.needsAction(); round++ {
		if d, err = e.runRound(ctx, d); err == nil {
			continue
		}
		if !kerrors.IsConflict(err) && !kerrors.IsAlreadyExists(err) {
			break
		}
		// Someone else wrote first, so the snapshot is out of date.
		s, gatherErr := e.gatherer.gather(ctx, d.snapshot.resource, fresh)
		if gatherErr != nil {
			return d, gatherErr
		}
		if d = decide(s); !d.needsAction() {
			return d, nil
		}
	}
	if err == nil && d.needsAction() && !d.plan.NeedsDatabase() {
		// Admission changes what is written. Such a write may change nothing, and so wake
		// nobody. The limit on repairs keeps this from becoming a loop.
		e.waker.Now()
	}
	return d, err
}

// runRound runs each needed action once. An action that fails does not stop the
// later ones, so a token that cannot be replaced can still be revoked.
func (e executor) runRound(ctx context.Context, d decision) (decision, error) {
	var errs []error
	for _, a := range actions {
		if a.needed(d.snapshot, d.plan) {
			s, err := a.run(e, ctx, d.snapshot, d.plan)
			errs = append(errs, err)
			d = decide(s)
		}
	}
	return d, errors.Join(errs...)
}

// dryRunKey stands in for a token in a dry run. It is always the same, and so is the
// message of a refusal, which names the Secret.
var dryRunKey, _ = coder.ParseKey([]byte("0000000000-0000000000000000000000"))

func (e executor) checkSecret(ctx context.Context, s snapshot, p plan.Plan) (snapshot, error) {
	err := e.secrets.CheckCreate(ctx, s.renderTokenSecret(plan.TokenSecret{Key: dryRunKey, DeploymentID: p.Record.DeploymentID, IssuedAt: time.Now()}))
	return s.withSecretCheck(plan.Check{Problem: conditions.Explain(err)}), nil
}

func (e executor) checkAccess(ctx context.Context, s snapshot, p plan.Plan) (snapshot, error) {
	return e.gatherer.checkAccess(ctx, s, p), nil
}

func (e executor) confirmCopies(ctx context.Context, s snapshot, _ plan.Plan) (snapshot, error) {
	return e.gatherer.confirmCopies(ctx, s)
}

func (e executor) mint(ctx context.Context, s snapshot, p plan.Plan) (snapshot, error) {
	conn := s.base.Configured.Connection
	steps := p.Mint.Steps(coder.GenerateKey())
	s, err := e.saveRecord(ctx, s, steps.Record, p.Abandoned)
	if err != nil {
		return s, err
	}

	minted, err := e.database.Mint(ctx, conn, steps.Record.DeploymentID, steps.Row)
	if err != nil {
		// The commit may have happened all the same. A later plan finds the row then.
		return s.withFailedMint(e.failedMints.add(s, err, false)), err
	}
	s = e.updateView(s, conn, s.base.Configured.WithRow(minted.Row))
	e.announcer.minted(steps.Record.Resource, minted, p.Mint.Cause)

	s, err = e.writeTokenSecret(ctx, s, steps.Secret)
	if err != nil {
		return s.withUndeliverable(minted.ID).withFailedMint(e.failedMints.add(s, err, true)), err
	}
	e.failedMints.forget(client.ObjectKeyFromObject(s.resource))
	return s.withFailedMint(failedMint{}), nil
}

func (e executor) revoke(ctx context.Context, s snapshot, p plan.Plan) (snapshot, error) {
	return forEach(s, p.Revocations, func(s snapshot, r plan.Revocation) (snapshot, error) {
		account, err := e.revoker.revoke(ctx, r)
		if err != nil {
			return s, err
		}
		view := s.view(r.Connection).WithoutRows(r.Deletes)
		if account != nil {
			view = view.WithUser(account)
		}
		return e.updateView(s, r.Connection, view), nil
	})
}

// updateView shows a write both to the rest of this reconcile and to the next one,
// which would otherwise go by the poller's last poll.
func (e executor) updateView(s snapshot, conn coder.Connection, view coder.View) snapshot {
	e.poller.Update(e.waker, conn, view)
	return s.withView(conn, view)
}

func (e executor) saveNextRecord(ctx context.Context, s snapshot, p plan.Plan) (snapshot, error) {
	content := sha256.Sum256(record.Encode(p.Record))
	err := e.secrets.Repairs.Do("the revocation record", string(content[:]), func() (err error) {
		s, err = e.saveRecord(ctx, s, p.Record, p.Abandoned)
		return err
	})
	return s, err
}

func (e executor) saveRecord(ctx context.Context, s snapshot, r record.Record, abandoned []plan.Abandoned) (snapshot, error) {
	for _, given := range abandoned {
		e.announcer.abandoned(r.Resource, given)
	}
	saved, err := e.records.Save(ctx, s.record, r)
	if err != nil {
		return s, err
	}
	for _, t := range r.Tokens {
		wasSaved := s.record != nil && slices.Contains(s.record.TokenIDs(), t.ID)
		if t.Adopted && !wasSaved {
			e.announcer.adopted(r.Resource, t.ID)
		}
	}
	return s.withRecord(saved), nil
}

func (e executor) setExternalName(ctx context.Context, s snapshot, p plan.Plan) (snapshot, error) {
	err := e.secrets.Repairs.Do("the annotation "+meta.AnnotationKeyExternalName, p.ExternalName, func() error {
		return e.storeExternalName(ctx, p.ExternalName)
	})
	if err != nil {
		return s, err
	}
	return s.withExternalName(p.ExternalName), nil
}

func (e executor) writeTokenSecrets(ctx context.Context, s snapshot, p plan.Plan) (snapshot, error) {
	return forEach(s, p.WriteTokenSecrets, func(s snapshot, t plan.TokenSecret) (snapshot, error) {
		return e.writeTokenSecret(ctx, s, t)
	})
}

func (e executor) writeTokenSecret(ctx context.Context, s snapshot, t plan.TokenSecret) (snapshot, error) {
	owned, err := e.secrets.Write(ctx, s.secrets, s.renderTokenSecret(t))
	return s.withSecrets(owned), err
}

func (e executor) publish(ctx context.Context, s snapshot, p plan.Plan) (snapshot, error) {
	owned, err := e.secrets.Publish(ctx, s.secrets, s.content(p.Record.DeploymentID), p.Published.Write)
	return s.withSecrets(owned), err
}

func (e executor) deleteTokenSecrets(ctx context.Context, s snapshot, p plan.Plan) (snapshot, error) {
	return e.deleteSecrets(ctx, s, s.tokenSecretNames(p.DeleteTokenSecrets))
}

func (e executor) unpublish(ctx context.Context, s snapshot, p plan.Plan) (snapshot, error) {
	return e.deleteSecrets(ctx, s, p.Published.Delete)
}

func (e executor) deleteSecrets(ctx context.Context, s snapshot, names []string) (snapshot, error) {
	owned, err := e.secrets.Delete(ctx, s.secrets, names)
	return s.withSecrets(owned), err
}

// forEach passes the snapshot through do for each item, whether or not earlier
// items failed.
func forEach[T any](s snapshot, items []T, do func(snapshot, T) (snapshot, error)) (snapshot, error) {
	errs := make([]error, len(items))
	for i, item := range items {
		s, errs[i] = do(s, item)
	}
	return s, errors.Join(errs...)
}
