package recordstore

import (
	"cmp"
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"hash/crc32"
	"maps"
	"slices"
	"strings"
	"time"

	corev1 "k8s.io/api/core/v1"
	kerrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/labels"
	"k8s.io/apimachinery/pkg/types"
	"k8s.io/apimachinery/pkg/util/validation"
	"sigs.k8s.io/controller-runtime/pkg/cache"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"github.com/crossplane-contrib/provider-coder/apis/coder/v1alpha1"
	"github.com/crossplane-contrib/provider-coder/internal/coder"
	"github.com/crossplane-contrib/provider-coder/internal/record"
)

// Each namespace has a ledger of its own, so that no tenant can push out another's entries.
// A ledger has several pages, which keeps each write small. A page is a ConfigMap in the
// provider's namespace, with one key for each entry.
const (
	ledgerPages    = 8
	entriesPerPage = 256
	// LedgerSize is the most entries that one namespace's ledger has.
	LedgerSize = ledgerPages * entriesPerPage

	pagePrefix = "coder-ledger-"
)

// LedgerIndex is the name of the cache's index of pages. LedgerIndexValues computes it.
const LedgerIndex = "ledgerEntry"

// LedgerIndexValues lets the cache find a page by the name of each entry, by each config and user in it, and by its namespace if it has requests.
func LedgerIndexValues(o client.Object) []string {
	page, ok := o.(*corev1.ConfigMap)
	if !ok {
		return nil
	}
	var values []string
	for name := range page.Data {
		values = append(values, name)
		if isAboutUserOrRequest(name) {
			m := entryOf(page, name)
			about := userValue(m.User)
			if m.KeyID != "" {
				about = requestsValue(m.Resource.Namespace)
			}
			values = append(values, configValue(m.Config), about)
		}
	}
	return values
}

func configValue(name string) string { return "config/" + name }

func userValue(name string) string { return "user/" + name }

func requestsValue(namespace string) string { return "requests/" + namespace }

var ledgerLabels = map[string]string{v1alpha1.LabelRole: v1alpha1.RoleLedger}

// LedgerCacheOptions returns the cache's settings for ConfigMaps, of which it has only the pages.
func LedgerCacheOptions(providerNamespace string) cache.ByObject {
	return cache.ByObject{Namespaces: map[string]cache.Config{providerNamespace: {}}, Label: labels.SelectorFromSet(ledgerLabels)}
}

// pageName returns the page for an entry. The ledger of ClusterProviderConfigs has no namespace.
func pageName(namespace, entry string) string {
	page := fmt.Sprint(pagePrefix, crc32.ChecksumIEEE([]byte(entry))%ledgerPages)
	return strings.TrimSuffix(page+"-"+namespace, "-")
}

// NamespaceOfPage returns the namespace whose ledger a page is part of.
func NamespaceOfPage(page client.Object) string {
	_, namespace, _ := strings.Cut(strings.TrimPrefix(page.GetName(), pagePrefix), "-")
	return namespace
}

// KeysOn returns the IDs of the keys that have entries of their own on a page.
func KeysOn(page client.Object) []string {
	var ids []string
	for name := range page.(*corev1.ConfigMap).Data { //nolint:forcetypeassert // Pages are ConfigMaps.
		if id, isOfKey := strings.CutPrefix(name, record.NameOfKey("")); isOfKey {
			ids = append(ids, id)
		}
	}
	return ids
}

// OffboardedUsersOn returns the users that a page has as offboarded, or as waiting for that.
func OffboardedUsersOn(o client.Object) []string {
	var users []string
	page := o.(*corev1.ConfigMap) //nolint:forcetypeassert // Pages are ConfigMaps.
	for name := range page.Data {
		if isAboutUserOrRequest(name) {
			if m := entryOf(page, name); m.HasLostGrant() {
				users = append(users, m.User)
			}
		}
	}
	return coder.SortedSet(users)
}

// DifferBeyondOffboardings reports whether two versions of a page differ in anything but their entries for offboarded users.
func DifferBeyondOffboardings(before, after client.Object) bool {
	rest := func(o client.Object) map[string]string {
		page := o.(*corev1.ConfigMap) //nolint:forcetypeassert // Pages are ConfigMaps.
		entries := maps.Clone(page.Data)
		maps.DeleteFunc(entries, func(name, _ string) bool { return isAboutUserOrRequest(name) && entryOf(page, name).HasLostGrant() })
		return entries
	}
	return !maps.Equal(rest(before), rest(after))
}

