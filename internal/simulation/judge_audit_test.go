package simulation

import (
	"slices"
	"strings"
	"time"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/crossplane-contrib/provider-coder/apis/coder/v1alpha1"
	"github.com/crossplane-contrib/provider-coder/internal/coder"
)

// This part of the judge is about what an auditor and the plugin go by: the audit entries, and
// what a status says of each key.

func (s *simulation) judgeMotive(of string, motive coder.Motive) {
	if kind, name, _ := strings.Cut(motive.Resource, " "); kind == "" || name == "" || motive.Cause == "" {
		s.fail("the audit entry for %s has %+v, want a kind, a name and a cause", of, motive)
	}
}

// judgeStillInUse fails on a warning about a token that nobody has used since it was last published.
func (s *simulation) judgeStillInUse(k *key) {
	if !slices.ContainsFunc(k.usedAt, k.lastPublished.Before) {
		s.fail("token %s is said to be still in use; it was last published at %s, and used at %v", k.id, k.lastPublished, k.usedAt)
	}
}

// judgeKeysInStatus is called when things have settled.
func (s *simulation) judgeKeysInStatus() {
	for _, t := range all[*v1alpha1.OperatorToken](s.api) {
		r, at := s.resources[t.UID], t.Status.AtProvider
		if db := s.serverOf(r); db != nil && r.isAttended() && r.isReadyAndHealthy() && s.isUnhindered() && db.hasValid(at.ID) {
			s.judgeCurrentInStatus(db, at)
		}
	}
	for _, config := range s.configs() {
		db := s.reachedBy(config)
		if db == nil {
			continue
		}
		if lacksEntries := config.status.NoAuditEntries != ""; lacksEntries != db.cannotEditUsers {
			s.fail("config %s says %q of audit entries, and the role may write them: %t", config.GetName(), config.status.NoAuditEntries, !db.cannotEditUsers)
		}
		for _, id := range config.status.RevokedKeys {
			if db.hasValid(id) {
				s.fail("config %s has key %s in revokedKeys, and it is valid at %s", config.GetName(), id, db.host)
			}
		}
	}
}

func (s *simulation) judgeCurrentInStatus(db *server, at v1alpha1.OperatorTokenObservation) {
	row := db.rows[at.ID]
	isSince := func(shown *metav1.Time, use time.Time) bool {
		return use.IsZero() || shown != nil && !shown.Time.Before(use.Truncate(time.Second))
	}
	isMadeUp := at.LastUsedAt != nil && !slices.ContainsFunc(s.keys[at.ID].usedAt, func(use time.Time) bool { return use.Truncate(time.Second).Equal(at.LastUsedAt.Time) })
	if at.State != v1alpha1.KeyWanted || !isSince(at.LastUsedAt, row.LastUsedAt) || isMadeUp {
		s.fail("token %s is current, and was last used at %s; its status is %+v", at.ID, row.LastUsedAt, at)
	}

	isShown := func(m coder.Membership) bool {
		return slices.ContainsFunc(at.User.Organizations, func(o v1alpha1.ObservedMembership) bool { return o.Name == m.Name && slices.Equal(o.Roles, m.Roles) })
	}
	memberships := db.users[row.User.CreatedAs].Organizations
	if len(at.User.Organizations) != len(memberships) || slices.ContainsFunc(memberships, func(m coder.Membership) bool { return !isShown(m) }) {
		s.fail("the user of token %s is in %v, and its status has %v", at.ID, memberships, at.User.Organizations)
	}
}
