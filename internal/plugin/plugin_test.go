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

	xpv2 "github.com/crossplane/crossplane/apis/v2/core/v2"
	"k8s.io/cli-runtime/pkg/genericiooptions"

	"github.com/crossplane-contrib/provider-coder/apis/coder/v1alpha1"
)

// test/e2e runs the plugin against a real cluster. These tests have what is costly to put there,
// or what only a false database would say.

// A stubCluster answers the lists of an inventory.
type stubCluster struct {
	tokens         v1alpha1.OperatorTokenList
	configs        v1alpha1.ProviderConfigList
	clusterConfigs v1alpha1.ClusterProviderConfigList
	requests       atomic.Int32
}

func (s *stubCluster) ServeHTTP(w http.ResponseWriter, req *http.Request) {
	s.requests.Add(1)
	w.Header().Set("Content-Type", "application/json")
	lists := map[string]any{"operatortokens": s.tokens, "providerconfigs": s.configs, "clusterproviderconfigs": s.clusterConfigs}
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

func TestListingManyTokensTakesFourRequests(t *testing.T) {
	var s stubCluster
	s.addConfig("team")
	for i := range 2000 {
		s.addToken(fmt.Sprintf("Token%05d", i), "ci")
	}
	out, errOut, code := s.run(t, "", "list", "-A", "--no-headers")
	if lines := strings.Count(out, "\n"); lines != 2000 || s.requests.Load() != 4 || code != 0 {
		t.Errorf("got %d lines in %d requests, the code %d and %q; want 2000 lines in 4 requests", lines, s.requests.Load(), code, errOut)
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
		"status " + testToken[1:]:        exitUsage,
		"rotate pod/" + testSecret:       exitUsage,
		"list -n " + testSecret:          exitUsage,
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

func TestAFullListOfRevokeKeysDropsOnlyWhatIsConfirmed(t *testing.T) {
	var full v1alpha1.KeyIDs
	for i := range maxRevokeKeys {
		full = append(full, fmt.Sprint(i))
	}
	if _, hasRoom := withKeyID(full, "new", nil); hasRoom {
		t.Error("got room with nothing confirmed, want none")
	}
	if ids, hasRoom := withKeyID(full, "5", nil); !hasRoom || len(ids) != maxRevokeKeys {
		t.Errorf("got %v for an ID that is there, want each ID once", ids)
	}
	if ids, hasRoom := withKeyID(full, "new", []string{"7", "9"}); !hasRoom || !slices.Equal(ids, slices.Concat(full[:7], full[8:], []string{"new"})) {
		t.Errorf("got %v, want the new ID in the place of 7", ids)
	}
}

func TestAListSaysWhatItMayLack(t *testing.T) {
	for says, edit := range map[string]func(*v1alpha1.ProviderConfigStatus){
		"3 more keys": func(s *v1alpha1.ProviderConfigStatus) { s.UnlistedKeys = 3 },
		"owes a key": func(s *v1alpha1.ProviderConfigStatus) {
			s.SetConditions(xpv2.Condition{Type: v1alpha1.TypeHealthy, Reason: v1alpha1.ReasonRevocationPending})
		},
		"only what it last saw": func(s *v1alpha1.ProviderConfigStatus) {
			s.SetConditions(xpv2.Condition{Type: xpv2.TypeReady, Reason: v1alpha1.ReasonKubernetesError})
		},
	} {
		// The namespace has a grant, and no resource any more.
		c := v1alpha1.ClusterProviderConfig{Status: v1alpha1.ProviderConfigStatus{DeploymentID: "coder", KeyCounts: &v1alpha1.KeyCounts{}}}
		c.Spec.Grants = []v1alpha1.Grant{{Namespaces: []string{"*"}}}
		edit(&c.Status)
		var s stubCluster
		s.clusterConfigs.Items = append(s.clusterConfigs.Items, c)
		if _, errOut, code := s.run(t, "", "list", "-n", "team"); code != exitIncomplete || !strings.Contains(errOut, says) {
			t.Errorf("got the code %d and %q, want %d and %q", code, errOut, exitIncomplete, says)
		}
	}
}

func TestARenamedUserIsFoundUnderBothNames(t *testing.T) {
	var s stubCluster
	s.addConfig("team", v1alpha1.Key{ID: testID, State: v1alpha1.KeyOther, User: "hidden", RenamedFrom: "ci"})
	for user, want := range map[string]bool{"CI": true, "hidden": true, "other": false} {
		if out, _, _ := s.run(t, "", "list", "-A", "--coder-user", user); strings.Contains(out, testID) != want {
			t.Errorf("the list for %s is %q, want the key in it to be %t", user, out, want)
		}
	}
}

func TestWhatRevokingALoneKeyWouldEnd(t *testing.T) {
	var s stubCluster
	s.addConfig("team", v1alpha1.Key{ID: testID, State: v1alpha1.KeyUnmanaged, User: "ci"}, v1alpha1.Key{ID: "Session000", State: v1alpha1.KeyOther, User: "ci"})
	s.addConfig("copy")
	s.configs.Items[1].Status.UnlistedKeys = 1
	for args, want := range map[string]string{"": "stay valid, unless you name them too: Session000", "--other-keys": "key Session000 of user ci"} {
		out, _, _ := s.run(t, "no\n", strings.Fields("revoke "+testID+" "+args)...)
		if !strings.Contains(out, want) || !strings.Contains(out, "ProviderConfig copy/config") {
			t.Errorf("revoke %s says %q, want %q and the config that may hide the key", args, out, want)
		}
	}
}
