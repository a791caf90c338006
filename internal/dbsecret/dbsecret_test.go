package dbsecret

import (
	"testing"

	"github.com/google/go-cmp/cmp"
	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/crossplane-contrib/provider-coder/apis/coder/v1alpha1"
)

func dataOf(pairs ...string) map[string][]byte {
	data := map[string][]byte{}
	for i := 0; i < len(pairs); i += 2 {
		data[pairs[i]] = []byte(pairs[i+1])
	}
	return data
}

func TestRead(t *testing.T) {
	cases := map[string]struct {
		data map[string][]byte
		key  string
		want Content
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
			if diff := cmp.Diff(tc.want, Read(tc.data, tc.key)); diff != "" {
				t.Errorf("Read: -want +got:\n%s", diff)
			}
		})
	}
}

func TestFingerprint(t *testing.T) {
	type args struct {
		secret    corev1.Secret
		overrides v1alpha1.DatabaseOverrides
		verify    v1alpha1.URL
	}
	after := func(edit func(*args)) string {
		a := args{secret: corev1.Secret{ObjectMeta: metav1.ObjectMeta{UID: "1"}, Data: dataOf("host", "h", "user", "ab", "password", "c")}}
		edit(&a)
		return Fingerprint(&a.secret, "", a.overrides, a.verify)
	}
	cases := map[string]struct {
		edit    func(*args)
		changes bool
	}{
		"UnreadKey":     {func(a *args) { a.secret.Data["note"] = []byte("x") }, false},
		"Metadata":      {func(a *args) { a.secret.ResourceVersion = "2" }, false},
		"Password":      {func(a *args) { a.secret.Data["password"] = []byte("d") }, true},
		"MovedBoundary": {func(a *args) { a.secret.Data = dataOf("host", "h", "user", "a", "password", "bc") }, true},
		"OtherSecret":   {func(a *args) { a.secret.UID = "2" }, true},
		"DatabaseName":  {func(a *args) { a.overrides.Name = "x" }, true},
		"SSLMode":       {func(a *args) { a.overrides.SSLMode = "disable" }, true},
		"VerifyURL":     {func(a *args) { a.verify = "https://coder.example" }, true},
	}
	for name, tc := range cases {
		t.Run(name, func(t *testing.T) {
			if got := after(tc.edit) != after(func(*args) {}); got != tc.changes {
				t.Errorf("the fingerprint changes: got %t, want %t", got, tc.changes)
			}
		})
	}
}
