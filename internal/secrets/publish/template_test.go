package publish

import (
	"bytes"
	"strings"
	"testing"

	gocmp "github.com/google/go-cmp/cmp"

	"github.com/crossplane-contrib/provider-coder/apis/coder/v1alpha1"
	"github.com/crossplane-contrib/provider-coder/internal/coder"
	"github.com/crossplane-contrib/provider-coder/internal/problem"
	"github.com/crossplane-contrib/provider-coder/internal/secrets/publish/naming"
)

const testToken = "Abc0123456-Secret0123456789abcdef"

func testKey() coder.Key {
	key, _ := coder.ParseKey([]byte(testToken))
	return key
}

func TestTemplatesThatRender(t *testing.T) {
	v := values{key: testKey(), url: `https://coder.example/a"b\&c`, deploymentID: "deployment"}
	for text, want := range map[string]string{
		``:                    ``,
		`plain {text}`:        `plain {text}`,
		`Bearer {{ .token }}`: `Bearer ` + testToken,
		`{"url": {{ .url | toJson }}, "token": "{{ .token }}"}`:      `{"url": "https://coder.example/a\"b\\&c", "token": "` + testToken + `"}`,
		"coder_token = {{toJson   .token}}\n":                        `coder_token = "` + testToken + "\"\n",
		`{{.tokenID|toJson}} {{- /* note */ -}} {{ .deploymentID }}`: `"Abc0123456"deployment`,
	} {
		if got, err := renderKey("key", text, v); err != nil || got != want {
			t.Errorf("%q: got %q, %v, want %q", text, got, err, want)
		}
	}
}

func TestTemplatesThatAreRefused(t *testing.T) {
	const unsupported = "only .token"
	cases := map[string]struct{ key, text, want string }{
		"Loop":           {"key", `{{ range 1000000000 }}x{{ end }}`, unsupported},
		"Condition":      {"key", `{{ if .token }}x{{ end }}`, unsupported},
		"Recursion":      {"key", `{{ define "a" }}{{ template "a" }}{{ end }}{{ template "a" }}`, unsupported},
		"DefinesItself":  {"key", `{{ define "key" }}x{{ end }}`, unsupported},
		"BuiltIn":        {"key", `{{ printf "%999999999d" 1 }}`, unsupported},
		"OtherFunction":  {"key", `{{ .token | b64enc }}`, unsupported},
		"TwiceToJSON":    {"key", `{{ toJson .token | toJson }}`, unsupported},
		"Variable":       {"key", `{{ $t := .token }}`, unsupported},
		"Everything":     {"key", `{{ . }}`, unsupported},
		"Misspelt":       {"key", `{{ .Token }}`, "cannot use {{.Token}}"},
		"NotClosed":      {"key", `{{ .token `, "unclosed action"},
		"NoURL":          {"key", `{{ .url }}`, "has no url"},
		"StandardKey":    {"token", `x`, "writes that key itself"},
		"StandardURLKey": {"CODER_URL", `x`, "writes that key itself"},
		"BadKey":         {"a b", `x`, "only letters"},
		"TooLarge":       {"key", strings.Repeat("x", maxRenderedSize), "must not be larger"},
	}
	for name, tc := range cases {
		t.Run(name, func(t *testing.T) {
			templates := map[string]v1alpha1.DataTemplate{"Good": "{{ .tokenID }}", tc.key: v1alpha1.DataTemplate(tc.text)}
			data, p := renderData(templates, values{key: testKey()})
			if !p.Has(problem.InvalidTemplate) || !strings.Contains(p.Message, tc.want) || strings.Contains(p.Message, testToken) {
				t.Errorf("got %v, want a problem that says %q", p, tc.want)
			}
			if diff := gocmp.Diff(map[string][]byte{"Good": []byte("Abc0123456")}, data); diff != "" {
				t.Errorf("-want +got:\n%s", diff)
			}
		})
	}
}

func TestABadTemplateKeepsItsLastValueUntilTheTokenChanges(t *testing.T) {
	withTemplate := func(text v1alpha1.DataTemplate) Content {
		return Content{Template: v1alpha1.SecretTemplate{Data: map[string]v1alpha1.DataTemplate{"header": text}}}
	}
	owned := Owned{Owner: testOwner}
	write := naming.Write{Name: testOwner.WantedName, Key: testKey()}
	owned = owned.With(write.Name, owned.renderPublished(withTemplate("Bearer {{ .token }}"), write))

	if got := owned.renderPublished(withTemplate("{{ .typo }}"), write).Data["header"]; string(got) != "Bearer "+testToken {
		t.Errorf("with the same token, the key has %q", got)
	}
	write.Key = coder.GenerateKey()
	data := owned.renderPublished(withTemplate("{{ .typo }}"), write).Data
	if _, kept := data["header"]; kept || !bytes.Equal(data[v1alpha1.KeyToken], write.Key.Reveal()) {
		t.Errorf("with the next token, the key is kept: %t", kept)
	}
}
