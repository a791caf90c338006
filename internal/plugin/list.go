package plugin

import (
	"cmp"
	"context"
	"slices"
	"strings"

	"github.com/spf13/cobra"

	"github.com/crossplane-contrib/provider-coder/apis/coder/v1alpha1"
)

type listOptions struct {
	format                   *format
	allNamespaces, noHeaders bool
	user, clusterConfig      string
}

func (p *plugin) listCommand() *cobra.Command {
	var o listOptions
	cmd := &cobra.Command{
		Use:   "list",
		Short: "List the valid keys",
		Long: `List the valid keys of a namespace's resources, and those that its configs have found in Coder's database.

If you lack a right, or a config cannot list all its keys, the output says so and the exit code is 3.`,
		Example: `  # The keys of this namespace
  kubectl coder-token list

  # Every key, for a spreadsheet
  kubectl coder-token list --all-namespaces --output csv > keys.csv

  # The keys that one user has in the Coder of a ClusterProviderConfig
  kubectl coder-token list --cluster-config default --coder-user template-ci`,
		Args:              cobra.NoArgs,
		ValidArgsFunction: cobra.NoFileCompletions,
		RunE:              func(cmd *cobra.Command, _ []string) error { return p.list(cmd.Context(), o) },
	}
	o.format = addFormatFlag(cmd, "wide", "json", "yaml", "csv")
	cmd.Flags().BoolVarP(&o.allNamespaces, "all-namespaces", "A", false, "List the keys of the whole cluster")
	cmd.Flags().BoolVar(&o.noHeaders, "no-headers", false, "Leave out the first line of a table or of CSV")
	cmd.Flags().StringVar(&o.user, "coder-user", "", "List only the keys of this Coder user")
	cmd.Flags().StringVar(&o.clusterConfig, "cluster-config", "", "List the keys in the Coder deployment of this ClusterProviderConfig, in all namespaces")
	return cmd
}

func (p *plugin) list(ctx context.Context, o listOptions) error {
	c, err := p.connect()
	if err != nil {
		return err
	}
	namespace := c.namespace
	if o.allNamespaces || o.clusterConfig != "" {
		namespace = ""
	}
	inv, err := c.readInventory(ctx, namespace)
	if err == nil && o.clusterConfig != "" {
		err = inv.narrowTo(configNameOf("", v1alpha1.ConfigReference{Kind: v1alpha1.ClusterProviderConfigKind, Name: v1alpha1.ObjectName(o.clusterConfig)}))
	}
	if err != nil {
		return err
	}

	user, missing := strings.TrimSpace(o.user), inv.gaps()
	keys := keysWhere(inv.keys(c.now()), func(k key) bool { return inv.concerns(k) && (user == "" || k.isOfUser(user)) })
	switch {
	case o.format.isDocument():
		err = printDocument(p.Out, o.format, keys, missing)
	case o.format.name == "csv":
		err = printCSV(p.Out, keys, missing, !o.noHeaders)
	case len(keys) > 0:
		err = table{withHeader: !o.noHeaders, withNamespace: namespace == "", isWide: o.format.name == "wide", now: c.now()}.print(p.Out, keys)
	case namespace == "":
		say(p.ErrOut, "No valid keys found.")
	default:
		say(p.ErrOut, "No valid keys found in namespace %s.", namespace)
	}
	if err != nil {
		return err
	}
	return missing.report(p.ErrOut)
}

// concerns leaves out the keys that a ClusterProviderConfig lists for other namespaces than the inventory's.
func (inv *inventory) concerns(k key) bool {
	if inv.namespace == "" || k.Namespace == inv.namespace {
		return true
	}
	return slices.ContainsFunc(k.configs, func(c config) bool {
		return c.GetNamespace() != "" || inv.usersOf(c)[strings.ToLower(cmp.Or(k.RenamedFrom, k.User))]
	})
}
