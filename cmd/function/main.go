// Command function serves the composition function of provider-coder.
package main

import (
	"context"
	"os/signal"
	"syscall"
	"time"

	"github.com/alecthomas/kong"
	sdk "github.com/crossplane/function-sdk-go"

	"github.com/crossplane-contrib/provider-coder/internal/function"
)

// version is set by the linker when a package is built.
var version = "devel"

type flags struct {
	Version kong.VersionFlag `help:"Print the version and exit."`
	Debug   bool             `env:"DEBUG" help:"Log at debug level." short:"d"`

	Network            string `default:"tcp" help:"The network of --address, such as tcp4 or unix."`
	Address            string `default:":9443" env:"ADDRESS"              help:"Where to serve gRPC."`
	MetricsBindAddress string `default:":8080" env:"METRICS_BIND_ADDRESS" help:"Where to serve /metrics."`
	TLSCertsDir        string `env:"TLS_SERVER_CERTS_DIR" help:"The folder with tls.crt, tls.key and ca.crt."`
	Insecure           bool   `help:"Serve without TLS, for crossplane render."`
	MaxRecvMessageSize int    `default:"16" env:"MAX_RECV_MESSAGE_SIZE" help:"The largest request, in MiB."`
}

func main() {
	var f flags
	cli := kong.Parse(&f, kong.Name("function-coder"), kong.Description("Composes ControlPlanes."), kong.Vars{"version": version})
	cli.FatalIfErrorf(serve(f))
}

func serve(f flags) error {
	log, err := sdk.NewLogger(f.Debug)
	if err != nil {
		return err
	}
	log.Info("Starting", "version", version)
	ctx, stop := signal.NotifyContext(context.Background(), syscall.SIGINT, syscall.SIGTERM)
	defer stop()

	failed := make(chan error, 1)
	go func() {
		failed <- sdk.Serve(&function.Function{Log: log, Now: time.Now},
			sdk.Listen(f.Network, f.Address), sdk.MTLSCertificates(f.TLSCertsDir), sdk.Insecure(f.Insecure),
			sdk.WithMetricsServer(f.MetricsBindAddress), sdk.MaxRecvMessageSize(f.MaxRecvMessageSize<<20))
	}()
	select {
	case err := <-failed:
		return err
	case <-ctx.Done():
		// The function keeps no state, and Crossplane repeats a call that was cut off.
		return nil
	}
}
