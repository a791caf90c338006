package harness

import (
	"context"
	"errors"
	"fmt"
	"io"
	"net"
	"net/http"
	"os"
	"os/exec"
	"path/filepath"
	"slices"
	"strconv"
	"strings"
	"sync"
	"syscall"
)

// Path returns the path of a file in the repository.
func Path(name string) string { return filepath.Join(Getenv("SANDBOX_CHECKOUT"), name) }

// FreeAddress returns an address on loopback that nothing listens on.
func FreeAddress() string {
	l := must(net.Listen("tcp", "127.0.0.1:0"))
	defer l.Close()
	return l.Addr().String()
}

// Start runs a server until the returned function is called, or the World has ended.
func (w *World) Start(cmd *exec.Cmd) (stop func()) {
	w.Helper()
	w.Must(cmd.Start())
	stop = sync.OnceFunc(func() {
		// It may have ended by itself, and how it ends is of no interest.
		_ = cmd.Process.Kill()
		_ = cmd.Wait()
	})
	w.Defer(stop)
	return stop
}

// Serve starts a real Coder on the database, which migrates it if need be. settings are
// further variables for it.
func (db *Database) Serve(address string, settings ...string) (stop func()) {
	db.w.Helper()
	dir := must(os.MkdirTemp("", "coder"))
	db.w.Defer(func() { db.w.Must(os.RemoveAll(dir)) })
	db.CoderURL = "http://" + address
	cmd := exec.Command("coder", "server", "--no-open")
	cmd.Env = append(os.Environ(), "CODER_PG_CONNECTION_URL="+db.URL, "CODER_HTTP_ADDRESS="+address, "CODER_ACCESS_URL="+db.CoderURL,
		"CODER_CONFIG_DIR="+dir, "CODER_CACHE_DIRECTORY="+filepath.Join(dir, "cache"))
	cmd.Env = append(cmd.Env, settings...)
	kill := db.w.Start(cmd)
	db.w.Eventually("Coder serves", func() error {
		status, _, err := db.Call(http.MethodGet, "/api/v2/buildinfo", "", "")
		return errors.Join(err, Equal("status", status, http.StatusOK))
	})
	db.Migrated()
	return func() {
		kill()
		db.CoderURL = ""
	}
}

// CLI runs the coder CLI against the database's Coder, and returns its output.
func (db *Database) CLI(token string, args ...string) (string, error) {
	return db.w.Run("", "env", append([]string{"CODER_CONFIG_DIR=" + db.w.TempDir(), "CODER_URL=" + db.CoderURL, "CODER_SESSION_TOKEN=" + token, "coder"}, args...)...)
}

// PID returns the process of "PROVIDER" or "FUNCTION".
func PID(which string) int {
	return must(strconv.Atoi(strings.TrimSpace(string(must(os.ReadFile(Getenv(which + "_PID_FILE")))))))
}

// Kill ends the process of "PROVIDER" or "FUNCTION" without warning, and waits
// for the sandbox to restart it. It is for tests that are not parallel.
func Kill(ctx context.Context, which string) error {
	pid := PID(which)
	if err := syscall.Kill(pid, syscall.SIGKILL); err != nil {
		return fmt.Errorf("cannot kill the %s: %w", which, err)
	}
	return Poll(ctx, Patience, func() error {
		return Expect(PID(which) != pid, "the %s still has the process ID %v, want another", which, pid)
	})
}

// Metrics are the samples of one scrape, by their names with labels.
type Metrics map[string]float64

// Scrape reads the metrics of "PROVIDER" or "CROSSPLANE".
func Scrape(which string) (Metrics, error) { return ScrapeAt(Getenv(which + "_METRICS_URL")) }

// ScrapeAt reads the metrics at a URL.
func ScrapeAt(address string) (Metrics, error) {
	resp, err := http.Get(address)
	if err != nil {
		return nil, err
	}
	defer resp.Body.Close()
	body, err := io.ReadAll(resp.Body)
	m := Metrics{}
	for line := range strings.Lines(string(body)) {
		if i := strings.LastIndexByte(line, ' '); i > 0 && line[0] != '#' {
			m[line[:i]], _ = strconv.ParseFloat(strings.TrimSpace(line[i:]), 64)
		}
	}
	return m, err
}

// Sum adds up the samples that have every one of the parts in their name or
// labels, and counts them.
func (m Metrics) Sum(parts ...string) (sum float64, series int) {
	for key, value := range m {
		if !slices.ContainsFunc(parts, func(part string) bool { return !strings.Contains(key, part) }) {
			sum, series = sum+value, series+1
		}
	}
	return sum, series
}
