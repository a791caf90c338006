package record

import (
	"bytes"
	"encoding/json"
	"errors"
	"os"
	"testing"

	gocmp "github.com/google/go-cmp/cmp"

	"github.com/crossplane-contrib/provider-coder/internal/coder"
)

// Each file in testdata has every field of a format that has been stored. None
// may ever be edited: a new format gets a new file.
func stored(t *testing.T, name string) (compact string, r Record) {
	t.Helper()
	data, readErr := os.ReadFile("testdata/" + name)
	r, decodeErr := Decode(data)
	var out bytes.Buffer
	if err := errors.Join(readErr, decodeErr, json.Compact(&out, data)); err != nil {
		t.Fatal(err)
	}
	return out.String(), r
}

func TestAStoredRecordOpensWhole(t *testing.T) {
	want, r := stored(t, "v2.json")
	if diff := gocmp.Diff(want, string(Encode(r))); diff != "" {
		t.Errorf("-stored, +written again:\n%s", diff)
	}
	// A token finds its endpoints by their addresses, so those are part of the format.
	if got := r.Endpoints[0].Address(); got != r.Tokens[0].Addresses[0] {
		t.Errorf("the endpoint's address is %q, and the token is at %q", got, r.Tokens[0].Addresses[0])
	}
}

func TestFormat1IsMigrated(t *testing.T) {
	_, got := stored(t, "v1.json")
	_, want := stored(t, "v2.json")
	want.User = coder.User{}
	want.Tokens[0].User.Regular = false
	want.Endpoints[0].Source = coder.ConnectionSource{}
	want.Endpoints[0].Connection.NoClearPassword, want.Endpoints[0].Connection.SearchNamespace = false, ""
	want.Tokens[0].Grantors = []string{"default"}
	if diff := gocmp.Diff(string(Encode(want)), string(Encode(got))); diff != "" {
		t.Errorf("-want, +got:\n%s", diff)
	}
}

func TestAMigratedTokenGetsOnlyTheGrantorsOfItsAddresses(t *testing.T) {
	r, err := Decode([]byte(`{"version": 1,
		"places": [
			{"connection": {"hosts": [{"name": "a", "port": 1}]}, "grantor": "first"},
			{"connection": {"hosts": [{"name": "b", "port": 1}]}, "grantor": "second"},
			{"connection": {"hosts": [{"name": "c", "port": 1}]}}],
		"tokens": [{"at": ["a:1/", "b:1/"]}, {"at": ["b:1/", "c:1/"]}, {"at": ["c:1/"]}]}`))
	if err != nil {
		t.Fatal(err)
	}
	got := convert(r.Tokens, func(t TokenEntry) []string { return t.Grantors })
	if diff := gocmp.Diff([][]string{{"first", "second"}, {"second"}, nil}, got); diff != "" {
		t.Errorf("-want, +got:\n%s", diff)
	}
}

func TestOwns(t *testing.T) {
	r := Record{Resource: Resource{UID: "uid"}, Tokens: []TokenEntry{{ID: "adopted", Hash: "proved", Adopted: true}, {ID: "minted", Hash: "hash"}}}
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
