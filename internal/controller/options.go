// Package controller has what every controller is set up with.
package controller

import (
	"context"
	"time"

	"github.com/crossplane/crossplane-runtime/v2/pkg/logging"
	corev1 "k8s.io/api/core/v1"
	"k8s.io/client-go/util/workqueue"
	"sigs.k8s.io/controller-runtime/pkg/client"
	"sigs.k8s.io/controller-runtime/pkg/controller"
	"sigs.k8s.io/controller-runtime/pkg/reconcile"

	"github.com/crossplane-contrib/provider-coder/internal/clients/coder"
	"github.com/crossplane-contrib/provider-coder/internal/kube"
	"github.com/crossplane-contrib/provider-coder/internal/metrics"
	"github.com/crossplane-contrib/provider-coder/internal/monitor"
	"github.com/crossplane-contrib/provider-coder/internal/wake"
)

// MaxBackoff is the longest wait after a failed reconcile, unless a
// reconciliation policy sets another.
const MaxBackoff = 30 * time.Second

// Options are the controllers' ways to the world.
type Options struct {
	// Cache has the provider's kinds, and the Secrets labelled with a token's ID.
	// API has no cache.
	Cache client.Reader
	API   client.Client
	// Secrets reads the Secrets that configs refer to.
	Secrets kube.SecretReader

	Monitor  Monitor
	Database Database

	Events  Events
	Metrics *metrics.Metrics
	Log     logging.Logger

	PollInterval time.Duration
	Workers      int
}

// A Monitor reads Coder's databases. See package monitor.
type Monitor interface {
	Look(ctx context.Context, who wake.Waker, req monitor.Request) monitor.View
	Note(who wake.Waker, conn coder.Connection, v monitor.View)
	Keep(who wake.Waker, conns ...coder.Connection)
}

// A Database changes Coder's databases. See package coder.
type Database interface {
	Check(ctx context.Context, conn coder.Connection, deploymentID string, a coder.Access) error
	Mint(ctx context.Context, conn coder.Connection, deploymentID string, m coder.Mint) (coder.Row, error)
	Revoke(ctx context.Context, conn coder.Connection, deploymentID string, q coder.Query, pick func(coder.Row) bool) ([]coder.Row, error)
}

// Events records what happens to objects.
type Events interface {
	Record(about corev1.ObjectReference, e kube.Event)
}

// ForController returns the options of a controller that is not a managed reconciler.
func (o Options) ForController() controller.Options {
	return controller.Options{
		MaxConcurrentReconciles: o.Workers,
		RateLimiter:             workqueue.NewTypedItemExponentialFailureRateLimiter[reconcile.Request](100*time.Millisecond, MaxBackoff),
	}
}
