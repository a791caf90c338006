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
				Namespace: "crossplane-system", Poll: 10 * time.Minute, Sync: time.Hour, PollStateMetric: 15 * time.Second,
				MaxConcurrentReconciles: 16, EnableManagementPolicies: true, MetricsBindAddress: ":8080", HealthProbeBindAddress: ":8081",
			}
			tc.want(&want)
			if diff := cmp.Diff(want, got); diff != "" {
				t.Errorf("%s\n-want, +got:\n%s", tc.reason, diff)
			}
		})
	}
}
