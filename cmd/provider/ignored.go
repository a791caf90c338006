package main

import "github.com/alecthomas/kong"

// ignoredFlags belong to other providers. Sites often give all their providers the same
// arguments, and an unknown flag would keep ours from starting.
type ignoredFlags struct {
	EnableChangelogs           bool   `help:"The provider writes no change logs." negatable:""`
	ChangelogsSocketPath       string `help:"The provider writes no change logs."`
	EnableExternalSecretStores bool   `help:"Tokens go only to Kubernetes Secrets." negatable:""`
	EnableSecretCache          bool   `help:"The provider always caches its own Secrets, and no others." negatable:""`
	PollJitterPercentage       uint   `help:"The provider has no such setting."`
	ProviderTTL                int    `help:"The provider runs no Terraform."`
	CertsDir                   string `help:"The provider has no webhook."`
	WebhookPort                int    `help:"The provider has no webhook."`
}

// ignoredAmong returns the ignoredFlags that were given. They are the only flags in a group.
func ignoredAmong(cli *kong.Context) []string {
	var names []string
	for _, given := range cli.Path {
		if given.Flag != nil && given.Flag.Group != nil {
			names = append(names, "--"+given.Flag.Name)
		}
	}
	return names
}
