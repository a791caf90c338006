package plugin

import (
	"cmp"
	"context"
	"fmt"
	"io"
	"slices"
	"strings"
	"time"

	"github.com/crossplane/crossplane-runtime/v2/pkg/meta"
	xpv2 "github.com/crossplane/crossplane/apis/v2/core/v2"
	"github.com/spf13/cobra"
	corev1 "k8s.io/api/core/v1"
	kerrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/crossplane-contrib/provider-coder/apis/coder/v1alpha1"
	controlplane "github.com/crossplane-contrib/provider-coder/apis/controlplane/v1alpha1"
)

func (p *plugin) statusCommand() *cobra.Command {
	return &cobra.Command{
		Use:   "status RESOURCE",
		Short: "Show a resource, its parts and their problems",
		Long: `Show a ControlPlane, an OperatorToken or a TokenExchange as a tree: its config, its tokens, where they are published, who reads them, and every problem.

An OperatorToken that a ControlPlane composed is shown within that ControlPlane. A problem does not change the exit code.`,
		Example: `  kubectl coder-token status controlplane/coder --namespace coder
  kubectl coder-token status operatortoken/ci`,
		Args:              cobra.RangeArgs(1, 2),
		ValidArgsFunction: p.completeWith(completeResources),
		RunE:              func(cmd *cobra.Command, args []string) error { return p.status(cmd.Context(), args) },
	}
}

// openResource connects, and reads the resource that some arguments name.
func (p *plugin) openResource(ctx context.Context, args []string) (*cluster, *resource, error) {
	name, err := parseResourceName(args)
	if err != nil {
		return nil, nil, err
	}
	if name.kind == exchangeKind {
		return nil, nil, failf(exitUsage, "a TokenExchange has no token to replace; kubectl coder-token revoke ends those that it has issued")
	}
	c, err := p.connect()
	if err != nil {
		return nil, nil, err
	}
	r, err := c.findResource(ctx, c.namespace, name)
	return c, r, err
}

func (p *plugin) status(ctx context.Context, args []string) error {
	if namesExchange(args) {
		return p.statusOfExchange(ctx, args)
	}
	c, r, err := p.openResource(ctx, args)
	if err != nil {
		return err
	}
	var missing gaps
	configNode, err := c.nodeOfConfig(ctx, r.configName(), &missing)
	if err != nil {
		return err
	}
	publications, consumers, err := c.listReaders(ctx, c.namespace, &missing)
	if err != nil {
		return err
	}

	var root node
	if r.plane == nil {
		root = nodeOfToken(&r.tokens[0], c.now())
		root.add(configNode)
	} else {
		root = nodeOf(controlplane.ControlPlaneKind, r.plane, r.plane.Status.ConditionedStatus)
		root.add(configNode)
		for i := range r.tokens {
			root.add(nodeOfToken(&r.tokens[i], c.now()))
		}
	}
	root.add(r.nodesOfReaders(publications, consumers)...)
	root.print(p.Out, "", "")
	return missing.report(p.ErrOut)
}

func (r *resource) configName() configName {
	switch {
	case r.plane == nil:
		return configNameOf(r.tokens[0].Namespace, r.tokens[0].Spec.ProviderConfigRef)
	case r.plane.Spec.ProviderConfigRef != nil:
		return configNameOf(r.plane.Namespace, *r.plane.Spec.ProviderConfigRef)
	}
	return configNameOf(r.plane.Namespace, v1alpha1.ConfigReference{Kind: v1alpha1.ProviderConfigKind, Name: v1alpha1.ObjectName(r.plane.Name)})
}

// A node is one line of the tree.
type node struct {
	text     string
	children []node
}

func (n *node) add(children ...node) { n.children = append(n.children, children...) }

func (n *node) addf(format string, args ...any) { n.add(node{text: fmt.Sprintf(format, args...)}) }

func (n *node) print(w io.Writer, branch, indent string) {
	say(w, "%s%s", branch, n.text)
	for i, child := range n.children {
		if i < len(n.children)-1 {
			child.print(w, indent+"├─ ", indent+"│  ")
		} else {
			child.print(w, indent+"└─ ", indent+"   ")
		}
	}
}

