package e2e

import (
	"errors"
	"testing"

	xpv2 "github.com/crossplane/crossplane/apis/v2/core/v2"

	"github.com/crossplane-contrib/provider-coder/apis/coder/v1alpha1"
	"github.com/crossplane-contrib/provider-coder/test/harness"
)

func TestAnUnfinishedRestoreIsLeftAlone(t *testing.T) {
	w := parallelWorld(t)
	from, to := w.Database(), w.EmptyDatabase()
	s := newPlane(w, from, from.URL, withOverlap(shortOverlap))
	token := s.await("")

	to.Load(from.Dump("--section=pre-data") + from.Dump("--section=data", "--exclude-table-data=users", "--exclude-table-data=api_keys"))
	w.PointAt(to.URL)
	s.awaitHealthy(v1alpha1.ReasonRestoring, "a restore has not finished")
	s.AwaitReconcile(s.resource())
	w.Must(harness.Equal("users and tokens", harness.Value[int](to, `SELECT (SELECT count(*) FROM users) + (SELECT count(*) FROM api_keys)`), 0))

	to.Load(from.Dump("--section=data", "--table=users", "--table=api_keys") + from.Dump("--section=post-data"))
	to.Migrated()
	s.awaitHealthy(xpv2.ReasonAvailable, "")
	w.Must(errors.Join(harness.SameToken(s.await(""), token), to.HasOnly(token), from.HasOnly(token)))
}

func TestAReadOnlyDatabaseKeepsItsTokenUntilItTakesWrites(t *testing.T) {
	w := parallelWorld(t)
	db := w.Database()
	s := newPlane(w, db, db.URL, withOverlap(shortOverlap))
	old := s.await("")

	db.SetReadOnly(true)
	s.awaitHealthy(v1alpha1.ReasonReadOnly, "default_transaction_read_only")
	at := harness.Now()
	s.change(func(t *settings) { t.RotateAt = at })
	s.Eventually("the OperatorToken has the field", func() error { return harness.Equal("rotateAt", s.resource().Spec.ForProvider.RotateAt, at) })
	s.awaitReconcileAfter(at)
	w.Must(errors.Join(db.HasOnly(old), harness.SameToken(s.await(""), old)))

	db.SetReadOnly(false)
	s.settlesOn(s.await(old))
}
