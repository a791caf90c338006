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

	"github.com/google/go-containerregistry/pkg/name"
	v1 "github.com/google/go-containerregistry/pkg/v1"
	"github.com/google/go-containerregistry/pkg/v1/mutate"
	"github.com/google/go-containerregistry/pkg/v1/remote"
	corev1 "k8s.io/api/core/v1"
)

// prepare lays out the container's files, and works out how to run it.
func (k *kubelet) prepare(ctx context.Context, c *container) error {
	config, err := k.pull(ctx, c.pod, c.root)
	if err != nil {
		return err
	}
	if c.args, err = arguments(c.pod, config); err != nil {
		return err
	}
	if c.user, err = user(c.pod, config); err != nil {
		return err
	}
	env, err := k.environment(c, config)
	if err != nil {
		return err
	}
	for name, value := range env {
		c.env = append(c.env, name+"="+value)
	}
	for i, arg := range c.args {
		c.args[i] = expand(arg, env)
	}
	if err := k.writeVolumes(ctx, c); err != nil {
		return err
	}
	return k.mountRoot(c)
}

// pull unpacks a pod's image into a folder, and returns its configuration.
func (k *kubelet) pull(ctx context.Context, pod *corev1.Pod, root string) (v1.Config, error) {
	ref, err := name.ParseReference(pod.Spec.Containers[0].Image)
	if err != nil {
		return v1.Config{}, fmt.Errorf("cannot parse the image's name: %w", err)
	}
	login, err := k.login(ctx, pod, ref.Context().RegistryStr())
	if err != nil {
		return v1.Config{}, err
	}
	image, err := remote.Image(ref, remote.WithContext(ctx), remote.WithAuth(login), remote.WithPlatform(v1.Platform{OS: "linux", Architecture: runtime.GOARCH}))
	if err != nil {
		return v1.Config{}, fmt.Errorf("cannot pull %s: %w", ref, err)
	}
	file, err := image.ConfigFile()
	if err != nil {
		return v1.Config{}, fmt.Errorf("cannot read the configuration of %s: %w", ref, err)
	}
	if file.Architecture != runtime.GOARCH {
		return v1.Config{}, fmt.Errorf("cannot run %s: it is for %s", ref, file.Architecture)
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
