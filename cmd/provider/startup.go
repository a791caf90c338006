package main

import (
	"context"
	"errors"
	"net/http"
	"time"

	"github.com/crossplane/crossplane-runtime/v2/pkg/logging"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/util/wait"
	"k8s.io/client-go/metadata"
	"sigs.k8s.io/controller-runtime/pkg/cache"
	"sigs.k8s.io/controller-runtime/pkg/healthz"

	"github.com/crossplane-contrib/provider-coder/apis/coder/v1alpha1"
)

// awaitKinds returns when the provider may list its own kinds, or ctx ends.
// Crossplane may start the provider before its CRDs and its roles exist.
func awaitKinds(ctx context.Context, c metadata.Interface, log logging.Logger) error {
	var lastError string
	return wait.PollUntilContextCancel(ctx, 500*time.Millisecond, true, func(ctx context.Context) (bool, error) {
		for _, resource := range []string{"operatortokens", "tokenpublications", "tokenconsumers", "providerconfigs", "clusterproviderconfigs"} {
			if _, err := c.Resource(v1alpha1.GroupVersion.WithResource(resource)).List(ctx, metav1.ListOptions{Limit: 1}); err != nil {
				if err.Error() != lastError {
					lastError = err.Error()
					log.Info("Waiting to be able to list "+resource, "error", err)
				}
				return false, nil
			}
		}
		return true, nil
	})
}

// cacheSynced is a readiness check that passes once a cache is filled.
func cacheSynced(c cache.Cache) healthz.Checker {
	return func(req *http.Request) error {
		ctx, cancel := context.WithTimeout(req.Context(), 500*time.Millisecond)
		defer cancel()
		if !c.WaitForCacheSync(ctx) {
			return errors.New("the cache is not filled yet")
		}
		return nil
	}
}
