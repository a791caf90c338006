package coderdb

import (
	"context"
	"net"
	"slices"

	"github.com/crossplane-contrib/provider-coder/internal/coder"
)

// A resolver finds a host as a pod in the namespace of the database's Secret would.
//
// Pods of different namespaces differ only in the first search domain, <namespace>.svc.
// A name with two dots or more cannot be in that domain, and so is looked up as it is.
type resolver struct {
	lookup       func(ctx context.Context, name string) ([]string, error)
	conn         coder.Connection
	ownNamespace string
}

func (r resolver) resolve(ctx context.Context, name string) ([]string, error) {
	namespace := r.namespaceOf(name)
	if namespace == "" {
		return r.lookup(ctx, name)
	}
	addresses, err := r.lookup(ctx, inNamespace(name, namespace))
	if err == nil {
		return addresses, nil
	}

	// The provider's own search domains come next. The first of those is not Coder's.
	if r.ownNamespace != "" {
		if _, ownErr := r.lookup(ctx, inNamespace(name, r.ownNamespace)); ownErr == nil {
			return nil, err
		}
	}
	return r.lookup(ctx, name)
}

// namespaceOf returns the namespace in which to look for a host first, or "".
func (r resolver) namespaceOf(name string) string {
	i := slices.IndexFunc(r.conn.Hosts, func(h coder.Host) bool { return h.Name == name })
	if i < 0 || net.ParseIP(name) != nil {
		return ""
	}
	if coder.MayBePodOfService(name) {
		return r.conn.SearchNamespace
	}
	return r.conn.Hosts[i].Namespace
}

func inNamespace(name, namespace string) string {
	return coder.Host{Name: name, Namespace: namespace}.DialName()
}
