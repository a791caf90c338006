package main

import (
	"context"
	"math"
	"time"

	"github.com/crossplane/crossplane-runtime/v2/pkg/logging"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/runtime/schema"
	"k8s.io/apimachinery/pkg/util/wait"
	"k8s.io/client-go/metadata"

	"github.com/crossplane-contrib/provider-coder/apis/coder/v1alpha1"
)

// awaitKinds returns when the provider may list its own kinds, or ctx ends.
// Crossplane may start the provider before its CRDs and its roles exist.
func awaitKinds(ctx context.Context, c metadata.Interface, log logging.Logger) error {
	for _, resource := range []string{"operatortokens", "tokenpublications", "tokenconsumers", "tokenexchanges", "providerconfigs", "clusterproviderconfigs"} {
		if err := awaitResource(ctx, c, log, v1alpha1.GroupVersion.WithResource(resource)); err != nil {
			return err
		}
	}
	return nil
}

// awaitResource returns when the provider may list a resource, or ctx ends. It asks less
// and less often, since the resource may never come.
func awaitResource(ctx context.Context, c metadata.Interface, log logging.Logger, resource schema.GroupVersionResource) error {
	var lastError string
	delay := wait.Backoff{Duration: 500 * time.Millisecond, Factor: 1.1, Steps: math.MaxInt, Cap: 30 * time.Second}.DelayFunc()
	return delay.Until(ctx, true, true, func(ctx context.Context) (bool, error) {
		_, err := c.Resource(resource).List(ctx, metav1.ListOptions{Limit: 1})
		if err != nil && err.Error() != lastError {
			lastError = err.Error()
			log.Info("Waiting to be able to list "+resource.Resource, "error", err)
		}
		return err == nil, nil
	})
}
