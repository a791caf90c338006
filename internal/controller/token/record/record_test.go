package record

import (
	"bytes"
	"encoding/json"
	"os"
	"testing"

	gocmp "github.com/google/go-cmp/cmp"

	"github.com/crossplane-contrib/provider-coder/internal/coder"
)

// Each file in testdata has every field of a format that has been stored. None
// may ever be edited: a new format gets a new file.
func TestAStoredRecordOpensWhole(t *testing.T) {
	data, err := os.ReadFile("testdata/v1.json")
	if err != nil {
		t.Fatal(err)
	}
	r, err := Decode(data)
	if err != nil {
		t.Fatal(err)
	}
	var want bytes.Buffer
	if err := json.Compact(&want, data); err != nil {
		t.Fatal(err)
	}
	if diff := gocmp.Diff(want.String(), string(Encode(r))); diff != "" {
		t.Errorf("-stored, +written again:\n%s", diff)
	}
	// A token finds its endpoints by their addresses, so those are part of the format.
	if got := r.Endpoints[0].Address(); got != r.Tokens[0].Addresses[0] {
		t.Errorf("the endpoint's address is %q, and the token is at %q", got, r.Tokens[0].Addresses[0])
	}
}

func TestOwns(t *testing.T) {
	r := Record{Resource: Resource{UID: "uid"}, Tokens: []Token{{ID: "adopted", Hash: "proved", Adopted: true}, {ID: "minted", Hash: "hash"}}}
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
