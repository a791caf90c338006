package simulation

import (
	"cmp"
	"context"
	"encoding/json"
	"errors"
	"reflect"
	"slices"
	"strconv"
	"strings"
	"sync"
	"time"

	"github.com/crossplane/crossplane-runtime/v2/pkg/meta"
	jsonpatch "github.com/evanphx/json-patch/v5"
	appsv1 "k8s.io/api/apps/v1"
	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/api/equality"
	kerrors "k8s.io/apimachinery/pkg/api/errors"
	apimeta "k8s.io/apimachinery/pkg/api/meta"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/labels"
	kruntime "k8s.io/apimachinery/pkg/runtime"
	"k8s.io/apimachinery/pkg/runtime/schema"
	"k8s.io/apimachinery/pkg/types"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"github.com/crossplane-contrib/provider-coder/apis/coder/v1alpha1"
	controlplane "github.com/crossplane-contrib/provider-coder/apis/controlplane/v1alpha1"
)

// A memoryAPI is as much of an API server as the simulation needs. Stored objects
// never change, so a copy of the map is a cache as of that moment.
type memoryAPI struct {
	client.Client

	objects map[objectKey]client.Object
	indexes map[string]client.IndexerFunc
	// indexed has what the indexes have said of each object.
	indexed map[indexedObject][]string
	version int
	nextUID func() types.UID

	// attempt decides the fate of each write, and stored sees each that happened.
	attempt func(write func() error) error
	stored  func(o client.Object)
	// admit, if set, may refuse a write, or change what is sent.
	admit func(verb string, sent client.Object) error
	// requests has every write that was asked for, such as "create Secret".
	requests []string
}

type indexedObject struct {
	index  string
	object client.Object
}

func newMemoryAPI() *memoryAPI {
	return &memoryAPI{objects: map[objectKey]client.Object{}, indexes: map[string]client.IndexerFunc{}, indexed: map[indexedObject][]string{}}
}

var scheme = sync.OnceValue(func() *kruntime.Scheme {
	s := kruntime.NewScheme()
	if err := errors.Join(v1alpha1.AddToScheme(s), controlplane.AddToScheme(s), corev1.AddToScheme(s), appsv1.AddToScheme(s)); err != nil {
		panic(err)
	}
	return s
})

func (m *memoryAPI) Scheme() *kruntime.Scheme { return scheme() }

func kindOf(o client.Object) string { return reflect.TypeOf(o).Elem().Name() }

type objectKey struct {
	kind reflect.Type
	types.NamespacedName
}

func keyOf(o client.Object) objectKey {
	return objectKey{reflect.TypeOf(o), client.ObjectKeyFromObject(o)}
}

func copyOf[T client.Object](o T) T {
	return o.DeepCopyObject().(T) //nolint:forcetypeassert // A copy has the type of its original.
}

func assign(to, from client.Object) {
	reflect.ValueOf(to).Elem().Set(reflect.ValueOf(copyOf(from)).Elem())
}

// direct runs do without faults, for the simulated user.
func (m *memoryAPI) direct(do func()) {
	attempt := m.attempt
	m.attempt = func(do func() error) error { return do() }
	do()
	m.attempt = attempt
}

func all[T client.Object](m *memoryAPI) []T {
	var found []T
	for _, o := range m.objects {
		if typed, ok := o.(T); ok {
			found = append(found, typed)
		}
	}
	slices.SortFunc(found, byUID)
	return found
}

func byUID[T client.Object](a, b T) int { return cmp.Compare(a.GetUID(), b.GetUID()) }

// named returns a stored object, or nil.
func named[T client.Object](m *memoryAPI, namespace, name string) T {
	found, _ := m.objects[objectKey{reflect.TypeFor[T](), types.NamespacedName{Namespace: namespace, Name: name}}].(T)
	return found
}

func (m *memoryAPI) Get(_ context.Context, name client.ObjectKey, into client.Object, opts ...client.GetOption) error {
	o := m.objects[objectKey{reflect.TypeOf(into), name}]
	if o == nil {
		return kerrors.NewNotFound(schema.GroupResource{}, name.Name)
	}
	if (&client.GetOptions{}).ApplyOptions(opts).UnsafeDisableDeepCopy == nil {
		o = copyOf(o)
	}
	reflect.ValueOf(into).Elem().Set(reflect.ValueOf(o).Elem())
	return nil
}

