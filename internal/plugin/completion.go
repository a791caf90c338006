package plugin

import (
	"context"
	"maps"
	"slices"
	"strings"
	"time"

	"github.com/spf13/cobra"
	corev1 "k8s.io/api/core/v1"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"github.com/crossplane-contrib/provider-coder/apis/coder/v1alpha1"
	controlplane "github.com/crossplane-contrib/provider-coder/apis/controlplane/v1alpha1"
	"github.com/crossplane-contrib/provider-coder/internal/coder"
)

// A completer returns the words that the shell may offer. It has nowhere to report an error,
// and offers what it could read.
type completer func(context.Context, *cluster) []string

// completionTimeout keeps a shell from hanging on a cluster that does not answer.
const completionTimeout = 5 * time.Second

func (p *plugin) completeWith(completers ...completer) cobra.CompletionFunc {
	return func(cmd *cobra.Command, _ []string, typed string) ([]cobra.Completion, cobra.ShellCompDirective) {
		c, err := p.connect()
		if err != nil {
			return nil, cobra.ShellCompDirectiveError
		}
		ctx, cancel := context.WithTimeout(cmd.Context(), completionTimeout)
		defer cancel()
		var words []string
		for _, complete := range completers {
			words = append(words, complete(ctx, c)...)
		}
		return startingWith(typed, words), cobra.ShellCompDirectiveNoFileComp
	}
}

func startingWith(typed string, words []string) []string {
	return slices.DeleteFunc(sortedSet(words), func(word string) bool { return !strings.HasPrefix(word, typed) })
}

func completeResources(ctx context.Context, c *cluster) (words []string) {
	var planes controlplane.ControlPlaneList
	var tokens v1alpha1.OperatorTokenList
	var exchanges v1alpha1.TokenExchangeList
	_ = c.List(ctx, &exchanges, client.InNamespace(c.namespace))
	_ = c.List(ctx, &planes, client.InNamespace(c.namespace))
	_ = c.List(ctx, &tokens, client.InNamespace(c.namespace))
	for _, plane := range planes.Items {
		words = append(words, resourceName{kind: planeKind, name: plane.Name}.String())
	}
	for _, e := range exchanges.Items {
		words = append(words, resourceName{kind: exchangeKind, name: e.Name}.String())
	}
	for _, t := range tokens.Items {
		words = append(words, writtenResourceOf(&t).String())
	}
	return words
}

func completeKeyIDs(ctx context.Context, c *cluster) []string {
	inv, err := c.readWidestInventory(ctx)
	if err != nil {
		return nil
	}
	// A database can have anything in the place of an ID, and a shell is going to read these.
	return idsOf(keysWhere(inv.keys(c.now()), func(k key) bool { return inv.concerns(k) && coder.IsTokenID(k.ID) }))
}

func completeNamespaces(ctx context.Context, c *cluster) (words []string) {
	var namespaces corev1.NamespaceList
	_ = c.List(ctx, &namespaces)
	for _, namespace := range namespaces.Items {
		words = append(words, namespace.Name)
	}
	return words
}

func (p *plugin) completeKubeFlags(root *cobra.Command) {
	cobra.CheckErr(root.RegisterFlagCompletionFunc("namespace", p.completeWith(completeNamespaces)))
	cobra.CheckErr(root.RegisterFlagCompletionFunc("context", func(_ *cobra.Command, _ []string, typed string) ([]cobra.Completion, cobra.ShellCompDirective) {
		kubeconfig, _ := p.kubeFlags.ToRawKubeConfigLoader().RawConfig()
		return startingWith(typed, slices.Collect(maps.Keys(kubeconfig.Contexts))), cobra.ShellCompDirectiveNoFileComp
	}))
}
