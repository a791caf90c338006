package harness

import (
	"fmt"
	"net"
	"os"
	"os/exec"
	"path/filepath"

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

// StartStandby starts a standby without TLS from a backup of the sandbox's
// PostgreSQL. It does not follow the primary, which would double every test's writes.
func (w *World) StartStandby() (address string, promote func()) {
	w.Helper()
	dir := w.serverDir()
	data := filepath.Join(dir, "data")
	// Other tests cause checkpoints, which can remove the backup's first WAL before pg_basebackup
	// has made a slot of its own. So a slot keeps the WAL from before the backup begins.
	slot := filepath.Base(dir)
	_, err := Admin().Exec(w.Context(), `SELECT pg_create_physical_replication_slot($1, true)`, slot)
	w.Must(err)
	defer func() {
		_, err := Admin().Exec(w.Context(), `SELECT pg_drop_replication_slot($1)`, slot)
		w.Must(err)
	}()
	w.unprivileged("pg_basebackup", "--dbname", URLOf("postgres"), "--pgdata", data, "--checkpoint=fast", "--no-sync", "--no-manifest")
	w.unprivileged("touch", filepath.Join(data, "standby.signal"))
	address = FreeAddress()
	w.unprivileged("pg_ctl", "start", "--pgdata", data, "--log", filepath.Join(dir, "log"), "--options", "-c fsync=off -p "+portOf(address))
	w.Defer(func() { w.unprivileged("pg_ctl", "stop", "--pgdata", data, "--mode=immediate") })
	return address, func() { w.unprivileged("pg_ctl", "promote", "--pgdata", data) }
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
