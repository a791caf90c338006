package providerconfig

import (
	"crypto/hmac"
	"crypto/sha256"
	"encoding/hex"
	"encoding/json"

	corev1 "k8s.io/api/core/v1"

	"github.com/crossplane-contrib/provider-coder/apis/coder/v1alpha1"
	"github.com/crossplane-contrib/provider-coder/internal/clients/coder/dsn"
)

// fingerprintOf changes when a config could point to another database. It is keyed by
// the Secret's UID, which only those who may read the Secret know, so it cannot
// be used to test guesses at the password.
func fingerprintOf(s *corev1.Secret, key string, o v1alpha1.DatabaseOverrides, verify v1alpha1.URL) string {
	c := dsn.FromSecretData(s.Data, key)
	mac := hmac.New(sha256.New, []byte(s.UID))
	// Strings always encode, and a hash accepts every write.
	_ = json.NewEncoder(mac).Encode([]string{c.String, c.Host, c.Port, c.User, c.Password, c.Database, c.SSLMode, o.Name, o.SSLMode, string(verify)})
	return hex.EncodeToString(mac.Sum(nil)[:16])
}
