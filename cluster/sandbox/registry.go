package main

import (
	"net/http"

	"github.com/google/go-containerregistry/pkg/registry"
)

// The login of the private registry.
const (
	registryUser     = "sandbox"
	registryPassword = "registry-password"
)

// startRegistries starts one registry that is open to all, and one that asks for a password.
func (s *sandbox) startRegistries() error {
	if err := s.listen(registryAddress, registry.New(registry.Logger(discard)), ""); err != nil {
		return err
	}
	return s.listen(privateRegistryAddress, requireLogin(registry.New(registry.Logger(discard))), "")
}

func requireLogin(next http.Handler) http.Handler {
	return http.HandlerFunc(func(w http.ResponseWriter, req *http.Request) {
		if user, password, _ := req.BasicAuth(); user != registryUser || password != registryPassword {
			w.Header().Set("WWW-Authenticate", `Basic realm="sandbox"`)
			w.WriteHeader(http.StatusUnauthorized)
			return
		}
		next.ServeHTTP(w, req)
	})
}
