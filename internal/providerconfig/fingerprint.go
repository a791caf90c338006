package providerconfig

import (
	"crypto/hmac"
	"crypto/sha256"
	"encoding/hex"
	"encoding/json"
	"strconv"

	corev1 "k8s.io/api/core/v1"

	"github.com/crossplane-contrib/provider-coder/apis/coder/v1alpha1"
	"github.com/crossplane-contrib/provider-coder/internal/clients/coder/dsn"
	"github.com/crossplane-contrib/provider-coder/internal/coder"
)

// fingerprintOf changes when a config could point to another database. It is keyed by
// the Secret's UID, which only those who may read the Secret know, so it cannot
// be used to test guesses at the password.
func fingerprintOf(s *corev1.Secret, src coder.ConnectionSource, verify v1alpha1.URL) string {
	c := dsn.FromSecret(s.Data, src)
	parts := []string{c.String, c.Host, c.Port, c.User, c.Password, c.Database, c.SSLMode, src.Database, src.SSLMode, string(verify)}
	// A config without these keeps the fingerprint that the first release stored in its status.
	if src.Host != "" || src.Port != 0 || src.User != "" {
		parts = append(parts, src.Host, strconv.Itoa(int(src.Port)), src.User)
	}
	if src.AWSRegion != "" {
		parts = append(parts, src.AWSRegion)
	}
	mac := hmac.New(sha256.New, []byte(s.UID))
	// Strings always encode, and a hash accepts every write.
	_ = json.NewEncoder(mac).Encode(parts)
	return hex.EncodeToString(mac.Sum(nil)[:16])
}