func (m *memoryAPI) List(_ context.Context, list client.ObjectList, opts ...client.ListOption) error {
	options := (&client.ListOptions{LabelSelector: labels.Everything()}).ApplyOptions(opts)
	kind := strings.TrimSuffix(reflect.TypeOf(list).Elem().Name(), "List")
	var found []client.Object
	for key, o := range m.objects {
		if key.kind.Elem().Name() == kind && m.matches(o, options) {
			found = append(found, o)
		}
	}
	slices.SortFunc(found, byUID)
	items := make([]kruntime.Object, len(found))
	for i, o := range found {
		if items[i] = o; options.UnsafeDisableDeepCopy == nil {
			items[i] = copyOf(o)
		}
	}
	return apimeta.SetList(list, items)
}

func (m *memoryAPI) matches(o client.Object, options *client.ListOptions) bool {
	if options.Namespace != "" && o.GetNamespace() != options.Namespace || !options.LabelSelector.Matches(labels.Set(o.GetLabels())) {
		return false
	}
	if options.FieldSelector == nil {
		return true
	}
	field := options.FieldSelector.Requirements()[0]
	values, isIndexed := m.indexed[indexedObject{field.Field, o}]
	if !isIndexed {
		values = m.indexes[field.Field](o)
		m.indexed[indexedObject{field.Field, o}] = values
	}
	return slices.Contains(values, field.Value)
}

func (m *memoryAPI) put(o client.Object) {
	m.version++
	o.SetResourceVersion(strconv.Itoa(m.version))
	if spec := reflect.ValueOf(o).Elem().FieldByName("Spec"); spec.IsValid() {
		before := m.objects[keyOf(o)]
		if before == nil {
			o.SetGeneration(1)
		} else if !equality.Semantic.DeepEqual(spec.Interface(), reflect.ValueOf(before).Elem().FieldByName("Spec").Interface()) {
			o.SetGeneration(before.GetGeneration() + 1)
		}
	}
	m.objects[keyOf(o)] = copyOf(o)
	if meta.WasDeleted(o) && len(o.GetFinalizers()) == 0 {
		delete(m.objects, keyOf(o))
	}
	m.stored(o)
}

func (m *memoryAPI) Create(_ context.Context, o client.Object, opts ...client.CreateOption) error {
	if isDryRun := len((&client.CreateOptions{}).ApplyOptions(opts).DryRun) > 0; isDryRun {
		_, err := m.receive("dry-run", o)
		return err
	}
	return m.write("create", o, func(sent, have client.Object) (client.Object, error) {
		if have != nil {
			return nil, kerrors.NewAlreadyExists(schema.GroupResource{}, o.GetName())
		}
		sent.SetUID(m.nextUID())
		sent.SetCreationTimestamp(metav1.NewTime(time.Now().Truncate(time.Second)))
		return sent, nil
	})
}

// receive notes a request, and returns the object as admission leaves it.
func (m *memoryAPI) receive(verb string, o client.Object) (client.Object, error) {
	m.requests = append(m.requests, verb+" "+kindOf(o))
	sent := copyOf(o)
	if m.admit == nil {
		return sent, nil
	}
	return sent, m.admit(verb, sent)
}

// write stores what change returns, and hands it to the caller unless the answer is lost.
func (m *memoryAPI) write(verb string, o client.Object, change func(sent, have client.Object) (client.Object, error)) error {
	sent, err := m.receive(verb, o)
	if err != nil {
		return err
	}
	var next client.Object
	err = m.attempt(func() (err error) {
		have := m.objects[keyOf(o)]
		if next, err = change(sent, have); err == nil && !equality.Semantic.DeepEqual(next, have) {
			m.put(next)
		}
		return err
	})
	if err == nil {
		assign(o, next)
	}
	return err
}

