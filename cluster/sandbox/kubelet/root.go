package kubelet

import (
	"errors"
	"fmt"
	"os"
	"path/filepath"
	"slices"
	"syscall"

	corev1 "k8s.io/api/core/v1"
)

// mountRoot makes a mount of the container's files, which is read-only if the pod asks for that.
func (k *kubelet) mountRoot(c *container) error {
	etc, proc := filepath.Join(c.root, "etc"), filepath.Join(c.root, "proc")
	if err := errors.Join(
		os.MkdirAll(etc, 0o755),
		// A link, so that the pod sees names that are appended later.
		os.Link(k.HostsFile, filepath.Join(etc, "hosts")),
		os.MkdirAll(proc, 0o755),
	); err != nil {
		return fmt.Errorf("cannot give the pod its /etc/hosts and /proc: %w", err)
	}
	if err := bind(c.root, c.root); err != nil {
		return err
	}
	// The process metrics are read from it.
	if err := bind("/proc", proc); err != nil {
		return err
	}
	// As mounts of their own, these stay writable under a read-only root.
	for _, path := range writablePaths(c.pod) {
		dir := filepath.Join(c.root, path)
		if err := bind(dir, dir); err != nil {
			return err
		}
	}
	if !wantsReadOnlyRoot(c.pod) {
		return nil
	}
	if err := syscall.Mount("", c.root, "", syscall.MS_REMOUNT|syscall.MS_BIND|syscall.MS_RDONLY, ""); err != nil {
		return fmt.Errorf("cannot make the pod's root read-only: %w", err)
	}
	return nil
}

func bind(from, to string) error {
	if err := syscall.Mount(from, to, "", syscall.MS_BIND|syscall.MS_REC, ""); err != nil {
		return fmt.Errorf("cannot mount %s: %w", to, err)
	}
	return nil
}

func wantsReadOnlyRoot(pod *corev1.Pod) bool {
	security := pod.Spec.Containers[0].SecurityContext
	return security != nil && security.ReadOnlyRootFilesystem != nil && *security.ReadOnlyRootFilesystem
}

// writablePaths returns where the container has an emptyDir.
func writablePaths(pod *corev1.Pod) []string {
	var paths []string
	for _, mount := range pod.Spec.Containers[0].VolumeMounts {
		if !mount.ReadOnly && slices.ContainsFunc(pod.Spec.Volumes, func(v corev1.Volume) bool { return v.Name == mount.Name && v.EmptyDir != nil }) {
			paths = append(paths, mount.MountPath)
		}
	}
	return paths
}

func removeRoot(root string) error {
	// This detaches the mounts under it too.
	err := syscall.Unmount(root, syscall.MNT_DETACH)
	// These two mean that it was never mounted.
	if err == nil || errors.Is(err, syscall.ENOENT) || errors.Is(err, syscall.EINVAL) {
		err = os.RemoveAll(root)
	}
	if err != nil {
		return fmt.Errorf("cannot remove the pod's files: %w", err)
	}
	return nil
}
