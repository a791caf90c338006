package kube

import (
	"context"
	"strings"
	"time"

	"github.com/crossplane/crossplane-runtime/v2/pkg/logging"
	corev1 "k8s.io/api/core/v1"
	kerrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/util/wait"
	"k8s.io/client-go/util/retry"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"github.com/crossplane-contrib/provider-coder/internal/names"
)

const (
	eventBacklog = 4096
	eventWriters = 2
	eventTimeout = 5 * time.Second
)

// Events writes events in the background. client-go's recorder merges similar
// events and drops them after a burst, but each of ours is the only trace of a
// mint or a revocation, since those go past Coder's audit log.
type Events struct {
	client  client.Writer
	log     logging.Logger
	backlog chan *corev1.Event
}

// NewEvents returns Events that a manager must start.
func NewEvents(c client.Writer, log logging.Logger) *Events {
	return &Events{client: c, log: log, backlog: make(chan *corev1.Event, eventBacklog)}
}

// An Event is something that happened to an object.
type Event struct {
	Warning         bool
	Reason, Message string
	// Occasion tells this event from an earlier one with the same words. Events
	// that agree in it too are stored once.
	Occasion string
}

// Record logs an event and queues it.
func (e *Events) Record(about corev1.ObjectReference, ev Event) {
	e.log.Info(ev.Message, "reason", ev.Reason, "namespace", about.Namespace, "name", about.Name)
	now := metav1.Now()
	event := &corev1.Event{
		ObjectMeta: metav1.ObjectMeta{
			Namespace: about.Namespace,
			Name:      names.Suffixed(about.Name, names.MaxObject, string(about.UID), ev.Reason, ev.Message, ev.Occasion),
		},
		InvolvedObject: about, Type: corev1.EventTypeNormal, Reason: ev.Reason, Message: strings.ToUpper(ev.Message[:1]) + ev.Message[1:],
		Source: corev1.EventSource{Component: "provider-coder"}, Count: 1, FirstTimestamp: now, LastTimestamp: now,
	}
	if ev.Warning {
		event.Type = corev1.EventTypeWarning
	}
	select {
	case e.backlog <- event:
	default:
		e.log.Info("Cannot queue an event: too many are waiting", "reason", ev.Reason)
	}
}

// Start writes events until ctx ends, and then those that still wait.
func (e *Events) Start(ctx context.Context) error {
	var writers wait.Group
	for range eventWriters {
		writers.Start(func() {
			for {
				select {
				case event := <-e.backlog:
					e.write(context.WithoutCancel(ctx), event)
				case <-ctx.Done():
					if len(e.backlog) == 0 {
						return
					}
				}
			}
		})
	}
	writers.Wait()
	return nil
}

func (e *Events) write(ctx context.Context, event *corev1.Event) {
	ctx, cancel := context.WithTimeout(ctx, eventTimeout)
	defer cancel()
	// A namespace that is being deleted forbids new events.
	final := func(err error) bool {
		return kerrors.IsAlreadyExists(err) || kerrors.IsForbidden(err) || kerrors.IsNotFound(err)
	}
	err := retry.OnError(retry.DefaultBackoff, func(err error) bool { return !final(err) }, func() error { return e.client.Create(ctx, event) })
	if err != nil && !kerrors.IsAlreadyExists(err) {
		e.log.Debug("Cannot write an event", "reason", event.Reason, "error", err)
	}
}
