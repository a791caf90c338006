package compatibility

import (
	"bytes"
	"encoding/json"
	"errors"
	"fmt"
	"maps"
	"slices"
	"strings"
	"testing"

	extv1 "k8s.io/apiextensions-apiserver/pkg/apis/apiextensions/v1"
	"sigs.k8s.io/yaml"
)

// A definition is what CRDs and XRDs have in common.
type definition struct {
	Spec struct {
		Group    string
		Scope    string
		Names    extv1.CustomResourceDefinitionNames
		Versions []extv1.CustomResourceDefinitionVersion
	}
}

// definitionBreaks lists what a definition has lost, changed or tightened, in one line each.
// Tools for this compare neither defaults nor CEL rules, and do not read XRDs.
func definitionBreaks(released, now definition) []string {
	var breaks []string
	kind := released.Spec.Names.Kind
	compare := func(what string, was, is any) {
		if asJSON(was) != asJSON(is) {
			breaks = append(breaks, fmt.Sprintf("%s: %s was %s, and is now %s", kind, what, asJSON(was), asJSON(is)))
		}
	}
	compare("group", released.Spec.Group, now.Spec.Group)
	compare("scope", released.Spec.Scope, now.Spec.Scope)
	compare("names", released.Spec.Names, now.Spec.Names)
	for _, was := range released.Spec.Versions {
		i := slices.IndexFunc(now.Spec.Versions, func(v extv1.CustomResourceDefinitionVersion) bool { return v.Name == was.Name && v.Served })
		if i < 0 {
			breaks = append(breaks, kind+": version "+was.Name+" is no longer served")
			continue
		}
		is := now.Spec.Versions[i]
		compare(was.Name+" subresources", was.Subresources, is.Subresources)
		for _, column := range was.AdditionalPrinterColumns {
			compare(was.Name+" column "+column.Name, column, findColumn(is, column.Name))
		}
		breaks = append(breaks, schemaBreaks(kind+"/"+was.Name, *was.Schema.OpenAPIV3Schema, *is.Schema.OpenAPIV3Schema)...)
	}
	return breaks
}

// findColumn returns nil if the version has no such column.
func findColumn(version extv1.CustomResourceDefinitionVersion, name string) *extv1.CustomResourceColumnDefinition {
	for _, column := range version.AdditionalPrinterColumns {
		if column.Name == name {
			return &column
		}
	}
	return nil
}

// schemaBreaks compares one field, and all the fields below it. It accepts new optional
// fields, fewer required fields, more enum values, fewer rules, a string that has lost its
// pattern and format, and other descriptions. Any other difference is a break.
func schemaBreaks(path string, was, is extv1.JSONSchemaProps) []string {
	var breaks []string
	report := func(format string, args ...any) { breaks = append(breaks, path+": "+fmt.Sprintf(format, args...)) }

	for _, name := range is.Required {
		if !slices.Contains(was.Required, name) {
			report("%s is now required", name)
		}
	}
	if !acceptsAll(is.Enum, was.Enum) {
		report("enum was %s, and is now %s", asJSON(was.Enum), asJSON(is.Enum))
	}
	for _, rule := range is.XValidations {
		released := slices.ContainsFunc(was.XValidations, func(r extv1.ValidationRule) bool { return r.Rule == rule.Rule })
		if !released && !passesWithoutNewField(rule, was) {
			report("the rule %q is new", rule.Rule)
		}
	}
	if is.Pattern == "" && is.Format == "" && is.Type == "string" {
		was.Pattern, was.Format = "", ""
	}
	before, after := fixedKeywords(was), fixedKeywords(is)
	either := maps.Clone(before)
	maps.Copy(either, after)
	for _, keyword := range slices.Sorted(maps.Keys(either)) {
		if !bytes.Equal(before[keyword], after[keyword]) {
			report("%s was %s, and is now %s", keyword, asJSON(before[keyword]), asJSON(after[keyword]))
		}
	}

	for _, name := range slices.Sorted(maps.Keys(was.Properties)) {
		if field, ok := is.Properties[name]; ok {
			breaks = append(breaks, schemaBreaks(path+"."+name, was.Properties[name], field)...)
		} else {
			report("%s is gone", name)
		}
	}
	if was.Items != nil && is.Items != nil {
		breaks = append(breaks, schemaBreaks(path+"[]", *was.Items.Schema, *is.Items.Schema)...)
	}
	if was.AdditionalProperties != nil && is.AdditionalProperties != nil {
		breaks = append(breaks, schemaBreaks(path+".*", *was.AdditionalProperties.Schema, *is.AdditionalProperties.Schema)...)
	}
	return breaks
}

// asJSON returns a part of a definition in one line, or "unset".
func asJSON(value any) string {
	data, err := json.Marshal(value)
	if err != nil {
		panic(fmt.Sprintf("cannot encode what was read from YAML: %v", err))
	}
	if string(data) == "null" {
		return "unset"
	}
	return string(data)
}

