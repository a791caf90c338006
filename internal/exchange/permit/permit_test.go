package permit

import (
	"bytes"
	"errors"
	"fmt"
	"os"
	"strings"
	"testing"

	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
)

// A permit is made of types that the rest of the provider uses too. A renamed field would
// change what an earlier service reads, so the file pins every name.
func TestFormat1StaysAsItIs(t *testing.T) {
	pinned, err := os.ReadFile("testdata/format1.json")
	p, readErr := FromSecret(&corev1.Secret{Data: map[string][]byte{dataKey: pinned}})
	if got := p.ToSecret("exchange").Data[dataKey]; errors.Join(err, readErr) != nil || !bytes.Equal(got, bytes.TrimSpace(pinned)) {
		t.Errorf("got %s and %v, want %s", got, errors.Join(err, readErr), pinned)
	}
}

func TestASecretThatIsNoPermit(t *testing.T) {
	with := func(data string) *corev1.Secret {
		return &corev1.Secret{Data: map[string][]byte{dataKey: []byte(data)}}
	}
	deleted := Permit{Series: "first"}.ToSecret("exchange")
	deleted.DeletionTimestamp = new(metav1.Now())
	for secret, says := range map[*corev1.Secret]string{
		nil: "no permit", deleted: "no permit", with(`{"Password": "hunter2`): "damaged", with(`{"Format": 2, "Series": "first"}`): "has format 2",
	} {
		if _, err := FromSecret(secret); !strings.Contains(fmt.Sprint(err), says) || strings.Contains(fmt.Sprint(err), "hunter2") || SeriesIn(secret) != "" {
			t.Errorf("got %v and the series %q, want %q and none", err, SeriesIn(secret), says)
		}
	}
}
