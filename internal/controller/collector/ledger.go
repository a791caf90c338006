package collector

import (
	"context"
	"fmt"
	"slices"
	"time"

	corev1 "k8s.io/api/core/v1"
	"sigs.k8s.io/controller-runtime/pkg/client"
	"sigs.k8s.io/controller-runtime/pkg/event"
	"sigs.k8s.io/controller-runtime/pkg/predicate"

	"github.com/crossplane-contrib/provider-coder/internal/reconcile"
	"github.com/crossplane-contrib/provider-coder/internal/reconcile/wake"
	"github.com/crossplane-contrib/provider-coder/internal/record/recordstore"
)

// A ledgerKeeper keeps each page of the ledger within its bounds, and deletes it when nothing on it is needed.
type ledgerKeeper struct {
	*Collector
}

func (c *Collector) ledgerController() reconcile.Definition {
	return reconcile.Definition{
		Name:       "ledger",
		Kind:       &corev1.ConfigMap{},
		Reconciler: ledgerKeeper{Collector: c},
		Wakes:      &wake.Queue{},
		Watches:    []reconcile.Watch{reconcile.WatchItself(&corev1.ConfigMap{})},
		Indexes:    []reconcile.Index{{Kind: &corev1.ConfigMap{}, Name: recordstore.LedgerIndex, Values: recordstore.LedgerIndexValues}},
	}
}

func (k ledgerKeeper) Reconcile(ctx context.Context, req reconcile.Request) (reconcile.Result, error) {
	page := &corev1.ConfigMap{}
	if err := k.Cache.Get(ctx, req.NamespacedName, page); err != nil {
		return reconcile.Result{}, client.IgnoreNotFound(fmt.Errorf("cannot get a page of the ledger: %w", err))
	}
	tidied, err := k.Records.Tidy(ctx, page, time.Now())
	if err != nil || tidied.LastNeeded.IsZero() {
		return reconcile.Result{}, err
	}
	if tidied.Evicted > 0 {
		ref := &corev1.ObjectReference{APIVersion: "v1", Kind: "ConfigMap", Namespace: page.Namespace, Name: page.Name, UID: page.UID}
		k.Announce.warnOnce(ref, "LedgerFull", fmt.Sprintf(
			"the ledger of namespace %q forgets the revoked keys that expire first; if a restored dump brings one back, its config shows it and does not revoke it",
			recordstore.NamespaceOfPage(page)))
	}
	return reconcile.Result{RequeueAfter: time.Until(tidied.LastNeeded)}, nil
}

// UnlessOnlyOffboardingsChanged filters the changes of a page for the owners of the keys on it. An owner that cannot
// save its record offboards its user again in each reconcile, and would wake itself with the entry for that.
var UnlessOnlyOffboardingsChanged = []predicate.Predicate{predicate.Funcs{UpdateFunc: func(e event.UpdateEvent) bool {
	return recordstore.DifferBeyondOffboardings(e.ObjectOld, e.ObjectNew)
}}}

// WatchOffboardings wakes the resources of one kind whose user the ledger newly has as offboarded. They may now take it over.
// An offboarding that is tried again rewrites its entry, and that must wake nobody.
func (c *Collector) WatchOffboardings(kind string) reconcile.Watch {
	hasOtherUsers := predicate.Funcs{UpdateFunc: func(e event.UpdateEvent) bool {
		return !slices.Equal(recordstore.OffboardedUsersOn(e.ObjectOld), recordstore.OffboardedUsersOn(e.ObjectNew))
	}}
	requestsFor := func(ctx context.Context, page client.Object) (requests []reconcile.Request) {
		for _, user := range recordstore.OffboardedUsersOn(page) {
			askers, err := c.askersFor(ctx, user)
			if err != nil {
				c.Log.Info("Cannot find the resources that the ledger concerns", "error", err)
			}
			for _, a := range askers {
				if recordstore.KindOf(a.Resource) == kind {
					requests = append(requests, reconcile.RequestFor(a.Namespace, a.Name))
				}
			}
		}
		return requests
	}
	return reconcile.Watch{Kind: &corev1.ConfigMap{}, Requests: requestsFor, Predicates: []predicate.Predicate{hasOtherUsers}}
}
