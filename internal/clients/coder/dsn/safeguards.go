package dsn

import (
	"slices"
	"strings"

	"github.com/crossplane-contrib/provider-coder/internal/coder"
)

// A parameter that tightens security is heeded or refused, never ignored. Those that name files are in refuseFiles.

// withSafeguards returns the connection with what such parameters ask for.
func withSafeguards(c coder.Connection, p params) (coder.Connection, error) {
	mayBePlain := slices.Contains([]string{"disable", "allow", "prefer"}, c.SSLMode)
	minVersion := strings.ToLower(p["ssl_min_protocol_version"])
	switch {
	case !slices.Contains([]string{"", "disable", "prefer"}, p["gssencmode"]):
		return coder.Connection{}, invalid("gssencmode asks for encryption through Kerberos, which the provider does not have; give it a Secret that uses TLS")
	case !slices.Contains([]string{"", "allow"}, p["sslcertmode"]):
		return coder.Connection{}, invalid("the provider does not support sslcertmode; it sends the certificate in database.clientCertSecretRef, and no other")
	case mayBePlain && (p["requiressl"] == "1" || p["ssl"] == "true" || minVersion == "tlsv1.3"):
		return coder.Connection{}, invalid("it asks for TLS, but sslmode allows a connection without; set sslmode to require or better")
	case p["sslrootcert"] == "system" && c.CA == "" && c.SSLMode != "verify-full":
		return coder.Connection{}, invalid("with sslrootcert=system, a weaker mode would accept any public certificate; set sslmode to verify-full")
	case !slices.Contains([]string{"", "tlsv1", "tlsv1.1", "tlsv1.2", "tlsv1.3"}, minVersion):
		return coder.Connection{}, invalid("ssl_min_protocol_version must be TLSv1.3 or an earlier version")
	}
	c.NeedsTLS13 = minVersion == "tlsv1.3"

	if p["require_auth"] == "" {
		return c, nil
	}
	allowed, err := allowedMethods(p["require_auth"])
	if err != nil {
		return coder.Connection{}, err
	}
	if c.NoClearPassword {
		allowed = slices.DeleteFunc(allowed, func(method string) bool { return method == "password" })
	}
	if len(allowed) == 0 {
		return coder.Connection{}, invalid("require_auth leaves no way to log in; the password is never sent in clear to a server that only database.host or database.port names")
	}
	c.RequireAuth = strings.Join(allowed, ",")
	return c, nil
}

var authMethods = []string{"password", "md5", "gss", "sspi", "scram-sha-256", "oauth", "none"}

// allowedMethods reads a list of methods, or a list in which each is forbidden with an exclamation mark.
func allowedMethods(requireAuth string) ([]string, error) {
	forbids := strings.HasPrefix(strings.TrimSpace(requireAuth), "!")
	var listed []string
	for entry := range strings.SplitSeq(requireAuth, ",") {
		method, isForbidden := strings.CutPrefix(strings.TrimSpace(entry), "!")
		if isForbidden != forbids || !slices.Contains(authMethods, method) {
			return nil, invalid("require_auth must list some of %s, with an exclamation mark before each or before none", strings.Join(authMethods, ", "))
		}
		listed = append(listed, method)
	}
	return slices.DeleteFunc(slices.Clone(authMethods), func(method string) bool { return slices.Contains(listed, method) == forbids }), nil
}
