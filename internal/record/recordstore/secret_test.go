package recordstore

import (
	"strings"
	"testing"

	gocmp "github.com/google/go-cmp/cmp"
	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/crossplane-contrib/provider-coder/internal/problem"
	"github.com/crossplane-contrib/provider-coder/internal/record"
)

func TestARecordIsStoredUnderItsReleasedNames(t *testing.T) {
	r := record.Record{Resource: record.Resource{Namespace: "team", Name: "operator", UID: "uid"}}
	want := &corev1.Secret{
		ObjectMeta: metav1.ObjectMeta{
			Namespace:   "provider",
			Name:        "coder-revocation-uid",
			Labels:      map[string]string{"coder.crossplane.io/role": "record"},
			Annotations: map[string]string{"coder.crossplane.io/owner": "OperatorToken/team/operator"},
		},
		Data: map[string][]byte{"record.json": record.Encode(r)},
	}
	if diff := gocmp.Diff(want, ToSecret("provider", r)); diff != "" {
		t.Errorf("-want +got:\n%s", diff)
	}
}

func TestAnUnreadableRecordSaysWhy(t *testing.T) {
	for data, want := range map[string]string{
		`{"version": 99, "tokens": "another shape"}`:     "has format 99",
		`{"version": 1, "uid": "another"}`:               "is damaged",
		`{"version": 1, "uid": "uid", "places": [{}]}`:   "is damaged",
		`{"version": 1, "uid": "uid", "tokens": "text"}`: "is damaged",
		`{"password": hunter2}`:                          "is damaged",
		``:                                               "is damaged",
	} {
		_, err := FromSecret(&corev1.Secret{ObjectMeta: metav1.ObjectMeta{Name: SecretName("uid")}, Data: map[string][]byte{dataKey: []byte(data)}})
		if !problem.From(err).Has(problem.RecordUnreadable) || !strings.Contains(err.Error(), want) || strings.Contains(err.Error(), "hunter2") {
			t.Errorf("FromSecret(%q) = %v, want a problem that says %q", data, err, want)
		}
	}
}
