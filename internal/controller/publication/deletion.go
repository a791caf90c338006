package publication

import (
	"context"
	"fmt"

	"github.com/crossplane/crossplane-runtime/v2/pkg/meta"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"sigs.k8s.io/controller-runtime/pkg/client"
	"sigs.k8s.io/controller-runtime/pkg/controller/controllerutil"

	"github.com/crossplane-contrib/provider-coder/apis/coder/v1alpha1"
	"github.com/crossplane-contrib/provider-coder/internal/secrets/publish"
)

// The garbage collector deletes a publication's Secrets. One that also has keys of someone else's must
// stay, and the token in it would then be held for ever. So such a publication gets a finalizer.
const finalizer = "coder.crossplane.io/leave-shared-secret"

// addFinalizer must come before the write that takes the owner reference from a shared Secret.
func (r *reconciler) addFinalizer(ctx context.Context, f facts) error {
	if p := f.publication; len(f.secrets.Shared()) > 0 && !meta.WasDeleted(p) && controllerutil.AddFinalizer(p, finalizer) {
		if err := r.API.Update(ctx, p); err != nil {
			return fmt.Errorf("cannot add the finalizer: %w", err)
		}
	}
	return nil
}

// isEnding reports whether a publication's Secrets are to go now.
//
// Someone's finalizer can keep a deleted publication, and with it the Secret, for a long
// time. The Secret follows the token until the garbage collector turns to it.
func isEnding(p *v1alpha1.TokenPublication) bool {
	isBeingCollected := meta.FinalizerExists(p, metav1.FinalizerDeleteDependents) || meta.FinalizerExists(p, metav1.FinalizerOrphanDependents)
	return meta.WasDeleted(p) && (isBeingCollected || len(p.Finalizers) == 1 && p.Finalizers[0] == finalizer)
}

// finalize withdraws the token from the shared Secrets of a publication that ends. p may be nil.
func (r *reconciler) finalize(ctx context.Context, writer publish.Writer, p *v1alpha1.TokenPublication) error {
	if p == nil || !isEnding(p) || !controllerutil.RemoveFinalizer(p, finalizer) {
		return nil
	}
	owned, err := gatherer{cache: r.Cache, fresh: r.API}.readSecrets(ctx, p)
	if err == nil {
		err = writer.LeaveShared(ctx, owned)
	}
	if err != nil {
		return err
	}
	if err := r.API.Update(ctx, p); client.IgnoreNotFound(err) != nil {
		return fmt.Errorf("cannot remove the finalizer: %w", err)
	}
	return nil
}
