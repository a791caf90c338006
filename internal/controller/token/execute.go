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
	"github.com/crossplane-contrib/provider-coder/internal/controller/collector"
	"github.com/crossplane-contrib/provider-coder/internal/controller/collector/keys"
	"github.com/crossplane-contrib/provider-coder/internal/controller/token/plan"
	"github.com/crossplane-contrib/provider-coder/internal/reconcile/conditions"
	"github.com/crossplane-contrib/provider-coder/internal/record"
	"github.com/crossplane-contrib/provider-coder/internal/secrets/publish"
)

// A rotation takes two rounds. The other two are for races with another writer.
const maxRounds = 4

// An executor carries out plans. It decides nothing: after each action it asks
// the plan again, with a snapshot that includes what the action did.
type executor struct {
	gatherer    gatherer
	collector   *collector.Collector
	secrets     publish.Writer
	failedMints *failedMints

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
	{func(s snapshot, p plan.Plan) bool { return p.ExternalName != s.Facts.Spec.ExternalName }, executor.setExternalName},
	{func(_ snapshot, p plan.Plan) bool { return p.ConfirmCopies }, executor.confirmCopies},
	{func(_ snapshot, p plan.Plan) bool { return p.SaveRecord }, executor.saveNextRecord},
	{func(_ snapshot, p plan.Plan) bool { return len(p.DeleteTokenSecrets) > 0 }, executor.deleteTokenSecrets},
	{func(_ snapshot, p plan.Plan) bool { return p.ChangesDatabase() }, executor.revoke},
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
		d.snapshot.Waker.Now()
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
	err := e.secrets.CheckCreate(ctx, s.renderTokenSecret(keys.TokenSecret{Key: dryRunKey, DeploymentID: p.Record.DeploymentID, IssuedAt: time.Now()}))
	s.attempts.SecretCheck = &plan.Check{Problem: conditions.Explain(err)}
	return s, nil
}

func (e executor) checkAccess(ctx context.Context, s snapshot, p plan.Plan) (snapshot, error) {
	return e.gatherer.checkAccess(ctx, s, p), nil
}

func (e executor) confirmCopies(ctx context.Context, s snapshot, _ plan.Plan) (snapshot, error) {
	return e.gatherer.confirmCopies(ctx, s)
}

func (e executor) mint(ctx context.Context, s snapshot, p plan.Plan) (snapshot, error) {
	conn := p.Home
	steps := p.Mint.Steps(coder.GenerateKey())
	steps.Row.Motive = collector.MotiveOf(steps.Record.Resource, p.Mint.Cause)
	s, err := e.saveRecord(ctx, s, steps.Record, p.Abandoned)
	if err != nil {
		return s, err
	}

	minted, err := e.collector.Database.Mint(ctx, conn, steps.Record.DeploymentID, steps.Row)
	if err != nil {
		// The commit may have happened all the same. A later plan finds the row then.
		s.failedMint = e.failedMints.add(s, err, false)
		return s, err
	}
	s.Dossier = e.collector.WithView(s.Dossier, conn, func(v coder.View) coder.View { return v.WithRow(minted.Row, s.Facts.Spec.User.Name) })
	e.collector.Announce.Minted(steps.Record.Resource, minted, p.Mint.Cause)

	if s, err = e.writeTokenSecret(ctx, s, steps.Secret); err != nil {
		s.Facts.Undeliverable = append(slices.Clone(s.Facts.Undeliverable), minted.ID)
		s.failedMint = e.failedMints.add(s, err, true)
		return s, err
	}
	e.failedMints.forget(client.ObjectKeyFromObject(s.resource))
	s.failedMint = failedMint{}
	return s, nil
}

func (e executor) revoke(ctx context.Context, s snapshot, _ plan.Plan) (snapshot, error) {
	d, err := e.collector.Revoke(ctx, s.Dossier)
	return s.withDossier(d), err
}

func (e executor) saveNextRecord(ctx context.Context, s snapshot, p plan.Plan) (snapshot, error) {
	content := sha256.Sum256(record.Encode(p.Record))
	err := e.secrets.Repairs.Do("the revocation record", string(content[:]), func() (err error) {
		s, err = e.saveRecord(ctx, s, p.Record, p.Abandoned)
		return err
	})
	return s, err
}

func (e executor) saveRecord(ctx context.Context, s snapshot, r record.Record, abandoned []keys.Abandoned) (snapshot, error) {
	d, err := e.collector.SaveRecord(ctx, s.Dossier, r, abandoned)
	return s.withDossier(d), err
}

func (e executor) setExternalName(ctx context.Context, s snapshot, p plan.Plan) (snapshot, error) {
	err := e.secrets.Repairs.Do("the annotation "+meta.AnnotationKeyExternalName, p.ExternalName, func() error {
		return e.storeExternalName(ctx, p.ExternalName)
	})
	if err != nil {
		return s, err
	}
	s.Facts.Spec.ExternalName = p.ExternalName
	return s, nil
}

func (e executor) writeTokenSecrets(ctx context.Context, s snapshot, p plan.Plan) (snapshot, error) {
	errs := make([]error, len(p.WriteTokenSecrets))
	for i, t := range p.WriteTokenSecrets {
		s, errs[i] = e.writeTokenSecret(ctx, s, t)
	}
	return s, errors.Join(errs...)
}

func (e executor) writeTokenSecret(ctx context.Context, s snapshot, t keys.TokenSecret) (snapshot, error) {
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

// changeUser takes a refusal for a fact and not for an error, so that the token is still renewed.
func (e executor) changeUser(ctx context.Context, s snapshot, p plan.Plan) (snapshot, error) {
	var err error
	s.Dossier, s.attempts.RefusedUserChange, err = e.collector.ChangeUser(ctx, s.Dossier, p.Record, *p.ChangeUser)
	return s, err
}
