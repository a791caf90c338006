package sql

import (
	"errors"
	"net/http"
	"strings"
	"testing"
	"time"

	"github.com/google/uuid"

	"github.com/crossplane-contrib/provider-coder/apis/coder/v1alpha1"
	"github.com/crossplane-contrib/provider-coder/internal/coder"
	"github.com/crossplane-contrib/provider-coder/test/harness"
)

func TestEveryTransactionChecksTheDeployment(t *testing.T) {
	r := own(t)
	token := r.mint("a")
	// The session that minted is still open, and its URL is the same.
	other := uuid.NewString()
	r.db.Exec(`UPDATE site_configs SET value = $1 WHERE key = 'deployment_id'`, other)

	_, mintErr := r.tryMint("a")
	_, revokeErr := r.revoke("a")
	checkErr := r.check(r.access())
	for call, err := range map[string]error{"Mint": mintErr, "Revoke": revokeErr, "Check": checkErr} {
		r.expect(call, err, v1alpha1.ReasonDeploymentMismatch, other, r.db.DeploymentID)
	}
	listing, err := r.list("a")
	r.Must(errors.Join(err, harness.Equal("listed deployment", listing.DeploymentID, other), r.db.HasOnly(token)))
}

func TestUseDoesNotExtendAToken(t *testing.T) {
	t.Parallel()
	r := newRig(t, (*harness.World).A)
	expiry := time.Now().Add(10 * time.Minute).Truncate(time.Second)
	soon := func(m *coder.NewRow) { m.ExpiresAt = expiry }
	ours, sliding := r.mint(r.Namespace, soon), r.mint(r.Namespace, soon)
	// This one shows that Coder would extend a token that let it.
	r.db.Exec(`UPDATE api_keys SET lifetime_seconds = 86400 WHERE id = $1`, harness.ID(sliding))
	extended := func(token string) bool {
		r.Must(r.db.Accepts(token))
		return harness.Value[time.Time](r.db, `SELECT expires_at FROM api_keys WHERE id = $1`, harness.ID(token)).After(expiry)
	}
	r.Must(errors.Join(harness.Equal("ours is extended", extended(ours), false), harness.Equal("the other is extended", extended(sliding), true)))

	status, body, err := r.db.Call(http.MethodGet, "/api/v2/users/me/keys/tokens", ours, "")
	r.Must(errors.Join(err, harness.Expect(status == http.StatusOK && strings.Contains(body, harness.ID(ours)), "Coder lists tokens with %d: %s", status, body)))

	brief := r.mint(r.Namespace, func(m *coder.NewRow) { m.ExpiresAt = m.CreatedAt.Add(2 * time.Second) })
	r.Eventually("a token in constant use expires", func() error { return r.db.Refuses(brief) })
}

func TestRevokeDeletesOnlyTheOwnersRows(t *testing.T) {
	r := own(t)
	var others []string
	for _, owner := range []string{"ab", "a_c", "abc0", "ABC"} {
		others = append(others, r.mint(owner))
	}
	// A person may give a token any name, ours too.
	personal := coder.GenerateKey()
	r.db.AddPersonalToken(r.db.AddPerson("alice"), coder.RowName("abc", personal.ID()), personal.ID(), personal.Hash())
	first, second := r.mint("abc"), r.mint("abc")

	revoked, err := r.revokeWhere(coder.Query{Owner: "abc"}, func(row coder.Row) bool { return row.ID == harness.ID(first) })
	r.Must(errors.Join(err, harness.Equal("picked", idsOf(revoked.Rows), []string{harness.ID(first)}), r.db.Accepts(second)))
	for owner, want := range map[string][]string{"abc": {harness.ID(second)}, "%": nil, "___": nil, "": nil} {
		rows, err := r.revoke(owner)
		r.Must(errors.Join(err, harness.Equal("revoked for "+owner, idsOf(rows), want)))
	}
	r.Must(errors.Join(r.db.HasOnly(others...), r.db.Accepts(string(personal.Reveal()))))
}

func TestRevokeWaitsForACommitInFlight(t *testing.T) {
	r := own(t)
	resume := r.stallCommit("a")
	var revoked []coder.Row
	done := make(chan error, 1)
	go func() {
		var err error
		revoked, err = r.revoke("a")
		done <- err
	}()
	r.awaitLockWait()
	token, err := resume()
	r.Must(errors.Join(err, <-done))
	r.Must(errors.Join(harness.Equal("revoked", idsOf(revoked), []string{harness.ID(token)}), r.db.HasOnly()))
}

func TestDeletingTheUserTakesATokenInFlight(t *testing.T) {
	r := own(t)
	r.mint("a")
	resume := r.stallCommit("a")
	done := make(chan error, 1)
	go func() {
		_, err := r.db.Pool().Exec(r.Context(), `UPDATE users SET deleted = true WHERE username = $1`, r.User())
		done <- err
	}()
	r.awaitLockWait()
	_, err := resume()
	r.Must(errors.Join(err, <-done))
	r.Must(r.db.HasOnly())
	r.expect("with a new user of the same name", r.lifeCycle(), works)
}
