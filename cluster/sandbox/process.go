package main

import (
	"context"
	"fmt"
	"io"
	"net"
	"net/http"
	"os"
	"os/exec"
	"path/filepath"
	"strings"
	"syscall"
	"time"

	"k8s.io/apimachinery/pkg/util/wait"
)

// Generous, because a server that exits is noticed at once, and a busy machine is no fault.
const startTimeout = 3 * time.Minute

// A process is a program whose output goes to a log.
type process struct {
	log  string
	env  []string
	args []string
}

func (s *sandbox) logPath(name string) string {
	return filepath.Join(s.dir, name+".log")
}

func (s *sandbox) launch(ctx context.Context, p process) (*exec.Cmd, error) {
	log, err := os.OpenFile(s.logPath(p.log), os.O_CREATE|os.O_WRONLY|os.O_APPEND, 0o644)
	if err != nil {
		return nil, fmt.Errorf("cannot open the log of %s: %w", p.log, err)
	}
	defer log.Close()
	cmd := exec.CommandContext(ctx, p.args[0], p.args[1:]...)
	cmd.Dir = stateDir
	cmd.Env = append(os.Environ(), p.env...)
	cmd.Stdout, cmd.Stderr = log, log
	// In a session of its own, a Ctrl-C meant for the command does not reach it.
	cmd.SysProcAttr = &syscall.SysProcAttr{Setsid: true}
	if err := cmd.Start(); err != nil {
		return nil, fmt.Errorf("cannot start %s: %w", p.log, err)
	}
	return cmd, nil
}

// start runs a server until the sandbox ends, and stops the sandbox if the server exits first.
func (s *sandbox) start(ctx context.Context, p process) error {
	// The server outlives an interrupt, so that the command can still use it to clean up.
	cmd, err := s.launch(context.WithoutCancel(ctx), p)
	if err != nil {
		return err
	}
	go func() {
		_ = cmd.Wait() // The state says all that the error would.
		s.fail(fmt.Errorf("cannot go on without %s: %s\n%s", p.log, cmd.ProcessState, s.logTail(p.log)))
	}()
	return nil
}

// run runs a program to its end.
func (s *sandbox) run(ctx context.Context, p process) error {
	cmd, err := s.launch(ctx, p)
	if err != nil {
		return err
	}
	if err := cmd.Wait(); err != nil {
		return fmt.Errorf("cannot run %s: %w\n%s", strings.Join(p.args, " "), err, s.logTail(p.log))
	}
	return nil
}

func (s *sandbox) logTail(name string) string {
	text, err := os.ReadFile(s.logPath(name))
	if err != nil {
		return err.Error()
	}
	lines := strings.Split(strings.TrimSpace(string(text)), "\n")
	return strings.Join(lines[max(0, len(lines)-60):], "\n")
}

// listen serves HTTP from this process until the sandbox ends, with TLS if it is given a pair.
func (s *sandbox) listen(address string, handler http.Handler, pair keyPair) error {
	listener, err := net.Listen("tcp", address)
	if err != nil {
		return fmt.Errorf("cannot listen on %s: %w", address, err)
	}
	server := &http.Server{Handler: handler, ReadHeaderTimeout: time.Minute, ErrorLog: discard}
	go func() {
		if pair == "" {
			s.fail(server.Serve(listener))
			return
		}
		s.fail(server.ServeTLS(listener, pair.cert(), pair.key()))
	}()
	return nil
}

// await repeats a check until it passes.
func await(ctx context.Context, what string, check func(context.Context) error) error {
	var last error
	err := wait.PollUntilContextTimeout(ctx, 100*time.Millisecond, startTimeout, true, func(ctx context.Context) (bool, error) {
		last = check(ctx)
		return last == nil, nil
	})
	if err != nil {
		return fmt.Errorf("cannot wait any longer for %s: %w", what, last)
	}
	return nil
}

// answers returns a check that a URL answers with 200.
func answers(url string) func(context.Context) error {
	return func(ctx context.Context) error {
		request, err := http.NewRequestWithContext(ctx, http.MethodGet, url, nil)
		if err != nil {
			return err
		}
		response, err := http.DefaultClient.Do(request)
		if err != nil {
			return err
		}
		defer response.Body.Close()
		if response.StatusCode != http.StatusOK {
			body, _ := io.ReadAll(io.LimitReader(response.Body, 200))
			return fmt.Errorf("%s: %s", response.Status, body)
		}
		return nil
	}
}

// toolData returns the folder that install.sh copied from the source of a program.
func toolData(program string) (string, error) {
	path, err := exec.LookPath(program)
	if err != nil {
		return "", fmt.Errorf("cannot find %s: %w", program, err)
	}
	return filepath.Join(filepath.Dir(path), "..", "data"), nil
}
