// Package dbsecret knows which keys of a user's Secret describe a database. The
// provider and the function share it, so that they agree on when those change.
package dbsecret

import (
	"crypto/hmac"
	"crypto/sha256"
	"encoding/hex"
	"encoding/json"

	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/types"

	"github.com/crossplane-contrib/provider-coder/apis/coder/v1alpha1"
	"github.com/crossplane-contrib/provider-coder/internal/problem"
)

// Content is a connection string, or else its parts.
type Content struct {
	String string

	Host, Port, User, Password, Database, SSLMode string
}

// Read picks a database out of a Secret's data. With a key it reads only that.
// The other names are those of CloudNativePG and of Crossplane's providers for
// RDS and Cloud SQL.
func Read(data map[string][]byte, key string) Content {
	first := func(keys ...string) string {
		for _, k := range keys {
			if len(data[k]) > 0 {
				return string(data[k])
			}
		}
		return ""
	}
	if key != "" {
		return Content{String: first(key)}
	}
	if s := first("url", "uri"); s != "" {
		return Content{String: s}
	}
	c := Content{
		Host:     first("host", "address", "endpoint", "privateIP", "publicIP"),
		Port:     first("port"),
		User:     first("username", "user"),
		Password: first("password", "attribute.password", "attribute.root_password"),
		Database: first("dbname", "database"),
		SSLMode:  first("sslmode"),
	}
	// A Cloud SQL instance publishes the password of postgres, but not that name.
	if c.User == "" && first("connectionName", "privateIP", "publicIP") != "" {
		c.User = "postgres"
	}
	return c
}

// Fingerprint changes when a config could lead somewhere else. It is keyed by
// the Secret's UID, which only those who may read the Secret know, so it cannot
// be used to test guesses at the password.
func Fingerprint(s *corev1.Secret, key string, o v1alpha1.DatabaseOverrides, verify v1alpha1.URL) string {
	c := Read(s.Data, key)
	mac := hmac.New(sha256.New, []byte(s.UID))
	// Strings always encode, and a hash accepts every write.
	_ = json.NewEncoder(mac).Encode([]string{c.String, c.Host, c.Port, c.User, c.Password, c.Database, c.SSLMode, o.Name, o.SSLMode, string(verify)})
	return hex.EncodeToString(mac.Sum(nil)[:16])
}

// NotFound is the problem of a config whose Secret does not exist.
func NotFound(name types.NamespacedName) *problem.Problem {
	return problem.New(v1alpha1.ReasonSecretNotFound, "there is no Secret %s; create it, or name another under spec.database", name)
}
