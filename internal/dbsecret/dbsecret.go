// Package dbsecret fingerprints the Secret that describes a database. The
// provider and the function share it, so that they agree on when it has changed.
package dbsecret

import (
	"crypto/hmac"
	"crypto/sha256"
	"encoding/hex"
	"encoding/json"

	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/types"

	"github.com/crossplane-contrib/provider-coder/apis/coder/v1alpha1"
	"github.com/crossplane-contrib/provider-coder/internal/clients/coder/dsn"
	"github.com/crossplane-contrib/provider-coder/internal/problem"
	"github.com/crossplane-contrib/provider-coder/internal/reason"
)

// Fingerprint changes when a config could point to another database. It is keyed by
// the Secret's UID, which only those who may read the Secret know, so it cannot
// be used to test guesses at the password.
func Fingerprint(s *corev1.Secret, key string, o v1alpha1.DatabaseOverrides, verify v1alpha1.URL) string {
	c := dsn.FromSecretData(s.Data, key)
	mac := hmac.New(sha256.New, []byte(s.UID))
	// Strings always encode, and a hash accepts every write.
	_ = json.NewEncoder(mac).Encode([]string{c.String, c.Host, c.Port, c.User, c.Password, c.Database, c.SSLMode, o.Name, o.SSLMode, string(verify)})
	return hex.EncodeToString(mac.Sum(nil)[:16])
}

// NotFound is the problem of a config whose Secret does not exist.
func NotFound(name types.NamespacedName) *problem.Problem {
	return problem.New(reason.SecretNotFound, "there is no Secret %s; create it, or name another under spec.database", name)
}
