package collector

import (
	"cmp"
	"fmt"
	"path"
	"slices"
	"strings"
	"time"

	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/types"
	"k8s.io/utils/lru"

	"github.com/crossplane-contrib/provider-coder/apis/coder/v1alpha1"
	"github.com/crossplane-contrib/provider-coder/internal/coder"
	"github.com/crossplane-contrib/provider-coder/internal/controller/collector/keys"
	"github.com/crossplane-contrib/provider-coder/internal/metrics"
	"github.com/crossplane-contrib/provider-coder/internal/problem"
	"github.com/crossplane-contrib/provider-coder/internal/providerconfig"
	"github.com/crossplane-contrib/provider-coder/internal/reconcile"
	"github.com/crossplane-contrib/provider-coder/internal/record"
	"github.com/crossplane-contrib/provider-coder/internal/record/recordstore"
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
	idsPerEvent  = 50
	keysPerEvent = 15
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
		APIVersion: v1alpha1.GroupVersion.String(), Kind: recordstore.KindOf(r), Namespace: r.Namespace, Name: r.Name, UID: types.UID(objectUID(r)),
	}
}

// MotiveOf returns what an audit entry says of a change for a resource.
func MotiveOf(r record.Resource, cause record.Cause) coder.Motive { return motiveFor(about(r), cause) }

func motiveFor(ref *corev1.ObjectReference, cause record.Cause) coder.Motive {
	return coder.Motive{Resource: ref.Kind + " " + path.Join(ref.Namespace, ref.Name), Cause: string(cause)}
}

// Minted announces a new token.
func (a Announcer) Minted(r record.Resource, minted coder.Minted, cause record.Cause) {
	a.metrics.Minted(types.NamespacedName{Namespace: r.Namespace, Name: r.Name}, string(cause))
	a.note(about(r), "Minted", "minted token %s for user %s with %s, with the scopes [%s], valid until %s (%s)",
		minted.ID, minted.User.Name, minted.User.DescribeRoles(), strings.Join(minted.Scopes, ", "), minted.ExpiresAt.Format(time.RFC3339), cause)
	if minted.LacksSSHKey {
		a.NoSSHKey(r, minted.User)
	}
}

// NoSSHKey announces that a new user has no Git SSH key.
func (a Announcer) NoSSHKey(r record.Resource, user *coder.Account) {
	a.note(about(r), "NoSSHKey", "created user %s without a Git SSH key, since the database role lacks INSERT ON gitsshkeys", user.Name)
}

// ChangedUser announces a user's new roles.
func (a Announcer) ChangedUser(r record.Resource, change coder.UserChange, account *coder.Account) {
	a.changedUser(about(r), change, account)
}

func (a Announcer) changedUser(ref *corev1.ObjectReference, change coder.UserChange, account *coder.Account) {
	a.note(ref, "UserChanged", "changed %s to %s; that also applies to its %d other keys (%s)",
		change.From.Describe(), change.To.Describe(), account.OtherKeys, change.Motive.Cause)
}

func (a Announcer) keptRoles(ref *corev1.ObjectReference, account *coder.Account, why *problem.Problem) {
	a.warnOnce(ref, "RolesKept", fmt.Sprintf("user %s is offboarded and has no key left, but keeps its roles: %s", account.Name, why.Message))
}

func (a Announcer) adopted(r record.Resource, id string) {
	a.note(about(r), "Adopted", "adopted token %s", id)
}

// StillInUse warns of a replaced token that something goes on using.
func (a Announcer) StillInUse(t *v1alpha1.OperatorToken, id string, lastUse, end time.Time) {
	message := fmt.Sprintf("token %s has been replaced and ends at %s, but was still used at %s; have its reader read the Secret again, or lengthen overlap",
		id, end.UTC().Format(time.RFC3339), lastUse.UTC().Format(time.RFC3339))
	a.warnOnce(about(IdentityOf(t)), "StillInUse", message)
	if owner := metav1.GetControllerOf(t); owner != nil {
		// The composite is what the user wrote, and looks at.
		a.warnOnce(&corev1.ObjectReference{APIVersion: owner.APIVersion, Kind: owner.Kind, Namespace: t.Namespace, Name: owner.Name, UID: owner.UID}, "StillInUse", message)
	}
}

// NoAuditEntries warns that the changes in a config's database do not reach Coder's audit log.
func (a Announcer) NoAuditEntries(config *providerconfig.Config, why string) {
	a.events.Event(refTo(config), corev1.EventTypeWarning, "NoAuditEntries", "mints and revocations go on without entries in Coder's audit log, since "+why)
}

func describeLastUse(row coder.Row) string {
	if row.LastUsedAt.IsZero() {
		return "last use: never"
	}
	return "last use: " + row.LastUsedAt.Format(time.RFC3339)
}

