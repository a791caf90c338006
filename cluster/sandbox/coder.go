package main

import (
	"context"
	"os"

	"golang.org/x/sync/errgroup"
)

// quietCoder keeps a Coder server from looking for a network that is not there.
var quietCoder = map[string]string{
	"CODER_API_RATE_LIMIT":                        "-1",
	"CODER_TELEMETRY_ENABLE":                      "false",
	"CODER_UPDATE_CHECK":                          "false",
	"CODER_DERP_SERVER_STUN_ADDRESSES":            "disable",
	"CODER_BLOCK_DIRECT":                          "true",
	"CODER_PROVISIONER_DAEMONS":                   "0",
	"CODER_OAUTH2_GITHUB_DEFAULT_PROVIDER_ENABLE": "false",
	"IN_TS_TEST":                                  "true",
	"TS_DISABLE_UPNP":                             "true",
}

// startCoders starts two deployments. Each migrates its own database, and so has its own ID.
func (s *sandbox) startCoders(ctx context.Context) error {
	if err := s.startPostgres(ctx); err != nil {
		return err
	}
	// Without a provisioner, `coder templates push` waits for ever. The demo's sandbox has no Terraform for one.
	var withProvisioner []string
	if os.Getenv("SANDBOX_TOOLS") != "demo" {
		withProvisioner = []string{"CODER_PROVISIONER_DAEMONS=1", "CHECKPOINT_DISABLE=1"}
	}
	servers, starting := errgroup.WithContext(ctx)
	servers.Go(func() error {
		if err := s.startCoder(starting, "coder-a", coderAAddress, databaseA, withProvisioner...); err != nil {
			return err
		}
		return s.fillTemplate(starting)
	})
	servers.Go(func() error { return s.startCoder(starting, "coder-b", coderBAddress, databaseB) })
	if err := servers.Wait(); err != nil {
		return err
	}
	say("PostgreSQL and Coder are up")
	return nil
}

// startCoder starts one server. settings are further variables for it.
func (s *sandbox) startCoder(ctx context.Context, name, address, database string, settings ...string) error {
	if err := s.start(ctx, process{
		log:  name,
		args: []string{"coder", "server", "--no-open"},
		env: append([]string{
			"CODER_PG_CONNECTION_URL=" + postgresURL(database),
			"CODER_HTTP_ADDRESS=" + address,
			"CODER_ACCESS_URL=http://" + address,
			"CODER_CONFIG_DIR=" + stateDir + "/" + name + "/config",
			"CODER_CACHE_DIRECTORY=" + stateDir + "/" + name + "/cache",
		}, settings...),
	}); err != nil {
		return err
	}
	return await(ctx, name, answers("http://"+address+"/api/v2/buildinfo"))
}
