package publish

import (
	"cmp"
	"encoding/json"
	"errors"
	"fmt"
	"maps"
	"slices"
	"strings"
	"text/template/parse"

	"k8s.io/apimachinery/pkg/util/validation"

	"github.com/crossplane-contrib/provider-coder/apis/coder/v1alpha1"
	"github.com/crossplane-contrib/provider-coder/internal/coder"
	"github.com/crossplane-contrib/provider-coder/internal/problem"
)

// A Secret may have 1 MiB. This limit keeps templates from growing it so far that
// not even the standard keys could be written.
const maxRenderedSize = 256 << 10

// standardKeys are the keys that the provider writes without a template.
var standardKeys = append([]string{v1alpha1.KeyURL, v1alpha1.KeyCoderURL}, keysOfAToken...)

// keysOfAToken are those that every published Secret has.
var keysOfAToken = []string{v1alpha1.KeyToken, v1alpha1.KeyTokenID, v1alpha1.KeyDeploymentID, v1alpha1.KeyCoderSessionToken}

var errUnsupported = errors.New("only .token, .tokenID, .url, .deploymentID and toJson are supported, as in {{ .url | toJson }}")

// values are what a template can refer to.
type values struct {
	key          coder.Key
	url          string
	deploymentID string
}

// renderData renders secretTemplate.data. A key that cannot be rendered is left
// out, and the first such key is returned as a problem.
func renderData(templates map[string]v1alpha1.DataTemplate, v values) (map[string][]byte, *problem.Problem) {
	data := map[string][]byte{}
	var firstProblem *problem.Problem
	room := maxRenderedSize
	for _, key := range slices.Sorted(maps.Keys(templates)) {
		value, err := renderKey(key, string(templates[key]), v)
		if err == nil && len(value) > room {
			err = fmt.Errorf("the keys together must not be larger than %d KiB", maxRenderedSize>>10)
		}
		if err != nil {
			firstProblem = cmp.Or(firstProblem, problem.New(problem.InvalidTemplate, "cannot render the key %q of secretTemplate.data: %v", problem.Shorten(key, validation.DNS1123SubdomainMaxLength), err))
			continue
		}
		data[key] = []byte(value)
		room -= len(value)
	}
	return data, firstProblem
}

// renderKey renders one template. The syntax is that of Go's templates, but they are
// never executed: a loop or a recursion could hang the provider for every namespace.
// An error quotes only the template, and never a value.
func renderKey(key, text string, v values) (string, error) {
	if slices.Contains(standardKeys, key) {
		return "", errors.New("the provider writes that key itself; choose another name")
	}
	if len(validation.IsConfigMapKey(key)) > 0 {
		return "", errors.New("a key may have only letters, digits, -, _ and dots, and at most 253 of them")
	}

	tree := parse.New(key)
	tree.Mode = parse.SkipFuncCheck
	trees := map[string]*parse.Tree{}
	if _, err := tree.Parse(text, "", "", trees); err != nil {
		return "", err
	}
	if len(trees) > 1 || trees[key] != tree {
		return "", fmt.Errorf("cannot use define or block: %w", errUnsupported)
	}

	var out strings.Builder
	for _, node := range tree.Root.Nodes {
		value, err := v.evaluate(node)
		if err != nil {
			return "", fmt.Errorf("cannot use %.60s: %w", node, err)
		}
		out.WriteString(value)
	}
	return out.String(), nil
}

// evaluate accepts text, {{ .field }}, {{ .field | toJson }} and {{ toJson .field }}.
func (v values) evaluate(node parse.Node) (string, error) {
	if text, ok := node.(*parse.TextNode); ok {
		return string(text.Text), nil
	}
	action, ok := node.(*parse.ActionNode)
	if !ok {
		return "", errUnsupported
	}

	// The parser prints a pipeline with single spaces, however it was written.
	field, piped := strings.CutSuffix(action.Pipe.String(), " | toJson")
	field, called := strings.CutPrefix(field, "toJson ")
	value, err := v.field(field)
	switch {
	case err != nil:
		return "", err
	case piped && called:
		return "", errUnsupported
	case piped || called:
		return toJSON(value), nil
	}
	return value, nil
}

func (v values) field(name string) (string, error) {
	switch name {
	case ".token":
		return string(v.key.Reveal()), nil
	case ".tokenID":
		return v.key.ID(), nil
	case ".deploymentID":
		return v.deploymentID, nil
	case ".url":
		if v.url == "" {
			return "", errors.New("the config has no url; set one")
		}
		return v.url, nil
	}
	return "", errUnsupported
}

// toJSON quotes a string. It leaves & as it is, which other readers than JSON's,
// such as Terraform's, may need.
func toJSON(value string) string {
	var out strings.Builder
	encoder := json.NewEncoder(&out)
	encoder.SetEscapeHTML(false)
	_ = encoder.Encode(value) // A string always encodes.
	return strings.TrimSuffix(out.String(), "\n")
}
