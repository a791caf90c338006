package sql

import (
	"errors"
	"slices"
	"testing"
	"time"

	"github.com/crossplane-contrib/provider-coder/apis/coder/v1alpha1"
	"github.com/crossplane-contrib/provider-coder/internal/coder"
	"github.com/crossplane-contrib/provider-coder/internal/problem"
	"github.com/crossplane-contrib/provider-coder/test/harness"
)

// spending is for an identity token that is issued now, and a permit that is up to date.
func (r *rig) spending(identity string, until time.Duration) func(*coder.NewRow) {
	user, ensureErr := r.client.EnsureUser(r.Context(), r.conn, r.db.DeploymentID, r.access(), coder.Motive{})
	l, listErr := r.client.List(r.Context(), r.conn, coder.Query{})
	r.Must(errors.Join(ensureErr, listErr))
	markers := coder.MarkerStoreOf(r.conn, l.Identity, user.Account)
	exchange := &coder.Exchange{Series: "first", Identity: identity, IssuedAt: time.Now(), SpentUntil: time.Now().Add(until), Markers: markers}
	return func(row *coder.NewRow) { row.Exchange = exchange }
}

func (r *rig) markers() []string {
	return harness.Value[[]string](r.db, `SELECT ARRAY(SELECT id FROM api_keys WHERE starts_with(id, 'spent/') ORDER BY id)`)
}

func TestAUserIsCreatedOnceBeforeItHasAToken(t *testing.T) {
	r := own(t)
	via, ids := r.via(r.db.NewLogin().Grant().URL()), make([]string, 4)
	r.Must(errors.Join(together(len(ids), func(i int) error {
		user, err := via.client.EnsureUser(r.Context(), via.conn, r.db.DeploymentID, via.access(), coder.Motive{})
		if err == nil {
			ids[i] = user.ID
		}
		return err
	})...))
	r.Must(errors.Join(r.db.HasOnly(), harness.Equal("IDs", slices.Compact(ids), []string{r.account(r.User()).ID}),
		harness.Equal("audit entries", r.auditTrail(), []string{"user create"})))

	r.db.AddPerson("alice")
	ofPerson := r.access()
	ofPerson.User.Name = "alice"
	_, err := r.client.EnsureUser(r.Context(), r.conn, r.db.DeploymentID, ofPerson, coder.Motive{})
	r.expect("a person's name", err, v1alpha1.ReasonUserConflict)
}

func TestAnIdentityIsSpentOnceAndForgottenWhenItHasExpired(t *testing.T) {
	r := own(t)
	r = r.via(r.db.NewLogin().Grant().URL())
	one := r.spending("one", time.Hour)
	errs := together(6, func(int) error {
		_, err := r.tryMint("owner", one)
		return err
	})
	spent := slices.DeleteFunc(slices.Clone(errs), func(err error) bool { return !problem.From(err).HasCause(problem.IdentitySpent) })
	r.Must(errors.Join(harness.Equal("refusals", len(spent), 5), harness.Equal("tokens", len(r.db.Rows()), 1)))
	r.mint("owner", r.spending("expired", -time.Minute))
	r.mint("owner", r.spending("", 0))

	// A marker is no key of its user.
	l, err := r.client.List(r.Context(), r.conn, coder.Query{Owner: "owner", OtherKeys: true, KeysOf: r.User()})
	r.Must(errors.Join(err, harness.Equal("rows", len(l.Rows), 3), harness.Equal("other keys", l.Accounts[r.User()].OtherKeys, 0),
		harness.Equal("the owner and the series", l.Rows[0].Owner()+" "+l.Rows[0].Series(), "owner first")))

	_, err = r.revoke("owner")
	r.Must(errors.Join(err, r.db.HasOnly(), harness.Equal("markers", r.markers(), []string{"spent/one"})))
	_, err = r.tryMint("owner", one)
	r.expect("a replay after the revocation", err, v1alpha1.ReasonNotGranted, "traded before")
}

const emptyEveryTable = `
DO $$ BEGIN
  EXECUTE (SELECT 'TRUNCATE ' || string_agg(quote_ident(tablename), ', ') FROM pg_tables WHERE schemaname = 'public');
END $$;
`

func TestNoIdentityIsTradedWhereItsMarkerMayBeLost(t *testing.T) {
	// Each returns the script that loses the markers which are written later.
	for name, prepareLoss := range map[string]func(r *rig) string{
		"ARestoredDump":         func(r *rig) string { return r.db.Dump("--clean") },
		"ARestoreOfOnlyTheData": func(r *rig) string { return emptyEveryTable + r.db.Dump("--data-only", "--disable-triggers") },
		"ADeletedUser":          func(r *rig) string { return "UPDATE users SET deleted = true WHERE username = '" + r.User() + "'" },
	} {
		t.Run(name, func(t *testing.T) {
			r := own(t)
			r.mint("owner")
			loss, spent := prepareLoss(r), r.spending("spent", time.Hour)
			r.mint("owner", spent)

			r.db.Load(loss)
			_, err := r.tryMint("owner", spent)
			r.expect("the replay", err, v1alpha1.ReasonRestoring, "has yet to see")
			r.mint("owner", r.spending("next", time.Hour))
		})
	}
}

func TestMaintenanceIsNoRestore(t *testing.T) {
	r := own(t)
	unspent := r.spending("unspent", time.Hour)
	r.db.Exec(`VACUUM (FULL, FREEZE) site_configs, api_keys, users`)
	_, err := r.tryMint("owner", unspent)
	r.expect("an identity token from before", err, works)
}

func TestNoIdentityIsTradedFromBeforeABackupOfFilesWasRestored(t *testing.T) {
	r := own(t)
	before := time.Now()
	address, promote := r.db.StartStandby()
	promote()
	r = r.via(harness.AtAddress(r.db.URL, address))

	_, err := r.tryMint("owner", r.spending("earlier", time.Hour), func(row *coder.NewRow) { row.Exchange.IssuedAt = before })
	r.expect("one from before", err, v1alpha1.ReasonNotGranted, "has recovered")
	_, err = r.tryMint("owner", r.spending("later", time.Hour))
	r.expect("one from after", err, works)
}

func TestOnlyLiveTokensCountTowardsTheLimit(t *testing.T) {
	r := own(t)
	first := harness.ID(r.mint("owner", r.spending("", 0)))
	r.db.Exec(`
INSERT INTO api_keys
SELECT copied.* FROM api_keys k, generate_series(2, $2::int) AS n,
       jsonb_populate_record(k, jsonb_build_object('id', n::text, 'token_name', replace(k.token_name, k.id, n::text))) AS copied
WHERE k.id = $1`, first, coder.MaxLiveExchanged)

	_, err := r.tryMint("owner", r.spending("waits", time.Hour))
	r.expect("one too many", err, v1alpha1.ReasonTooManyTokens)
	r.mint("another", r.spending("", 0))
	r.db.Exec(`UPDATE api_keys SET expires_at = now() WHERE id = $1`, first)
	// The refusal has not spent the identity token.
	r.mint("owner", r.spending("waits", time.Hour))
}
