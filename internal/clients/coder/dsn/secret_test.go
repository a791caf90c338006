package dsn

import (
	"testing"

	"github.com/google/go-cmp/cmp"
)

func dataOf(pairs ...string) map[string][]byte {
	data := map[string][]byte{}
	for i := 0; i < len(pairs); i += 2 {
		data[pairs[i]] = []byte(pairs[i+1])
	}
	return data
}

func TestContentOfASecret(t *testing.T) {
	cases := map[string]struct {
		data      map[string][]byte
		key, user string
		want      Content
	}{
		"KeyAlone":         {data: dataOf("dsn", "a", "url", "b"), key: "dsn", want: Content{String: "a"}},
		"MissingKey":       {data: dataOf("url", "b", "host", "h"), key: "dsn"},
		"URLBeforeURI":     {data: dataOf("url", "a", "uri", "b"), want: Content{String: "a"}},
		"EmptyIsMissing":   {data: dataOf("url", "", "uri", "b"), want: Content{String: "b"}},
		"CloudNativePG":    {data: dataOf("uri", "a", "host", "h", "username", "u", "password", "p"), want: Content{String: "a"}},
		"NoUserIsInvented": {data: dataOf("host", "h"), want: Content{Host: "h"}},
		"Parts": {
			data: dataOf("host", "h", "port", "1", "user", "u", "password", "p", "database", "d", "sslmode", "disable"),
			want: Content{Host: "h", Port: "1", User: "u", Password: "p", Database: "d", SSLMode: "disable"},
		},
		"PasswordBesideAURL":       {data: dataOf("url", "postgres://u@h", "password", "p", "username", "other"), want: Content{String: "postgres://u@h", Password: "p"}},
		"CredentialsBesideAKey":    {data: dataOf("dsn", "host=h", "password", "p", "username", "u"), key: "dsn", want: Content{String: "host=h", User: "u", Password: "p"}},
		"AURLsOwnPasswordCounts":   {data: dataOf("url", "postgres://u:own@h", "password", "p"), want: Content{String: "postgres://u:own@h"}},
		"Zalando":                  {data: dataOf("username", "u", "password", "p"), want: Content{User: "u", Password: "p"}},
		"BitnamiWithItsUser":       {data: dataOf("password", "p", "postgres-password", "root"), user: "coder", want: Content{Password: "p"}},
		"BitnamiAsPostgres":        {data: dataOf("password", "p", "postgres-password", "root"), user: "postgres", want: Content{Password: "root"}},
		"BitnamiWithoutAUser":      {data: dataOf("postgres-password", "root"), want: Content{User: "postgres", Password: "root"}},
		"NamedUsersPasswordCounts": {data: dataOf("user", "postgres", "password", "p", "postgres-password", "x"), want: Content{User: "postgres", Password: "p"}},
		"RDS": {
			data: dataOf("address", "h", "endpoint", "h:1", "port", "1", "username", "u", "attribute.password", "p"),
			want: Content{Host: "h", Port: "1", User: "u", Password: "p"},
		},
		"CloudSQLPrefersPrivateAddress": {
			data: dataOf("publicIP", "public", "privateIP", "private", "attribute.root_password", "p"),
			want: Content{Host: "private", User: "postgres", Password: "p"},
		},
	}
	for name, tc := range cases {
		t.Run(name, func(t *testing.T) {
			if diff := cmp.Diff(tc.want, secretData(tc.data).content(tc.key, tc.user)); diff != "" {
				t.Errorf("content: -want +got:\n%s", diff)
			}
		})
	}
}
