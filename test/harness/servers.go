package harness

import (
	"fmt"
	"net"
	"net/url"
	"os"
	"os/exec"
	"path/filepath"
	"sync"

	"github.com/jackc/pgx/v5/pgxpool"
)

// serverDir returns a folder that a server's unprivileged user can write to.
func (w *World) serverDir() string {
	dir := must(os.MkdirTemp("", "server"))
	w.Defer(func() { w.Must(os.RemoveAll(dir)) })
	w.Must(os.Chmod(dir, 0o777))
	return dir
}

func (w *World) unprivileged(args ...string) {
	w.Helper()
	_, err := w.Run("", "unprivileged", args...)
	w.Must(err)
}

func portOf(address string) string {
	_, port, err := net.SplitHostPort(address)
	return must(port, err)
}

// startPostgres starts a server without TLS on a data folder, until stop is called or the World has ended.
func (w *World) startPostgres(data string) (address string, stop func()) {
	w.Helper()
	address, log := FreeAddress(), data+".log"
	w.Defer(func() {
		if w.Failed() {
			text, err := os.ReadFile(log)
			w.Logf("the log of the PostgreSQL at %s (%v):\n%s", address, err, text)
		}
	})
	w.unprivileged("pg_ctl", "start", "--pgdata", data, "--log", log, "--options", "-c fsync=off -c unix_socket_directories= -p "+portOf(address))
	stop = sync.OnceFunc(func() { w.unprivileged("pg_ctl", "stop", "--pgdata", data, "--mode=immediate") })
	w.Defer(stop)
	return address, stop
}

// StartStandby starts a standby that has the database as it is now, and follows no primary.
//
// Its backup is of a server that nothing else uses. Other tests create databases on the sandbox's, and a
// backup that catches one of Coder's unlogged tables half created gives a standby that dies when it is promoted.
func (db *Database) StartStandby() (address string, promote func()) {
	w := db.w
	w.Helper()
	dir := w.serverDir()
	primary, standby, passwordFile := filepath.Join(dir, "primary"), filepath.Join(dir, "standby"), filepath.Join(dir, "password")
	superuser := must(url.Parse(db.URL)).User
	password, _ := superuser.Password()
	w.Must(os.WriteFile(passwordFile, []byte(password), 0o644))
	w.unprivileged("initdb", "--pgdata", primary, "--username", superuser.Username(), "--pwfile", passwordFile,
		"--auth=scram-sha-256", "--encoding=UTF8", "--locale=C", "--no-sync")

	primaryAddress, stopPrimary := w.startPostgres(primary)
	primaryURL := AtAddress(URLOf("postgres"), primaryAddress)
	_, err := w.Run(db.Dump("--create"), "psql", "--quiet", "--set=ON_ERROR_STOP=1", "--file=-", primaryURL)
	w.Must(err)
	w.unprivileged("pg_basebackup", "--dbname", primaryURL, "--pgdata", standby, "--checkpoint=fast", "--no-sync", "--no-manifest")
	stopPrimary()

	w.unprivileged("touch", filepath.Join(standby, "standby.signal"))
	address, _ = w.startPostgres(standby)
	return address, func() { w.unprivileged("pg_ctl", "promote", "--pgdata", standby) }
}

// Nothing of a session may outlive its transaction, so all is discarded after each.
const pgBouncerConfig = `[databases]
%s = host=127.0.0.1 port=5432
[pgbouncer]
listen_addr = 127.0.0.1
listen_port = %s
unix_socket_dir =
auth_type = scram-sha-256
auth_file = %s
pool_mode = transaction
default_pool_size = 2
server_reset_query_always = 1
`

// ThroughPgBouncer starts a PgBouncer in transaction mode, and returns the role's URL there.
func (l *Login) ThroughPgBouncer() string {
	w := l.db.w
	w.Helper()
	dir, address := w.serverDir(), FreeAddress()
	users, config := filepath.Join(dir, "users"), filepath.Join(dir, "pgbouncer.ini")
	w.Must(os.WriteFile(users, fmt.Appendf(nil, "%q %q\n", l.Name, l.Password), 0o644))
	settings := fmt.Sprintf(pgBouncerConfig, l.db.Name, portOf(address), users)
	// Before 1.21 there is no support for prepared statements, and no setting for it.
	var major, minor int
	must(fmt.Sscanf(must(w.Run("", "pgbouncer", "--version")), "PgBouncer %d.%d", &major, &minor))
	if major > 1 || minor >= 21 {
		settings += "max_prepared_statements = 0\n"
	}
	w.Must(os.WriteFile(config, []byte(settings), 0o644))
	w.Start(exec.Command("unprivileged", "pgbouncer", config))
	w.Eventually("PgBouncer listens", func() error {
		c, err := net.Dial("tcp", address)
		if err != nil {
			return err
		}
		return c.Close()
	})
	return AtAddress(l.URL(), address)
}

// AddService makes a service of the World's namespace resolve to loopback, under
// its qualified name only, as it would for the provider in a cluster.
func (w *World) AddService(name string) {
	w.Helper()
	hosts, err := os.OpenFile(Getenv("SANDBOX_HOSTS"), os.O_APPEND|os.O_WRONLY, 0)
	w.Must(err)
	defer hosts.Close()
	_, err = fmt.Fprintf(hosts, "127.0.0.1 %s.%s.svc\n", name, w.Namespace)
	w.Must(err)
}

// At returns the database's copy on another server, such as a standby.
func (db *Database) At(address string) *Database {
	other := *db
	other.URL = AtAddress(db.URL, address)
	other.pool = must(pgxpool.New(db.w.Context(), other.URL))
	db.w.Defer(other.pool.Close)
	return &other
}
