// Command provider runs the controllers of provider-coder.
package main

import (
	"errors"
	"time"

	"github.com/alecthomas/kong"
	_ "golang.org/x/crypto/x509roots/fallback" // The image has no files but this binary.
	ctrl "sigs.k8s.io/controller-runtime"

	coderdb "github.com/crossplane-contrib/provider-coder/internal/clients/coder"
)

// version is set by the linker when a package is built.
var version = "devel"

type flags struct {
	Version kong.VersionFlag `help:"Print the version and exit."`
	Debug   bool             `env:"DEBUG" help:"Log at debug level." negatable:"" short:"d"`

	Namespace      string `default:"crossplane-system" env:"POD_NAMESPACE" help:"The provider's namespace, for revocation records and the leader's lease."`
	LeaderElection bool   `env:"LEADER_ELECTION"       help:"Let only one replica work at a time." negatable:"" short:"l"`
	PodName        string `env:"POD_NAME" help:"The name under which to lead, unique among the replicas. With it, a restart need not wait for its own lease."`

	ExchangeNamespace string `default:"coder-exchange" env:"EXCHANGE_NAMESPACE" help:"The namespace of the exchange service, if that is installed."`

	Poll            time.Duration `default:"10m" env:"POLL_INTERVAL"     help:"How often each resource is reconciled when nothing wakes it."`
	Sync            time.Duration `default:"1h"  env:"SYNC_INTERVAL"     help:"How often the cache hands every resource to its controller." short:"s"`
	PollStateMetric time.Duration `default:"15s" env:"POLL_STATE_METRIC" help:"How often Crossplane's state metrics are counted."`

	MaxReconcileRate         int  `default:"0"    env:"MAX_RECONCILE_RATE"         help:"The most OperatorToken reconciles in a second. 0 is no limit."`
	MaxConcurrentReconciles  int  `default:"16"   env:"MAX_CONCURRENT_RECONCILES"  help:"The most reconciles of one kind at a time."`
	EnableManagementPolicies bool `default:"true" env:"ENABLE_MANAGEMENT_POLICIES" help:"Honour spec.managementPolicies." negatable:""`

	MetricsBindAddress     string `default:":8080" env:"METRICS_BIND_ADDRESS"      help:"Where to serve /metrics."`
	HealthProbeBindAddress string `default:":8081" env:"HEALTH_PROBE_BIND_ADDRESS" help:"Where to serve /healthz and /readyz."`
	PprofBindAddress       string `env:"PPROF_BIND_ADDRESS" help:"Where to serve /debug/pprof. Off by default, since a profile can show secrets."`

	Ignored ignoredFlags `embed:"" group:"Accepted and ignored"`
}

// Validate is called by kong.
func (f *flags) Validate() error {
	if min(f.Poll, f.Sync, f.PollStateMetric) <= 0 || f.MaxConcurrentReconciles < 1 || f.MaxReconcileRate < 0 {
		return errors.New("intervals and --max-concurrent-reconciles must be above zero, and --max-reconcile-rate not below it")
	}
	return nil
}

func main() {
	var f flags
	cli := kong.Parse(&f, kong.Name("provider-coder"), kong.Description("Keeps Coder API tokens for automation."), kong.Vars{"version": version})

	cli.FatalIfErrorf(coderdb.UnsetVariables())
	cli.FatalIfErrorf(run(ctrl.SetupSignalHandler(), f, ignoredAmong(cli)))
}
