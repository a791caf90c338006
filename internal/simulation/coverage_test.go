package simulation

import (
	"maps"
	"reflect"
	"slices"
	"strings"
	"testing"

	"sigs.k8s.io/controller-runtime/pkg/client"

	"github.com/crossplane-contrib/provider-coder/apis/coder/v1alpha1"
)

// Features that work alone can fail in pairs, and a feature that no history uses is not tested
// at all. So the histories must reach every pair of actions, and set every field of every spec.

// coverage is what some histories have reached.
type coverage struct {
	// done has the actions of one history so far.
	done map[string]bool
	// pairs has each action with each that came at any time after it in the same history.
	pairs map[[2]string]bool
	// fields has the fields that were set, by their structs' types and their names.
	fields map[string]bool
}

func newCoverage() coverage {
	return coverage{done: map[string]bool{}, pairs: map[[2]string]bool{}, fields: map[string]bool{}}
}

func (c coverage) add(other coverage) {
	maps.Copy(c.pairs, other.pairs)
	maps.Copy(c.fields, other.fields)
}

func (c coverage) noteAction(name string) {
	for earlier := range c.done {
		c.pairs[[2]string{earlier, name}] = true
	}
	c.done[name] = true
}

func (c coverage) checkPairs(t *testing.T) {
	wanted := 0
	for _, first := range userActions {
		for _, second := range userActions {
			if first.name == second.name {
				continue
			}
			if wanted++; !c.pairs[[2]string{first.name, second.name}] {
				t.Errorf("no history has %q and later %q; raise the weight of one, or defaultSeeds", first.name, second.name)
			}
		}
	}
	t.Logf("%d actions make %d ordered pairs", len(userActions), wanted)
}

func (c coverage) noteFieldsOf(o client.Object) {
	if spec := reflect.ValueOf(o).Elem().FieldByName("Spec"); spec.IsValid() {
		eachField(spec, func(name string, value reflect.Value) {
			if !value.IsZero() {
				c.fields[name] = true
			}
		})
	}
}

func (c coverage) checkFields(t *testing.T) {
	var wanted []string
	for _, kind := range scheme().AllKnownTypes() {
		if spec, hasSpec := kind.FieldByName("Spec"); hasSpec && isOurs(kind) {
			wanted = append(wanted, fieldsOfType(spec.Type)...)
		}
	}
	if !slices.Contains(wanted, "TokenSettings.RevokeAt") {
		t.Fatalf("the fields are %v, want TokenSettings.RevokeAt among them", wanted)
	}
	slices.Sort(wanted)
	for _, field := range slices.Compact(wanted) {
		if !c.fields[field] {
			t.Errorf("no history sets %s; give it an action", field)
		}
	}
}

// ourAPIs starts the import path of each of the project's API groups.
var ourAPIs, _, _ = strings.Cut(reflect.TypeFor[v1alpha1.User]().PkgPath(), "/coder/")

func isOurs(t reflect.Type) bool {
	return t.Kind() == reflect.Struct && strings.HasPrefix(t.PkgPath(), ourAPIs)
}

// fieldsOfType returns the fields of the project's structs that a type has at any depth.
func fieldsOfType(t reflect.Type) (fields []string) {
	if t.Kind() == reflect.Pointer || t.Kind() == reflect.Slice {
		return fieldsOfType(t.Elem())
	}
	for i := 0; isOurs(t) && i < t.NumField(); i++ {
		fields = slices.Concat(fields, []string{t.Name() + "." + t.Field(i).Name}, fieldsOfType(t.Field(i).Type))
	}
	return fields
}

// eachField is fieldsOfType for a value.
func eachField(v reflect.Value, see func(name string, value reflect.Value)) {
	switch {
	case v.Kind() == reflect.Pointer && !v.IsNil():
		eachField(v.Elem(), see)
	case v.Kind() == reflect.Slice:
		for i := range v.Len() {
			eachField(v.Index(i), see)
		}
	case isOurs(v.Type()):
		for i := range v.NumField() {
			see(v.Type().Name()+"."+v.Type().Field(i).Name, v.Field(i))
			eachField(v.Field(i), see)
		}
	}
}
