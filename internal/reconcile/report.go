package reconcile

import (
	"slices"
	"sync"

	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/runtime/schema"
	"k8s.io/apimachinery/pkg/types"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"github.com/crossplane-contrib/provider-coder/internal/metrics"
	"github.com/crossplane-contrib/provider-coder/internal/problem"
)

// A reporter gives each problem of one controller's resources one warning event with its
// log line, and a metric for as long as the problem lasts.
type reporter struct {
	kind          schema.GroupVersionKind
	storedProblem func(client.Object) *problem.Problem
	events        EventRecorder
	metrics       *metrics.Metrics

	mu     sync.Mutex
	warned map[Request]warnings
}

// warnings are the reasons that a resource has been warned of since it was last healthy.
type warnings struct {
	uid     types.UID
	reasons []problem.Reason
}

// report announces the problem in the stored status, and the reconcile's failure. A new
// status wakes its resource, so the next reconcile announces what this one has stored.
func (r *reporter) report(req Request, seen client.Object, failure *problem.Problem, wasRewritten bool) {
	var stored *problem.Problem
	if r.storedProblem != nil {
		stored = r.storedProblem(seen)
	}
	problems := slices.DeleteFunc([]*problem.Problem{stored, failure}, func(p *problem.Problem) bool { return p == nil || seen.GetUID() == "" })

	var why problem.Reason
	if len(problems) > 0 {
		why = problems[0].Reason
	}
	r.metrics.SetUnhealthy(metrics.Resource{Kind: r.kind.Kind, NamespacedName: req.NamespacedName}, string(why))

	if len(problems) == 0 && wasRewritten {
		// Crossplane can put back an earlier, healthy status. If the reconcile has just corrected
		// that, the problem has not ended, and is not to be announced again.
		return
	}

	about := &corev1.ObjectReference{APIVersion: r.kind.GroupVersion().String(), Kind: r.kind.Kind, Namespace: req.Namespace, Name: req.Name, UID: seen.GetUID()}
	for _, p := range r.takeNew(req, seen.GetUID(), problems) {
		r.events.Event(about, corev1.EventTypeWarning, string(p.Reason), p.Message)
	}
}

// takeNew returns the problems that the resource has not been warned of, and notes them.
func (r *reporter) takeNew(req Request, uid types.UID, problems []*problem.Problem) []*problem.Problem {
	r.mu.Lock()
	defer r.mu.Unlock()
	warned := r.warned[req]
	delete(r.warned, req)
	if warned.uid != uid {
		warned = warnings{uid: uid}
	}

	var isNew []*problem.Problem
	for _, p := range problems {
		if !p.Has(warned.reasons...) {
			warned.reasons = append(warned.reasons, p.Reason)
			isNew = append(isNew, p)
		}
		r.warned[req] = warned
	}
	return isNew
}