// isAboutUserOrRequest goes by an entry's name, so that the many entries for keys need not be read.
func isAboutUserOrRequest(name string) bool {
	return !strings.HasPrefix(name, record.NameOfKey("")) && !strings.HasPrefix(name, record.NameOfResource(""))
}

// entryOf reads an entry. One that is missing or damaged has expired, and is about nothing.
func entryOf(page *corev1.ConfigMap, name string) record.Memory {
	var m record.Memory
	if json.Unmarshal([]byte(page.Data[name]), &m) != nil {
		return record.Memory{}
	}
	m.Name = name
	m.Resource = record.Resource{Namespace: NamespaceOfPage(page), Name: m.ResourceName, ExchangeUID: m.ExchangeUID}
	return m
}

// Recall returns the cached entries of these names, from every namespace's ledger.
func (s Store) Recall(ctx context.Context, names ...string) ([]record.Memory, error) {
	var memories []record.Memory
	for _, name := range names {
		pages, err := s.pagesWith(ctx, name)
		if err != nil {
			return nil, err
		}
		for i := range pages {
			memories = append(memories, entryOf(&pages[i], name))
		}
	}
	return memories, nil
}

// RecallOfConfig returns the cached entries that name a config, from every namespace's ledger.
func (s Store) RecallOfConfig(ctx context.Context, config string) ([]record.Memory, error) {
	return s.recallWhere(ctx, configValue(config), func(m record.Memory) bool { return m.Config == config })
}

// RecallOfUser returns the cached entries about a user, by the name that it was created under, from every namespace's ledger.
func (s Store) RecallOfUser(ctx context.Context, deploymentID, user string) ([]record.Memory, error) {
	return s.recallWhere(ctx, userValue(user), func(m record.Memory) bool { return m.User == user && m.DeploymentID == deploymentID })
}

// RecallRequests returns the cached entries for the revokeKeys of all the configs that a namespace has had.
func (s Store) RecallRequests(ctx context.Context, namespace string) ([]record.Memory, error) {
	return s.recallWhere(ctx, requestsValue(namespace), func(m record.Memory) bool { return m.KeyID != "" })
}

func (s Store) recallWhere(ctx context.Context, indexValue string, match func(record.Memory) bool) ([]record.Memory, error) {
	pages, err := s.pagesWith(ctx, indexValue)
	var memories []record.Memory
	for i := range pages {
		for _, name := range slices.Sorted(maps.Keys(pages[i].Data)) {
			if m := entryOf(&pages[i], name); match(m) {
				memories = append(memories, m)
			}
		}
	}
	return memories, err
}

func (s Store) pagesWith(ctx context.Context, value string) ([]corev1.ConfigMap, error) {
	var pages corev1.ConfigMapList
	if err := s.Cache.List(ctx, &pages, client.InNamespace(s.Namespace), client.MatchingFields{LedgerIndex: value}, client.UnsafeDisableDeepCopy); err != nil {
		return nil, fmt.Errorf("cannot list the ledger: %w", err)
	}
	return pages.Items, nil
}

// Remembers asks the API server whether a namespace's ledger has an entry.
func (s Store) Remembers(ctx context.Context, namespace, name string) (bool, error) {
	page := &corev1.ConfigMap{}
	if err := s.API.Get(ctx, types.NamespacedName{Namespace: s.Namespace, Name: pageName(namespace, name)}, page); client.IgnoreNotFound(err) != nil {
		return false, fmt.Errorf("cannot read the ledger: %w", err)
	}
	return page.Data[name] != "", nil
}

