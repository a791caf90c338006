package sql

import (
	"errors"
	"strings"
	"testing"
	"time"

	"github.com/crossplane-contrib/provider-coder/internal/coder"
	"github.com/crossplane-contrib/provider-coder/test/harness"
)

// lists returns an error unless a query lists exactly these keys, oldest first.
func (r *rig) lists(what string, q coder.Query, keys ...string) error {
	listing, err := r.client.List(r.Context(), r.conn, q)
	return errors.Join(err, harness.Equal(what, idsOf(listing.Rows), idsOfKeys(keys...)))
}

func (r *rig) expire(key string) {
	r.Helper()
	r.db.Exec(`UPDATE api_keys SET expires_at = now() - interval '1 second' WHERE id = $1`, harness.ID(key))
}

func TestOtherKeysAreCountedAndRevoked(t *testing.T) {
	r := own(t)
	via := r.via(r.db.NewLogin().GrantAsReleased().URL())
	ours, anothers := r.mint("a", asRegular), r.mint("b", asRegular)
	early := r.db.AddOtherKey(r.User())
	cutOff := time.Now()
	late := r.db.AddOtherKey(r.User())
	// A key that is named like ours is not ours, since the name lacks its ID.
	r.db.Exec(`UPDATE api_keys SET token_name = 'crossplane-c-0123456789' WHERE id = $1`, harness.ID(late))
	r.db.AddPerson("alice")
	personal := r.db.AddOtherKey("alice")
	r.Must(harness.Equal("other keys", via.account(r.User()).OtherKeys, 2))

	revoked, err := via.revokeListed(coder.Query{KeysOf: "alice"})
	r.Must(errors.Join(err, harness.Equal("revoked of a person", revoked, coder.Revoked{})))

	revoked, err = via.revokeWhere(coder.Query{KeysOf: r.User()}, func(row coder.Row) bool { return row.Owner() == "" && row.CreatedAt.Before(cutOff) })
	r.Must(errors.Join(err, harness.Equal("revoked up to a time", idsOf(revoked.Rows), idsOfKeys(early))))
	r.Must(harness.Expect(revoked.Account != nil && revoked.Account.OtherKeys == 1, "the account afterwards is %+v, want one with one other key", revoked.Account))
	r.Must(errors.Join(r.db.Refuses(early), r.db.Accepts(ours), r.db.Accepts(anothers), r.db.Accepts(late)))

	revoked, err = via.revokeListed(coder.Query{KeysOf: r.User()})
	r.Must(errors.Join(err, harness.Equal("revoked in the end", idsOf(revoked.Rows), idsOfKeys(ours, anothers, late)), r.db.Accepts(personal)))
}

func TestWhichKeysAQueryLists(t *testing.T) {
	r := own(t)
	second := r.User() + "-second"
	token, expiredToken := r.mint("a"), r.mint("a")
	secondToken := r.mint("b", asRegular, func(m *coder.NewRow) { m.User.Name = second })
	other, expiredOther, secondOther := r.db.AddOtherKey(r.User()), r.db.AddOtherKey(r.User()), r.db.AddOtherKey(second)
	r.expire(expiredToken)
	r.expire(expiredOther)
	// A person can have any email address, one like ours too.
	r.db.Exec(`UPDATE users SET email = 'alice@provider-coder.invalid' WHERE id = $1`, r.db.AddPerson("alice"))
	personal := r.db.AddOtherKey("alice")

	via := r.via(r.db.NewLogin().GrantAsReleased().URL())
	r.Must(errors.Join(
		via.lists("all tokens", coder.Query{AllOwners: true}, token, expiredToken, secondToken),
		via.lists("other keys", coder.Query{OtherKeys: true}, other, secondOther),
		via.lists("both", coder.Query{AllOwners: true, OtherKeys: true}, token, expiredToken, secondToken, other, secondOther),
		via.lists("the keys of a system user", coder.Query{KeysOf: r.User()}, token, other),
		via.lists("the keys of a Regular user, in capitals", coder.Query{KeysOf: strings.ToUpper(second)}, secondToken, secondOther),
		via.lists("the keys of a person", coder.Query{KeysOf: "alice"}),
		via.lists("the keys of a pattern", coder.Query{KeysOf: "%"}),
		via.lists("a person's key by its ID", coder.Query{IDs: idsOfKeys(personal)}, personal),
	))
}

