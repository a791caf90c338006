package plugin

import (
	"bytes"
	"encoding/csv"
	"encoding/json"
	"fmt"
	"net/http"
	"net/http/httptest"
	"os"
	"path"
	"slices"
	"strings"
	"sync/atomic"
	"testing"
	"unicode"

	"k8s.io/cli-runtime/pkg/genericiooptions"

	"github.com/crossplane-contrib/provider-coder/apis/coder/v1alpha1"
)

// test/e2e runs the plugin against a real cluster. These tests have what is costly to put there,
// or what only a false database would say.

// A stubCluster answers the lists of an inventory.
type stubCluster struct {
	tokens   v1alpha1.OperatorTokenList
	configs  v1alpha1.ProviderConfigList
	requests atomic.Int32
}

func (s *stubCluster) ServeHTTP(w http.ResponseWriter, req *http.Request) {
	s.requests.Add(1)
	w.Header().Set("Content-Type", "application/json")
	lists := map[string]any{"operatortokens": s.tokens, "providerconfigs": s.configs}
	if list, ok := lists[path.Base(req.URL.Path)]; ok {
		_ = json.NewEncoder(w).Encode(list)
	} else {
		_, _ = w.Write([]byte("{}"))
	}
}

func (s *stubCluster) addToken(id, user string) {
	t := v1alpha1.OperatorToken{}
	t.Namespace, t.Name = "team", "token-"+id
	t.Status.AtProvider = v1alpha1.OperatorTokenObservation{ID: id, State: v1alpha1.KeyWanted, DeploymentID: "coder", User: &v1alpha1.ObservedUser{Name: user}}
	s.tokens.Items = append(s.tokens.Items, t)
}

func (s *stubCluster) addConfig(namespace string, keys ...v1alpha1.Key) {
	c := v1alpha1.ProviderConfig{Status: v1alpha1.ProviderConfigStatus{DeploymentID: "coder", KeyCounts: &v1alpha1.KeyCounts{}, Keys: keys}}
	c.Namespace, c.Name = namespace, "config"
	s.configs.Items = append(s.configs.Items, c)
}

func (s *stubCluster) run(t *testing.T, stdin string, args ...string) (stdout, stderr string, code exitCode) {
	t.Helper()
	server := httptest.NewServer(s)
	defer server.Close()
	var out, errOut bytes.Buffer
	streams := genericiooptions.IOStreams{In: strings.NewReader(stdin), Out: &out, ErrOut: &errOut}
	code = exitCode(Run(t.Context(), "test", append(args, "--kubeconfig", os.DevNull, "--server", server.URL), streams))
	return out.String(), errOut.String(), code
}

func TestListingManyTokensTakesThreeRequests(t *testing.T) {
	var s stubCluster
	s.addConfig("team")
	for i := range 2000 {
		s.addToken(fmt.Sprintf("Token%05d", i), "ci")
	}
	out, errOut, code := s.run(t, "", "list", "-A", "--no-headers")
	if lines := strings.Count(out, "\n"); lines != 2000 || s.requests.Load() != 3 || code != 0 {
		t.Errorf("got %d lines in %d requests, the code %d and %q; want 2000 lines in 3 requests", lines, s.requests.Load(), code, errOut)
	}
}

func TestNoNameActsOnATerminal(t *testing.T) {
	var s stubCluster
	s.addToken(testID, "ci\x1b[2J\u009b2J\u202e\r\nForged0000\tWanted")
	s.addConfig("team")
	for _, args := range []string{"list -A", "list -A -o wide", "list -A -o json", "list -A -o yaml", "list -A -o csv", "whois " + testID, "whois -o json " + testID} {
		out, errOut, code := s.run(t, "", strings.Fields(args)...)
		actsOnTerminal := strings.ContainsFunc(out, func(r rune) bool { return r != '\n' && !unicode.IsPrint(r) })
		if code != 0 || actsOnTerminal || strings.Contains(out, "\nForged") || !strings.Contains(out, "Forged0000") {
			t.Errorf("%s has the code %d and prints %q and %q, want the name as text on one line", args, code, out, errOut)
		}
	}
}

