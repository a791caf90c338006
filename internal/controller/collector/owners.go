package collector

import (
	"context"
	"slices"
	"time"

	"github.com/crossplane-contrib/provider-coder/apis/coder/v1alpha1"
	"github.com/crossplane-contrib/provider-coder/internal/coder"
	"github.com/crossplane-contrib/provider-coder/internal/controller/collector/keys"
	"github.com/crossplane-contrib/provider-coder/internal/problem"
	"github.com/crossplane-contrib/provider-coder/internal/providerconfig"
	"github.com/crossplane-contrib/provider-coder/internal/record"
	"github.com/crossplane-contrib/provider-coder/internal/record/recordstore"
	"github.com/crossplane-contrib/provider-coder/internal/secrets/secretcache"
)

// This file finds out what this cluster knows of any row that a database shows.

// knowledgeOf reads only the cache.
func (c *Collector) knowledgeOf(ctx context.Context, row coder.Row) (keys.Knowledge, error) {
	memories, err := c.memoriesOf(ctx, row)
	if err != nil || row.Owner() == "" {
		return keys.Knowledge{Memories: memories}, err
	}
	owner, err := c.ownerOf(ctx, row)
	return keys.Knowledge{Memories: memories, Owner: owner}, err
}

// ownerOf returns the resource with the authority over a token, or nil if nothing is known of any.
func (c *Collector) ownerOf(ctx context.Context, row coder.Row) (*keys.Owner, error) {
	candidates, err := c.Records.WithToken(ctx, row.ID)
	if err != nil {
		return nil, err
	}
	if len(candidates) == 0 {
		// A resource whose record cannot be read reports that itself.
		minter, err := c.Records.GetCached(ctx, recordstore.SecretName(row.Owner()))
		if err != nil && problem.From(err) == nil {
			return nil, err
		}
		if minter != nil {
			candidates = append(candidates, minter)
		}
	}

	var best *keys.Owner
	for _, saved := range candidates {
		if !saved.Owns(row) {
			continue
		}
		owner, err := c.describeOwner(ctx, saved)
		if err != nil {
			return nil, err
		}
		if best == nil || owner.Outranks(*best, row.ID) {
			best = &owner
		}
	}
	if best != nil {
		return best, nil
	}

	// The record is lost, or is not in the cache yet.
	resource, err := c.resourceWithUID(ctx, row.Owner())
	if resource == nil {
		return nil, err
	}
	return &keys.Owner{Record: record.Record{Resource: IdentityOf(resource)}, Standing: StandingOf(resource, record.Record{}), Exists: true}, nil
}

func (c *Collector) describeOwner(ctx context.Context, saved *recordstore.Saved) (keys.Owner, error) {
	owner := keys.Owner{Record: saved.Record, Standing: keys.StandingWithoutResource(saved.Record, saved.SecretUIDNow())}
	switch t, e, err := ownerObjectOf(ctx, c.Cache, saved.Resource); {
	case err != nil:
		return owner, err
	case t != nil:
		owner.Standing, owner.Exists = StandingOf(t, saved.Record), true
	case e != nil:
		owner.Standing, owner.Exists = standingOfExchange(e, saved.Record), true
	}
	grantors, err := providerconfig.GetGrantors(ctx, c.Cache, saved.Grantors())
	owner.Grants = grantors.Grants()
	return owner, err
}

// isOverlookedBy reports whether a resource's status lacks one of its tokens. A resource that has lost its
// record, or that does not use this address, may know nothing of it.
func (c *Collector) isOverlookedBy(ctx context.Context, owner *keys.Owner, row coder.Row, now time.Time) (bool, error) {
	if isExchanged := row.Series() != ""; isExchanged || now.Sub(row.CreatedAt) <= keys.Grace {
		// A TokenExchange only counts its tokens.
		return isExchanged, nil
	}
	t, err := ResourceOf(ctx, c.Cache, owner.Record.Resource)
	if t == nil {
		return false, err
	}
	at := t.Status.AtProvider
	return at.ID != row.ID && !slices.ContainsFunc(at.Retiring, func(r v1alpha1.RetiringToken) bool { return r.ID == row.ID }), nil
}

// isForgottenBy reports whether a resource has revoked a token that it minted, and dropped it from
// its record. A dump has then brought the token back, perhaps at an address that the resource never used.
//
// A record lists a token before its row exists, but the cached record may be behind, and
// one that was put back from a backup may lack a token that is in use. So the record is
// read afresh, and no Secret may have the token.
func (c *Collector) isForgottenBy(ctx context.Context, owner *keys.Owner, row coder.Row, now time.Time) (bool, error) {
	isSuspect := owner != nil && owner.Record.SecretUID != "" && owner.Record.Token(row.ID) == nil && now.Sub(row.CreatedAt) > keys.Grace
	if !isSuspect || row.Series() != "" {
		return false, nil
	}
	inSecrets, err := secretcache.WithTokenID(ctx, c.Cache, owner.Record.Namespace, row.ID)
	if err != nil || len(inSecrets) > 0 {
		return false, err
	}
	saved, err := c.Records.Get(ctx, recordstore.SecretName(owner.Record.UID))
	if saved == nil {
		return false, err
	}
	return saved.SecretUID == saved.SecretUIDNow() && saved.Owns(row) && saved.Token(row.ID) == nil, nil
}
