package exchange

import (
	"cmp"
	"context"
	"fmt"
	"slices"

	xpv2 "github.com/crossplane/crossplane/apis/v2/core/v2"
	appsv1 "k8s.io/api/apps/v1"
	kerrors "k8s.io/apimachinery/pkg/api/errors"
	"k8s.io/apimachinery/pkg/types"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"github.com/crossplane-contrib/provider-coder/apis/coder/v1alpha1"
	"github.com/crossplane-contrib/provider-coder/internal/coder"
	"github.com/crossplane-contrib/provider-coder/internal/controller/collector"
	"github.com/crossplane-contrib/provider-coder/internal/exchange/settings"
	"github.com/crossplane-contrib/provider-coder/internal/problem"
	"github.com/crossplane-contrib/provider-coder/internal/providerconfig"
	"github.com/crossplane-contrib/provider-coder/internal/reconcile/conditions"
	"github.com/crossplane-contrib/provider-coder/internal/reconcile/wake"
	"github.com/crossplane-contrib/provider-coder/internal/record"
	"github.com/crossplane-contrib/provider-coder/internal/record/recordstore"
)

// A snapshot is what is known of one TokenExchange, in the Coder deployment that it is using.
type snapshot struct {
	collector.Dossier

	exchange *v1alpha1.TokenExchange
	service  service
	// confirmedDeploymentID is the Coder deployment at which the config is ready, or "".
	confirmedDeploymentID string

	// These say why the database has refused the scopes and roles, or a change of the user, in this reconcile.
	refusedAccess, refusedUserChange *problem.Problem
}

// service is the state of the exchange service.
type service struct {
	settings.Settings

	// notInstalled says why it must get no credentials, and notRunning why it answers no request.
	notInstalled, notRunning *problem.Problem
	// unreadable is the error to try again after, if its Deployment could not be read.
	unreadable error
}

// recordInUse returns the cached record that is not retired, or nil. There is at most one.
func (r *reconciler) recordInUse(ctx context.Context, e *v1alpha1.TokenExchange) (*recordstore.Saved, error) {
	records, err := r.Records.OfExchange(ctx, string(e.UID))
	if i := slices.IndexFunc(records, func(saved *recordstore.Saved) bool { return saved.RetiredAt.IsZero() }); i >= 0 {
		return records[i], nil
	}
	return nil, err
}

// configOf returns nil unless the config exists, and grants the TokenExchange. saved may be nil.
func (r *reconciler) configOf(ctx context.Context, e *v1alpha1.TokenExchange, saved *recordstore.Saved) *providerconfig.Config {
	var had coder.User
	if saved != nil {
		had = saved.User
	}
	// The dossier has the reason.
	config, _, _ := providerconfig.ForExchange(ctx, r.Cache, e, had)
	return config
}

// gather takes a snapshot with the record that is in use. Without one, it takes the Coder deployment that the config has found.
func (r *reconciler) gather(ctx context.Context, e *v1alpha1.TokenExchange, fresh bool) (snapshot, error) {
	s := snapshot{exchange: e}
	inUse, err := r.recordInUse(ctx, e)
	if err != nil {
		return s, err
	}
	if config := r.configOf(ctx, e, inUse); config != nil {
		// The config is not ready while Coder still runs on another database.
		if ready := config.Status.GetCondition(xpv2.TypeReady); ready.Reason == xpv2.ReasonAvailable {
			s.confirmedDeploymentID = config.Status.DeploymentID
		}
	}
	if inUse != nil {
		return r.gatherAt(ctx, s, inUse.DeploymentID, fresh)
	}
	// The record may be lost, or not in the cache yet.
	return r.gatherAt(ctx, s, cmp.Or(s.confirmedDeploymentID, e.Status.DeploymentID), fresh)
}

// gatherAt completes a snapshot for one Coder deployment. deploymentID is empty if none is known yet.
func (r *reconciler) gatherAt(ctx context.Context, s snapshot, deploymentID string, fresh bool) (snapshot, error) {
	identity, get := collector.IdentityOfExchange(s.exchange, deploymentID), r.Records.GetCached
	if fresh {
		get = r.Records.Get
	}
	saved, err := get(ctx, recordstore.SecretName(identity.UID))
	if err != nil {
		return s, err
	}
	d := collector.Dossier{Waker: r.wakes.For(client.ObjectKeyFromObject(s.exchange))}
	d.Facts.Record = record.Record{Resource: identity, DeploymentID: deploymentID}
	if saved != nil {
		d = d.WithRecord(saved)
	}

	settingsName := types.NamespacedName{Namespace: r.Namespace, Name: settings.SecretName}
	if s.Dossier, err = r.Read(ctx, d.WithExchange(s.exchange), collector.Reading{Fresh: fresh, Track: []types.NamespacedName{settingsName}}); err != nil {
		return s, err
	}
	s.service, err = r.readService(ctx, d.Waker, settingsName)
	return s, err
}

func (r *reconciler) readService(ctx context.Context, waker wake.Waker, settingsName types.NamespacedName) (service, error) {
	const install = "the exchange service is not installed, so no job can get a token; ask the cluster's administrator to apply its folder, as docs/exchange.md says"
	secret, err := r.Secrets.Get(ctx, settingsName)
	if secret == nil {
		return service{notInstalled: problem.New(problem.NotServed, install)}, err
	}
	var s service
	if s.Settings, err = settings.Parse(secret.Data[settings.FileName]); err != nil {
		// The service's pods go on with their last settings, since new ones cannot start.
		s.notRunning = problem.New(problem.NotServed, "the exchange service cannot start: %v", err)
	}

	name, deployment := types.NamespacedName{Namespace: r.ExchangeNamespace, Name: settings.DeploymentName}, &appsv1.Deployment{}
	r.deployments.Track(waker, name)
	switch err := r.API.Get(ctx, name, deployment); {
	case kerrors.IsNotFound(err):
		s.notInstalled = problem.New(problem.NotServed, install)
	case err != nil:
		// This is no error, which would keep the permit from being withdrawn and the tokens from being revoked.
		s.unreadable = fmt.Errorf("cannot get the Deployment of the exchange service: %w", err)
		s.notRunning = conditions.Explain(s.unreadable)
	case deployment.Status.AvailableReplicas == 0 && s.notRunning == nil:
		s.notRunning = problem.New(problem.NotServed, "the exchange service has no pod that is ready; see Deployment %s", name)
	}
	return s, nil
}
