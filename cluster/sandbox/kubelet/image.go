package kubelet

import (
	"archive/tar"
	"context"
	"errors"
	"fmt"
	"io"
	"os"
	"path/filepath"
	"runtime"
	"syscall"

	"github.com/google/go-containerregistry/pkg/name"
	v1 "github.com/google/go-containerregistry/pkg/v1"
	"github.com/google/go-containerregistry/pkg/v1/mutate"
	"github.com/google/go-containerregistry/pkg/v1/remote"
)

// prepare lays out the container's files, and works out how to run it.
func (k *kubelet) prepare(ctx context.Context, c *container) error {
	config, err := pull(ctx, c.pod.Spec.Containers[0].Image, c.root)
	if err != nil {
		return err
	}
	if c.args, err = arguments(c.pod, config); err != nil {
		return err
	}
	if c.user, err = user(c.pod, config); err != nil {
		return err
	}
	if c.env, err = k.environment(c, config); err != nil {
		return err
	}
	if err := k.writeVolumes(ctx, c); err != nil {
		return err
	}

	etc, proc := filepath.Join(c.root, "etc"), filepath.Join(c.root, "proc")
	if err := errors.Join(
		os.MkdirAll(etc, 0o755),
		// A link, so that the pod sees names that are appended later.
		os.Link(k.HostsFile, filepath.Join(etc, "hosts")),
		os.MkdirAll(proc, 0o755),
		// The process metrics are read from it.
		syscall.Mount("/proc", proc, "", syscall.MS_BIND|syscall.MS_REC, ""),
	); err != nil {
		return fmt.Errorf("cannot give the pod its /etc/hosts and /proc: %w", err)
	}
	return nil
}

// pull unpacks an image into a folder, and returns its configuration.
func pull(ctx context.Context, reference, root string) (v1.Config, error) {
	ref, err := name.ParseReference(reference)
	if err != nil {
		return v1.Config{}, fmt.Errorf("cannot parse the image's name: %w", err)
	}
	image, err := remote.Image(ref, remote.WithContext(ctx), remote.WithPlatform(v1.Platform{OS: "linux", Architecture: runtime.GOARCH}))
	if err != nil {
		return v1.Config{}, fmt.Errorf("cannot pull %s: %w", ref, err)
	}
	file, err := image.ConfigFile()
	if err != nil {
		return v1.Config{}, fmt.Errorf("cannot read the configuration of %s: %w", ref, err)
	}
	if err := unpack(image, root); err != nil {
		return v1.Config{}, fmt.Errorf("cannot unpack %s: %w", ref, err)
	}
	return file.Config, nil
}

// unpack writes only regular files, which is all that a package of this repository has.
func unpack(image v1.Image, root string) error {
	files := mutate.Extract(image)
	defer files.Close()
	archive := tar.NewReader(files)
	for {
		header, err := archive.Next()
		if errors.Is(err, io.EOF) {
			return nil
		}
		if err != nil {
			return err
		}
		if header.Typeflag != tar.TypeReg {
			continue
		}
		content, err := io.ReadAll(archive)
		if err != nil {
			return err
		}
		if err := writeFile(root, header.Name, content, header.FileInfo().Mode()); err != nil {
			return err
		}
	}
}

func writeFile(root, name string, content []byte, mode os.FileMode) error {
	path := filepath.Join(root, filepath.Clean("/"+name))
	if err := os.MkdirAll(filepath.Dir(path), 0o755); err != nil {
		return err
	}
	return os.WriteFile(path, content, mode)
}

func removeRoot(root string) error {
	err := syscall.Unmount(filepath.Join(root, "proc"), syscall.MNT_DETACH)
	// These two mean that it was never mounted.
	if err == nil || errors.Is(err, syscall.ENOENT) || errors.Is(err, syscall.EINVAL) {
		err = os.RemoveAll(root)
	}
	if err != nil {
		return fmt.Errorf("cannot remove the pod's files: %w", err)
	}
	return nil
}