// revokedTokens gives each token an event. A TokenExchange has too many for that, so its tokens share
// events, and those that have only expired get none. why returns whom a token's event is about, and its cause.
func (a Announcer) revokedTokens(rows []coder.Row, at coder.Connection, why func(coder.Row) (*corev1.ObjectReference, record.Cause)) {
	type group struct {
		ref   corev1.ObjectReference
		cause record.Cause
	}
	var groups []group
	exchanged := map[group][]coder.Row{}
	for _, row := range rows {
		ref, cause := why(row)
		switch g := (group{*ref, cause}); {
		case row.Series() == "":
			a.metrics.Revoked(string(cause))
			a.note(ref, "Revoked", "revoked token %s at %s, %s (%s)", row.ID, at, describeLastUse(row), cause)
		case cause == record.CauseExpired:
			a.metrics.Revoked(string(cause))
		default:
			if exchanged[g] == nil {
				groups = append(groups, g)
			}
			exchanged[g] = append(exchanged[g], row)
		}
	}
	for _, g := range groups {
		a.revokedKeys(&g.ref, "exchanged tokens", exchanged[g], at, g.cause)
	}
}

func (a Announcer) revokedKeys(ref *corev1.ObjectReference, what string, rows []coder.Row, at coder.Connection, cause record.Cause) {
	described := make([]string, len(rows))
	for i, row := range rows {
		a.metrics.Revoked(string(cause))
		described[i] = row.ID + ", " + describeLastUse(row)
	}
	for some := range slices.Chunk(described, keysPerEvent) {
		a.note(ref, "Revoked", "revoked %s at %s: %s (%s)", what, at, strings.Join(some, "; "), cause)
	}
}

func (a Announcer) swept(ref *corev1.ObjectReference, s keys.Sweep, choice keys.Choice, revoked []coder.Row) {
	a.revokedKeys(ref, "other keys of user "+s.User, revoked, s.Connection, s.Cause)
	switch {
	case len(choice.Unmanaged) > 0:
		a.warnOnce(ref, "UnmanagedTokens", fmt.Sprintf(
			"user %s keeps its roles and its %d other keys at %s, since another cluster may be using it: nothing here knows its token %s; to end that, list it in the config's revokeKeys",
			s.User, choice.Spared, s.Connection, strings.Join(choice.Unmanaged[:min(len(choice.Unmanaged), idsPerEvent)], ", ")))
	case choice.Spared > 0:
		a.note(ref, "OtherKeysKept", "kept the %d other keys of user %s, since it still has a valid token of another resource", choice.Spared, s.User)
	}
}

func (a Announcer) vanished(r record.Record) {
	a.warnOnce(about(r.Resource), problem.ResourceVanished, describeVanishing(r))
}

func describeVanishing(r record.Record) string {
	vanished := fmt.Sprintf("%s %s/%s is gone, and its finalizer never ran", recordstore.KindOf(r.Resource), r.Namespace, r.Name)
	if len(r.Tokens) == 0 || r.IsExchange() {
		return vanished
	}
	return fmt.Sprintf("%s; token %s is revoked at %s, unless the resource and its Secrets are restored first",
		vanished, strings.Join(r.TokenIDs(), ", "), r.EndedAt.Add(r.Settings.Overlap).UTC().Format(time.RFC3339))
}

func (a Announcer) abandoned(r record.Resource, all []keys.Abandoned) {
	for _, abandoned := range all {
		a.warnOnce(about(r), "Abandoned", describeAbandoned(r, abandoned))
	}
}

// unconfirmedRequest does not say Abandoned, since the key may have been gone before it was listed.
func (a Announcer) unconfirmedRequest(config *corev1.ObjectReference, ids string) {
	a.warnOnce(config, "NeverConfirmed", fmt.Sprintf(
		"key %s was in revokeKeys, and the database that the config pointed to then has not confirmed that it is gone; it is revoked if a config comes to see it", ids))
}

func describeAbandoned(r record.Resource, abandoned keys.Abandoned) string {
	tokens := keys.NameTokens(abandoned.IDs, r.IsExchange())
	switch {
	case abandoned.OtherKeysOf != "":
		return fmt.Sprintf("the other keys of user %s at %s were not revoked, since the resource can no longer reach them; if they are still there, list them in a config's revokeKeys",
			abandoned.OtherKeysOf, cmp.Or(abandoned.Address, "its last address"))
	case abandoned.Address == "":
		return fmt.Sprintf("there is no revocation record and no way to the database, so %s may stay valid until it expires", tokens)
	default:
		return fmt.Sprintf("the retired address %s did not answer; if it is a copy of the database, %s stays valid there until it expires", abandoned.Address, tokens)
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
