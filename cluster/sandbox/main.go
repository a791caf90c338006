// Command sandbox runs a command beside real Kubernetes, Crossplane, PostgreSQL and Coder servers,
// with this repository's packages installed. Start it through the Makefile; see docs/sandbox.md.
//
// # Settings
//
//   - POD_ENV has NAME=value pairs for the pods, where they do not set those themselves.
//   - TAP=1 puts a proxy in front of the API server, so that a test can fail, delay or count requests. See tap.go.
//   - FIRST_VERSION is the version to install at the start. v0.0.0 is the last release, and needs SANDBOX_RELEASE.
//     v0.0.0-first is the first, and needs SANDBOX_FIRST_RELEASE. install.sh prints both folders.
//   - SANDBOX_DIR is a folder to create for the logs. It also tells enter.sh which sandbox to enter.
//
// # What tests can use
//
// exports in serve.go has every variable, and bin/ has commands that publish, install and reload the packages.
//
// PostgreSQL checks passwords, and its certificate is valid for the name localhost only. A role named certuser
// logs in by client certificate alone. The database coder_template is a copy of Coder A's, with its deployment ID.
// A test can start more servers, through the command unprivileged if they refuse root. Each further Coder needs
// its own CODER_CONFIG_DIR and CODER_CACHE_DIRECTORY. Go programs notice a change of SANDBOX_HOSTS within 5 seconds.
//
// Crossplane's namespace enforces Pod Security restricted, and has a quota that refuses a pod without requests.
// The first release does not pass, so after a start with it that begins only when sandbox-install has upgraded it.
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
