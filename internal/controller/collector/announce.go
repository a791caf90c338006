package collector

import (
	"cmp"
	"fmt"
	"slices"
	"strings"
	"time"

	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/types"
	"k8s.io/utils/lru"

	"github.com/crossplane-contrib/provider-coder/apis/coder/v1alpha1"
	"github.com/crossplane-contrib/provider-coder/internal/coder"
	"github.com/crossplane-contrib/provider-coder/internal/controller/collector/keys"
	"github.com/crossplane-contrib/provider-coder/internal/metrics"
	"github.com/crossplane-contrib/provider-coder/internal/problem"
	"github.com/crossplane-contrib/provider-coder/internal/reconcile"
	"github.com/crossplane-contrib/provider-coder/internal/record"
)

// An Announcer records what happens to keys and users in events, and counts it in metrics.
// docs/monitoring.md lists the events.
type Announcer struct {
	events  reconcile.EventRecorder
	metrics *metrics.Metrics
	// warned has the latest warnings, so that a retry does not repeat them.
	warned *lru.Cache
}

type warning struct {
	uid     types.UID
	message string
}

const (
	rememberedWarnings = 4096
	// An event has room for about a thousand characters.
	idsPerEvent = 50
)

func newAnnouncer(events reconcile.EventRecorder, all *metrics.Metrics) Announcer {
	for _, cause := range record.MintCauses {
		all.DeclareMintCause(string(cause))
	}
	for _, cause := range record.RevocationCauses {
		all.DeclareRevocationCause(string(cause))
	}
	return Announcer{events: events, metrics: all, warned: lru.New(rememberedWarnings)}
}

// A subject is on whose behalf keys are revoked: a resource, or a config for a resource that is long gone.
type subject struct {
	// resource says whose ledger remembers the keys.
	resource record.Resource
	// ref gets the events.
	ref *corev1.ObjectReference
}

func about(r record.Resource) *corev1.ObjectReference {
	return &corev1.ObjectReference{
		APIVersion: v1alpha1.GroupVersion.String(), Kind: v1alpha1.OperatorTokenKind, Namespace: r.Namespace, Name: r.Name, UID: types.UID(r.UID),
	}
}

// Minted announces a new token.
func (a Announcer) Minted(r record.Resource, minted coder.Minted, cause record.Cause) {
	a.metrics.Minted(types.NamespacedName{Namespace: r.Namespace, Name: r.Name}, string(cause))
	a.note(about(r), "Minted", "minted token %s for user %s with the roles [%s], valid until %s (%s)",
		minted.ID, minted.User.Name, strings.Join(minted.User.SiteRoles(), ", "), minted.ExpiresAt.Format(time.RFC3339), cause)
	if minted.LacksSSHKey {
		a.note(about(r), "NoSSHKey", "created user %s without a Git SSH key, since the database role lacks INSERT ON gitsshkeys", minted.User.Name)
	}
}

// ChangedUser announces a user's new roles.
func (a Announcer) ChangedUser(r record.Resource, change coder.UserChange, account *coder.Account) {
	a.changedUser(about(r), change, account)
}

func (a Announcer) changedUser(ref *corev1.ObjectReference, change coder.UserChange, account *coder.Account) {
	a.note(ref, "UserChanged", "changed %s to %s; that also applies to its %d other keys", change.From.Describe(), change.To.Describe(), account.OtherKeys)
}

func (a Announcer) keptRoles(ref *corev1.ObjectReference, account *coder.Account, why *problem.Problem) {
	a.warnOnce(ref, "RolesKept", fmt.Sprintf("user %s is offboarded and has no key left, but keeps its roles: %s", account.Name, why.Message))
}

func (a Announcer) adopted(r record.Resource, id string) {
	a.note(about(r), "Adopted", "adopted token %s", id)
}

func (a Announcer) revokedToken(ref *corev1.ObjectReference, id string, at coder.Connection, cause record.Cause) {
	a.metrics.Revoked(string(cause))
	a.note(ref, "Revoked", "revoked token %s at %s (%s)", id, at, cause)
}

func (a Announcer) revokedKeys(ref *corev1.ObjectReference, what string, rows []coder.Row, at coder.Connection, cause record.Cause) {
	for range rows {
		a.metrics.Revoked(string(cause))
	}
	for some := range slices.Chunk(coder.IDsOf(rows), idsPerEvent) {
		a.note(ref, "Revoked", "revoked %s at %s: %s (%s)", what, at, strings.Join(some, ", "), cause)
	}
}

func (a Announcer) swept(ref *corev1.ObjectReference, s keys.Sweep, choice keys.Choice) {
	a.revokedKeys(ref, "other keys of user "+s.User, choice.Revoke, s.Connection, s.Cause)
	switch {
	case len(choice.Unmanaged) > 0:
		a.warnOnce(ref, "UnmanagedTokens", fmt.Sprintf(
			"user %s keeps its roles and its %d other keys at %s, since another cluster may be using it: nothing here knows its token %s; to end that, list it in the config's revokeKeys",
			s.User, choice.Spared, s.Connection, strings.Join(choice.Unmanaged[:min(len(choice.Unmanaged), idsPerEvent)], ", ")))
	case choice.Spared > 0:
		a.note(ref, "OtherKeysKept", "kept the %d other keys of user %s, since it still has a valid token of another OperatorToken", choice.Spared, s.User)
	}
}

func (a Announcer) vanished(r record.Record) {
	a.warnOnce(about(r.Resource), problem.ResourceVanished, describeVanishing(r))
}

func describeVanishing(r record.Record) string {
	vanished := fmt.Sprintf("OperatorToken %s/%s is gone, and its finalizer never ran", r.Namespace, r.Name)
	if len(r.Tokens) == 0 {
		return vanished
	}
	return fmt.Sprintf("%s; token %s is revoked at %s, unless the resource and its Secrets are restored first",
		vanished, strings.Join(r.TokenIDs(), ", "), r.EndedAt.Add(r.Settings.Overlap).UTC().Format(time.RFC3339))
}

func (a Announcer) abandoned(r record.Resource, all []keys.Abandoned) {
	for _, abandoned := range all {
		a.warnOnce(about(r), "Abandoned", describeAbandoned(abandoned))
	}
}

func describeAbandoned(abandoned keys.Abandoned) string {
	ids := strings.Join(abandoned.IDs, ", ")
	switch {
	case abandoned.IsNotGranted:
		return fmt.Sprintf("the other keys of user %s at %s were not revoked, since the config does not grant that user; list them in its revokeKeys",
			abandoned.OtherKeysOf, abandoned.Address)
	case abandoned.OtherKeysOf != "":
		return fmt.Sprintf("the other keys of user %s at %s were not revoked, since its database is no longer there",
			abandoned.OtherKeysOf, cmp.Or(abandoned.Address, "its last address"))
	case abandoned.Address == "":
		return fmt.Sprintf("there is no revocation record and no way to the database, so token %s may stay valid until it expires", ids)
	default:
		return fmt.Sprintf("the retired address %s did not answer; if it is a copy of the database, token %s stays valid there until it expires", abandoned.Address, ids)
	}
}

func (a Announcer) note(ref *corev1.ObjectReference, reason, format string, args ...any) {
	a.events.Event(ref, corev1.EventTypeNormal, reason, fmt.Sprintf(format, args...))
}

func (a Announcer) warnOnce(ref *corev1.ObjectReference, reason, message string) {
	w := warning{uid: ref.UID, message: message}
	if _, isRepeat := a.warned.Get(w); !isRepeat {
		a.events.Event(ref, corev1.EventTypeWarning, reason, message)
		a.warned.Add(w, nil)
	}
}
