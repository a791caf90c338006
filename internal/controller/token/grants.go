package token

import (
	"context"
	"errors"
	"slices"

	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/types"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"github.com/crossplane-contrib/provider-coder/apis/coder/v1alpha1"
	"github.com/crossplane-contrib/provider-coder/internal/clients/coder"
	"github.com/crossplane-contrib/provider-coder/internal/controller/config"
	"github.com/crossplane-contrib/provider-coder/internal/controller/token/plan"
	"github.com/crossplane-contrib/provider-coder/internal/controller/token/record"
	"github.com/crossplane-contrib/provider-coder/internal/kube"
	"github.com/crossplane-contrib/provider-coder/internal/problem"
)

// withdrawn returns the tokens whose grant is gone. It asks the config that each
// connection came from, not the one that the spec names now: changing the
// reference must not save a token.
func (c *connector) withdrawn(ctx context.Context, r record.Record) ([]string, error) {
	var ids []string
	for _, place := range r.Places {
		if place.Grantor == "" {
			continue
		}
		grantor, err := config.Get(ctx, c.Cache, v1alpha1.ClusterProviderConfigKind, types.NamespacedName{Name: place.Grantor})
		if problem.From(err) != nil {
			// A config that is gone has withdrawn nothing.
			continue
		}
		if err != nil {
			return nil, err
		}
		for _, t := range r.Tokens {
			if slices.Contains(t.At, place.Connection.Address()) && grantor.Refuses(r.Namespace, t.User) != nil {
				ids = append(ids, t.ID)
			}
		}
	}
	return ids, nil
}

// grantedBy returns the records with a connection from a ClusterProviderConfig.
func (c *connector) grantedBy(ctx context.Context, grantor client.Object) []corev1.Secret {
	records, err := kube.ListSecrets(ctx, c.records, c.namespace, byMention, mentionOfGrantor(grantor.GetName()))
	if err != nil {
		c.Log.Info("Cannot find the tokens that a config granted", "error", err)
	}
	return records
}

// enforceGrants revokes withdrawn tokens that no reconcile will, because their
// resource is paused, only observes, or is going or gone. The namespace decides
// those things, and must not be able to outlast its grant by them.
func (c *connector) enforceGrants(ctx context.Context, r record.Record) error {
	ids, err := c.withdrawn(ctx, r)
	if len(ids) == 0 {
		return err
	}
	pick := func(row coder.Row) bool { return r.Owns(row) && slices.Contains(ids, row.ID) }
	for _, place := range r.Places {
		rows, failure := c.Database.Revoke(ctx, place.Connection, r.DeploymentID, coder.Query{Owner: string(r.UID), IDs: ids}, pick)
		for _, row := range rows {
			c.revoked(r, row.ID, place.Connection, plan.CauseGrantWithdrawn)
		}
		err = errors.Join(err, failure)
	}
	return err
}
