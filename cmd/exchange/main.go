// Command exchange is the service that trades a job's identity token for a Coder token.
package main

import (
	"context"
	"fmt"
	"log/slog"
	"net/http"
	"os"
	"os/signal"
	"syscall"

	"github.com/alecthomas/kong"
	"github.com/go-logr/logr"
	"github.com/prometheus/client_golang/prometheus"
	"github.com/prometheus/client_golang/prometheus/promhttp"
	_ "golang.org/x/crypto/x509roots/fallback" // The image has no files but this binary.
	"golang.org/x/sync/errgroup"
	"k8s.io/client-go/rest"
	"k8s.io/klog/v2"

	coderdb "github.com/crossplane-contrib/provider-coder/internal/clients/coder"
	"github.com/crossplane-contrib/provider-coder/internal/exchange"
	"github.com/crossplane-contrib/provider-coder/internal/exchange/settings"
)

// version is set by the linker when the image is built.
var version = "devel"

type flags struct {
	Version kong.VersionFlag `help:"Print the version and exit."`

	Namespace string `default:"coder-exchange" env:"POD_NAMESPACE" help:"The service's namespace, where the provider puts the permits."`
	Settings  string `default:"/etc/exchange/settings.yaml" help:"The file with the URL and the issuers."`
	TLSDir    string `default:"/etc/tls" name:"tls-dir" help:"The folder with tls.crt and tls.key, which are read again when they change."`

	Address                string `default:":9443" env:"ADDRESS"                   help:"Where to serve /token."`
	MetricsBindAddress     string `default:":8080" env:"METRICS_BIND_ADDRESS"      help:"Where to serve /metrics."`
	HealthProbeBindAddress string `default:":8081" env:"HEALTH_PROBE_BIND_ADDRESS" help:"Where to serve /healthz and /readyz."`
}

func main() {
	var f flags
	cli := kong.Parse(&f, kong.Name("exchange"), kong.Description("Trades a job's identity token for a Coder token."), kong.Vars{"version": version})
	cli.FatalIfErrorf(coderdb.UnsetVariables())
	ctx, stop := signal.NotifyContext(context.Background(), os.Interrupt, syscall.SIGTERM)
	defer stop()
	cli.FatalIfErrorf(run(ctx, f))
}

func run(ctx context.Context, f flags) error {
	log := logr.FromSlogHandler(slog.NewJSONHandler(os.Stderr, nil))
	klog.SetLogger(log)
	text, err := os.ReadFile(f.Settings)
	if err != nil {
		return fmt.Errorf("cannot read the settings: %w", err)
	}
	s, err := settings.Parse(text)
	if err != nil {
		return err
	}
	permits, apiServer, err := connect(f.Namespace)
	if err != nil {
		return err
	}

	metrics := exchange.NewMetrics(prometheus.DefaultRegisterer)
	issuers := exchange.NewIssuers(s.Issuers, apiServer, func(issuer string, err error) {
		if metrics.Fetched(issuer, err); err != nil {
			log.Error(err, "Cannot fetch an issuer's keys", "issuer", issuer)
		}
	})
	database := &coderdb.Client{Namespace: f.Namespace}
	defer database.Close()

	parts, ctx := errgroup.WithContext(ctx)
	tokens := newServer(f.Address, exchange.NewHandler(s, issuers, exchange.NewTrader(permits, database), metrics, log))
	if !s.PlainHTTP {
		if tokens.TLSConfig, err = watchCertificate(ctx, parts, f.TLSDir, log); err != nil {
			return err
		}
	}
	log.Info("Starting", "version", version, "url", s.URL)
	go permits.RunWithContext(ctx)
	for _, server := range []*http.Server{tokens, newServer(f.MetricsBindAddress, promhttp.Handler()), newServer(f.HealthProbeBindAddress, probes(permits.HasSynced))} {
		parts.Go(func() error { return serve(ctx, server) })
	}
	return parts.Wait()
}

func connect(namespace string) (*exchange.StoredPermits, exchange.APIServer, error) {
	config, err := rest.InClusterConfig()
	if err != nil {
		return nil, exchange.APIServer{}, fmt.Errorf("cannot find the API server: %w", err)
	}
	config.UserAgent = "coder-exchange/" + version
	transport, err := rest.TransportFor(config)
	if err != nil {
		return nil, exchange.APIServer{}, fmt.Errorf("cannot log in to the API server: %w", err)
	}
	permits, err := exchange.NewStoredPermits(config, namespace)
	return permits, exchange.APIServer{URL: config.Host, Transport: transport}, err
}
