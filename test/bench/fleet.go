package main

import (
	"context"
	"errors"
	"fmt"
	"sync"
	"sync/atomic"
	"time"

	xpv2 "github.com/crossplane/crossplane/apis/v2/core/v2"
	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/types"
	"k8s.io/apimachinery/pkg/watch"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"github.com/crossplane-contrib/provider-coder/apis/coder/v1alpha1"
	coderdb "github.com/crossplane-contrib/provider-coder/internal/clients/coder"
	"github.com/crossplane-contrib/provider-coder/test/harness"
)

// readiness learns from one watch when each OperatorToken first becomes ready.
type readiness struct {
	mu      sync.Mutex
	reached map[types.NamespacedName]chan struct{}
	changes atomic.Int64
}

func (r *readiness) of(name types.NamespacedName) chan struct{} {
	r.mu.Lock()
	defer r.mu.Unlock()
	if r.reached[name] == nil {
		r.reached[name] = make(chan struct{})
	}
	return r.reached[name]
}

func (r *readiness) see(_ watch.EventType, o client.Object) {
	r.changes.Add(1)
	if t, ok := o.(*v1alpha1.OperatorToken); ok && t.GetCondition(xpv2.TypeReady).Status == corev1.ConditionTrue {
		select {
		case <-r.of(client.ObjectKeyFromObject(t)):
		default:
			close(r.of(client.ObjectKeyFromObject(t)))
		}
	}
}

// A fleet is a namespace of tokens in one database.
type fleet struct {
	*harness.World

	b  *bench
	db *harness.Database
}

// newFleet returns a fleet whose config is ready. url may return another than the superuser's.
func (b *bench) newFleet(url func(*harness.Database) string) *fleet {
	w := harness.New(b)
	f := &fleet{World: w, b: b, db: w.Database()}
	w.PointAt(url(f.db))
	pc := w.Config()
	w.Eventually("the config is ready", func() error {
		return errors.Join(harness.Refresh(w, pc), harness.HasReason(pc.Status.GetCondition(xpv2.TypeReady), xpv2.ReasonAvailable))
	})
	return f
}

func asSuperuser(db *harness.Database) string { return db.URL }

func tokenName(i int) string { return fmt.Sprintf("token-%05d", i) }

func (f *fleet) apply(i int) error {
	f.Token(tokenName(i))
	return nil
}

func (f *fleet) await(i int) error {
	select {
	case <-f.b.ready.of(types.NamespacedName{Namespace: f.Namespace, Name: tokenName(i)}):
		return nil
	case <-time.After(20 * time.Minute):
		return fmt.Errorf("%s is not ready", tokenName(i))
	}
}

// burst applies n tokens, and returns the time until all are ready.
func (f *fleet) burst(n int) time.Duration {
	return f.b.each(n, f.apply) + f.b.each(n, f.await)
}

func (f *fleet) openSessions() int {
	return harness.Value[int](f.db, `SELECT count(*) FROM pg_stat_activity WHERE datname = current_database() AND application_name = $1`, coderdb.ApplicationName)
}

// sessions samples the provider's sessions in the database until it is called
// back, and returns the most that it saw.
func (f *fleet) sessions() (most func() int) {
	ctx, stop := context.WithCancel(f.Context())
	result := make(chan int)
	go func() {
		seen := 0
		for tick := time.Tick(100 * time.Millisecond); ctx.Err() == nil; <-tick {
			seen = max(seen, f.openSessions())
		}
		result <- seen
	}()
	return func() int {
		stop()
		return <-result
	}
}
