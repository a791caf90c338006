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

// answers are those of a config's Coders. Each is nil for yes, and if the Coder was not asked.
type answers struct {
	atVerifyURL, atURL *problem.Problem
}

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
	return answers{atVerifyURL: first, atURL: second}, hasFirst && hasSecond, nil
}

func (r *reconciler) stopAsking(waker wake.Waker) {
	r.atVerifyURL.forget(waker)
	r.atURL.forget(waker)
}

// mustAskURL reports whether there is a reason to doubt that url goes with the database. A new config gives none.
func (r *reconciler) mustAskURL(ctx context.Context, config *providerconfig.Config, deploymentID string) (bool, error) {
	published := config.Status.PublishedURL
	isNew := published.DeploymentID == ""
	isSettled := published == v1alpha1.PublishedURL{URL: string(config.Spec.URL), DeploymentID: deploymentID}
	// The check of verifyURL holds a move by itself, and the reason may be its own.
	holdsMoves := config.Spec.VerifyURL == ""
	switch {
	case config.Spec.URL == "":
		return false, nil
	case !isNew && !isSettled, holdsMoves && config.Status.GetCondition(xpv2.TypeReady).Reason == problem.CoderMismatch:
		return true, nil
	}

	tokens, err := providerconfig.TokensUsing(ctx, r.Cache, r.kind, config.Object)
	if err != nil {
		return false, fmt.Errorf("cannot list the config's OperatorTokens: %w", err)
	}
	return slices.ContainsFunc(tokens, func(t v1alpha1.OperatorToken) bool {
		at := t.Status.AtProvider
		isInUse := cmp.Or(at.ID, meta.GetExternalName(&t)) != "" && !meta.WasDeleted(&t) && t.Annotations[v1alpha1.AnnotationRetire] != "true"
		isYetToMove := cmp.Or(t.Spec.ForProvider.DeploymentID, at.DeploymentID, deploymentID) != deploymentID
		// The config has been created again, perhaps with another url.
		isOlder := at.CreatedAt.Before(new(config.Object.GetCreationTimestamp()))
		return isInUse && (holdsMoves && isYetToMove || isNew && isOlder)
	}), nil
}

// objection returns what speaks against the database. The provider may be unable to reach url, so no answer there does not.
func (a answers) objection() *problem.Problem {
	return cmp.Or(a.atVerifyURL, a.atURL.Unless(problem.CoderUnreachable))
}

// urlToPublish returns the URL that goes with the config's tokens from now on.
func (a answers) urlToPublish(config *providerconfig.Config, deploymentID string) v1alpha1.PublishedURL {
	last, next := config.Status.PublishedURL, v1alpha1.PublishedURL{URL: string(config.Spec.URL), DeploymentID: deploymentID}
	var earlier string
	if last.DeploymentID == deploymentID {
		earlier = cmp.Or(last.Earlier, last.URL)
	}
	hasChanged := earlier != "" && earlier != next.URL
	switch {
	case hasChanged && last.URL == next.URL && a.atURL.Has(problem.CoderMismatch):
		next.URL = earlier
	case a.objection() != nil:
		return last
	case hasChanged && a.atURL.Has(problem.CoderUnreachable):
		next.Earlier = earlier
	}
	return next
}
