package consumer

import (
	"cmp"
	"context"
	"encoding/json"
	"fmt"
	"strings"
	"time"

	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	kruntime "k8s.io/apimachinery/pkg/runtime"
	"k8s.io/apimachinery/pkg/runtime/schema"
	"k8s.io/apimachinery/pkg/types"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"github.com/crossplane-contrib/provider-coder/internal/problem"
)

const rolloutKind = "Rollout"

var argoGroupVersion = schema.GroupVersion{Group: "argoproj.io", Version: "v1alpha1"}

// anyRolloutsPods selects the pods of every Rollout. It stands in for the selector of one
// that takes its selector from a workloadRef. Its own pods are then told by their owners.
var anyRolloutsPods = &metav1.LabelSelector{MatchExpressions: []metav1.LabelSelectorRequirement{
	{Key: "rollouts-pod-template-hash", Operator: metav1.LabelSelectorOpExists},
}}

// An argoRollout is a Rollout of Argo Rollouts.
//
// A change of its template would start its canary steps, which may wait for a person, and
// with a workloadRef it has no template. So it is restarted through spec.restartAt, on which
// its controller replaces every pod that was created earlier. The mark goes on the Rollout
// itself, as "<mark>@<that time>".
type argoRollout struct {
	// asWorkload has the stored Rollout, and finds its pods.
	asWorkload workload
	rolloutFields
}

// rolloutFields are what a consumer reads of a Rollout, and what it patches.
type rolloutFields struct {
	Metadata struct {
		Annotations map[string]string `json:"annotations,omitempty"`
	} `json:"metadata"`
	Spec struct {
		Selector  *metav1.LabelSelector `json:"selector,omitempty"`
		RestartAt metav1.Time           `json:"restartAt"`
	} `json:"spec"`
}

func getArgoRollout(ctx context.Context, api client.Reader, name types.NamespacedName) (*argoRollout, error) {
	stored := &unstructured.Unstructured{}
	stored.SetGroupVersionKind(argoGroupVersion.WithKind(rolloutKind))
	if err := api.Get(ctx, name, stored); err != nil {
		return nil, fmt.Errorf("cannot get the workload: %w", err)
	}
	r := &argoRollout{}
	if err := kruntime.DefaultUnstructuredConverter.FromUnstructured(stored.Object, &r.rolloutFields); err != nil {
		return nil, problem.New(problem.InvalidSpec, "cannot read Rollout %q: %v", name.Name, err)
	}
	r.asWorkload = workload{kind: rolloutKind, object: stored, selector: cmp.Or(r.Spec.Selector, anyRolloutsPods), stallsOnUnreadyPods: true}
	return r, nil
}

// markedAt returns the time from which new pods have the token, or zero if there is no such mark.
func (r *argoRollout) markedAt(m mark) time.Time {
	written, text, _ := strings.Cut(r.Metadata.Annotations[m.annotation], "@")
	at, err := time.Parse(time.RFC3339, text)
	if !m.isMetBy(written) || err != nil {
		return time.Time{}
	}
	return at
}

func (r *argoRollout) hasMark(m mark) bool {
	at := r.markedAt(m)
	return !at.IsZero() && !r.Spec.RestartAt.Time.Before(at)
}

func (r *argoRollout) restart(ctx context.Context, api client.Writer, m mark) error {
	// If only restartAt was undone, the pods that have been replaced since can stay. A pod's
	// creation has whole seconds only.
	at := cmp.Or(r.markedAt(m), time.Now().Add(time.Second).Truncate(time.Second))

	var change rolloutFields
	change.Metadata.Annotations = map[string]string{m.annotation: m.value() + "@" + at.UTC().Format(time.RFC3339)}
	change.Spec.RestartAt = metav1.NewTime(at)
	patch, err := json.Marshal(change)
	if err == nil {
		err = api.Patch(ctx, r.asWorkload.object, client.RawPatch(types.MergePatchType, patch))
	}
	if err != nil {
		return fmt.Errorf("cannot patch the workload: %w", err)
	}
	return nil
}

func (r *argoRollout) unfinished(ctx context.Context, api client.Reader, m mark) (remainder, error) {
	at := r.markedAt(m)
	if time.Now().Before(at) {
		return remainder{waitingFor: justTold}, nil
	}
	return r.asWorkload.olderPods(ctx, api, func(pod *corev1.Pod) bool { return pod.CreationTimestamp.Time.Before(at) })
}
