package harness

import (
	"context"
	"errors"
	"sync"
	"time"

	xpv2 "github.com/crossplane/crossplane/apis/v2/core/v2"
	"golang.org/x/sync/errgroup"
	appsv1 "k8s.io/api/apps/v1"
	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/client-go/util/retry"
	"sigs.k8s.io/controller-runtime/pkg/client"
	"sigs.k8s.io/controller-runtime/pkg/controller/controllerutil"

	"github.com/crossplane-contrib/provider-coder/apis/coder/v1alpha1"
)

// These stand in for the workloads and operators that use a token.

// Hold holds a token as another operator would, until release is called or the test ends.
func (w *World) Hold(operatorToken, token string) (release func()) {
	w.Helper()
	secret := w.TokenSecret(operatorToken, token)
	change := func(do func(client.Object, string) bool) {
		w.Must(client.IgnoreNotFound(retry.RetryOnConflict(retry.DefaultRetry, func() error {
			if err := Refresh(w, secret); err != nil {
				return err
			}
			do(secret, v1alpha1.HoldPrefix+"test")
			return Kube().Update(w.Context(), secret)
		})))
	}
	change(controllerutil.AddFinalizer)
	release = sync.OnceFunc(func() { change(controllerutil.RemoveFinalizer) })
	w.Cleanup(release)
	return release
}

// KeepCalling calls a function again and again until stop is called. stop fails the
// test if any call failed, and returns how many calls there were.
func (w *World) KeepCalling(call func() error) (stop func() int) {
	ctx, cancel := context.WithCancel(w.Context())
	var calls int
	var group errgroup.Group
	group.Go(func() error {
		for tick := time.Tick(50 * time.Millisecond); ctx.Err() == nil; <-tick {
			if err := call(); err != nil {
				return err
			}
			calls++
		}
		return nil
	})
	w.Cleanup(cancel)
	return func() int {
		w.Helper()
		cancel()
		w.Must(group.Wait())
		return calls
	}
}

// ReadToken returns the token in a Secret. Unlike Published, any goroutine may call it.
func (w *World) ReadToken(name string) (string, error) {
	secret := &corev1.Secret{ObjectMeta: w.Meta(name)}
	err := Refresh(w, secret)
	return string(secret.Data[v1alpha1.KeyToken]), err
}

// PodTemplate returns the selector and the template of a workload. The sandbox runs
// nothing in its pods.
func PodTemplate(name string) (*metav1.LabelSelector, corev1.PodTemplateSpec) {
	app := map[string]string{"app": name}
	return &metav1.LabelSelector{MatchLabels: app}, corev1.PodTemplateSpec{
		ObjectMeta: metav1.ObjectMeta{Labels: app},
		Spec:       corev1.PodSpec{TerminationGracePeriodSeconds: new(int64(1)), Containers: []corev1.Container{{Name: "app", Image: "app"}}},
	}
}

// Deployment creates a Deployment with one pod.
func (w *World) Deployment(name string) *appsv1.Deployment {
	w.Helper()
	d := &appsv1.Deployment{ObjectMeta: w.Meta(name)}
	d.Spec.Selector, d.Spec.Template = PodTemplate(name)
	w.Create(d)
	return d
}

// AwaitApplied waits until a consumer's workload has rolled to a token.
func (w *World) AwaitApplied(c *v1alpha1.TokenConsumer, token string) {
	w.Helper()
	w.Eventually(c.Name+" has rolled", func() error {
		return errors.Join(Refresh(w, c), HasReason(c.Status.GetCondition(xpv2.TypeReady), xpv2.ReasonAvailable),
			Equal("appliedTokenID", c.Status.AppliedTokenID, ID(token)))
	})
}
