package providerconfig

import (
	"testing"

	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/crossplane-contrib/provider-coder/apis/coder/v1alpha1"
	"github.com/crossplane-contrib/provider-coder/internal/coder"
)

func parts(user, password string) map[string][]byte {
	return map[string][]byte{"host": []byte("h"), "user": []byte(user), "password": []byte(password)}
}

func TestFingerprint(t *testing.T) {
	type args struct {
		secret    corev1.Secret
		overrides coder.Overrides
		verify    v1alpha1.URL
	}
	after := func(edit func(*args)) string {
		a := args{secret: corev1.Secret{ObjectMeta: metav1.ObjectMeta{UID: "1"}, Data: parts("ab", "c")}}
		edit(&a)
		return fingerprintOf(&a.secret, coder.ConnectionSource{Overrides: a.overrides}, a.verify)
	}
	cases := map[string]struct {
		edit    func(*args)
		changes bool
	}{
		"UnreadKey":     {func(a *args) { a.secret.Data["note"] = []byte("x") }, false},
		"Metadata":      {func(a *args) { a.secret.ResourceVersion = "2" }, false},
		"Password":      {func(a *args) { a.secret.Data["password"] = []byte("d") }, true},
		"MovedBoundary": {func(a *args) { a.secret.Data = parts("a", "bc") }, true},
		"OtherSecret":   {func(a *args) { a.secret.UID = "2" }, true},
		"DatabaseName":  {func(a *args) { a.overrides.Database = "x" }, true},
		"Host":          {func(a *args) { a.overrides.Host = "x" }, true},
		"Port":          {func(a *args) { a.overrides.Port = 1 }, true},
		"User":          {func(a *args) { a.overrides.User = "x" }, true},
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