// edit is write for an object that must exist, at the version given if there is one.
func (m *memoryAPI) edit(verb string, o client.Object, version string, change func(sent, have client.Object) client.Object) error {
	return m.write(verb, o, func(sent, have client.Object) (client.Object, error) {
		switch {
		case have == nil:
			return nil, kerrors.NewNotFound(schema.GroupResource{}, o.GetName())
		case version != "" && version != have.GetResourceVersion():
			return nil, kerrors.NewConflict(schema.GroupResource{}, o.GetName(), errors.New("it has changed"))
		}
		return change(sent, copyOf(have)), nil
	})
}

func withStatusOf(o, from client.Object) client.Object {
	if status := reflect.ValueOf(o).Elem().FieldByName("Status"); status.IsValid() {
		status.Set(reflect.ValueOf(from).Elem().FieldByName("Status"))
	}
	return o
}

func (m *memoryAPI) Update(_ context.Context, o client.Object, _ ...client.UpdateOption) error {
	if have, ok := m.objects[keyOf(o)].(*corev1.Secret); ok && have.Immutable != nil {
		if sent, ok := o.(*corev1.Secret); ok && !equality.Semantic.DeepEqual(sent.Data, have.Data) {
			return kerrors.NewBadRequest("the Secret is immutable")
		}
	}
	return m.edit("update", o, o.GetResourceVersion(), withStatusOf)
}

// Patch knows only merge patches.
func (m *memoryAPI) Patch(_ context.Context, o client.Object, patch client.Patch, _ ...client.PatchOption) error {
	data, err := patch.Data(o)
	if err != nil {
		return err
	}
	return m.write("patch", o, func(_, have client.Object) (client.Object, error) {
		if have == nil {
			return nil, kerrors.NewNotFound(schema.GroupResource{}, o.GetName())
		}
		before, encodeErr := json.Marshal(have)
		after, mergeErr := jsonpatch.MergePatch(before, data)
		patched := emptyLike(have)
		if err := errors.Join(encodeErr, mergeErr, json.Unmarshal(after, patched)); err != nil {
			return nil, err
		}
		switch {
		case patched.GetUID() != have.GetUID():
			return nil, kerrors.NewBadRequest("the UID cannot change")
		case patched.GetResourceVersion() != have.GetResourceVersion():
			return nil, kerrors.NewConflict(schema.GroupResource{}, o.GetName(), errors.New("it has changed"))
		}
		return withStatusOf(patched, copyOf(have)), nil
	})
}

func emptyLike(o client.Object) client.Object {
	return reflect.New(reflect.TypeOf(o).Elem()).Interface().(client.Object) //nolint:forcetypeassert // It has the type of o.
}

func (m *memoryAPI) Delete(_ context.Context, o client.Object, opts ...client.DeleteOption) error {
	var version string
	if p := (&client.DeleteOptions{}).ApplyOptions(opts).Preconditions; p != nil {
		version = *p.ResourceVersion
	}
	return m.edit("delete", copyOf(o), version, func(_, have client.Object) client.Object {
		have.SetDeletionTimestamp(cmp.Or(have.GetDeletionTimestamp(), new(metav1.NewTime(time.Now()))))
		return have
	})
}

func (m *memoryAPI) Status() client.SubResourceWriter { return memoryStatus{api: m} }

type memoryStatus struct {
	client.SubResourceWriter

	api *memoryAPI
}

func (s memoryStatus) Update(_ context.Context, o client.Object, _ ...client.SubResourceUpdateOption) error {
	return s.api.edit("status", o, o.GetResourceVersion(), func(sent, have client.Object) client.Object { return withStatusOf(have, sent) })
}

// Patch knows the one status patch that the provider sends, which applies a ControlPlane's condition.
func (s memoryStatus) Patch(_ context.Context, o client.Object, patch client.Patch, _ ...client.SubResourcePatchOption) error {
	var applied controlplane.ControlPlane
	data, err := patch.Data(o)
	if err := errors.Join(err, json.Unmarshal(data, &applied)); err != nil {
		return err
	}
	return s.api.edit("status", o, applied.ResourceVersion, func(_, have client.Object) client.Object {
		if cp, ok := have.(*controlplane.ControlPlane); ok {
			cp.Status.SetConditions(applied.Status.Conditions...)
		}
		return have
	})
}
