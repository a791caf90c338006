package config

import (
	"context"
	"fmt"

	"github.com/crossplane/crossplane-runtime/v2/pkg/meta"
	"sigs.k8s.io/controller-runtime/pkg/controller/controllerutil"

	"github.com/crossplane-contrib/provider-coder/internal/problem"
	"github.com/crossplane-contrib/provider-coder/internal/providerconfig"
)

// addFinalizer does nothing for a ProviderConfig, which grants nothing. Its tokens are
// revoked through their records, so it can be deleted at any time.
func (r *reconciler) addFinalizer(ctx context.Context, config *providerconfig.Config) error {
	if config.Grantor() == "" || meta.WasDeleted(config.Object) || !controllerutil.AddFinalizer(config.Object, providerconfig.Finalizer) {
		return nil
	}
	if err := r.API.Update(ctx, config.Object); err != nil {
		return fmt.Errorf("cannot add the finalizer: %w", err)
	}
	return nil
}

// finalize lets a deleted config go, or says what it waits for. It reports whether it has let it go.
// ofCensus is the problem that the last census of its keys had, or nil.
func (r *reconciler) finalize(ctx context.Context, config *providerconfig.Config, ofCensus *problem.Problem) (isGone bool, waiting *problem.Problem, err error) {
	if !meta.WasDeleted(config.Object) || !meta.FinalizerExists(config.Object, providerconfig.Finalizer) {
		return false, nil, nil
	}
	if waiting, err = r.Collector.CheckUnused(ctx, config); waiting != nil || err != nil || ofCensus.Has(problem.RevocationPending) {
		return false, waiting, err
	}
	controllerutil.RemoveFinalizer(config.Object, providerconfig.Finalizer)
	if err := r.API.Update(ctx, config.Object); err != nil {
		return false, nil, fmt.Errorf("cannot remove the finalizer: %w", err)
	}
	return true, nil, nil
}
