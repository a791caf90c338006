package collector

import (
	"cmp"
	"context"

	"github.com/crossplane-contrib/provider-coder/apis/coder/v1alpha1"
	"github.com/crossplane-contrib/provider-coder/internal/controller/collector/keys"
	"github.com/crossplane-contrib/provider-coder/internal/problem"
	"github.com/crossplane-contrib/provider-coder/internal/providerconfig"
)

// readGranting returns the config that a resource goes by, and completes the user in its spec. If
// no config grants it anything, the error is a problem.
//
// An edit that is not granted yet is put aside, so that the token goes on renewing as it was.
func (c *Collector) readGranting(ctx context.Context, f *keys.Facts) (*providerconfig.Config, error) {
	r := f.Record
	config, err := c.getConfig(ctx, r.Namespace, f.Spec.ConfigKind, f.Spec.ConfigName)
	refusal := problem.From(err)
	if err != nil && refusal == nil {
		return nil, err
	}
	if err == nil {
		grant := config.Grant
		if r.IsExchange() {
			grant = config.GrantExchange
		}
		f.Spec.User, refusal = grant(r.Namespace, f.Spec.User, r.User)
	}
	if refusal == nil {
		return config, nil
	}

	f.Spec.User.Name = cmp.Or(f.Spec.User.Name, r.User.Name)
	if f.Standing != keys.Attended && config != nil && config.Grants().AllowAnyUser(r.Namespace) {
		// It mints nothing, and so needs no user.
		return config, nil
	}
	if r.IsExchange() {
		// The same edit may have widened its trust, for a weaker user than the one that it had.
		return nil, refusal
	}
	return c.putEditAside(ctx, f, refusal)
}

// putEditAside gives the spec the config, the user and the scopes that it had before an edit, and returns
// that config. It returns the refusal of the edit if those are not granted either.
func (c *Collector) putEditAside(ctx context.Context, f *keys.Facts, refusal *problem.Problem) (*providerconfig.Config, error) {
	r := f.Record
	// A record of an earlier release does not name its config.
	kind, name := cmp.Or(r.Settings.ConfigKind, f.Spec.ConfigKind), cmp.Or(r.Settings.ConfigName, f.Spec.ConfigName)
	earlier, err := c.getConfig(ctx, r.Namespace, kind, name)
	if err != nil && problem.From(err) == nil {
		return nil, err
	}
	if err != nil || !r.WasLastUnder(earlier.Grantor()) {
		return nil, refusal
	}
	user, p := earlier.Grant(r.Namespace, r.User, r.User)
	if p != nil && !earlier.Grants().Allow(r.Namespace, r.User) {
		return nil, refusal
	}
	f.Spec.ConfigKind, f.Spec.ConfigName, f.Spec.User, f.RefusedEdit = kind, name, user, refusal
	f.Spec.Scopes, f.Spec.AllowList = r.Scopes, r.AllowList
	return earlier, nil
}

func (c *Collector) getConfig(ctx context.Context, namespace, kind, name string) (*providerconfig.Config, error) {
	return providerconfig.GetUsable(ctx, c.Cache, namespace, v1alpha1.ConfigReference{Kind: kind, Name: v1alpha1.ObjectName(name)})
}
