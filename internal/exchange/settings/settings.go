// Package settings reads the file in which the administrator sets the exchange service up. The
// provider gets a copy, from which it knows that the service is wanted, and at which URL.
package settings

import (
	"crypto/x509"
	"errors"
	"fmt"
	"net"
	"net/url"
	"slices"
	"strings"

	"k8s.io/apimachinery/pkg/types"
	"k8s.io/apimachinery/pkg/util/validation"
	"sigs.k8s.io/yaml"
)

// These are the names in cluster/exchange.
const (
	// SecretName is that of the provider's copy, in the provider's namespace. It is there and not in the service's
	// namespace, so that nobody gets a database's password by creating a namespace of that name.
	SecretName = "provider-coder-exchange"
	FileName   = "settings.yaml"
	// DeploymentName is that of the service.
	DeploymentName = "coder-exchange"
)

// Settings are the content of the file. docs/exchange.md explains each field.
type Settings struct {
	URL       string   `json:"url"`
	PlainHTTP bool     `json:"plainHTTP,omitempty"`
	Issuers   []Issuer `json:"issuers,omitempty"`
}

// An Issuer is one whose identity tokens a TokenExchange may trust.
type Issuer struct {
	URL string `json:"url"`
	// CA is in PEM form. Without it, the public authorities apply.
	CA string `json:"ca,omitempty"`
	// KeysURL is for an issuer whose keys are on another host than its own.
	KeysURL string `json:"keysURL,omitempty"`
	// InCluster is for the API server's own issuer, whose keys the service gets with its service account.
	InCluster bool `json:"inCluster,omitempty"`
}

// Parse refuses unknown fields, since a misspelt one would change nothing in silence.
func Parse(data []byte) (Settings, error) {
	var s Settings
	if err := yaml.UnmarshalStrict(data, &s); err != nil {
		return Settings{}, fmt.Errorf("cannot read %s: %w", FileName, err)
	}
	s.URL = strings.TrimRight(s.URL, "/")
	errs := []error{checkOwnURL(s.URL)}
	for i, issuer := range s.Issuers {
		err := issuer.check()
		if slices.IndexFunc(s.Issuers, func(other Issuer) bool { return other.URL == issuer.URL }) < i {
			err = errors.New("is there twice")
		}
		if err != nil {
			errs = append(errs, fmt.Errorf("issuers[%d] %w", i, err))
		}
	}
	for _, err := range errs {
		if err != nil {
			return Settings{}, fmt.Errorf("cannot use %s: %w", FileName, err)
		}
	}
	return s, nil
}

// parseURL returns nil unless a text is an absolute URL without credentials, query or fragment.
func parseURL(text string) *url.URL {
	u, err := url.Parse(text)
	if err != nil || u.Hostname() == "" || u.User != nil || strings.ContainsAny(text, "?# ") {
		return nil
	}
	return u
}

func checkOwnURL(text string) error {
	u := parseURL(text)
	if u == nil || u.Scheme != "https" && u.Scheme != "http" {
		return errors.New("url must be the address at which jobs reach the service, such as https://exchange.example.org")
	}
	host := u.Hostname()
	isInternal := net.ParseIP(host).IsLoopback() || host == "localhost" || strings.HasSuffix(host, ".svc") || strings.HasSuffix(host, ".svc.cluster.local")
	if u.Scheme == "http" && !isInternal {
		return errors.New("url must start with https unless it is that of a Service, since tokens would cross the network in clear")
	}
	return nil
}

func (i Issuer) check() error {
	isHTTPS := func(text string) bool { return parseURL(text) != nil && strings.HasPrefix(text, "https://") }
	switch {
	case !isHTTPS(i.URL), i.KeysURL != "" && !isHTTPS(i.KeysURL):
		return errors.New("needs https URLs without credentials, query or fragment")
	case i.InCluster && (i.CA != "" || i.KeysURL != ""):
		return errors.New("has inCluster, and so needs no ca and no keysURL")
	case i.CA != "" && !x509.NewCertPool().AppendCertsFromPEM([]byte(i.CA)):
		return errors.New("has a ca that is not in PEM form")
	}
	return nil
}

// Lists reports whether an issuer is listed, to the letter.
func (s Settings) Lists(issuer string) bool {
	return slices.ContainsFunc(s.Issuers, func(i Issuer) bool { return i.URL == issuer })
}

// Audience returns the audience of a TokenExchange.
func (s Settings) Audience(exchange types.NamespacedName) string {
	return s.URL + "/" + exchange.String()
}

// ExchangeOf is the inverse of Audience. It returns false for a text that no TokenExchange could have.
func (s Settings) ExchangeOf(audience string) (types.NamespacedName, bool) {
	path, isOurs := strings.CutPrefix(audience, s.URL+"/")
	namespace, name, _ := strings.Cut(path, "/")
	isValid := isOurs && len(validation.IsDNS1123Label(namespace))+len(validation.IsDNS1123Subdomain(name)) == 0
	return types.NamespacedName{Namespace: namespace, Name: name}, isValid
}