func TestASpreadsheetComputesNoCell(t *testing.T) {
	for name, want := range map[string]string{
		"ci": "ci", "3com": "3com", `a,"b"`: `a,"b"`,
		"=1+1": "'=1+1", "+1": "'+1", "-1": "'-1", "@SUM(A1)": "'@SUM(A1)", "\t=1": `\t=1`, "a;=1": "a;'=1",
		" =1": "' =1", //nolint:gocritic // A spreadsheet skips the space.
		"007": "'007", "12e3": "'12e3", "2027-01": "'2027-01",
	} {
		var s stubCluster
		s.addToken(testID, name)
		s.addConfig("team")
		out, _, _ := s.run(t, "", "list", "-A", "-o", "csv")
		rows, err := csv.NewReader(strings.NewReader(out)).ReadAll()
		if err != nil || len(rows) != 2 || rows[1][slices.Index(rows[0], "user")] != want {
			t.Errorf("the user %q gives %q and %v, want the cell %q", name, rows, err, want)
		}
	}
}

func TestAFalseEntryHidesNoKey(t *testing.T) {
	var s stubCluster
	s.addToken(testID, "ci")
	session := v1alpha1.Key{ID: "Session000", State: v1alpha1.KeyOther, User: "ci", Roles: []string{"owner"}}
	s.addConfig("false", v1alpha1.Key{ID: testID, State: v1alpha1.KeyOwed, User: "nobody"}, v1alpha1.Key{ID: session.ID, State: session.State, User: session.User})
	s.addConfig("team", session)
	s.addConfig("second", session)

	out, _, _ := s.run(t, "", "list", "-A", "-o", "json")
	var listed document[key]
	err := json.Unmarshal([]byte(out), &listed)
	var got []string
	for _, k := range listed.Keys {
		got = append(got, fmt.Sprint(k.ID, " ", k.User, k.Roles, len(k.ListedBy)))
	}
	if want := []string{"Session000 ci[] 1", "Session000 ci[owner] 2", testID + " ci[] 0", testID + " nobody[] 1"}; err != nil || !slices.Equal(sortedSet(got), want) {
		t.Errorf("got %q and %v, want %q", got, err, want)
	}
}

func TestMistakesHaveTheirExitCodesAndShowNoToken(t *testing.T) {
	for args, want := range map[string]exitCode{
		testToken:                        exitUsage,
		"list " + testToken:              exitUsage,
		"list -o xml":                    exitUsage,
		"list --" + testToken:            exitUsage,
		"whois":                          exitUsage,
		"whois -":                        exitUsage,
		"status " + testToken:            exitUsage,
		"revoke -":                       exitUsage,
		"revoke ci":                      exitUsage,
		"whois " + testToken:             exitUnknown,
		"revoke --yes " + testToken:      exitUnknown,
		"list --cluster-config misspelt": exitUnknown,
	} {
		var s stubCluster
		out, errOut, code := s.run(t, strings.Repeat(testToken+" ", maxInput), strings.Fields(args)...)
		if code != want || out != "" || !strings.HasPrefix(errOut, "error: ") || strings.Contains(errOut, testSecret) || strings.Contains(errOut, "evoked") {
			t.Errorf("%s has the code %d and prints %q and %q, want the code %d and only an error", args, code, out, errOut, want)
		}
	}
}

func TestAFullListOfRevokeKeysMakesRoom(t *testing.T) {
	var ids v1alpha1.KeyIDs
	for i := range maxRevokeKeys + 1 {
		ids = withKeyID(withKeyID(ids, fmt.Sprint(i)), fmt.Sprint(i))
	}
	if len(ids) != maxRevokeKeys || ids[0] != "1" || ids[len(ids)-1] != fmt.Sprint(maxRevokeKeys) {
		t.Errorf("got %v, want the last %d IDs, each once", ids, maxRevokeKeys)
	}
}
