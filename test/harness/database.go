package harness

import (
	"context"
	"errors"
	"fmt"
	"io"
	"net/http"
	"net/url"
	"slices"
	"strings"
	"sync"

	"github.com/google/uuid"
	"github.com/jackc/pgx/v5"
	"github.com/jackc/pgx/v5/pgxpool"

	"github.com/crossplane-contrib/provider-coder/internal/coder"
)

// A Database is one database in the sandbox's PostgreSQL, seen by its superuser.
type Database struct {
	Name, URL    string
	DeploymentID string
	// CoderURL is set if a Coder server runs on the database.
	CoderURL string

	w    *World
	pool *pgxpool.Pool
}

// URLOf returns the superuser's URL for a database.
func URLOf(name string) string {
	u := must(url.Parse(Getenv("PG_A_URL")))
	u.Path = "/" + name
	return u.String()
}

// Admin returns the superuser's way to the database postgres.
var Admin = sync.OnceValue(func() *pgxpool.Pool { return must(pgxpool.New(context.Background(), URLOf("postgres"))) })

var sharedPools = sync.OnceValue(func() map[string]*pgxpool.Pool {
	return map[string]*pgxpool.Pool{
		"A": must(pgxpool.New(context.Background(), Getenv("PG_A_URL"))),
		"B": must(pgxpool.New(context.Background(), Getenv("PG_B_URL"))),
	}
})

// A returns the database of Coder A, which all tests share.
// Every config of that database revokes what is owed there. So a test that needs an owed key
// to stay valid takes a Database of its own.
func (w *World) A() *Database { return w.shared("A") }

// B returns the database of Coder B, which all tests share.
func (w *World) B() *Database { return w.shared("B") }

func (w *World) shared(which string) *Database {
	name := strings.TrimPrefix(must(url.Parse(Getenv("PG_"+which+"_URL"))).Path, "/")
	db := &Database{Name: name, URL: URLOf(name), CoderURL: Getenv("CODER_" + which + "_URL"), w: w, pool: sharedPools()[which]}
	db.Migrated()
	return db
}

// EmptyDatabase returns a new database that Coder has never run on.
func (w *World) EmptyDatabase() *Database { return w.newDatabase("template0") }

var databaseTemplate = "coder_template"

// Database returns a new deployment, with the schema that Coder itself migrated, or that of UseSchema.
func (w *World) Database() *Database {
	db := w.newDatabase(databaseTemplate)
	db.Exec(`UPDATE site_configs SET value = $1 WHERE key = 'deployment_id'`, uuid.NewString())
	db.Migrated()
	return db
}

func newDatabaseName() string { return "test_" + strings.ReplaceAll(uuid.NewString(), "-", "")[:12] }

func (w *World) newDatabase(template string) *Database {
	w.Helper()
	name := newDatabaseName()
	_, err := Admin().Exec(w.Context(), fmt.Sprintf("CREATE DATABASE %s TEMPLATE %s", name, template))
	w.Must(err)
	w.Defer(func() {
		if !w.Failed() {
			_, err := Admin().Exec(w.Context(), fmt.Sprintf("DROP DATABASE IF EXISTS %s WITH (FORCE)", name))
			w.Must(err)
		}
	})
	return w.open(name)
}

func (w *World) open(name string) *Database {
	db := &Database{Name: name, URL: URLOf(name), w: w, pool: must(pgxpool.New(w.Context(), URLOf(name)))}
	w.Defer(db.pool.Close)
	return db
}

// Migrated reads the deployment ID, and from then on the database must be free of
// the World's rows at its end. An EmptyDatabase needs the call once it has a schema.
func (db *Database) Migrated() {
	db.w.Helper()
	db.DeploymentID = Value[string](db, `SELECT value FROM site_configs WHERE key = 'deployment_id'`)
	db.w.databases = append(db.w.databases, db)
}

// Pool returns the superuser's connections.
func (db *Database) Pool() *pgxpool.Pool { return db.pool }

// Exec runs SQL.
func (db *Database) Exec(sql string, args ...any) {
	db.w.Helper()
	_, err := db.pool.Exec(db.w.Context(), sql, args...)
	db.w.Must(err)
}

// Value returns the one value that a query selects.
func Value[T any](db *Database, sql string, args ...any) (value T) {
	db.w.Helper()
	db.w.Must(db.pool.QueryRow(db.w.Context(), sql, args...).Scan(&value))
	return value
}

// Rows returns the IDs of the tokens that the provider minted for the World's users, oldest first.
func (db *Database) Rows() []string {
	db.w.Helper()
	return Value[[]string](db, `SELECT ARRAY(SELECT k.id FROM api_keys k JOIN users u ON u.id = k.user_id WHERE starts_with(u.username, $1) AND starts_with(k.token_name, 'crossplane-') ORDER BY k.created_at)`, db.w.User())
}

// Roles returns the site-wide roles of a user.
func (db *Database) Roles(user string) []string {
	db.w.Helper()
	return Value[[]string](db, `SELECT rbac_roles FROM users WHERE username = $1 AND NOT deleted`, user)
}

// AddOtherKey inserts a key for a user, as Coder would for a session, and returns it.
func (db *Database) AddOtherKey(user string) string {
	db.w.Helper()
	key := coder.GenerateKey()
	db.AddPersonalToken(db.userID(user), "other-"+key.ID(), key.ID(), key.Hash())
	return string(key.Reveal())
}

