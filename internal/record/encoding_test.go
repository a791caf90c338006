package record

import (
	"bytes"
	"encoding/json"
	"errors"
	"os"
	"reflect"
	"testing"
	"time"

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
	want, r := stored(t, "v3.json")
	if diff := gocmp.Diff(want, string(Encode(r))); diff != "" {
		t.Errorf("-stored, +written again:\n%s", diff)
	}
	// A token finds its endpoints by their addresses, so those are part of the format.
	if got := r.Endpoints[0].Address(); got != r.Tokens[0].Addresses[0] {
		t.Errorf("the endpoint's address is %q, and the token is at %q", got, r.Tokens[0].Addresses[0])
	}
}

// A field that is not stored, or that the newest file lacks, is zero after reading that file.
func TestEveryFieldOfARecordIsStored(t *testing.T) {
	_, r := stored(t, "v3.json")
	for _, part := range []any{r, r.Resource, r.Settings, r.Endpoints[0], r.Endpoints[0].Connection, r.Endpoints[0].Source, r.Tokens[0], r.Cutoffs[0], r.GrantedUsers[0]} {
		for field, value := range reflect.ValueOf(part).Fields() {
			if value.IsZero() {
				t.Errorf("%T.%s is zero, want the value from v3.json", part, field.Name)
			}
		}
	}
}

func TestFormat2IsMigrated(t *testing.T) {
	_, got := stored(t, "v2.json")
	_, newest := stored(t, "v3.json")
	// Above all it has no cutoff, which would apply its revokeAt to the user's other keys.
	want := Record{
		Resource: newest.Resource, DeploymentID: newest.DeploymentID, User: newest.User, Endpoints: newest.Endpoints, Tokens: newest.Tokens,
		RevokeAt: newest.RevokeAt, RevokedThrough: newest.RevokedThrough, RetiredAt: newest.RetiredAt, RateLimitResetsAt: newest.RateLimitResetsAt,
	}
	want.Endpoints[0] = fromEndpoint2(toEndpoint2(want.Endpoints[0]))
	want.Tokens[0].Owed, want.Tokens[0].AdoptedAt = CauseLost, time.Time{}
	want.ExchangeUID, want.Tokens[0].IsSeries = "", false
	if diff := gocmp.Diff(want, got); diff != "" {
		t.Errorf("-want, +got:\n%s", diff)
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

func TestAMigratedRecordIsWrittenWithoutLoss(t *testing.T) {
	for _, name := range []string{"v1.json", "v2.json"} {
		_, migrated := stored(t, name)
		again, err := Decode(Encode(migrated))
		if diff := gocmp.Diff(migrated, again); err != nil || diff != "" {
			t.Errorf("%s: %v; -migrated, +written and read again:\n%s", name, err, diff)
		}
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
