package plugin

import (
	"context"
	"fmt"
	"io"
	"slices"
	"strings"
	"time"

	kerrors "k8s.io/apimachinery/pkg/api/errors"
	"k8s.io/utils/ptr"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"github.com/crossplane-contrib/provider-coder/apis/coder/v1alpha1"
)

// A TokenExchange only counts its tokens. Its config lists them, so list and whois need nothing from this file.

func namesExchange(args []string) bool {
	kind, _, hasName := strings.Cut(strings.Join(args, "/"), "/")
	return hasName && kindNamed(kind) == exchangeKind
}

func (p *plugin) openExchange(ctx context.Context, args []string) (*cluster, *v1alpha1.TokenExchange, error) {
	name, err := parseResourceName(args)
	if err != nil {
		return nil, nil, err
	}
	c, err := p.connect()
	if err != nil {
		return nil, nil, err
	}
	e := &v1alpha1.TokenExchange{}
	switch err := c.Get(ctx, client.ObjectKey{Namespace: c.namespace, Name: name.name}, e); {
	case kerrors.IsNotFound(err):
		return nil, nil, failf(exitUnknown, "there is no %s in namespace %s", name, c.namespace)
	case err != nil:
		return nil, nil, fmt.Errorf("cannot read %s: %w", name, err)
	}
	return c, e, nil
}

func (p *plugin) statusOfExchange(ctx context.Context, args []string) error {
	c, e, err := p.openExchange(ctx, args)
	if err != nil {
		return err
	}
	var missing gaps
	configNode, err := c.nodeOfConfig(ctx, configNameOf(e.Namespace, e.Spec.ProviderConfigRef), &missing)
	if err != nil {
		return err
	}
	root := nodeOf(v1alpha1.TokenExchangeKind, e, e.Status.ConditionedStatus)
	if e.Status.Audience != "" {
		root.addf("audience %s", e.Status.Audience)
	}
	root.addf("%d live tokens of user %s", ptr.Deref(e.Status.LiveTokens, 0), userOfExchange(e))
	if last := e.Status.LastExchangeAt; last != nil {
		root.addf("last exchange %s ago", since(last, c.now()))
	}
	root.add(configNode)
	root.print(p.Out, "", "")
	return missing.report(p.ErrOut)
}

func userOfExchange(e *v1alpha1.TokenExchange) string {
	return ptr.Deref(e.Status.User, v1alpha1.ObservedUser{Name: none}).Name
}

// A revokeExchanged ends all the tokens of a TokenExchange, through its revokeAt.
type revokeExchanged struct {
	plugin   *plugin
	cluster  *cluster
	exchange *v1alpha1.TokenExchange
	// at is set by request.
	at time.Time
}

func (r *revokeExchanged) name() string {
	return fmt.Sprintf("%s in namespace %s", resourceName{kind: exchangeKind, name: r.exchange.Name}, r.exchange.Namespace)
}

func (r *revokeExchanged) keys() string { return "every token of " + r.name() }

func (r *revokeExchanged) describe(w io.Writer) {
	say(w, "This sets revokeAt on %s, which ends:", r.name())
	say(w, "  its live tokens, of which there were %d at the last look", ptr.Deref(r.exchange.Status.LiveTokens, 0))
	say(w, "  the workspace keys and unmanaged tokens of user %s", userOfExchange(r.exchange))
	say(w, "The jobs that are running fail, and their identity tokens are refused. New jobs get tokens, unless you also edit its trust or delete it.")
}

func (r *revokeExchanged) request(ctx context.Context) error {
	// Time has passed while the user was asked.
	e := r.exchange
	if err := refresh(ctx, r.cluster, e); err != nil {
		return fmt.Errorf("cannot read %s, so its tokens stay valid: %w", r.name(), err)
	}
	// The database's clock may be ahead of the API server's.
	lastExchange := ptr.Deref(e.Status.LastExchangeAt, e.CreationTimestamp)
	r.at = slices.MaxFunc([]time.Time{r.cluster.now(), lastExchange.Time}, time.Time.Compare)
	r.plugin.warnOfSchedule("revokeAt", e.Spec.RevokeAt, r.at)
	if err := r.cluster.patch(ctx, e, func() { e.Spec.RevokeAt = v1alpha1.NewTime(r.at) }); err != nil {
		return fmt.Errorf("cannot set revokeAt on %s, so its tokens stay valid: %w", r.name(), err)
	}
	return nil
}

func (r *revokeExchanged) check(ctx context.Context) (string, error) {
	err := refresh(ctx, r.cluster, r.exchange)
	through := r.exchange.Status.RevokedThrough
	switch {
	case kerrors.IsNotFound(err):
		return r.name() + ", which is gone; kubectl coder-token list shows what it has left", nil
	case err == nil && through != nil && !through.Time.Before(r.at):
		return "", nil
	}
	return fmt.Sprintf("the database of %s to confirm%s", r.name(), because(r.exchange.Status.ConditionedStatus)), err
}