// AddUnmanagedToken inserts a token as the provider of another cluster would.
func (db *Database) AddUnmanagedToken(user string) string {
	db.w.Helper()
	key := coder.GenerateKey()
	db.AddPersonalToken(db.userID(user), coder.RowName(uuid.Nil.String(), key.ID()), key.ID(), key.Hash())
	return string(key.Reveal())
}

func (db *Database) userID(name string) string {
	db.w.Helper()
	return Value[string](db, `SELECT id::text FROM users WHERE username = $1 AND NOT deleted`, name)
}

// HasOnly returns an error unless the World's rows are these tokens, oldest first.
func (db *Database) HasOnly(tokens ...string) error {
	ids := make([]string, len(tokens))
	for i, token := range tokens {
		ids[i] = ID(token)
	}
	return Equal("rows in "+db.Name, db.Rows(), ids)
}

// Drop drops the database, whoever is connected to it.
func (db *Database) Drop() {
	db.w.Helper()
	_, err := Admin().Exec(db.w.Context(), fmt.Sprintf("DROP DATABASE %s WITH (FORCE)", db.Name))
	db.w.Must(err)
	db.w.databases = slices.DeleteFunc(db.w.databases, func(other *Database) bool { return other == db })
}

// SetReadOnly does what an operator does before a dump, or undoes it.
func (db *Database) SetReadOnly(on bool) {
	db.w.Helper()
	change := "RESET default_transaction_read_only"
	if on {
		change = "SET default_transaction_read_only = on"
	}
	_, err := Admin().Exec(db.w.Context(), fmt.Sprintf("ALTER DATABASE %s %s", db.Name, change))
	db.w.Must(err)
}

// Lock locks a table until unlock is called, or the test ends.
func (db *Database) Lock(table, mode string) (unlock func()) {
	db.w.Helper()
	tx, err := db.pool.Begin(db.w.Context())
	db.w.Must(err)
	_, err = tx.Exec(db.w.Context(), fmt.Sprintf("LOCK %s IN %s MODE", table, mode))
	db.w.Must(err)
	unlock = sync.OnceFunc(func() { db.w.Must(tx.Rollback(db.w.Context())) })
	db.w.Cleanup(unlock)
	return unlock
}

// Dump returns what pg_dump makes of the database.
func (db *Database) Dump(args ...string) string {
	db.w.Helper()
	dump, err := db.w.Run("", "pg_dump", append(args, db.URL)...)
	db.w.Must(err)
	return dump
}

// Load runs a script with psql, in one transaction.
func (db *Database) Load(script string, args ...string) {
	db.w.Helper()
	_, err := db.w.Run(script, "psql", append(args, "--quiet", "--single-transaction", "--set=ON_ERROR_STOP=1", "--file=-", db.URL)...)
	db.w.Must(err)
}

// Restore returns a new database with a dump in it.
func (w *World) Restore(dump string) *Database {
	w.Helper()
	db := w.EmptyDatabase()
	db.Load(dump)
	db.Migrated()
	return db
}

// Accepts returns an error unless a token is valid. It asks Coder, if one runs
// on the database, and otherwise looks for a live row with the token's hash.
func (db *Database) Accepts(token string) error {
	valid, err := db.Valid(token)
	return errors.Join(err, Expect(valid, "%s refuses token %s", db.Name, ID(token)))
}

// Refuses is the opposite of Accepts.
func (db *Database) Refuses(token string) error {
	valid, err := db.Valid(token)
	return errors.Join(err, Expect(!valid, "%s accepts token %s", db.Name, ID(token)))
}

// Valid says whether a token is valid. Any goroutine may call it.
func (db *Database) Valid(token string) (bool, error) {
	key, ok := coder.ParseKey([]byte(token))
	if !ok {
		return false, fmt.Errorf("%d characters are not a token", len(token))
	}
	if db.CoderURL != "" {
		status, _, err := db.Call(http.MethodGet, "/api/v2/users/me", token, "")
		return status == http.StatusOK, errors.Join(err, Expect(status == http.StatusOK || status == http.StatusUnauthorized, "Coder answers %d, want 200 or 401", status))
	}
	err := db.pool.QueryRow(db.w.Context(), `SELECT FROM api_keys WHERE id = $1 AND hashed_secret = decode($2, 'hex') AND expires_at > now()`, key.ID(), key.Hash()).Scan()
	if errors.Is(err, pgx.ErrNoRows) {
		return false, nil
	}
	return err == nil, err
}

// Call sends a request to the database's Coder, and returns the status and body.
func (db *Database) Call(method, path, token, body string) (int, string, error) {
	req, err := http.NewRequestWithContext(db.w.Context(), method, db.CoderURL+path, strings.NewReader(body))
	if err != nil {
		return 0, "", err
	}
	req.Header.Set("Coder-Session-Token", token)
	req.Header.Set("Content-Type", "application/json")
	resp, err := http.DefaultClient.Do(req)
	if err != nil {
		return 0, "", err
	}
	defer resp.Body.Close()
	answer, err := io.ReadAll(resp.Body)
	return resp.StatusCode, string(answer), err
}
