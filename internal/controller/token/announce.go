package token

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
	"github.com/crossplane-contrib/provider-coder/internal/controller/token/plan"
	"github.com/crossplane-contrib/provider-coder/internal/metrics"
	"github.com/crossplane-contrib/provider-coder/internal/reconcile"
	"github.com/crossplane-contrib/provider-coder/internal/record"
)

// An announcer records the events of OperatorTokens, and counts them in metrics.
// docs/monitoring.md lists them.
type announcer struct {
	events  reconcile.EventRecorder
	metrics *metrics.Metrics
	// warned has the latest warnings, so that a retry does not repeat them.
	warned *lru.Cache
}

type warning struct {
	uid, message string
}

const rememberedWarnings = 4096

func newAnnouncer(deps Dependencies) announcer {
	for _, cause := range plan.MintCauses {
		deps.Metrics.DeclareMintCause(string(cause))
	}
	for _, cause := range plan.RevocationCauses {
		deps.Metrics.DeclareRevocationCause(string(cause))
	}
	return announcer{events: deps.Events, metrics: deps.Metrics, warned: lru.New(rememberedWarnings)}
}

func (a announcer) minted(r record.Resource, minted coder.Minted, cause plan.Cause) {
	a.metrics.Minted(types.NamespacedName{Namespace: r.Namespace, Name: r.Name}, string(cause))
	a.event(r, corev1.EventTypeNormal, "Minted", "minted token %s for user %s with the roles [%s], valid until %s (%s)",
		minted.ID, minted.User.Name, strings.Join(minted.User.SiteRoles(), ", "), minted.ExpiresAt.Format(time.RFC3339), cause)
	if minted.LacksSSHKey {
		a.event(r, corev1.EventTypeNormal, "NoSSHKey", "created user %s without a Git SSH key, since the database role lacks INSERT ON gitsshkeys", minted.User.Name)
	}
}

func (a announcer) changedUser(r record.Resource, change coder.UserChange, account *coder.Account) {
	a.event(r, corev1.EventTypeNormal, "UserChanged", "changed %s to %s; that also applies to its %d other keys",
		change.From.Describe(), change.To.Describe(), account.OtherKeys)
}

func (a announcer) revokedOtherKeys(r record.Resource, keys coder.OtherKeys, ids []string, at coder.Connection) {
	cause := plan.CauseRevokeAt
	if keys.CreatedBefore.IsZero() {
		cause = plan.CauseDeleted
	}
	for range ids {
		a.metrics.Revoked(string(cause))
	}
	// An event has room for about a thousand characters.
	for some := range slices.Chunk(ids, 50) {
		a.event(r, corev1.EventTypeNormal, "Revoked", "revoked other keys of user %s at %s: %s (%s)", keys.User, at, strings.Join(some, ", "), cause)
	}
}

func (a announcer) keptOtherKeys(r record.Resource, account *coder.Account) {
	a.event(r, corev1.EventTypeNormal, "OtherKeysKept", "kept the %d other keys of user %s, since it still has a live token that an OperatorToken minted",
		account.OtherKeys, account.Name)
}

func (a announcer) adopted(r record.Resource, id string) {
	a.event(r, corev1.EventTypeNormal, "Adopted", "adopted token %s", id)
}

func (a announcer) revoked(r record.Resource, id string, at coder.Connection, cause plan.Cause) {
	a.metrics.Revoked(string(cause))
	a.event(r, corev1.EventTypeNormal, "Revoked", "revoked token %s at %s (%s)", id, at, cause)
}

// abandoned warns once. Call it before the write that makes the record forget the tokens:
// after a crash or a lost answer, nothing else knows of them.
func (a announcer) abandoned(r record.Resource, abandoned plan.Abandoned) {
	w := warning{uid: r.UID, message: describeAbandoned(abandoned)}
	if _, isRepeat := a.warned.Get(w); !isRepeat {
		a.event(r, corev1.EventTypeWarning, "Abandoned", "%s", w.message)
		a.warned.Add(w, nil)
	}
}

func describeAbandoned(abandoned plan.Abandoned) string {
	ids := strings.Join(abandoned.IDs, ", ")
	switch {
	case abandoned.OtherKeysOf != "":
		return fmt.Sprintf("the other keys of user %s at %s were not revoked, since the database or the user is no longer there, or the user is no longer granted",
			abandoned.OtherKeysOf, cmp.Or(abandoned.Address, "its last address"))
	case abandoned.Address == "":
		return fmt.Sprintf("there is no revocation record and no way to the database, so token %s may stay valid until it expires", ids)
	default:
		return fmt.Sprintf("the earlier address %s did not answer; if it is a copy of the database, token %s stays valid there until it expires", abandoned.Address, ids)
	}
}

func (a announcer) event(r record.Resource, eventType, eventReason, format string, args ...any) {
	about := &corev1.ObjectReference{
		APIVersion: v1alpha1.GroupVersion.String(), Kind: v1alpha1.OperatorTokenKind, Namespace: r.Namespace, Name: r.Name, UID: types.UID(r.UID),
	}
	a.events.Event(about, eventType, eventReason, fmt.Sprintf(format, args...))
}
