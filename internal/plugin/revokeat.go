package plugin

import (
	"context"
	"fmt"
	"io"
	"slices"
	"strings"
	"time"

	"github.com/crossplane/crossplane-runtime/v2/pkg/meta"
	kerrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/types"

	"github.com/crossplane-contrib/provider-coder/apis/coder/v1alpha1"
)

// A revokeAt ends all the tokens of a resource, with what may have been made with them.
type revokeAt struct {
	plugin   *plugin
	cluster  *cluster
	resource *resource
	// known has all the keys that the caller can see.
	known        []key
	overrideKeep bool

	// These are set by request: the time, the tokens' IDs, and the OperatorTokens that have them.
	at      time.Time
	ids     []string
	holders []types.UID
}

func (r *revokeAt) endsOtherKeys() bool {
	return r.overrideKeep || r.resource.settings().OtherKeys != v1alpha1.OtherKeysKeep
}

func (r *revokeAt) describe(w io.Writer) {
	say(w, "This sets revokeAt on %s, which ends:", r.resource)
	var users, others []string
	for _, k := range r.resource.keys() {
		say(w, "  token %s of user %s (%s)", k.ID, k.User, k.describeState())
		users, others = append(users, k.User), append(others, idsOf(otherKeysBeside(k, r.known))...)
	}
	users, others = sortedSet(users), sortedSet(others)
	what := "its user's sessions, workspace keys and unmanaged tokens"
	if len(users) > 0 {
		what = "the sessions, workspace keys and unmanaged tokens of user " + strings.Join(users, ", ")
	}
	if len(others) > 0 {
		what += ", such as " + someOf(others)
	}
	if r.endsOtherKeys() {
		say(w, "  %s", what)
	} else {
		say(w, "Since otherKeys is Keep, it spares %s. To end those too, add --other-keys.", what)
	}

	if why := r.resource.whyNoMint(); why != "" {
		say(w, "Its readers fail, and a new token may not be published, since %s.", why)
	} else {
		say(w, "A new token is published. Readers fail until they read their Secret again.")
	}
}

func sortedSet(values []string) []string { return slices.Compact(slices.Sorted(slices.Values(values))) }

func (r *revokeAt) request(ctx context.Context) error {
	// Time has passed while the user was asked.
	c, res := r.cluster, r.resource
	if err := c.refreshResource(ctx, res); err != nil {
		return fmt.Errorf("cannot read %s, so its tokens stay valid: %w", res, err)
	}
	r.at, r.ids = res.coveringTime(c.now()), idsOf(res.keys())
	r.plugin.warnOfSchedule("revokeAt", res.settings().RevokeAt, r.at)
	if err := c.patch(ctx, res.object(), func() { r.edit(res.settings()) }); err != nil {
		return fmt.Errorf("cannot set revokeAt on %s, so its tokens stay valid: %w", res, err)
	}

	for i := range res.tokens {
		t := &res.tokens[i]
		r.holders = append(r.holders, t.UID)
		if res.plane != nil {
			// Crossplane passes the edit on, unless it is paused or down. An incident must not wait for
			// that. If this patch fails, the wait shows whether Crossplane has done it instead.
			_ = c.patch(ctx, t, func() { r.edit(&t.Spec.ForProvider.TokenSettings) })
		}
	}
	return nil
}

func (r *revokeAt) edit(settings *v1alpha1.TokenSettings) {
	settings.RevokeAt = v1alpha1.NewTime(r.at)
	if r.overrideKeep && settings.OtherKeys == v1alpha1.OtherKeysKeep {
		settings.OtherKeys = v1alpha1.OtherKeysRevoke
	}
}

func (r *revokeAt) check(ctx context.Context) (string, error) {
	err := r.cluster.refreshResource(ctx, r.resource)
	if kerrors.IsNotFound(err) {
		return fmt.Sprintf("%s, which is gone; kubectl coder-token list shows what it has left", r.resource), nil
	}
	return r.waitsFor(), err
}

func (r *revokeAt) waitsFor() string {
	plane := r.resource.plane
	confirms := func(through *metav1.Time) bool { return through != nil && !through.Time.Before(r.at) }
	if plane != nil && confirms(plane.Status.RevokedThrough) {
		return ""
	}

	confirmed := 0
	for _, t := range r.resource.tokens {
		asked, _ := t.Spec.ForProvider.RevokeAt.Parse() // Admission has checked it.
		switch {
		case confirms(t.Status.AtProvider.RevokedThrough):
			if slices.Contains(r.holders, t.UID) {
				confirmed++
			}
		case asked.Before(r.at) && plane != nil:
			return "Crossplane to pass revokeAt on to OperatorToken " + t.Name
		case asked.Before(r.at):
			return fmt.Sprintf("revokeAt, which something has taken out of OperatorToken %s again; set it where that resource comes from", t.Name)
		default:
			return fmt.Sprintf("the database of OperatorToken %s to confirm%s", t.Name, because(t.Status.ConditionedStatus))
		}
	}
	// Only the ControlPlane can speak for an OperatorToken that has gone in the meantime.
	if confirmed == 0 || confirmed < len(r.holders) {
		if plane != nil && meta.IsPaused(plane) {
			return "the ControlPlane to confirm, which it cannot while it is paused"
		}
		return r.resource.String() + " to confirm"
	}
	return ""
}

func (r *revokeAt) keys() string {
	what := "every token of " + r.resource.String()
	if len(r.ids) > 0 {
		what = "token " + someOf(r.ids)
	}
	if r.endsOtherKeys() {
		what += " with the other keys from before " + r.at.Add(time.Second).UTC().Format(time.RFC3339)
	}
	return what
}