// nodeOf sums an object up in a few words, and has its problems as children.
func nodeOf(kind string, o metav1.Object, status xpv2.ConditionedStatus) node {
	ready := status.GetCondition(xpv2.TypeReady)
	words := []string{"not ready"}
	if ready.Status == corev1.ConditionTrue {
		words = []string{"ready"}
	}
	for word, applies := range map[string]bool{
		"not healthy":                          status.GetCondition(v1alpha1.TypeHealthy).Status == corev1.ConditionFalse,
		"paused":                               meta.IsPaused(o),
		"being deleted":                        meta.WasDeleted(o),
		"its last edit is not reported on yet": ready.ObservedGeneration < o.GetGeneration() && !meta.IsPaused(o),
	} {
		if applies {
			words = append(words, word)
		}
	}
	slices.Sort(words[1:])

	n := node{text: fmt.Sprintf("%s/%s: %s", kind, o.GetName(), strings.Join(words, ", "))}
	for _, problem := range problemsIn(status) {
		n.addf("! %s", problem)
	}
	return n
}

func (c *cluster) nodeOfConfig(ctx context.Context, name configName, missing *gaps) (node, error) {
	found, err := c.getConfig(ctx, name)
	switch {
	case kerrors.IsForbidden(err):
		missing.addf("you may not read %s", name)
		return node{text: fmt.Sprintf("%s/%s: not shown", name.kind, name.Name)}, nil
	case kerrors.IsNotFound(err):
		return node{text: fmt.Sprintf("%s/%s: does not exist", name.kind, name.Name)}, nil
	case err != nil:
		return node{}, fmt.Errorf("cannot read %s: %w", name, err)
	}

	n := nodeOf(name.kind, found, found.status.ConditionedStatus)
	if why := found.status.NoAuditEntries; why != "" {
		n.addf("! NoAuditEntries: %s", why)
	}
	if counts := found.status.KeyCounts; counts != nil {
		n.addf("keys in its database: %d wanted, %d kept, %d owed, %d unmanaged, %d other", counts.Wanted, counts.Kept, counts.Owed, counts.Unmanaged, counts.Other)
	}
	return n, nil
}

func nodeOfToken(t *v1alpha1.OperatorToken, now time.Time) node {
	n := nodeOf(v1alpha1.OperatorTokenKind, t, t.Status.ConditionedStatus)
	for _, k := range keysOfToken(t) {
		lastUse := "never used"
		if k.LastUsedAt != nil {
			lastUse = "last used " + since(k.LastUsedAt, now) + " ago"
		}
		token := node{text: fmt.Sprintf("token %s: %s", k.ID, k.describeState())}
		token.addf("user %s, %s, expires in %s", cmp.Or(k.User, none), lastUse, until(k.ExpiresAt, now))
		for _, holder := range k.HeldBy {
			token.addf("held by %s", holder)
		}
		n.add(token)
	}
	if at := t.Status.AtProvider; at.ID != "" && at.State == "" {
		n.addf("token %s: only observed", at.ID)
	}
	if ref := t.Spec.WriteConnectionSecretToRef; ref != nil && t.Status.AtProvider.SecretUID != "" {
		n.addf("published in Secret/%s", ref.Name)
	}
	return n
}

// nodesOfReaders returns the TokenPublications of a resource's tokens, and the TokenConsumers of all its Secrets.
func (r *resource) nodesOfReaders(publications []v1alpha1.TokenPublication, consumers []v1alpha1.TokenConsumer) []node {
	tokenNames, secretNames := map[string]bool{}, map[string]bool{}
	for _, t := range r.tokens {
		tokenNames[t.Name] = true
		if ref := t.Spec.WriteConnectionSecretToRef; ref != nil {
			secretNames[string(ref.Name)] = true
		}
	}

	var nodes []node
	for _, p := range publications {
		if !tokenNames[string(p.Spec.TokenRef.Name)] && !tokenNames[p.Status.TokenName] && !metav1.IsControlledBy(&p, r.object()) {
			continue
		}
		secretNames[string(p.Spec.SecretName)], secretNames[p.Status.SecretName] = true, true
		n := nodeOf(v1alpha1.TokenPublicationKind, &p, p.Status.ConditionedStatus)
		if p.Status.TokenID != "" {
			n.addf("token %s is published in Secret/%s", p.Status.TokenID, p.Status.SecretName)
		}
		nodes = append(nodes, n)
	}
	for _, c := range consumers {
		if !secretNames[string(c.Spec.SecretRef.Name)] && !metav1.IsControlledBy(&c, r.object()) {
			continue
		}
		n := nodeOf(v1alpha1.TokenConsumerKind, &c, c.Status.ConditionedStatus)
		if workload := c.Spec.WorkloadRef; workload.Kind != "" && c.Status.AppliedTokenID != "" {
			n.addf("%s/%s last rolled out token %s", workload.Kind, workload.Name, c.Status.AppliedTokenID)
		}
		nodes = append(nodes, n)
	}
	return nodes
}
