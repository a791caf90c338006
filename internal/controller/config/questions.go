package config

import (
	"cmp"
	"context"
	"fmt"
	"slices"

	"github.com/crossplane/crossplane-runtime/v2/pkg/meta"
	xpv2 "github.com/crossplane/crossplane/apis/v2/core/v2"

	"github.com/crossplane-contrib/provider-coder/apis/coder/v1alpha1"
	"github.com/crossplane-contrib/provider-coder/internal/problem"
	"github.com/crossplane-contrib/provider-coder/internal/providerconfig"
	"github.com/crossplane-contrib/provider-coder/internal/reconcile/wake"
)

// askCoders completes a question for verifyURL, and for url if that is due. It returns false while an answer is still to come.
func (r *reconciler) askCoders(ctx context.Context, waker wake.Waker, config *providerconfig.Config, about Question) (answers, bool, error) {
	asksURL, err := r.mustAskURL(ctx, config, about.DeploymentID)
	if err != nil {
		return answers{}, false, err
	}

	ofVerifyURL, ofURL := about, about
	ofVerifyURL.URL = config.Spec.VerifyURL
	if asksURL {
		ofURL.URL, ofURL.IsOfURL = config.Spec.URL, true
	}
	first, hasFirst := r.atVerifyURL.lastAnswer(ctx, waker, ofVerifyURL, config.Backoff().First)
	second, hasSecond := r.atURL.lastAnswer(ctx, waker, ofURL, config.Backoff().First)
	published := config.Status.PublishedURL
	if second.Has(problem.CoderUnreachable) && published.Refused == string(ofURL.URL) && published.DeploymentID == about.DeploymentID {
		// The wrong Coder does not become the right one by missing an answer.
		second = mismatchAtURL(about.DeploymentID)
	}
	return answers{atURL: second, objection: cmp.Or(ofVerifyURL.objectionIn(first), ofURL.objectionIn(second))}, hasFirst && hasSecond, nil
}

func (r *reconciler) stopAsking(waker wake.Waker) {
	r.atVerifyURL.forget(waker)
	r.atURL.forget(waker)
}

// mustAskURL reports whether there is a reason to doubt that url goes with the database. A new config gives none by itself.
func (r *reconciler) mustAskURL(ctx context.Context, config *providerconfig.Config, deploymentID string) (bool, error) {
	published := config.Status.PublishedURL
	isNew := published.DeploymentID == ""
	url := string(config.Spec.URL)
	isSettled := published.URL == url && published.DeploymentID == deploymentID && !published.Unconfirmed && published.Refused != url
	switch {
	case url == "":
		return false, nil
	case !isNew && !isSettled, config.Status.GetCondition(xpv2.TypeReady).Reason == problem.CoderMismatch:
		return true, nil
	}

	tokens, err := providerconfig.TokensUsing(ctx, r.Cache, r.kind, config.Object)
	if err != nil {
		return false, fmt.Errorf("cannot list the config's OperatorTokens: %w", err)
	}
	return slices.ContainsFunc(tokens, func(t v1alpha1.OperatorToken) bool {
		return isInUse(&t) && (isOfAnother(&t, deploymentID) || isNew && mayPredate(&t, config))
	}), nil
}

func isInUse(t *v1alpha1.OperatorToken) bool {
	return cmp.Or(t.Status.AtProvider.ID, meta.GetExternalName(t)) != "" && !meta.WasDeleted(t) && t.Annotations[v1alpha1.AnnotationRetire] != "true"
}

func isOfAnother(t *v1alpha1.OperatorToken, deploymentID string) bool {
	return cmp.Or(t.Spec.ForProvider.DeploymentID, t.Status.AtProvider.DeploymentID, deploymentID) != deploymentID
}

// mayPredate reports whether a config may have been created again, or restored, since a token was minted.
func mayPredate(t *v1alpha1.OperatorToken, config *providerconfig.Config) bool {
	createdAt := t.Status.AtProvider.CreatedAt
	return createdAt == nil || createdAt.Time.Before(config.Object.GetCreationTimestamp().Time)
}
