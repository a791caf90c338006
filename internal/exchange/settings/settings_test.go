package settings

import (
	"fmt"
	"os"
	"strings"
	"testing"

	"k8s.io/apimachinery/pkg/types"
)

func TestTheShippedFileAndItsAudiences(t *testing.T) {
	text, err := os.ReadFile("../../../cluster/exchange/" + FileName)
	if err != nil {
		t.Fatal(err)
	}
	// This is how an editor on Windows saves it, with the slash that a browser adds.
	edited := "\uFEFF" + strings.NewReplacer("\n", "\r\n", ".svc", ".svc/").Replace(string(text))
	s, err := Parse([]byte(edited))
	name := types.NamespacedName{Namespace: "team", Name: "ci.push"}
	audience := s.Audience(name)
	if back, ok := s.ExchangeOf(audience); err != nil || audience != "https://coder-exchange.coder-exchange.svc/team/ci.push" || !ok || back != name || s.PlainHTTP {
		t.Errorf("got %+v, %v and the audience %q, want TLS and an audience that leads back to %s", s, err, audience, name)
	}
}

func TestAMistakeIsNamed(t *testing.T) {
	const url = "url: https://exchange.test\n"
	for text, says := range map[string]string{
		"":                                      "url must be the address",
		"url: exchange.test":                    "url must be the address",
		"url: http://exchange.test":             "must start with https",
		url + "issuer: []":                      `unknown field "issuer"`,
		url + "issuers: [{url: http://a.test}]": "issuers[0] needs https",
		url + "issuers: [{url: https://a.test, keysURL: 'http://a.test/keys'}]":              "issuers[0] needs https",
		url + "issuers: [{url: https://a.test, ca: /etc/ca.crt}]":                            "not in PEM form",
		url + "issuers: [{url: https://a.test, inCluster: true, keysURL: 'https://b.test'}]": "needs no ca and no keysURL",
		url + "issuers: [{url: https://a.test}, {url: https://a.test}]":                      "issuers[1] is there twice",
	} {
		if _, err := Parse([]byte(text)); !strings.Contains(fmt.Sprint(err), says) {
			t.Errorf("%q: got %v, want %q", text, err, says)
		}
	}
}
