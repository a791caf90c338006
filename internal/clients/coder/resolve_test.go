package coderdb

import (
	"context"
	"net"
	"slices"
	"strings"
	"testing"

	"github.com/crossplane-contrib/provider-coder/internal/clients/coder/dsn"
)

func TestANameResolvesAsInTheSecretsNamespace(t *testing.T) {
	for name, tc := range map[string]struct {
		host string
		// known are the names that resolve in the provider's pod.
		known, want string
	}{
		"Service":                 {host: "pg", known: "pg.team.svc pg", want: "pg.team.svc"},
		"PodOfAService":           {host: "pg-0.pg", known: "pg-0.pg.team.svc pg-0.pg", want: "pg-0.pg.team.svc"},
		"ServiceElsewhere":        {host: "pg.databases", known: "pg.databases", want: "pg.databases"},
		"InANodesSearchDomain":    {host: "pg", known: "pg", want: "pg"},
		"LongName":                {host: "db.example.org", known: "db.example.org.team.svc db.example.org", want: "db.example.org"},
		"AbsoluteName":            {host: "pg.", known: "pg..team.svc pg.", want: "pg."},
		"ServiceOfTheProvider":    {host: "pg", known: "pg.crossplane-system.svc pg"},
		"PodOfAProvidersService":  {host: "pg-0.pg", known: "pg-0.pg.crossplane-system.svc pg-0.pg"},
		"TheSameNameInBothPlaces": {host: "pg", known: "pg.crossplane-system.svc pg pg.team.svc", want: "pg.team.svc"},
	} {
		conn, err := dsn.Parse(dsn.Input{Content: dsn.Content{Host: tc.host, User: "coder"}, Namespace: "team"})
		if err != nil {
			t.Fatal(err)
		}
		lookup := func(_ context.Context, name string) ([]string, error) {
			if slices.Contains(strings.Fields(tc.known), name) {
				return []string{name}, nil
			}
			return nil, &net.DNSError{Name: name, IsNotFound: true}
		}
		found, err := resolver{lookup: lookup, conn: conn, ownNamespace: "crossplane-system"}.resolve(t.Context(), tc.host)
		if got := strings.Join(found, " "); got != tc.want || (err != nil) != (tc.want == "") {
			t.Errorf("%s: found %q, %v; want %q", name, got, err, tc.want)
		}
	}
}
