package token

import (
	"slices"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/crossplane-contrib/provider-coder/apis/coder/v1alpha1"
	"github.com/crossplane-contrib/provider-coder/internal/coder"
	"github.com/crossplane-contrib/provider-coder/internal/controller/collector/keys"
	"github.com/crossplane-contrib/provider-coder/internal/controller/token/plan"
	"github.com/crossplane-contrib/provider-coder/internal/providerconfig"
	"github.com/crossplane-contrib/provider-coder/internal/reconcile/conditions"
	"github.com/crossplane-contrib/provider-coder/internal/record"
)

// This file writes and reads status.atProvider.

// observation returns status.atProvider. last is the stored one.
func observation(d decision, last v1alpha1.OperatorTokenObservation) v1alpha1.OperatorTokenObservation {
	report := d.plan.Report
	o := v1alpha1.OperatorTokenObservation{
		DeploymentID:       report.DeploymentID,
		RevokedThrough:     conditions.StatusTime(report.RevokedThrough),
		ObservedConnection: d.snapshot.Fingerprint,
		Duration:           string(v1alpha1.NewDuration(report.Timings.Duration)),
		RenewBefore:        string(v1alpha1.NewDuration(report.Timings.RenewBefore)),
		Overlap:            string(v1alpha1.NewDuration(report.Timings.Overlap)),
	}
	if published := d.snapshot.secrets.Published(); len(published) > 0 && published[0].Name == d.snapshot.secrets.Owner.WantedName {
		o.SecretUID = published[0].UID
	}
	for _, t := range report.Retiring {
		use := useOf(t.Description, last)
		o.Retiring = append(o.Retiring, v1alpha1.RetiringToken{
			ID: t.ID, State: v1alpha1.KeyState(t.State), User: use.user, Scopes: use.scopes,
			CreatedAt: conditions.StatusTime(t.CreatedAt), ExpiresAt: conditions.StatusTime(t.ExpiresAt), LastUsedAt: use.lastUsedAt,
			StillInUse: !t.FailsAt.IsZero(), RevokeAfter: conditions.StatusTime(t.RevokeAfter), HeldBy: someHolders(t.HeldBy),
		})
	}

	current := report.Current
	if current == nil {
		return o
	}
	o.ID, o.State = current.ID, v1alpha1.KeyState(current.State)
	o.HeldBy = someHolders(current.HeldBy)
	o.CreatedAt = conditions.StatusTime(current.CreatedAt)
	o.ExpiresAt = conditions.StatusTime(current.ExpiresAt)
	o.RenewalTime = conditions.StatusTime(current.RenewsAt)
	use := useOf(current.Description, last)
	o.User, o.Scopes, o.LastUsedAt = use.user, use.scopes, use.lastUsedAt

	if row := current.Row; row != nil && row.User != nil {
		o.UserID, o.AllowList = row.User.ID, row.AllowList
		if row.User.IsUnderItsOwnName() {
			o.OtherKeys = new(row.User.OtherKeys)
		}
	} else if last.ID == current.ID {
		o.UserID, o.AllowList, o.OtherKeys = last.UserID, last.AllowList, last.OtherKeys
	}
	return o
}

// A tokenUse is what only a database can say of any token.
type tokenUse struct {
	user       *v1alpha1.ObservedUser
	scopes     []string
	lastUsedAt *metav1.Time
}

// useOf keeps what a database last said of a token, while that database cannot be read.
func useOf(t plan.Description, last v1alpha1.OperatorTokenObservation) tokenUse {
	if t.Row != nil && t.Row.User != nil {
		return tokenUse{user: new(providerconfig.Observed(t.Row.User.User)), scopes: t.Row.Scopes, lastUsedAt: conditions.StatusTime(t.LastUsedAt)}
	}
	if last.ID == t.ID {
		return tokenUse{user: last.User, scopes: last.Scopes, lastUsedAt: last.LastUsedAt}
	}
	if i := slices.IndexFunc(last.Retiring, func(r v1alpha1.RetiringToken) bool { return r.ID == t.ID }); i >= 0 {
		return tokenUse{user: last.Retiring[i].User, scopes: last.Retiring[i].Scopes, lastUsedAt: last.Retiring[i].LastUsedAt}
	}
	return tokenUse{}
}

// maxListedHolders keeps a status writable, however many copies of a Secret there are.
const maxListedHolders = 64

func someHolders(holders []string) []string { return holders[:min(len(holders), maxListedHolders)] }

// markOwed brings the states up to date in the status of a resource that is being deleted.
func markOwed(at *v1alpha1.OperatorTokenObservation, r record.Record) {
	isOwed := func(id string) bool { return r.Token(id) != nil && r.Token(id).Owed != "" }
	if isOwed(at.ID) {
		at.State = v1alpha1.KeyOwed
	}
	for i := range at.Retiring {
		if t := &at.Retiring[i]; isOwed(t.ID) {
			t.State, t.StillInUse = v1alpha1.KeyOwed, false
		}
	}
}

// reportedTokens returns the tokens that a resource's status lists.
func reportedTokens(t *v1alpha1.OperatorToken) keys.Reported {
	at := t.Status.AtProvider
	var reported keys.Reported
	for _, retiring := range at.Retiring {
		reported.IDs = append(reported.IDs, retiring.ID)
	}
	if at.ID != "" && at.ExpiresAt != nil {
		reported.IDs = coder.SortedSet(append(reported.IDs, at.ID))
		reported.ExpiresAt = at.ExpiresAt.Time
	}
	return reported
}
