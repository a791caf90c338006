package sql

import (
	"errors"
	"testing"

	"github.com/crossplane-contrib/provider-coder/internal/coder"
	"github.com/crossplane-contrib/provider-coder/test/harness"
)

func TestTheKeysOfCodersPrebuildsUserAreNeitherListedNorRead(t *testing.T) {
	// The keys fill thousands of pages. Indexes that have become deeper account for a few.
	const prebuildKeys, allowedGrowth = 300_000, 100
	r := own(t)
	r.db.Exec(`CREATE EXTENSION pg_stat_statements`)
	login := r.db.NewLogin().Grant()
	via := r.via(login.URL())
	token, other := r.mint("a"), r.db.AddOtherKey(r.User())

	// The other statements read the catalog, which the tests beside this one keep changing.
	pagesSoFar := func() int {
		return harness.Value[int](r.db, `
SELECT coalesce(sum(shared_blks_hit + shared_blks_read), 0)::bigint FROM pg_stat_statements
WHERE userid = $1::text::regrole AND query LIKE '%FROM api_keys%'`, login.Name)
	}
	poll := func() {
		t.Helper()
		r.Must(errors.Join(
			via.lists("a poll for tokens", coder.Query{AllOwners: true, Users: []string{r.User()}}, token),
			via.lists("a poll for all keys", coder.Query{AllOwners: true, OtherKeys: true, IDs: idsOfKeys(token)}, token, other),
			via.lists("the keys of our user", coder.Query{KeysOf: r.User()}, token, other),
			via.lists("the keys of prebuilds", coder.Query{KeysOf: "prebuilds", Users: []string{"prebuilds"}}),
		))
	}
	pagesOfPolls := func() int {
		t.Helper()
		// The first also reads the catalog.
		poll()
		before := pagesSoFar()
		poll()
		return pagesSoFar() - before
	}

	alone := pagesOfPolls()
	r.Must(harness.AtLeast("pages read without the keys", alone, 1))
	r.addKeys("prebuilds", prebuildKeys)
	unanalyzed := pagesOfPolls()
	r.db.Exec(`ANALYZE api_keys, users`)
	analyzed := pagesOfPolls()
	t.Logf("pages read: %d alone, %d beside the keys, %d after ANALYZE", alone, unanalyzed, analyzed)
	r.Must(harness.Expect(max(unanalyzed, analyzed) <= alone+allowedGrowth,
		"beside %d keys the polls read %d pages, and %d after ANALYZE; want at most %d more than the %d without them", prebuildKeys, unanalyzed, analyzed, allowedGrowth, alone))
}
