package token

import (
	"cmp"
	"context"
	"fmt"
	"slices"

	"github.com/crossplane/crossplane-runtime/v2/pkg/meta"
	"github.com/crossplane/crossplane-runtime/v2/pkg/reconciler/managed"
	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/types"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"github.com/crossplane-contrib/provider-coder/apis/coder/v1alpha1"
	"github.com/crossplane-contrib/provider-coder/internal/controller/token/record"
	"github.com/crossplane-contrib/provider-coder/internal/kube"
	"github.com/crossplane-contrib/provider-coder/internal/secrets"
)

// byMention finds records by the tokens and the grantors in them.
const byMention = "mention"

func mentionOfGrantor(name string) string { return "grantor/" + name }

func mentions(o client.Object) []string {
	s, ok := o.(*corev1.Secret)
	if !ok {
		return nil
	}
	// A record that cannot be read mentions nothing. Its resource reports it.
	r, _ := record.Read(s)
	keys := idsOf(r)
	for _, place := range r.Places {
		if place.Grantor != "" {
			keys = append(keys, mentionOfGrantor(place.Grantor))
		}
	}
	return keys
}

// recordsThatMention returns those of others, which have another UID than except.
func (c *connector) recordsThatMention(ctx context.Context, key string, except types.UID) ([]record.Record, error) {
	list, err := kube.ListSecrets(ctx, c.records, c.namespace, byMention, key)
	var records []record.Record
	for i := range list {
		if record.UID(list[i].Name) == except {
			continue
		}
		if r, unreadable := record.Read(&list[i]); unreadable == nil {
			records = append(records, r)
		}
	}
	return records, err
}

func (p *pass) readRecord(ctx context.Context, from source) (err error) {
	reader := p.records
	// A record is first saved after the finalizer, and creating one twice fails.
	if from == fresh && meta.FinalizerExists(p.cr, managed.FinalizerName) {
		reader = p.API
	}
	p.facts.Record = record.Record{Namespace: p.cr.Namespace, Name: p.cr.Name, UID: p.cr.UID}
	p.record, err = kube.GetSecret(ctx, reader, types.NamespacedName{Namespace: p.namespace, Name: record.Name(p.cr.UID)})
	if p.record == nil {
		return err
	}
	r, unreadable := record.Read(p.record)
	if unreadable != nil {
		return unreadable
	}
	p.facts.Record = r
	return nil
}

// inherit gives a resource without a record what its predecessor of the same
// name knew of the tokens that it can prove to have. A restored resource can
// then revoke in a database that its config no longer leads to.
func (p *pass) inherit(ctx context.Context) error {
	if p.record != nil {
		return nil
	}
	p.facts.Spec.DeploymentID = cmp.Or(p.facts.Spec.DeploymentID, p.lastDeployment())
	for _, id := range p.tokenIDs() {
		others, err := p.recordsThatMention(ctx, id, p.cr.UID)
		if err != nil {
			return err
		}
		for _, r := range others {
			r.Tokens = slices.DeleteFunc(r.Tokens, func(t record.Token) bool { return !p.proves(t) })
			if r.Namespace != p.cr.Namespace || r.Name != p.cr.Name || r.DeploymentID != p.facts.Spec.DeploymentID || len(r.Tokens) == 0 {
				continue
			}
			for i := range r.Tokens {
				r.Tokens[i].Adopted = true
			}
			r.UID, r.Version = p.cr.UID, 0
			p.facts.Record = r
			return nil
		}
	}
	return nil
}

func (p *pass) proves(t record.Token) bool {
	s := p.own[secrets.TokenName(p.cr.Name, t.ID)]
	if s == nil {
		return false
	}
	key, _ := secrets.Key(s)
	return key.Hash() == t.Hash
}

// readClaims finds the rows that belong to another resource that still exists.
// Having a copy of a token does not entitle anyone to take it from that.
func (p *pass) readClaims(ctx context.Context) error {
	for _, row := range p.facts.Configured.Rows {
		if p.facts.Record.Owns(row) {
			continue
		}
		others, err := p.recordsThatMention(ctx, row.ID, p.cr.UID)
		if err != nil {
			return err
		}
		for _, r := range others {
			_, exists, err := ownerOf(ctx, p.Cache, r)
			if err != nil {
				return err
			}
			if exists && r.Owns(row) {
				p.facts.Claimed = append(p.facts.Claimed, row.ID)
			}
		}
	}
	return nil
}

// ownerOf returns a record's resource, and whether that still exists.
func ownerOf(ctx context.Context, from client.Reader, r record.Record) (*v1alpha1.OperatorToken, bool, error) {
	cr := &v1alpha1.OperatorToken{}
	if err := from.Get(ctx, types.NamespacedName{Namespace: r.Namespace, Name: r.Name}, cr, client.UnsafeDisableDeepCopy); client.IgnoreNotFound(err) != nil {
		return nil, false, fmt.Errorf("cannot get OperatorToken %s/%s: %w", r.Namespace, r.Name, err)
	}
	return cr, cr.UID == r.UID, nil
}

func (p *pass) saveRecord(ctx context.Context, r record.Record) error {
	s := r.Secret(p.namespace)
	var err error
	if p.record == nil {
		err = p.API.Create(ctx, s)
	} else {
		s.UID, s.ResourceVersion = p.record.UID, p.record.ResourceVersion
		err = p.API.Update(ctx, s)
	}
	if err != nil {
		return fmt.Errorf("cannot save the revocation record: %w", err)
	}
	for _, t := range r.Tokens {
		if t.Adopted && (p.record == nil || !slices.Contains(idsOf(p.facts.Record), t.ID)) {
			p.event("Adopted", "adopted token %s", t.ID)
		}
	}
	r.Version = record.Version
	p.record, p.facts.Record = s, r
	return nil
}

func (c *connector) deleteRecord(ctx context.Context, uid types.UID) error {
	s := &corev1.Secret{ObjectMeta: metav1.ObjectMeta{Namespace: c.namespace, Name: record.Name(uid)}}
	if err := c.API.Delete(ctx, s); client.IgnoreNotFound(err) != nil {
		return fmt.Errorf("cannot delete the revocation record: %w", err)
	}
	return nil
}
