package compatibility

import (
	"bytes"
	"errors"
	"fmt"
	"maps"
	"reflect"
	"slices"
	"strings"
	"testing"

	gocmp "github.com/google/go-cmp/cmp"
	extv1 "k8s.io/apiextensions-apiserver/pkg/apis/apiextensions/v1"
	"sigs.k8s.io/yaml"
)

// harmlessRules are new, and hold for every object that the release accepted.
var harmlessRules = []string{
	// The release required database, and had no providerConfigRef.
	"has(self.database) != has(self.providerConfigRef)",
	"!has(self.providerConfigRef) || !has(self.url) && !has(self.verifyURL) && !has(self.verifyCASecretRef)",
	// The release required a workload's kind and name, and had no podSelector and no Rollout.
	"has(self.workloadRef) != has(self.podSelector)",
	"has(self.podSelector) ? !has(self.kind) : has(self.kind) && has(self.name)",
	"!has(self.kind) || (self.kind == 'Rollout') == (self.apiVersion != 'apps/v1')",
	// The release asked the same of a time with a pattern and a format, which cannot have a message.
	"self.matches('^[0-9]{4}-[0-9]{2}-[0-9]{2}T[0-9]{2}:[0-9]{2}:[0-9]{2}([.][0-9]+)?(Z|[+-]([01][0-9]|2[0-3]):[0-5][0-9])$') && !format.datetime().validate(self).hasValue()",
}

// unreportedStatus is the one new default. It applies only to an object that has no status yet.
const unreportedStatus = `{"observedGeneration":-1}`

// breakingChanges lists what a definition has lost, changed or tightened. Tools for
// this compare neither defaults nor CEL rules, and do not read XRDs.
func breakingChanges(released, now definition) []string {
	var changes []string
	if released.Spec.Group != now.Spec.Group || released.Spec.Scope != now.Spec.Scope || !reflect.DeepEqual(released.Spec.Names, now.Spec.Names) {
		changes = append(changes, "the group, the scope or the names have changed")
	}
	for _, was := range released.Spec.Versions {
		i := slices.IndexFunc(now.Spec.Versions, func(v extv1.CustomResourceDefinitionVersion) bool { return v.Name == was.Name && v.Served })
		if i < 0 {
			changes = append(changes, "version "+was.Name+" is no longer served")
			continue
		}
		is := now.Spec.Versions[i]
		if !reflect.DeepEqual(was.Subresources, is.Subresources) {
			changes = append(changes, "the subresources have changed")
		}
		for _, column := range was.AdditionalPrinterColumns {
			if !slices.Contains(is.AdditionalPrinterColumns, column) {
				changes = append(changes, "column "+column.Name+" is gone or has changed")
			}
		}
		changes = append(changes, schemaChanges("", *was.Schema.OpenAPIV3Schema, *is.Schema.OpenAPIV3Schema)...)
	}
	return changes
}

// schemaChanges compares one field, and all the fields below it. It accepts new
// optional fields, fewer required fields, more enum values, fewer rules, a string that has
// lost its pattern and format, unreportedStatus, and other descriptions. Any other difference is a breaking change.
func schemaChanges(path string, was, is extv1.JSONSchemaProps) []string {
	var changes []string
	report := func(format string, args ...any) { changes = append(changes, path+": "+fmt.Sprintf(format, args...)) }

	for _, name := range is.Required {
		if !slices.Contains(was.Required, name) {
			report("%s is now required", name)
		}
	}
	if !acceptsAll(is.Enum, was.Enum) {
		report("fewer values are allowed")
	}
	for _, rule := range is.XValidations {
		released := slices.ContainsFunc(was.XValidations, func(r extv1.ValidationRule) bool { return r.Rule == rule.Rule })
		if !released && !slices.Contains(harmlessRules, rule.Rule) && !passesWithoutNewField(rule, was) {
			report("the rule %q is new", rule.Rule)
		}
	}
	if is.Pattern == "" && is.Format == "" && is.Type == "string" {
		was.Pattern, was.Format = "", ""
	}
	if path == ".status" && was.Default == nil && is.Default != nil && string(is.Default.Raw) == unreportedStatus {
		is.Default = nil
	}
	if diff := gocmp.Diff(remainder(was), remainder(is)); diff != "" {
		report("-released +now:\n%s", diff)
	}

	for _, name := range slices.Sorted(maps.Keys(was.Properties)) {
		if field, ok := is.Properties[name]; ok {
			changes = append(changes, schemaChanges(path+"."+name, was.Properties[name], field)...)
		} else {
			report("%s is gone", name)
		}
	}
	if was.Items != nil && is.Items != nil {
		changes = append(changes, schemaChanges(path+"[]", *was.Items.Schema, *is.Items.Schema)...)
	}
	if was.AdditionalProperties != nil && is.AdditionalProperties != nil {
		changes = append(changes, schemaChanges(path+".*", *was.AdditionalProperties.Schema, *is.AdditionalProperties.Schema)...)
	}
	return changes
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

// remainder returns the parts of a schema that must not change at all, such as its
// type, default and limits.
func remainder(s extv1.JSONSchemaProps) extv1.JSONSchemaProps {
	s.Description = ""
	s.Required = nil
	s.Enum = nil
	s.XValidations = nil
	s.Properties = nil
	s.Items = nil
	s.AdditionalProperties = nil
	return s
}

func TestTheComparisonTellsBreakingChangesFromOthers(t *testing.T) {
	const released = `{required: [a], properties: {a: {type: string, default: x, maxLength: 9, enum: [x, z]}, list: {type: array, items: {type: string}}}}`
	cases := map[string]struct {
		from, to string
		breaks   bool
	}{
		"NewField":     {"properties: {", "properties: {b: {type: string}, ", false},
		"NowOptional":  {"required: [a]", "required: []", false},
		"MoreValues":   {"[x, z]", "[w, x, z]", false},
		"Description":  {"maxLength: 9", "maxLength: 9, description: text", false},
		"FieldRenamed": {"list:", "other:", true},
		"NowRequired":  {"required: [a]", "required: [a, list]", true},
		"FewerValues":  {"[x, z]", "[x]", true},
		"NewEnum":      {"items: {", "items: {enum: [x], ", true},
		"OtherDefault": {"default: x", "default: z", true},
		"OtherLimit":   {"maxLength: 9", "maxLength: 8", true},
		"OtherType":    {"items: {type: string}", "items: {type: integer}", true},
		"NewRule":      {"maxLength: 9", "maxLength: 9, x-kubernetes-validations: [{rule: 'false'}]", true},
	}
	for name, tc := range cases {
		t.Run(name, func(t *testing.T) {
			var was, is extv1.JSONSchemaProps
			edited := strings.Replace(released, tc.from, tc.to, 1)
			if err := errors.Join(yaml.Unmarshal([]byte(released), &was), yaml.Unmarshal([]byte(edited), &is)); err != nil || edited == released {
				t.Fatalf("cannot make the schemas: %v", err)
			}
			if changes := schemaChanges("", was, is); (len(changes) > 0) != tc.breaks {
				t.Errorf("got %v, want a breaking change: %t", changes, tc.breaks)
			}
		})
	}
}
