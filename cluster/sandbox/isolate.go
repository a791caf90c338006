package main

import (
	"errors"
	"fmt"
	"os"
	"os/signal"
	"path/filepath"
	"runtime"
	"strconv"
	"syscall"

	"golang.org/x/sys/unix"
)

const (
	// stateDir is on a file system in memory that only this sandbox sees.
	stateDir  = "/dev/shm/sandbox"
	hostsFile = stateDir + "/hosts"

	namespaceHint = "Run it as root, or allow user namespaces (on Ubuntu: sysctl kernel.apparmor_restrict_unprivileged_userns=0). " +
		"A container must be privileged"
)

var stopSignals = []os.Signal{syscall.SIGINT, syscall.SIGTERM, syscall.SIGHUP}

// isolate runs the rest of the sandbox in new namespaces.
func isolate(command []string) (int, error) {
	dir := os.Getenv("SANDBOX_DIR")
	if err := os.MkdirAll(filepath.Dir(dir), 0o755); err != nil {
		return 0, fmt.Errorf("cannot create the folder for logs: %w", err)
	}
	// The folder is deleted at the end, so it must hold nothing but what this run puts there.
	if err := os.Mkdir(dir, 0o700); err != nil {
		return 0, fmt.Errorf("cannot create the folder for logs: %w", err)
	}

	rootless := os.Geteuid() != 0
	cmd := nextStage(stageInit, command)
	cmd.Env = append(os.Environ(), "SANDBOX_ROOTLESS="+strconv.FormatBool(rootless))
	cmd.SysProcAttr = &syscall.SysProcAttr{
		Cloneflags: unix.CLONE_NEWNET | unix.CLONE_NEWPID | unix.CLONE_NEWNS | unix.CLONE_NEWIPC,
		Pdeathsig:  syscall.SIGKILL,
	}
	if rootless {
		cmd.SysProcAttr.Cloneflags |= unix.CLONE_NEWUSER
		cmd.SysProcAttr.UidMappings = []syscall.SysProcIDMap{{HostID: os.Geteuid(), Size: 1}}
		cmd.SysProcAttr.GidMappings = []syscall.SysProcIDMap{{HostID: os.Getegid(), Size: 1}}
	}
	// The death signal follows the thread that started the child.
	runtime.LockOSThread()
	if err := cmd.Start(); err != nil {
		return 0, fmt.Errorf("cannot create the namespaces: %w. %s", err, namespaceHint)
	}
	forwardSignals(cmd.Process)
	if err := os.WriteFile(filepath.Join(dir, "pid"), []byte(strconv.Itoa(cmd.Process.Pid)), 0o644); err != nil {
		return 0, fmt.Errorf("cannot record the sandbox's process ID: %w", err)
	}

	code, err := exitCode(cmd.Wait())
	if code != 0 || err != nil {
		say("The logs are in %s", dir)
		return code, err
	}
	return 0, os.RemoveAll(dir)
}

// beInit is process 1 of the sandbox. It collects orphans, such as a server that pg_ctl started.
// The process that starts servers cannot, as it would take their exit codes from os/exec.
func beInit(command []string) (int, error) {
	if err := errors.Join(mountPrivateFiles(), raiseLoopback()); err != nil {
		return 0, fmt.Errorf("%w. %s", err, namespaceHint)
	}
	cmd := nextStage(stageServers, command)
	if err := cmd.Start(); err != nil {
		return 0, fmt.Errorf("cannot start the servers: %w", err)
	}
	forwardSignals(cmd.Process)
	for {
		var status syscall.WaitStatus
		pid, err := syscall.Wait4(-1, &status, 0, nil)
		if err != nil && !errors.Is(err, syscall.EINTR) {
			return 0, fmt.Errorf("cannot wait for the servers: %w", err)
		}
		if pid == cmd.Process.Pid {
			return statusCode(status), nil
		}
	}
}

func forwardSignals(to *os.Process) {
	signals := make(chan os.Signal, 1)
	signal.Notify(signals, stopSignals...)
	go func() {
		for s := range signals {
			_ = to.Signal(s) // It fails only once the process has gone.
		}
	}()
}

func mountPrivateFiles() error {
	if err := unix.Mount("", "/", "", unix.MS_REC|unix.MS_PRIVATE, ""); err != nil {
		return fmt.Errorf("cannot make the mounts private: %w", err)
	}
	if err := unix.Mount("proc", "/proc", "proc", unix.MS_NOSUID|unix.MS_NODEV|unix.MS_NOEXEC, ""); err != nil {
		return fmt.Errorf("cannot mount /proc: %w", err)
	}
	if err := unix.Mount("tmpfs", filepath.Dir(stateDir), "tmpfs", 0, "mode=1777"); err != nil {
		return fmt.Errorf("cannot mount a file system for the servers: %w", err)
	}
	// The servers that do not run as root must be able to read what is written for them.
	syscall.Umask(0o022)
	if err := os.Mkdir(stateDir, 0o755); err != nil {
		return fmt.Errorf("cannot create the folder for the servers: %w", err)
	}
	hostname, err := os.Hostname()
	if err != nil {
		return fmt.Errorf("cannot read the host name: %w", err)
	}
	if err := os.WriteFile(hostsFile, []byte("127.0.0.1 localhost "+hostname+"\n::1 localhost\n"), 0o644); err != nil {
		return fmt.Errorf("cannot write the hosts file: %w", err)
	}
	if err := unix.Mount(hostsFile, "/etc/hosts", "", unix.MS_BIND, ""); err != nil {
		return fmt.Errorf("cannot mount /etc/hosts: %w", err)
	}
	return nil
}

func raiseLoopback() error {
	socket, err := unix.Socket(unix.AF_INET, unix.SOCK_DGRAM|unix.SOCK_CLOEXEC, 0)
	if err != nil {
		return fmt.Errorf("cannot open a socket: %w", err)
	}
	defer unix.Close(socket)
	request, err := unix.NewIfreq("lo")
	if err != nil {
		return fmt.Errorf("cannot name the loopback interface: %w", err)
	}
	request.SetUint16(unix.IFF_UP | unix.IFF_LOOPBACK | unix.IFF_RUNNING)
	if err := unix.IoctlIfreq(socket, unix.SIOCSIFFLAGS, request); err != nil {
		return fmt.Errorf("cannot bring up the loopback interface: %w", err)
	}
	return nil
}
