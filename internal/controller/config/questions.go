package config

import (
	"cmp"
	"context"
	"fmt"

	"github.com/crossplane/crossplane-runtime/v2/pkg/meta"
	xpv2 "github.com/crossplane/crossplane/apis/v2/core/v2"

	"github.com/crossplane-contrib/provider-coder/apis/coder/v1alpha1"
	"github.com/crossplane-contrib/provider-coder/internal/problem"
	"github.com/crossplane-contrib/provider-coder/internal/providerconfig"
	"github.com/crossplane-contrib/provider-coder/internal/reconcile/wake"
)

// askCoders completes a question for verifyURL, and for url if that is due. It returns what speaks
// against the database, and false while an answer is still to come.
func (r *reconciler) askCoders(ctx context.Context, waker wake.Waker, config *providerconfig.Config, about Question) (*problem.Problem, bool, error) {
	asksURL := config.HasNewURL()
	if !asksURL && config.Spec.URL != "" && config.Spec.VerifyURL == "" {
		var err error
		if asksURL, err = r.isMoving(ctx, config, about.DeploymentID); err != nil {
			return nil, false, err
		}
	}

	ofVerifyURL, ofURL := about, about
	ofVerifyURL.URL = config.Spec.VerifyURL
	if asksURL {
		ofURL.URL, ofURL.IsAboutAMove = config.Spec.URL, true
	}
	first, hasFirst := r.atVerifyURL.lastAnswer(ctx, waker, ofVerifyURL, config.Backoff().First)
	second, hasSecond := r.atURL.lastAnswer(ctx, waker, ofURL, config.Backoff().First)
	return cmp.Or(first, second), hasFirst && hasSecond, nil
}

func (r *reconciler) stopAsking(waker wake.Waker) {
	r.atVerifyURL.forget(waker)
	r.atURL.forget(waker)
}

// isMoving reports whether a config has just come to another Coder deployment, is being held back, or
// has a token of another that is still in use.
func (r *reconciler) isMoving(ctx context.Context, config *providerconfig.Config, deploymentID string) (bool, error) {
	hasJustCome := config.Status.DeploymentID != "" && config.Status.DeploymentID != deploymentID
	if hasJustCome || config.Status.GetCondition(xpv2.TypeReady).Reason == problem.CoderMismatch {
		return true, nil
	}
	tokens, err := providerconfig.TokensUsing(ctx, r.Cache, r.kind, config.Object)
	if err != nil {
		return false, fmt.Errorf("cannot list the config's OperatorTokens: %w", err)
	}
	for i := range tokens {
		t := &tokens[i]
		isInUse := cmp.Or(t.Status.AtProvider.ID, meta.GetExternalName(t)) != "" && !meta.WasDeleted(t) && t.Annotations[v1alpha1.AnnotationRetire] != "true"
		if of := cmp.Or(t.Spec.ForProvider.DeploymentID, t.Status.AtProvider.DeploymentID); isInUse && of != "" && of != deploymentID {
			return true, nil
		}
	}
	return false, nil
}
