package main

import (
	"context"
	"errors"
	"fmt"
	"maps"
	"os"
	"os/exec"
	"os/signal"
	"path/filepath"
	"slices"
	"strings"
	"syscall"
	"time"

	"golang.org/x/sync/errgroup"
)

// Every sandbox has a loopback of its own, so fixed ports never clash.
const (
	etcdURL                = "http://127.0.0.1:2379"
	coderAAddress          = "127.0.0.1:3000"
	coderBAddress          = "127.0.0.1:3001"
	registryAddress        = "127.0.0.1:5000"
	privateRegistryAddress = "127.0.0.1:5001"
	postgresPort           = "5432"
	apiServerPort          = "6443"
	tapPort                = "6444"
	tapControlAddress      = "127.0.0.1:6445"
	crossplaneMetricsPort  = "8090"
	crossplaneHealthPort   = "8091"
	providerMetricsAddr    = "127.0.0.1:8092"
	exchangeAddress        = "127.0.0.1:8093"

	registryPath = "sandbox"
	// buildVersion is the version under which the checkout's packages are published.
	buildVersion = "v0.0.1"
)

// A sandbox is the set of servers, seen from inside the namespaces.
type sandbox struct {
	// dir holds the logs, and can be read from outside.
	dir string
	tap bool
	// fail stops the sandbox, because something in it has broken.
	fail context.CancelCauseFunc
}

// serve starts the servers, and then runs the command.
func serve(command []string) (int, error) {
	interrupted, stop := signal.NotifyContext(context.Background(), stopSignals...)
	defer stop()
	ctx, fail := context.WithCancelCause(interrupted)
	defer fail(nil)
	s := &sandbox{dir: os.Getenv("SANDBOX_DIR"), tap: os.Getenv("TAP") == "1", fail: fail}

	code, err := s.runWithServers(ctx, command)
	switch {
	case interrupted.Err() != nil:
		return 128 + int(syscall.SIGINT), nil
	case ctx.Err() != nil:
		return 0, context.Cause(ctx)
	}
	return code, err
}

func (s *sandbox) runWithServers(ctx context.Context, command []string) (int, error) {
	started := time.Now()
	exports, err := s.exports()
	if err != nil {
		return 0, err
	}
	script, err := export(exports)
	if err != nil {
		return 0, err
	}

	say("Starting Kubernetes, Crossplane, PostgreSQL and two Coder servers")
	var parts errgroup.Group
	for _, start := range []func(context.Context) error{s.startCluster, s.startCoders} {
		parts.Go(func() error {
			err := start(ctx)
			if err != nil {
				s.fail(err)
			}
			return err
		})
	}
	if err := parts.Wait(); err != nil {
		return 0, err
	}
	// Written last, so that it also tells other shells that the sandbox is ready.
	if err := os.WriteFile(filepath.Join(s.dir, "env"), []byte(script), 0o600); err != nil {
		return 0, fmt.Errorf("cannot write the variables for other shells: %w", err)
	}
	say("The sandbox was ready in %s. Its logs are in %s", time.Since(started).Round(time.Second), s.dir)

	cmd := exec.CommandContext(ctx, command[0], command[1:]...)
	cmd.Stdin, cmd.Stdout, cmd.Stderr = os.Stdin, os.Stdout, os.Stderr
	cmd.Cancel = func() error { return cmd.Process.Signal(syscall.SIGTERM) }
	cmd.WaitDelay = 3 * time.Second
	return exitCode(cmd.Run())
}

// exports returns the variables that the command gets. docs/sandbox.md describes those that are not only for tests.
func (s *sandbox) exports() (map[string]string, error) {
	migrations, err := toolData("coder")
	if err != nil {
		return nil, err
	}
	exports := map[string]string{
		"KUBECONFIG":             adminKubeconfig,
		"KUBECACHEDIR":           stateDir + "/kubectl",
		"CODER_A_URL":            "http://" + coderAAddress,
		"CODER_B_URL":            "http://" + coderBAddress,
		"CODER_CONFIG_DIR":       stateDir + "/coder-cli",
		"CODER_MIGRATIONS":       migrations,
		"PG_A_URL":               postgresURL(databaseA),
		"PG_B_URL":               postgresURL(databaseB),
		"PG_CA_CERT":             postgresCA.cert(),
		"PG_CA_KEY":              postgresCA.key(),
		"PROVIDER_PID_FILE":      podsDir + "/provider.pid",
		"PROVIDER_LOG":           s.logPath("provider"),
		"PROVIDER_METRICS_URL":   "http://" + providerMetricsAddr + "/metrics",
		"EXCHANGE_URL":           "http://" + exchangeAddress,
		"EXCHANGE_LOG":           s.logPath("exchange"),
		"FUNCTION_PID_FILE":      podsDir + "/function.pid",
		"FUNCTION_LOG":           s.logPath("function"),
		"CROSSPLANE_LOG":         s.logPath("crossplane"),
		"CROSSPLANE_METRICS_URL": "http://127.0.0.1:" + crossplaneMetricsPort + "/metrics",
		"SANDBOX_REGISTRY":       registryAddress + "/" + registryPath,
		"PRIVATE_REGISTRY_URL":   "http://" + registryUser + ":" + registryPassword + "@" + privateRegistryAddress,
		"SANDBOX_HOSTS":          hostsFile,
		"SANDBOX_PODS":           podsDir,
		"GOPROXY":                "off",
	}
	if s.tap {
		exports["API_TAP_URL"] = "http://" + tapControlAddress
	}
	maps.Copy(exports, quietCoder)
	for _, name := range []string{"PATH", "CGO_ENABLED", "GOFLAGS", "SANDBOX_DIR", "SANDBOX_CHECKOUT", "SANDBOX_RELEASE", "SANDBOX_FIRST_RELEASE", "SANDBOX_ROOTLESS"} {
		exports[name] = os.Getenv(name)
	}
	return exports, nil
}

// export sets the variables for every child, and returns a shell script that does the same.
func export(variables map[string]string) (string, error) {
	var script strings.Builder
	var errs []error
	for _, variable := range os.Environ() {
		if name, _, _ := strings.Cut(variable, "="); leadsOutside(name) {
			errs = append(errs, os.Unsetenv(name))
			fmt.Fprintf(&script, "unset %s\n", name)
		}
	}
	for _, name := range slices.Sorted(maps.Keys(variables)) {
		errs = append(errs, os.Setenv(name, variables[name]))
		fmt.Fprintf(&script, "export %s='%s'\n", name, strings.ReplaceAll(variables[name], "'", `'\''`))
	}
	if err := errors.Join(errs...); err != nil {
		return "", fmt.Errorf("cannot set the variables: %w", err)
	}
	return script.String(), nil
}

// leadsOutside picks the user's settings for their own servers, such as those of a Coder workspace.
func leadsOutside(variable string) bool {
	return strings.HasSuffix(strings.ToUpper(variable), "_PROXY") ||
		slices.ContainsFunc([]string{"CODER_", "PG", "KUBERNETES_", "ETCD_"}, func(prefix string) bool {
			return strings.HasPrefix(variable, prefix)
		})
}