// Remember adds entries to a namespace's ledger.
func (s Store) Remember(ctx context.Context, namespace string, memories ...record.Memory) error {
	byPage := map[string]map[string]*string{}
	for _, m := range memories {
		// A database can have any text for an ID. Coder accepts no such key.
		if len(validation.IsConfigMapKey(m.Name)) > 0 {
			continue
		}
		page := pageName(namespace, m.Name)
		if byPage[page] == nil {
			byPage[page] = map[string]*string{}
		}
		// One entry too many makes Tidy warn that the ledger is full.
		if len(byPage[page]) <= entriesPerPage {
			m.Until = m.Until.Add(time.Second).Truncate(time.Second)
			value, _ := json.Marshal(m) // Every field encodes, and times are clamped when they are read from a database.
			byPage[page][m.Name] = new(string(value))
		}
	}
	var errs []error
	for _, page := range slices.Sorted(maps.Keys(byPage)) {
		errs = append(errs, s.addToPage(ctx, page, byPage[page]))
	}
	return errors.Join(errs...)
}

func (s Store) addToPage(ctx context.Context, name string, entries map[string]*string) error {
	err := s.patchPage(ctx, name, entries)
	if !kerrors.IsNotFound(err) {
		return err
	}
	page := &corev1.ConfigMap{ObjectMeta: metav1.ObjectMeta{Namespace: s.Namespace, Name: name, Labels: maps.Clone(ledgerLabels)}, Data: map[string]string{}}
	for entry, value := range entries {
		page.Data[entry] = *value
	}
	switch err := s.API.Create(ctx, page); {
	case kerrors.IsAlreadyExists(err):
		return s.patchPage(ctx, name, entries)
	case err != nil:
		return fmt.Errorf("cannot write the ledger: %w", err)
	}
	return nil
}

// Forget removes an entry.
func (s Store) Forget(ctx context.Context, m record.Memory) error {
	return client.IgnoreNotFound(s.patchPage(ctx, pageName(m.Resource.Namespace, m.Name), map[string]*string{m.Name: nil}))
}

// patchPage sets entries, and removes those that are nil. Writers of other entries are no conflict.
func (s Store) patchPage(ctx context.Context, name string, entries map[string]*string) error {
	// Strings always encode.
	patch, _ := json.Marshal(struct {
		Data map[string]*string `json:"data"`
	}{entries})
	page := &corev1.ConfigMap{ObjectMeta: metav1.ObjectMeta{Namespace: s.Namespace, Name: name}}
	if err := s.API.Patch(ctx, page, client.RawPatch(types.MergePatchType, patch)); err != nil {
		return fmt.Errorf("cannot write the ledger: %w", err)
	}
	return nil
}

// Tidied says what is left of a page after Tidy.
type Tidied struct {
	// Evicted counts the entries that were removed before their time.
	Evicted int
	// LastNeeded is when the last entry expires, or zero if the page is gone.
	LastNeeded time.Time
}

// Tidy deletes a page whose entries have all expired. From a page that has too many, it removes
// the quarter that expires first. Work that is still to do goes last.
func (s Store) Tidy(ctx context.Context, page *corev1.ConfigMap, now time.Time) (Tidied, error) {
	var tidied Tidied
	until := map[string]time.Time{}
	for name := range page.Data {
		until[name] = entryOf(page, name).Until
	}
	names := slices.SortedFunc(maps.Keys(until), func(a, b string) int { return cmp.Or(until[a].Compare(until[b]), cmp.Compare(a, b)) })
	if len(names) == 0 || !until[names[len(names)-1]].After(now) {
		unchanged := client.Preconditions{UID: new(page.UID), ResourceVersion: new(page.ResourceVersion)}
		if err := s.API.Delete(ctx, page, unchanged); client.IgnoreNotFound(err) != nil {
			return tidied, fmt.Errorf("cannot delete a page of the ledger: %w", err)
		}
		return tidied, nil
	}

	tidied.LastNeeded = until[names[len(names)-1]]
	if len(names) <= entriesPerPage {
		return tidied, nil
	}
	ofKeys := slices.DeleteFunc(slices.Clone(names), func(name string) bool { return !entryOf(page, name).IsAboutKeys() })
	names = slices.Concat(ofKeys, slices.DeleteFunc(names, func(name string) bool { return slices.Contains(ofKeys, name) }))
	removed := map[string]*string{}
	for _, name := range names[:len(names)-entriesPerPage*3/4] {
		removed[name] = nil
		if until[name].After(now) {
			tidied.Evicted++
		}
	}
	return tidied, s.patchPage(ctx, page.Name, removed)
}
