package collector

import (
	"cmp"
	"context"
	"crypto/sha256"
	"encoding/hex"
	"encoding/json"
	"fmt"

	"github.com/crossplane/crossplane-runtime/v2/pkg/meta"
	"github.com/google/uuid"
	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/types"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"github.com/crossplane-contrib/provider-coder/apis/coder/v1alpha1"
	"github.com/crossplane-contrib/provider-coder/internal/coder"
	"github.com/crossplane-contrib/provider-coder/internal/controller/collector/keys"
	"github.com/crossplane-contrib/provider-coder/internal/exchange/permit"
	"github.com/crossplane-contrib/provider-coder/internal/providerconfig"
	"github.com/crossplane-contrib/provider-coder/internal/record"
	"github.com/crossplane-contrib/provider-coder/internal/secrets"
)

// This file turns a TokenExchange and its permit into facts.

// ExchangeFinalizer keeps a TokenExchange until its database has confirmed that its tokens are gone.
const ExchangeFinalizer = "coder.crossplane.io/exchanged-tokens"

// IdentityOfExchange returns how the record for one Coder deployment refers to a TokenExchange.
func IdentityOfExchange(e *v1alpha1.TokenExchange, deploymentID string) record.Resource {
	uid := uuid.NewSHA1(uuid.Nil, []byte(string(e.UID)+"/"+deploymentID))
	return record.Resource{Namespace: e.Namespace, Name: e.Name, UID: uid.String(), ExchangeUID: string(e.UID)}
}

// IsExchangeFinalized is IsFinalized for a TokenExchange.
func IsExchangeFinalized(e *v1alpha1.TokenExchange) bool {
	return meta.WasDeleted(e) && !meta.FinalizerExists(e, ExchangeFinalizer)
}

// exchangeOf is ResourceOf for a TokenExchange.
func exchangeOf(ctx context.Context, from client.Reader, r record.Resource) (*v1alpha1.TokenExchange, error) {
	e := &v1alpha1.TokenExchange{}
	err := from.Get(ctx, types.NamespacedName{Namespace: r.Namespace, Name: r.Name}, e, client.UnsafeDisableDeepCopy)
	if client.IgnoreNotFound(err) != nil {
		return nil, fmt.Errorf("cannot get TokenExchange %s/%s: %w", r.Namespace, r.Name, err)
	}
	if string(e.UID) != r.ExchangeUID || IsExchangeFinalized(e) {
		return nil, nil //nolint:nilnil // As in ResourceOf.
	}
	return e, nil
}

// standingOfExchange is StandingOf for a TokenExchange.
func standingOfExchange(e *v1alpha1.TokenExchange, r record.Record) keys.Standing {
	switch {
	case meta.WasDeleted(e), r.End == record.Deleted:
		return keys.Deleted
	case !r.RetiredAt.IsZero():
		return keys.Left
	}
	return keys.Attended
}

// WithExchange returns a dossier, which has its record, with the spec and the standing of its TokenExchange.
func (d Dossier) WithExchange(e *v1alpha1.TokenExchange) Dossier {
	// Admission refuses a duration or a time that cannot be read.
	duration, _ := e.Spec.Duration.Parse()
	revokeAt, _ := e.Spec.RevokeAt.Parse()
	access := coder.Access{User: providerconfig.AskedByExchange(e), Scopes: coder.SortedSet(e.Spec.Scopes), AllowList: coder.SortedSet(e.Spec.AllowList)}
	d.Facts.Standing = standingOfExchange(e, d.Facts.Record)
	d.Facts.Spec = keys.Spec{
		Access: access, Timings: coder.Timings{Duration: min(duration, coder.MaxExchangeDuration), RevokeAt: revokeAt},
		ConfigKind: e.Spec.ProviderConfigRef.Kind, ConfigName: string(e.Spec.ProviderConfigRef.Name), DeploymentID: d.Facts.Record.DeploymentID,
		Terms: termsOf(permit.TrustOf(e.Spec.Trust), access), Retire: d.Facts.Standing == keys.Left, CreatedAt: e.CreationTimestamp.Time,
	}
	return d
}

// termsOf is the same for specs that differ only in the order of their lists. It is
// stored in the names of rows, so a change of it revokes every live token at an upgrade.
func termsOf(trust permit.Trust, a coder.Access) string {
	user := []string{a.User.Name, fmt.Sprint(a.User.FollowsGrant)}
	for _, m := range a.User.Organizations {
		user = append(user, fmt.Sprintf("%q %q", m.Name, m.StoredRoles()))
	}
	hash := sha256.New()
	// Strings always encode, and a hash accepts every write.
	_ = json.NewEncoder(hash).Encode(trust)
	_ = json.NewEncoder(hash).Encode([][]string{coder.SortedSet(user), a.User.SiteRoles(), a.Scopes, a.AllowList})
	return hex.EncodeToString(hash.Sum(nil)[:6])
}

// PermitName returns the name of the Secret with the permit of a TokenExchange.
func (c *Collector) PermitName(exchange types.NamespacedName) types.NamespacedName {
	return types.NamespacedName{Namespace: c.ExchangeNamespace, Name: permit.SecretName(exchange)}
}

// readPermit does nothing for an OperatorToken.
func (c *Collector) readPermit(ctx context.Context, d Dossier, how Reading) (Dossier, error) {
	r := d.Facts.Record
	if !r.IsExchange() {
		return d, nil
	}
	from := c.Cache
	if how.Fresh {
		from = c.API
	}
	var err error
	d.Permit, err = secrets.Get(ctx, from, c.PermitName(types.NamespacedName{Namespace: r.Namespace, Name: r.Name}))
	// No Secret has such a token, so there are no copies to confirm.
	d.Facts.Permitted, d.Facts.CopiesConfirmed = permit.SeriesIn(d.Permit), true
	return d, err
}

// WithPermit returns the dossier after its permit has been written, or deleted if s is nil.
func (d Dossier) WithPermit(s *corev1.Secret) Dossier {
	f := &d.Facts
	if series := permit.SeriesIn(s); series != f.Permitted {
		// What was revoked until now proves nothing about the series that has lost the permit.
		f.JustPermitted, f.RevokedAt = cmp.Or(f.Permitted, f.JustPermitted), nil
		f.Permitted = series
	}
	d.Permit = s
	return d
}

// WithdrawPermit keeps the exchange service from handing out any more tokens.
func (c *Collector) WithdrawPermit(ctx context.Context, d Dossier) (Dossier, error) {
	if err := secrets.DeleteUnchanged(ctx, c.API, d.Permit); err != nil {
		return d, err
	}
	return d.WithPermit(nil), nil
}
