package events

import (
	"fmt"
	"sync"
	"testing"

	"github.com/crossplane/crossplane-runtime/v2/pkg/logging"
	gocmp "github.com/google/go-cmp/cmp"
	corev1 "k8s.io/api/core/v1"
	kruntime "k8s.io/apimachinery/pkg/runtime"
	"k8s.io/client-go/tools/record"
)

// A memorySink keeps the message and the count of each event, by the event's name.
type memorySink struct {
	record.EventSink

	mu     sync.Mutex
	stored map[string]corev1.Event
}

func (s *memorySink) Create(e *corev1.Event) (*corev1.Event, error) {
	s.mu.Lock()
	defer s.mu.Unlock()
	s.stored[e.Name] = *e
	return e, nil
}

func (s *memorySink) Patch(e *corev1.Event, _ []byte) (*corev1.Event, error) { return s.Create(e) }

func TestEventsWithDifferentMessagesAreNeitherMergedNorDropped(t *testing.T) {
	sink := &memorySink{stored: map[string]corev1.Event{}}
	r := NewRecorder(sink, kruntime.NewScheme(), logging.NewNopLogger())
	about := &corev1.ObjectReference{Namespace: "team", Name: "token", UID: "uid"}

	// client-go's defaults merge from the 10th event on, and drop from the 26th.
	want := map[string]int32{"It failed": 2}
	for i := range 100 {
		r.Event(about, corev1.EventTypeNormal, "Minted", fmt.Sprint("minted token ", i))
		want[fmt.Sprint("Minted token ", i)] = 1
	}
	r.Event(about, corev1.EventTypeWarning, "Unreachable", "it failed")
	r.Event(about, corev1.EventTypeWarning, "Unreachable", "it failed")
	r.Flush()

	sink.mu.Lock()
	defer sink.mu.Unlock()
	got := map[string]int32{}
	for _, e := range sink.stored {
		got[e.Message] = e.Count
	}
	if diff := gocmp.Diff(want, got); diff != "" {
		t.Errorf("counts by message: -want +got:\n%s", diff)
	}
}

// A warning repeats a stored condition, whose message anyone who may write status can empty.
func TestAnyMessageCanBeCapitalized(t *testing.T) {
	for message, want := range map[string]string{"": "", "it failed": "It failed", "échec": "Échec"} {
		if got := capitalized(message); got != want {
			t.Errorf("%q: got %q, want %q", message, got, want)
		}
	}
}
