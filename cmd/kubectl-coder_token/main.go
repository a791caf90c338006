// Command kubectl-coder_token is the kubectl plugin "coder-token". kubectl turns the underscore into a hyphen.
package main

import (
	"context"
	"os"
	"path/filepath"
	"strings"

	"github.com/spf13/cobra"
	"k8s.io/cli-runtime/pkg/genericiooptions"

	"github.com/crossplane-contrib/provider-coder/internal/plugin"
)

// version is set by the linker.
var version = "dev"

func main() {
	args := os.Args[1:]
	// kubectl asks a program of this name for a plugin's completions. A link to the plugin will do.
	if strings.HasPrefix(filepath.Base(os.Args[0]), "kubectl_complete-") {
		args = append([]string{cobra.ShellCompRequestCmd}, args...)
	}
	os.Exit(plugin.Run(context.Background(), version, args, genericiooptions.IOStreams{In: os.Stdin, Out: os.Stdout, ErrOut: os.Stderr}))
}
