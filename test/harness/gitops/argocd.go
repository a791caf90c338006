package gitops

import (
	"fmt"

	lua "github.com/yuin/gopher-lua"
	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	"sigs.k8s.io/yaml"
)

// Health is what Argo CD shows for a resource.
type Health string

// The kinds of health that our script returns.
const (
	Healthy     Health = "Healthy"
	Progressing Health = "Progressing"
	Suspended   Health = "Suspended"
	Degraded    Health = "Degraded"
)

// argoCD is the data of argocd-cm.
type argoCD map[string]string

func newArgoCD(manifest string) (argoCD, error) {
	var settings corev1.ConfigMap
	err := yaml.UnmarshalStrict([]byte(manifest), &settings)
	return settings.Data, err
}

// health runs the script for an object's kind. Of the libraries that Argo CD opens without
// useOpenLibs, it opens those that the script may need.
func (a argoCD) health(o *unstructured.Unstructured) (health Health, message string, err error) {
	key := "resource.customizations.health." + o.GroupVersionKind().Group + "_" + o.GetKind()
	script, ok := a[key]
	if !ok {
		return "", "", fmt.Errorf("argocd-cm has no key %s", key)
	}

	vm := lua.NewState(lua.Options{SkipOpenLibs: true})
	defer vm.Close()
	lua.OpenBase(vm)
	lua.OpenTable(vm)
	vm.SetTop(0)
	vm.SetGlobal("obj", toLua(vm, o.Object))
	if err := vm.DoString(script); err != nil {
		return "", "", fmt.Errorf("cannot run %s: %w", key, err)
	}
	result, ok := vm.Get(-1).(*lua.LTable)
	if !ok {
		return "", "", fmt.Errorf("%s returned no table", key)
	}
	return Health(lua.LVAsString(result.RawGetString("status"))), lua.LVAsString(result.RawGetString("message")), nil
}

// toLua converts a value of an unstructured object.
func toLua(vm *lua.LState, value any) lua.LValue {
	switch v := value.(type) {
	case map[string]any:
		fields := vm.NewTable()
		for name, field := range v {
			fields.RawSetString(name, toLua(vm, field))
		}
		return fields
	case []any:
		items := vm.NewTable()
		for _, item := range v {
			items.Append(toLua(vm, item))
		}
		return items
	case string:
		return lua.LString(v)
	case int64:
		return lua.LNumber(v)
	case float64:
		return lua.LNumber(v)
	case bool:
		return lua.LBool(v)
	default:
		return lua.LNil
	}
}
