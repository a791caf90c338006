package record

import (
	"encoding/json"
	"testing"
	"time"

	"github.com/crossplane-contrib/provider-coder/internal/coder"
)

var expiry = time.Date(2030, 1, 1, 0, 0, 0, 0, time.UTC)

const hash = "0123456789abcdef0123456789abcdef"

func TestWhichRowsTheLedgerHasAsRevoked(t *testing.T) {
	token, session := coder.Row{ID: "id", Name: coder.RowName("uid", "id"), Hash: hash}, coder.Row{ID: "id", Hash: hash}
	ofResource := func(uid string, spared ...string) Memory { return MemoryOfResource(Resource{UID: uid}, expiry, spared) }
	for name, tc := range map[string]struct {
		row      coder.Row
		memories []Memory
		want     bool
	}{
		"NoEntry":             {token, nil, false},
		"ADamagedEntry":       {session, []Memory{{}}, false},
		"AKey":                {session, []Memory{MemoryOfKey("id", hash, expiry, false)}, true},
		"AKeptKey":            {session, []Memory{MemoryOfKey("id", hash, expiry, true)}, false},
		"AnotherID":           {session, []Memory{MemoryOfKey("other", hash, expiry, false)}, false},
		"AnotherHash":         {session, []Memory{MemoryOfKey("id", "f"+hash, expiry, false)}, false},
		"AHashThatIsTooShort": {session, []Memory{MemoryOfKey("id", hash[:1], expiry, false)}, false},
		"NoHash":              {session, []Memory{MemoryOfKey("id", "", expiry, false)}, false},
		"ItsResource":         {token, []Memory{ofResource("uid", "other")}, true},
		"Spared":              {token, []Memory{ofResource("uid", "id")}, false},
		"AnotherResource":     {token, []Memory{ofResource("other")}, false},
		"AResourceWithoutUID": {session, []Memory{ofResource("")}, false},
		"KeptForgivesNothing": {token, []Memory{MemoryOfKey("id", hash, expiry, true), ofResource("uid")}, true},
		"ARequestForTheID":    {token, []Memory{MemoryOfRequest("config", "id", true, expiry)}, false},
	} {
		if got := IsRevoked(tc.row, tc.memories); got != tc.want {
			t.Errorf("%s: IsRevoked() = %t, want %t", name, got, tc.want)
		}
	}
}

// Entries are stored, so neither their names nor their values may change.
func TestEachKindOfEntryKeepsItsStoredForm(t *testing.T) {
	resource := Resource{Namespace: "team", Name: "token", UID: "uid"}
	for want, m := range map[string]Memory{
		`key.id: {"resource":"token","until":"2030-01-01T00:00:00Z","hash":"0123456789abcdef0123","kept":true}`:                                                      MemoryOfKey("id", hash, expiry, true).Of(resource),
		`resource.uid: {"resource":"token","until":"2030-01-01T00:00:00Z","spared":["id"]}`:                                                                          MemoryOfResource(resource, expiry, []string{"id"}),
		`offboarded.d2c0fa81c6ab7ece: {"until":"2039-12-30T00:00:00Z","config":"config","user":"operator","deploymentID":"d","offboardedAt":"2030-01-01T00:00:00Z"}`: MemoryOfOffboarding(GrantedUser{Grantor: "config", Name: "operator"}, "d", expiry),
		`user.d2c0fa81c6ab7ece: {"until":"2039-12-30T00:00:00Z","config":"config","user":"operator","deploymentID":"d"}`:                                             MemoryOfGrantedUser(GrantedUser{Grantor: "config", Name: "operator"}, "d", expiry),
		`request.59c488869bbcf0f6: {"until":"2039-12-30T00:00:00Z","config":"config","keyID":"id","done":true}`:                                                      MemoryOfRequest("config", "id", true, expiry),
		`request.59c488869bbcf0f6: {"until":"2039-12-30T00:00:00Z","config":"config","keyID":"id","askedAt":"a0f9e367b697863f"}`:                                     MemoryOfRequest("config", "id", false, expiry).At(coder.Connection{Hosts: []coder.Host{{Name: "db"}}}),
	} {
		value, err := json.Marshal(m)
		if got := m.Name + ": " + string(value); err != nil || got != want {
			t.Errorf("got %s and the error %v, want %s", got, err, want)
		}
	}
}
