// Command sandbox runs a command beside real Kubernetes, Crossplane, PostgreSQL and Coder servers,
// with this repository's packages installed. Start it through the Makefile; see docs/sandbox.md.
//
// It runs as three processes. The first creates the namespaces, the second is their init, and the
// third starts the servers and the command. When the third exits so does the second, and the kernel
// then ends every process in the sandbox and frees its files.
package main

import (
	"errors"
	"fmt"
	"os"
	"os/exec"
	"syscall"
)

// A process learns its stage from its own name, which leaves the arguments to the command.
const (
	stageInit    = "sandbox-init"
	stageServers = "sandbox-servers"
)

func main() {
	if len(os.Args) < 2 || os.Getenv("SANDBOX_DIR") == "" {
		fmt.Fprintln(os.Stderr, "cannot run on its own: use 'make sandbox'")
		os.Exit(2)
	}
	stage := isolate
	switch os.Args[0] {
	case stageInit:
		stage = beInit
	case stageServers:
		stage = serve
	}
	code, err := stage(os.Args[1:])
	if err != nil {
		fmt.Fprintln(os.Stderr, "sandbox:", err)
		code = 1
	}
	os.Exit(code)
}

// nextStage prepares this program to run again under another name.
func nextStage(stage string, command []string) *exec.Cmd {
	return &exec.Cmd{
		Path:   "/proc/self/exe",
		Args:   append([]string{stage}, command...),
		Stdin:  os.Stdin,
		Stdout: os.Stdout,
		Stderr: os.Stderr,
	}
}

// exitCode turns the result of waiting for a process into the code that a shell would report.
func exitCode(err error) (int, error) {
	var exit *exec.ExitError
	if !errors.As(err, &exit) {
		return 0, err
	}
	status, _ := exit.Sys().(syscall.WaitStatus)
	return statusCode(status), nil
}

func statusCode(status syscall.WaitStatus) int {
	if status.Signaled() {
		return 128 + int(status.Signal())
	}
	return status.ExitStatus()
}

// say reports progress on standard error, which leaves standard output to the command.
func say(format string, args ...any) {
	fmt.Fprintf(os.Stderr, "==> "+format+"\n", args...)
}
