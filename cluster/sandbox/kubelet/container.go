package kubelet

import (
	"context"
	"errors"
	"fmt"
	"os"
	"os/exec"
	"path/filepath"
	"runtime"
	"slices"
	"strconv"
	"sync"
	"syscall"
	"time"

	corev1 "k8s.io/api/core/v1"
)

// crashDelay keeps a program that cannot start from taking a whole core.
const crashDelay = time.Second

// A container is the first container of a pod: a process confined to the files of its image.
type container struct {
	key  string
	pod  *corev1.Pod
	ip   string
	root string
	args []string
	env  []string
	user syscall.Credential
	stop context.CancelFunc

	mu      sync.Mutex
	current state
}

// kind is provider, function or exchange, after the binary.
func (c *container) kind() string {
	return filepath.Base(c.args[0])
}

func (c *container) state() state {
	c.mu.Lock()
	defer c.mu.Unlock()
	return c.current
}

func (k *kubelet) startContainer(ctx context.Context, key string, pod *corev1.Pod) error {
	c := &container{key: key, pod: pod, ip: k.nextAddress(), root: filepath.Join(k.Dir, string(pod.UID))}
	c.current.ip = c.ip
	if host := functionHost(pod); host != "" {
		if err := k.exposeFunction(ctx, host); err != nil {
			return err
		}
	}
	if err := k.prepare(ctx, c); err != nil {
		return errors.Join(err, removeRoot(c.root))
	}

	ctx, c.stop = context.WithCancel(ctx)
	k.mu.Lock()
	k.containers = append(k.containers, c)
	k.mu.Unlock()
	go k.supervise(ctx, c)
	return nil
}

// supervise runs the container again and again until it is stopped, and then removes it.
func (k *kubelet) supervise(ctx context.Context, c *container) {
	for ctx.Err() == nil {
		result, err := k.runOnce(ctx, c)
		if result != nil {
			k.Log.Printf("%s: %s ended: %s", c.key, c.kind(), result)
		} else {
			k.Log.Printf("%s: %v", c.key, err)
		}
		if ctx.Err() != nil {
			break
		}
		k.update(c, func(s *state) { s.restarts++ })
		if result == nil || result.Exited() {
			time.Sleep(crashDelay)
		}
	}
	if err := removeRoot(c.root); err != nil {
		k.Log.Printf("%s: %v", c.key, err)
	}
	k.mu.Lock()
	k.containers = slices.DeleteFunc(k.containers, func(other *container) bool { return other == c })
	k.mu.Unlock()
	k.update(c, func(*state) {})
}

func (k *kubelet) runOnce(ctx context.Context, c *container) (*os.ProcessState, error) {
	log, err := os.OpenFile(filepath.Join(k.LogDir, c.kind()+".log"), os.O_CREATE|os.O_WRONLY|os.O_APPEND, 0o644)
	if err != nil {
		return nil, fmt.Errorf("cannot open the log: %w", err)
	}
	defer log.Close()

	cmd := exec.CommandContext(ctx, c.args[0], c.args[1:]...)
	cmd.Dir, cmd.Env = "/", c.env
	cmd.Stdout, cmd.Stderr = log, log
	cmd.SysProcAttr = k.confinement(c)
	cmd.Cancel = func() error { return cmd.Process.Signal(syscall.SIGTERM) }
	cmd.WaitDelay = max(time.Millisecond, time.Duration(*c.pod.Spec.TerminationGracePeriodSeconds)*time.Second)
	if err := startAsHost(cmd, c.pod.Name); err != nil {
		return nil, fmt.Errorf("cannot start it: %w", err)
	}
	k.Log.Printf("%s: %s started as process %d", c.key, c.kind(), cmd.Process.Pid)
	k.update(c, func(s *state) { s.pid = cmd.Process.Pid })

	probing, stopProbing := context.WithCancel(ctx)
	var prober sync.WaitGroup
	prober.Go(func() { k.probe(probing, c) })
	err = cmd.Wait()
	stopProbing()
	prober.Wait()
	k.update(c, func(s *state) { s.pid, s.ready = 0, false })
	return cmd.ProcessState, err
}

func (k *kubelet) confinement(c *container) *syscall.SysProcAttr {
	attr := &syscall.SysProcAttr{Chroot: c.root, Setsid: true}
	if !k.Rootless {
		attr.Credential = &c.user
		return attr
	}
	// The only user there is gets the pod's ID in a further namespace, and loses its privileges with it.
	attr.Cloneflags = syscall.CLONE_NEWUSER
	attr.UidMappings = []syscall.SysProcIDMap{{ContainerID: int(c.user.Uid), Size: 1}}
	attr.GidMappings = []syscall.SysProcIDMap{{ContainerID: int(c.user.Gid), Size: 1}}
	return attr
}

// startAsHost gives the process its pod's host name, which is how a Lease names the leader.
func startAsHost(cmd *exec.Cmd, hostname string) error {
	const maxHostname = 63
	result := make(chan error)
	go func() {
		// Never unlocked, so the thread ends here and no other goroutine runs under that name.
		runtime.LockOSThread()
		err := syscall.Unshare(syscall.CLONE_NEWUTS)
		if err == nil {
			err = syscall.Sethostname([]byte(hostname[:min(len(hostname), maxHostname)]))
		}
		if err == nil {
			err = cmd.Start()
		}
		result <- err
	}()
	return <-result
}

// update changes a container's state, and passes that on to its PID files and its pod.
func (k *kubelet) update(c *container, change func(*state)) {
	c.mu.Lock()
	change(&c.current)
	c.mu.Unlock()
	k.queue.Add(c.key)

	k.mu.Lock()
	defer k.mu.Unlock()
	if !slices.Contains(k.containers, c) {
		_ = os.Remove(k.pidFile(c.pod.Name)) // There is none if it never started.
	}
	k.writePID(c.pod.Name, c)
	if i := slices.IndexFunc(k.containers, func(other *container) bool { return other.kind() == c.kind() }); i >= 0 {
		k.writePID(c.kind(), k.containers[i])
	}
}

func (k *kubelet) pidFile(name string) string {
	return filepath.Join(k.Dir, name+".pid")
}

// writePID replaces the file in one step, so that a reader never finds it empty or missing.
func (k *kubelet) writePID(name string, c *container) {
	pid := c.state().pid
	if pid == 0 {
		return
	}
	path := k.pidFile(name)
	if err := errors.Join(os.WriteFile(path+".new", []byte(strconv.Itoa(pid)), 0o644), os.Rename(path+".new", path)); err != nil {
		k.Log.Printf("%s: cannot write %s: %v", c.key, path, err)
	}
}
