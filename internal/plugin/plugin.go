// Package plugin is `kubectl coder-token`. It reads and patches the provider's resources with the
// caller's own rights. It reads no Secret and needs no database: all that it knows is in their status.
//
//   - list.go, whois.go, status.go, rotate.go, revoke.go: one command each
//   - revokeplan.go: choosing between the two ways to revoke, which are revokeat.go and revokekeys.go
//   - exchanges.go: status and revoke for a TokenExchange
//   - cluster.go, inventory.go, resource.go: reading the cluster
//   - keys.go: joining what resources and configs say into one list of keys
//   - input.go: reading an ID or a token as people paste it
//   - text.go, formats.go: printing text that anyone may have chosen
//   - problems.go: what is said of a resource that does not get on
//   - wait.go, exit.go, completion.go: waiting, the exit codes, and what a shell offers
package plugin

import (
	"context"

	"github.com/spf13/cobra"
	"k8s.io/cli-runtime/pkg/genericclioptions"
	"k8s.io/cli-runtime/pkg/genericiooptions"
)

// A plugin is what all commands share.
type plugin struct {
	genericiooptions.IOStreams

	kubeFlags *genericclioptions.ConfigFlags
}

// Run runs one command, and returns its exit code.
func Run(ctx context.Context, version string, args []string, streams genericiooptions.IOStreams) int {
	p := &plugin{IOStreams: streams, kubeFlags: genericclioptions.NewConfigFlags(true)}
	root := &cobra.Command{
		Use:         "kubectl-coder_token",
		Annotations: map[string]string{cobra.CommandDisplayNameAnnotation: "kubectl coder-token"},
		Long:        "See, rotate and revoke the Coder keys of provider-coder.\n\n" + exitCodesHelp,
		Example: `  # Find out whose token is in a file, and end it
  kubectl coder-token whois - < leaked.txt
  kubectl coder-token revoke Xk3pQ9aB1c

  # List every key for an audit
  kubectl coder-token list --all-namespaces --output csv`,
		Version:       version,
		SilenceErrors: true,
		SilenceUsage:  true,
	}
	p.kubeFlags.AddFlags(root.PersistentFlags())
	root.AddCommand(p.listCommand(), p.whoisCommand(), p.statusCommand(), p.rotateCommand(), p.revokeCommand())
	p.completeKubeFlags(root)
	root.SetArgs(args)
	root.SetIn(streams.In)
	root.SetOut(streams.Out)
	root.SetErr(streams.ErrOut)

	// Cobra calls this when it has accepted the command, its flags and its arguments.
	isUnderstood := false
	root.PersistentPreRun = func(*cobra.Command, []string) { isUnderstood = true }
	err := root.ExecuteContext(ctx)
	if err == nil {
		return 0
	}
	if !isUnderstood {
		err = failf(exitUsage, "%v; see kubectl coder-token --help", err)
	}
	say(streams.ErrOut, "error: %s", withoutSecretHalves(err.Error()))
	return int(exitCodeOf(err))
}
