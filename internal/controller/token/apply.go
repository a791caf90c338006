package token

import (
	"cmp"
	"context"
	"errors"
	"slices"

	"github.com/crossplane/crossplane-runtime/v2/pkg/meta"
	corev1 "k8s.io/api/core/v1"
	kerrors "k8s.io/apimachinery/pkg/api/errors"

	"github.com/crossplane-contrib/provider-coder/internal/apikey"
	"github.com/crossplane-contrib/provider-coder/internal/clients/coder"
	"github.com/crossplane-contrib/provider-coder/internal/controller/token/plan"
	"github.com/crossplane-contrib/provider-coder/internal/controller/token/record"
	"github.com/crossplane-contrib/provider-coder/internal/monitor"
	"github.com/crossplane-contrib/provider-coder/internal/problem"
	"github.com/crossplane-contrib/provider-coder/internal/secrets"
)

// A rotation takes two rounds. The rest are for a race with another writer.
const maxRounds = 4

// apply carries out the plan, and decides again after each step that had
// something to do. A step that fails does not stop the later ones, so that a
// token which cannot be replaced can still be revoked.
func (p *pass) apply(ctx context.Context) error {
	steps := []struct {
		due func() bool
		do  func(context.Context) error
	}{
		{func() bool { return len(p.plan.WriteTokens) > 0 }, p.writeTokens},
		{func() bool { return p.plan.Mint != nil }, p.mint},
		{func() bool { return len(p.plan.Publish) > 0 }, p.publish},
		{func() bool { return p.plan.ExternalName != p.facts.Spec.ExternalName }, p.rename},
		{func() bool { return !p.confirmed && len(p.plan.DeleteSecrets)+len(p.plan.Revoke) > 0 }, p.confirmCopies},
		{func() bool { return p.plan.SaveRecord }, func(ctx context.Context) error { return p.saveRecord(ctx, p.plan.Record) }},
		// A Secret may be the only proof of an adoption until the record has it.
		{func() bool { return p.confirmed && !p.plan.SaveRecord && len(p.plan.DeleteSecrets) > 0 }, p.deleteTokenSecrets},
		{func() bool { return p.confirmed && len(p.plan.Revoke) > 0 }, p.revoke},
		{func() bool { return len(p.plan.Unpublish) > 0 }, p.unpublish},
	}
	var err error
	for range maxRounds {
		if err != nil {
			if err = p.observe(ctx, fresh); err != nil {
				return err
			}
		}
		acted := false
		for _, step := range steps {
			if step.due() {
				acted, err = true, errors.Join(err, step.do(ctx))
				p.decide()
			}
		}
		if !acted || err != nil && !kerrors.IsConflict(err) && !kerrors.IsAlreadyExists(err) {
			break
		}
	}
	return err
}

// check asks the database whether it knows what the spec names. It comes before
// the record is saved, so that a spec that cannot be met changes nothing.
func (p *pass) check(ctx context.Context) {
	f := &p.facts
	f.Refusal, p.checked = problem.From(p.Database.Check(ctx, f.Configured.Connection, p.plan.Record.DeploymentID, f.Spec.Access)), true
	p.decide()
}

func (p *pass) mint(ctx context.Context) error {
	if !p.checked {
		if p.check(ctx); p.plan.Mint == nil {
			return nil
		}
	}
	key, db := apikey.Generate(), &p.facts.Configured
	t, r := p.plan.Mint.Enter(p.plan.Record, key)
	if err := p.saveRecord(ctx, r); err != nil {
		return err
	}
	row, err := p.Database.Mint(ctx, db.Connection, r.DeploymentID, coder.Mint{
		Access: p.facts.Spec.Access, Owner: string(p.cr.UID), ID: t.ID, Hash: t.Hash, CreatedAt: t.CreatedAt, ExpiresAt: t.ExpiresAt,
	})
	if err != nil {
		// The commit may have happened all the same. The row is then a stray.
		return err
	}
	p.see(db, db.With(row))
	p.minted(t, p.plan.Mint.Cause)

	err = p.put(ctx, p.tokenSecret(secrets.Token{Key: key, DeploymentID: r.DeploymentID, IssuedAt: t.IssuedAt}))
	if err != nil {
		// Nobody can have the token yet, and its value ends with this call.
		return errors.Join(err, p.revokeIn(ctx, db, r, map[string]plan.Cause{t.ID: plan.CauseStray}))
	}
	return nil
}

func (p *pass) writeTokens(ctx context.Context) (err error) {
	for _, t := range p.plan.WriteTokens {
		err = errors.Join(err, p.put(ctx, p.tokenSecret(t)))
	}
	return err
}

func (p *pass) publish(ctx context.Context) (err error) {
	for _, as := range p.plan.Publish {
		err = errors.Join(err, p.replace(ctx, as.Name, func() *corev1.Secret { return p.publishedSecret(as) }))
	}
	return err
}

func (p *pass) rename(ctx context.Context) error {
	if !p.creating {
		if err := p.annotate(ctx, p.cr, map[string]string{meta.AnnotationKeyExternalName: p.plan.ExternalName}); err != nil {
			return err
		}
	}
	meta.SetExternalName(p.cr, p.plan.ExternalName)
	p.facts.Spec.ExternalName = p.plan.ExternalName
	return nil
}

func (p *pass) deleteTokenSecrets(ctx context.Context) error {
	return p.removeAll(ctx, p.tokenSecretNames(p.plan.DeleteSecrets))
}

func (p *pass) unpublish(ctx context.Context) error { return p.removeAll(ctx, p.plan.Unpublish) }

func (p *pass) removeAll(ctx context.Context, names []string) (err error) {
	for _, name := range names {
		err = errors.Join(err, p.remove(ctx, name))
	}
	return err
}

func (p *pass) revoke(ctx context.Context) (err error) {
	var databases []*plan.Database
	causes := map[string]plan.Cause{}
	for _, r := range p.plan.Revoke {
		if causes[r.ID] = r.Cause; !slices.Contains(databases, r.Database) {
			databases = append(databases, r.Database)
		}
	}
	for _, db := range databases {
		err = errors.Join(err, p.revokeIn(ctx, db, p.plan.Record, causes))
	}
	return err
}

// revokeIn deletes the rows with the given IDs, or all rows if causes is nil,
// but in either case only those that the record owns.
func (p *pass) revokeIn(ctx context.Context, db *plan.Database, r record.Record, causes map[string]plan.Cause) error {
	pick := func(row coder.Row) bool { return r.Owns(row) && (causes == nil || causes[row.ID] != "") }
	rows, err := p.Database.Revoke(ctx, db.Connection, r.DeploymentID, coder.Query{Owner: string(r.UID), IDs: idsOf(r)}, pick)
	if err != nil {
		return err
	}
	p.see(db, db.Without(pick))
	for _, row := range rows {
		p.revoked(r, row.ID, db.Connection, cmp.Or(causes[row.ID], plan.CauseDeleted))
	}
	return nil
}

// see notes what a write has made of a database.
func (p *pass) see(db *plan.Database, v monitor.View) {
	db.View = v
	p.Monitor.Note(p.who, db.Connection, v)
}
