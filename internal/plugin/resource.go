package plugin

import (
	"context"
	"fmt"
	"slices"
	"strings"
	"time"

	kerrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/util/validation"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"github.com/crossplane-contrib/provider-coder/apis/coder/v1alpha1"
	controlplane "github.com/crossplane-contrib/provider-coder/apis/controlplane/v1alpha1"
)

// The kinds that have tokens, as kubectl spells them.
const (
	planeKind = "controlplane"
	tokenKind = "operatortoken"
	// exchangeKind is taken only where it is written out. exchanges.go has what the commands do with it.
	exchangeKind = "tokenexchange"
)

// A resourceName has no kind if the user gave only a name.
type resourceName struct{ kind, name string }

func (n resourceName) String() string { return strings.TrimPrefix(n.kind+"/"+n.name, "/") }

// kindNamed takes a kind in any of kubectl's spellings, and returns "" for another kind.
func kindNamed(word string) string {
	kind, _, _ := strings.Cut(strings.ToLower(word), ".")
	if kind = strings.TrimSuffix(kind, "s"); kind == planeKind || kind == tokenKind || kind == exchangeKind {
		return kind
	}
	return ""
}

// parseResourceName reads "kind/name", "kind name" or a name alone.
func parseResourceName(args []string) (resourceName, error) {
	text := strings.TrimSpace(strings.Join(args, "/"))
	if wholeToken.MatchString(text) && text != strings.ToLower(text) {
		return resourceName{}, failf(exitUsage, "that is a token, and not a resource; kubectl coder-token whois finds its resource")
	}
	word, name, hasKind := strings.Cut(text, "/")
	if !hasKind {
		name = text
	}
	// The text may be a damaged token, so it is neither quoted nor sent.
	if hasKind && kindNamed(word) == "" || len(validation.IsDNS1123Subdomain(name)) > 0 {
		return resourceName{}, failf(exitUsage, "cannot use that as a resource; write %s/NAME or %s/NAME, and give its namespace with -n", planeKind, tokenKind)
	}
	if !hasKind {
		return resourceName{name: name}, nil
	}
	return resourceName{kind: kindNamed(word), name: name}, nil
}

// writtenResourceOf returns the resource that the user wrote for an OperatorToken.
func writtenResourceOf(t *v1alpha1.OperatorToken) resourceName {
	if owner := metav1.GetControllerOf(t); owner != nil && owner.Kind == controlplane.ControlPlaneKind && owner.APIVersion == controlplane.GroupVersion.String() {
		return resourceName{kind: planeKind, name: owner.Name}
	}
	return resourceName{kind: tokenKind, name: t.Name}
}

// A resource is a ControlPlane with its OperatorTokens, or one OperatorToken that no ControlPlane composed.
type resource struct {
	// plane is nil in the second case.
	plane  *controlplane.ControlPlane
	tokens []v1alpha1.OperatorToken
}

func (r *resource) object() client.Object {
	if r.plane != nil {
		return r.plane
	}
	return &r.tokens[0]
}

func (r *resource) name() resourceName {
	if r.plane != nil {
		return resourceName{kind: planeKind, name: r.plane.Name}
	}
	return resourceName{kind: tokenKind, name: r.tokens[0].Name}
}

func (r *resource) String() string {
	return fmt.Sprintf("%s in namespace %s", r.name(), r.object().GetNamespace())
}

func (r *resource) settings() *v1alpha1.TokenSettings {
	if r.plane != nil {
		return &r.plane.Spec.OperatorAccess.Token
	}
	return &r.tokens[0].Spec.ForProvider.TokenSettings
}

func (r *resource) keys() []key {
	var keys []key
	for i := range r.tokens {
		keys = append(keys, keysOfToken(&r.tokens[i])...)
	}
	return keys
}

// coveringTime returns a rotateAt or revokeAt for now. The database's clock may be ahead of the
// API server's, and the time must still cover every token that exists.
func (r *resource) coveringTime(now time.Time) time.Time {
	times := []time.Time{now, r.object().GetCreationTimestamp().Time}
	for _, k := range r.keys() {
		if k.CreatedAt != nil {
			times = append(times, k.CreatedAt.Time)
		}
	}
	return slices.MaxFunc(times, time.Time.Compare)
}

// findResource reads the resource that the user has named. For an OperatorToken that a
// ControlPlane composed, that is the ControlPlane.
func (c *cluster) findResource(ctx context.Context, namespace string, name resourceName) (*resource, error) {
	var found []*resource
	for _, kind := range []string{planeKind, tokenKind} {
		if name.kind != "" && name.kind != kind {
			continue
		}
		r, err := c.getResource(ctx, namespace, resourceName{kind: kind, name: name.name})
		if client.IgnoreNotFound(err) != nil {
			return nil, fmt.Errorf("cannot read %s: %w", name, err)
		}
		if err == nil {
			found = append(found, r)
		}
	}
	switch len(found) {
	case 0:
		return nil, failf(exitUnknown, "there is no %s in namespace %s", name, namespace)
	case 1:
		return found[0], nil
	}
	return nil, failf(exitUsage, "both kinds have a resource of that name; write %s or %s", found[0].name(), found[1].name())
}

func (c *cluster) getResource(ctx context.Context, namespace string, name resourceName) (*resource, error) {
	meta := metav1.ObjectMeta{Namespace: namespace, Name: name.name}
	r := &resource{tokens: []v1alpha1.OperatorToken{{ObjectMeta: meta}}}
	if name.kind == planeKind {
		r.plane = &controlplane.ControlPlane{ObjectMeta: meta}
	}
	if err := c.refreshResource(ctx, r); err != nil || r.plane != nil {
		return r, err
	}
	written := writtenResourceOf(&r.tokens[0])
	if written.kind != planeKind {
		return r, nil
	}
	whole, err := c.getResource(ctx, namespace, written)
	if kerrors.IsNotFound(err) || err == nil && !metav1.IsControlledBy(&r.tokens[0], whole.plane) {
		// The OperatorToken has outlasted its ControlPlane.
		return r, nil
	}
	return whole, err
}

func (c *cluster) refreshResource(ctx context.Context, r *resource) error {
	if r.plane == nil {
		return refresh(ctx, c, &r.tokens[0])
	}
	if err := refresh(ctx, c, r.plane); err != nil {
		return err
	}
	var composed v1alpha1.OperatorTokenList
	if err := c.List(ctx, &composed, client.InNamespace(r.plane.Namespace), client.HasLabels{v1alpha1.LabelControlPlane}); err != nil {
		return err
	}
	r.tokens = slices.DeleteFunc(composed.Items, func(t v1alpha1.OperatorToken) bool { return !metav1.IsControlledBy(&t, r.plane) })
	return nil
}

// patch stores what edit changes in an object, and nothing else.
func (c *cluster) patch(ctx context.Context, o client.Object, edit func(), options ...client.MergeFromOption) error {
	before := client.MergeFromWithOptions(o.DeepCopyObject().(client.Object), options...) //nolint:forcetypeassert // A copy has the type of its original.
	edit()
	return c.Patch(ctx, o, before)
}
