package main

import (
	"testing"
	"time"

	"github.com/alecthomas/kong"
	"github.com/google/go-cmp/cmp"
)

func TestFlags(t *testing.T) {
	cases := map[string]struct {
		reason string
		env    map[string]string
		args   []string
		// want changes the defaults. It is nil if the flags are refused.
		want func(*flags)
	}{
		"Defaults": {reason: "The provider needs no flag.", want: func(*flags) {}},
		"Usual": {
			reason: "The flags that other providers have mean the same here.",
			args:   []string{"-d", "-l", "--poll=1m", "--sync=2h", "--max-reconcile-rate=10", "--enable-management-policies=false"},
			want: func(f *flags) {
				f.Debug, f.LeaderElection, f.Poll, f.Sync, f.MaxReconcileRate, f.EnableManagementPolicies = true, true, time.Minute, 2*time.Hour, 10, false
			},
		},
		"Negated": {
			reason: "Most providers turn a switch off with --no-.",
			env:    map[string]string{"DEBUG": "true", "LEADER_ELECTION": "true"},
			args:   []string{"--no-debug", "--no-leader-election", "--no-enable-management-policies"},
			want:   func(f *flags) { f.EnableManagementPolicies = false },
		},
		"Environment": {
			reason: "Crossplane sets POD_NAMESPACE, and the install LEADER_ELECTION.",
			env:    map[string]string{"POD_NAMESPACE": "elsewhere", "LEADER_ELECTION": "true"},
			want:   func(f *flags) { f.Namespace, f.LeaderElection = "elsewhere", true },
		},
		"FlagWins": {
			reason: "A flag overrides its variable.",
			env:    map[string]string{"POLL_INTERVAL": "1h"}, args: []string{"--poll=1m"},
			want: func(f *flags) { f.Poll = time.Minute },
		},
		"Unknown":      {reason: "A misspelt flag must not pass for a setting.", args: []string{"--pol=1m"}},
		"NoInterval":   {reason: "A poll of zero would never come.", args: []string{"--poll=0"}},
		"NoWorkers":    {reason: "Nothing would be reconciled.", args: []string{"--max-concurrent-reconciles=0"}},
		"NegativeRate": {reason: "Only zero means no limit.", args: []string{"--max-reconcile-rate=-1"}},
	}
	for name, tc := range cases {
		t.Run(name, func(t *testing.T) {
			for key, value := range tc.env {
				t.Setenv(key, value)
			}
			var got flags
			_, err := kong.Must(&got).Parse(tc.args)
			if (err != nil) != (tc.want == nil) {
				t.Fatalf("%s\nParse(%q) = %v", tc.reason, tc.args, err)
			}
			if err != nil {
				return
			}
			want := flags{
				Namespace: "crossplane-system", ExchangeNamespace: "coder-exchange", Poll: 10 * time.Minute, Sync: time.Hour, PollStateMetric: 15 * time.Second,
				MaxConcurrentReconciles: 16, EnableManagementPolicies: true, MetricsBindAddress: ":8080", HealthProbeBindAddress: ":8081",
			}
			tc.want(&want)
			if diff := cmp.Diff(want, got); diff != "" {
				t.Errorf("%s\n-want, +got:\n%s", tc.reason, diff)
			}
		})
	}
}

func TestIgnoredFlagsAreNamed(t *testing.T) {
	var f flags
	cli, err := kong.Must(&f).Parse([]string{
		"--poll=1m", "--enable-changelogs", "--changelogs-socket-path", "/run/changelogs.sock", "--no-enable-secret-cache",
		"--enable-external-secret-stores=false", "--poll-jitter-percentage=10", "--provider-ttl=100", "--certs-dir=/tls/server", "--webhook-port=9443",
	})
	if err != nil {
		t.Fatal(err)
	}
	want := []string{
		"--enable-changelogs", "--changelogs-socket-path", "--enable-secret-cache",
		"--enable-external-secret-stores", "--poll-jitter-percentage", "--provider-ttl", "--certs-dir", "--webhook-port",
	}
	if diff := cmp.Diff(want, ignoredAmong(cli)); diff != "" {
		t.Errorf("-want, +got:\n%s", diff)
	}
}