func TestTheKeysOfARenamedUserAreStillFound(t *testing.T) {
	for kind, edits := range map[string][]func(*coder.NewRow){"System": nil, "Regular": {asRegular}} {
		t.Run(kind, func(t *testing.T) {
			r := own(t)
			token, other, newName := r.mint("a", edits...), r.db.AddOtherKey(r.User()), r.User()+"-renamed"
			r.db.Exec(`UPDATE users SET username = $2 WHERE username = $1`, r.User(), newName)
			r.db.AddPerson(r.User())
			namesakes := r.db.AddOtherKey(r.User())

			r.Must(errors.Join(
				r.lists("its tokens", coder.Query{Owner: "a"}, token),
				r.lists("its other keys", coder.Query{OtherKeys: true}, other),
				r.lists("its keys by the first name", coder.Query{KeysOf: r.User()}, token, other),
				r.lists("its keys by the new name", coder.Query{KeysOf: newName}),
			))
			revoked, err := r.revokeListed(coder.Query{KeysOf: r.User()})
			r.Must(errors.Join(err, r.db.Refuses(token), r.db.Refuses(other), r.db.Accepts(namesakes)))
			a := revoked.Account
			r.Must(harness.Expect(a != nil && a.Name == newName && a.CreatedAs == r.User(), "the account is %+v, want %s, created as %s", a, newName, r.User()))
		})
	}
}

func TestAPollListsOnlyTheOldestOtherKeysAndARevocationAll(t *testing.T) {
	r := own(t)
	r.mint("a")
	const all = coder.MaxOtherKeysListed + 5
	r.addKeys(r.User(), all)

	listing, err := r.client.List(r.Context(), r.conn, coder.Query{OtherKeys: true})
	r.Must(errors.Join(err, harness.Equal("listed", len(listing.Rows), coder.MaxOtherKeysListed)))
	account := listing.AccountCreatedAs(r.User())
	r.Must(errors.Join(harness.Equal("counted", account.OtherKeys, all), harness.Equal("the first listed", listing.Rows[0].CreatedAt, account.OldestOtherKey)))

	revoked, err := r.revokeWhere(coder.Query{KeysOf: r.User()}, func(row coder.Row) bool { return row.Owner() == "" })
	r.Must(errors.Join(err, harness.Equal("revoked", len(revoked.Rows), all)))
}

// addKeys gives a user many valid keys of workspaces, each created a second before the last.
func (r *rig) addKeys(user string, count int) {
	r.Helper()
	tx, err := r.db.Pool().Begin(r.Context())
	r.Must(err)
	// A trigger of Coder's refuses new keys for its prebuilds user. Those from before it are still there.
	_, triggersErr := tx.Exec(r.Context(), `SET LOCAL session_replication_role = replica`)
	tag, insertErr := tx.Exec(r.Context(), `
INSERT INTO api_keys (id, hashed_secret, user_id, token_name, login_type, last_used, created_at, updated_at, expires_at, scopes, allow_list)
SELECT 'k' || n, '\x00', u.id, md5(n::text) || '_session_token', 'none', now(), now() - n * interval '1 second', now(), now() + interval '1 day', '{coder:all}', '{*:*}'
FROM users u, generate_series(1, $2::int) n WHERE u.username = $1`, user, count)
	r.Must(errors.Join(triggersErr, insertErr, tx.Commit(r.Context()), harness.Equal("keys added", tag.RowsAffected(), int64(count))))
}