// passesWithoutNewField reports whether a rule begins by accepting every object that
// lacks a field which the release did not have.
func passesWithoutNewField(rule extv1.ValidationRule, released extv1.JSONSchemaProps) bool {
	field := strings.TrimPrefix(rule.FieldPath, ".")
	_, wasReleased := released.Properties[field]
	return !wasReleased && strings.HasPrefix(rule.Rule, "!has(self."+field+") || ")
}

// acceptsAll reports whether an enum has every value of another. An empty enum accepts anything.
func acceptsAll(enum, other []extv1.JSON) bool {
	missing := func(value extv1.JSON) bool {
		return !slices.ContainsFunc(enum, func(v extv1.JSON) bool { return bytes.Equal(v.Raw, value.Raw) })
	}
	return len(enum) == 0 || len(other) > 0 && !slices.ContainsFunc(other, missing)
}

// fixedKeywords returns the parts of a schema that must not change at all, such as its
// type, default and limits.
func fixedKeywords(s extv1.JSONSchemaProps) map[string]json.RawMessage {
	var keywords map[string]json.RawMessage
	if err := json.Unmarshal([]byte(asJSON(s)), &keywords); err != nil {
		panic(fmt.Sprintf("cannot decode a schema that was just encoded: %v", err))
	}
	for _, mayChange := range []string{"description", "required", "enum", "x-kubernetes-validations", "properties", "items", "additionalProperties"} {
		delete(keywords, mayChange)
	}
	return keywords
}

func TestTheComparisonTellsBreaksFromOtherChanges(t *testing.T) {
	const released = `{spec: {scope: Namespaced, names: {kind: K}, versions: [{name: v1, served: true, additionalPrinterColumns: [{name: C}],
  schema: {openAPIV3Schema: {required: [a], properties: {a: {type: string, default: x, maxLength: 9, enum: [x, z]}, list: {type: array, items: {type: string}}}}}}]}}`
	// want is empty if the change is no break.
	cases := map[string]struct{ from, to, want string }{
		"NewField":     {"properties: {", "properties: {b: {type: string}, ", ""},
		"NowOptional":  {"required: [a]", "required: []", ""},
		"MoreValues":   {"[x, z]", "[w, x, z]", ""},
		"Description":  {"maxLength: 9", "maxLength: 9, description: text", ""},
		"NewColumn":    {"{name: C}", "{name: B}, {name: C}", ""},
		"FieldRenamed": {"list:", "other:", "K/v1: list is gone"},
		"NowRequired":  {"required: [a]", "required: [a, list]", "K/v1: list is now required"},
		"FewerValues":  {"[x, z]", "[x]", `K/v1.a: enum was ["x","z"], and is now ["x"]`},
		"NewEnum":      {"items: {", "items: {enum: [x], ", `K/v1.list[]: enum was unset, and is now ["x"]`},
		"OtherDefault": {"default: x", "default: z", `K/v1.a: default was "x", and is now "z"`},
		"NoDefault":    {"default: x, ", "", `K/v1.a: default was "x", and is now unset`},
		"OtherLimit":   {"maxLength: 9", "maxLength: 8", "K/v1.a: maxLength was 9, and is now 8"},
		"NewLimit":     {"type: array", "type: array, maxItems: 1", "K/v1.list: maxItems was unset, and is now 1"},
		"OtherType":    {"items: {type: string}", "items: {type: integer}", `K/v1.list[]: type was "string", and is now "integer"`},
		"NewRule":      {"maxLength: 9", "maxLength: 9, x-kubernetes-validations: [{rule: 'false'}]", `K/v1.a: the rule "false" is new`},
		"OtherScope":   {"Namespaced", "Cluster", `K: scope was "Namespaced", and is now "Cluster"`},
		"NotServed":    {"served: true", "served: false", "K: version v1 is no longer served"},
		"ColumnGone":   {"{name: C}", "", `K: v1 column C was {"name":"C","type":"","jsonPath":""}, and is now unset`},
	}
	for name, tc := range cases {
		t.Run(name, func(t *testing.T) {
			if !strings.Contains(released, tc.from) {
				t.Fatalf("the definition is %s, want it to contain %q", released, tc.from)
			}
			var was, is definition
			edited := strings.Replace(released, tc.from, tc.to, 1)
			if err := errors.Join(yaml.Unmarshal([]byte(released), &was), yaml.Unmarshal([]byte(edited), &is)); err != nil {
				t.Fatalf("cannot parse the definitions: %v", err)
			}
			if got := strings.Join(definitionBreaks(was, is), "\n"); got != tc.want {
				t.Errorf("got the breaks %q, want %q", got, tc.want)
			}
		})
	}
}
