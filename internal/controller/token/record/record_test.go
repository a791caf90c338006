package record

import (
	"bytes"
	"encoding/json"
	"os"
	"strings"
	"testing"

	gocmp "github.com/google/go-cmp/cmp"
	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/crossplane-contrib/provider-coder/apis/coder/v1alpha1"
	"github.com/crossplane-contrib/provider-coder/internal/clients/coder"
)

const storedName = "coder-revocation-0b8f6f0e-6f3c-4c56-9a51-0d6f1a1d7c11"

func stored(data []byte) *corev1.Secret {
	return &corev1.Secret{ObjectMeta: metav1.ObjectMeta{Name: storedName}, Data: map[string][]byte{"record.json": data}}
}

// Each file in testdata has every field of a format that has been stored. None
// may ever be edited: a new format gets a new file.
func TestAStoredRecordOpensWhole(t *testing.T) {
	data, err := os.ReadFile("testdata/v1.json")
	if err != nil {
		t.Fatal(err)
	}
	r, unreadable := Read(stored(data))
	if unreadable != nil {
		t.Fatal(unreadable)
	}
	var want bytes.Buffer
	if err := json.Compact(&want, data); err != nil {
		t.Fatal(err)
	}
	again := r.Secret("")
	if diff := gocmp.Diff([]string{storedName, want.String()}, []string{again.Name, string(again.Data[dataKey])}); diff != "" {
		t.Errorf("-stored, +written again:\n%s", diff)
	}
	// A token finds its places by their addresses, so those are part of the format.
	if got := r.Places[0].Connection.Address(); got != r.Tokens[0].At[0] {
		t.Errorf("the place's address is %q, and the token is at %q", got, r.Tokens[0].At[0])
	}
}

func TestAnUnreadableRecordSaysWhy(t *testing.T) {
	for data, want := range map[string]string{
		`{"version": 2, "tokens": "another shape"}`: "has format 2",
		`{"version": 1, "uid": "another"}`:          "is damaged",
		`{"password": hunter2}`:                     "is damaged",
		``:                                          "is damaged",
	} {
		_, unreadable := Read(stored([]byte(data)))
		if !unreadable.Has(v1alpha1.ReasonRecordUnreadable) || !strings.Contains(unreadable.Message, want) || strings.Contains(unreadable.Message, "hunter2") {
			t.Errorf("Read(%q) = %v, want a problem that says %q", data, unreadable, want)
		}
	}
}

func TestOwns(t *testing.T) {
	r := Record{UID: "uid", Tokens: []Token{{ID: "adopted", Hash: "proved", Adopted: true}, {ID: "minted", Hash: "hash"}}}
	for name, tc := range map[string]struct {
		row  coder.Row
		want bool
	}{
		"ByName":           {coder.Row{ID: "any", Name: "crossplane-uid-any"}, true},
		"LongerUID":        {coder.Row{ID: "any", Name: "crossplane-uid-2-any"}, false},
		"NameOfAnotherRow": {coder.Row{ID: "other", Name: "crossplane-uid-any"}, false},
		"Adopted":          {coder.Row{ID: "adopted", Hash: "proved"}, true},
		"AdoptedIDOnly":    {coder.Row{ID: "adopted", Hash: "another"}, false},
		"MintedIDOnly":     {coder.Row{ID: "minted", Hash: "hash"}, false},
	} {
		if got := r.Owns(tc.row); got != tc.want {
			t.Errorf("%s: Owns() = %t", name, got)
		}
	}
}
