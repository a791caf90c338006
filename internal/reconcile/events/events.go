// Package events records Kubernetes events, and logs each one.
//
// If the database role may not write Coder's audit log, an event and its log line are the
// only trace of a mint or a revocation. By default client-go merges events that differ only in
// their message, and drops events after a burst. This package sets it up to do
// neither to events with different messages.
package events

import (
	"context"
	"errors"
	"fmt"
	"hash/crc32"
	"strings"
	"sync/atomic"
	"time"
	"unicode/utf8"

	"github.com/crossplane/crossplane-runtime/v2/pkg/logging"
	corev1 "k8s.io/api/core/v1"
	kerrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	kruntime "k8s.io/apimachinery/pkg/runtime"
	"k8s.io/apimachinery/pkg/util/wait"
	typedcorev1 "k8s.io/client-go/kubernetes/typed/core/v1"
	"k8s.io/client-go/rest"
	"k8s.io/client-go/tools/record"
)

const (
	// A broadcaster writes one event at a time, and drops events when its queue
	// is full. In a burst of thousands of mints a single one would fall behind.
	broadcasters = 4
	// The correlator remembers this many recent events, to count their repeats.
	rememberedEvents = 256
	// flushTimeout is how long a shutdown waits for the queued events.
	flushTimeout = 2 * time.Second
)

// A Recorder writes events in the background.
type Recorder struct {
	log       logging.Logger
	recorders []record.EventRecorder
	// queued counts the events that have not reached the API server yet.
	queued atomic.Int64
}

// NewRecorder returns a Recorder that runs until the process ends.
func NewRecorder(sink record.EventSink, scheme *kruntime.Scheme, log logging.Logger) *Recorder {
	r := &Recorder{log: log}
	for range broadcasters {
		broadcaster := record.NewBroadcaster(record.WithCorrelatorOptions(record.CorrelatorOptions{
			LRUCacheSize: rememberedEvents,
			SpamKeyFunc:  identity,
			KeyFunc:      func(e *corev1.Event) (string, string) { return identity(e), e.Message },
		}))
		broadcaster.StartRecordingToSink(countingSink{EventSink: sink, queued: &r.queued})
		r.recorders = append(r.recorders, broadcaster.NewRecorder(scheme, corev1.EventSource{Component: "provider-coder"}))
	}
	return r
}

// NewSink returns the sink that writes events to the API server.
func NewSink(cfg *rest.Config) (record.EventSink, error) {
	core, err := typedcorev1.NewForConfig(cfg)
	if err != nil {
		return nil, fmt.Errorf("cannot make a client for events: %w", err)
	}
	return &typedcorev1.EventSinkImpl{Interface: core.Events(metav1.NamespaceAll)}, nil
}

// identity is equal only for repeats of one event.
func identity(e *corev1.Event) string {
	return strings.Join([]string{string(e.InvolvedObject.UID), e.Reason, e.Message}, "\x00")
}

// Event logs an event and queues it. eventType is "Normal" or "Warning".
func (r *Recorder) Event(about *corev1.ObjectReference, eventType, reason, message string) {
	r.log.Info(message, "reason", reason, "namespace", about.Namespace, "name", about.Name)

	// An object always gets the same broadcaster, which keeps its events in order.
	shard := crc32.ChecksumIEEE([]byte(about.UID)) % broadcasters
	r.queued.Add(1)
	r.recorders[shard].Event(about, eventType, reason, capitalized(message))
}

func capitalized(message string) string {
	_, size := utf8.DecodeRuneInString(message)
	return strings.ToUpper(message[:size]) + message[size:]
}

// Flush waits until the queued events have been sent, or for flushTimeout.
// client-go's own Shutdown discards them.
func (r *Recorder) Flush() {
	// On a timeout the events are lost, and their log lines remain.
	_ = wait.PollUntilContextTimeout(context.Background(), 10*time.Millisecond, flushTimeout, true, func(context.Context) (bool, error) {
		return r.queued.Load() <= 0, nil
	})
}

// A countingSink counts down the queued events as they are sent.
type countingSink struct {
	record.EventSink

	queued *atomic.Int64
}

func (s countingSink) Create(e *corev1.Event) (*corev1.Event, error) {
	stored, err := s.EventSink.Create(e)
	s.countDown(err)
	return stored, err
}

func (s countingSink) Patch(e *corev1.Event, patch []byte) (*corev1.Event, error) {
	stored, err := s.EventSink.Patch(e, patch)
	// If the earlier event has expired, client-go goes on to call Create.
	if !kerrors.IsNotFound(err) {
		s.countDown(err)
	}
	return stored, err
}

// countDown counts an attempt if it was the event's last. client-go tries again
// unless the API server has answered.
func (s countingSink) countDown(err error) {
	if _, refused := errors.AsType[*kerrors.StatusError](err); err == nil || refused {
		s.queued.Add(-1)
	}
}
