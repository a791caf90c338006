package record

import (
	"fmt"
	"testing"

	gocmp "github.com/google/go-cmp/cmp"

	"github.com/crossplane-contrib/provider-coder/internal/coder"
)

func TestOwns(t *testing.T) {
	r := Record{Resource: Resource{UID: "uid"}, Ceded: []string{"ceded"}, Tokens: []TokenEntry{{ID: "adopted", Hash: "proved", Adopted: true}, {ID: "minted", Hash: "hash"}}}
	for name, tc := range map[string]struct {
		row  coder.Row
		want bool
	}{
		"ByName":           {coder.Row{ID: "any", Name: "crossplane-uid-any"}, true},
		"LongerUID":        {coder.Row{ID: "any", Name: "crossplane-uid-2-any"}, false},
		"NameOfAnotherRow": {coder.Row{ID: "other", Name: "crossplane-uid-any"}, false},
		"Adopted":          {coder.Row{ID: "adopted", Hash: "proved"}, true},
		"AdoptedIDOnly":    {coder.Row{ID: "adopted", Hash: "another"}, false},
		"Ceded":            {coder.Row{ID: "ceded", Name: "crossplane-uid-ceded"}, false},
		"MintedIDOnly":     {coder.Row{ID: "minted", Hash: "hash"}, false},
	} {
		if got := r.Owns(tc.row); got != tc.want {
			t.Errorf("%s: Owns() = %t, want %t", name, got, tc.want)
		}
	}
}

func TestOnlyTheLatestGrantedUsersAreKeptAndEachOnce(t *testing.T) {
	var r Record
	var all []GrantedUser
	for i := range maxGrantedUsers + 3 {
		for _, name := range []string{"user-", "USER-"} {
			r = r.WithGrantedUserOf(TokenEntry{User: coder.User{Name: fmt.Sprint(name, i)}, Grantors: []string{"grantor"}})
		}
		all = append(all, GrantedUser{Grantor: "grantor", Name: fmt.Sprint("user-", i)})
	}
	if diff := gocmp.Diff(all[3:], r.GrantedUsers); diff != "" {
		t.Errorf("-want, +got:\n%s", diff)
	}
}
