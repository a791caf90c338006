// Command packager builds the Provider, Function and Configuration packages and the exchange service's
// image without Docker, and the kustomizations that install and upgrade them. It runs from the root of the repository.
package main

import (
	"context"
	"flag"
	"fmt"
	"os"
	"path/filepath"
	"strings"

	"github.com/google/go-containerregistry/pkg/authn"
	"github.com/google/go-containerregistry/pkg/name"
	v1 "github.com/google/go-containerregistry/pkg/v1"
	"github.com/google/go-containerregistry/pkg/v1/remote"
	"github.com/google/go-containerregistry/pkg/v1/tarball"
	"golang.org/x/sync/errgroup"
)

// The kinds of package. Each names a folder of package/ and, if it has a runtime, its binary.
const (
	provider      = "provider"
	function      = "function"
	configuration = "configuration"
)

// exchange is a plain image, and no package.
const exchange = "exchange"

type options struct {
	release
	architectures []string
	binaries      string
	output        string
	push          bool
	layouts       bool
	functionOnly  bool
}

func main() {
	var o options
	flag.StringVar(&o.registry, "registry", "", "Registry and path that the packages are published under.")
	flag.StringVar(&o.version, "version", "", "Semantic version of the packages.")
	flag.StringVar(&o.namespace, "crossplane-namespace", "crossplane-system", "Namespace that Crossplane runs in.")
	flag.StringVar(&o.pullSecret, "pull-secret", "", "Secret in Crossplane's namespace that the packages are pulled with.")
	flag.StringVar(&o.binaries, "binaries", "_output/bin", "Folder with a folder of binaries for each architecture.")
	flag.StringVar(&o.output, "output", "_output", "Folder for the packages and the kustomizations.")
	flag.BoolVar(&o.push, "push", false, "Push the packages instead of writing them to files.")
	flag.BoolVar(&o.layouts, "layouts", false, "Write the packages as OCI layouts, for a release.")
	flag.BoolVar(&o.functionOnly, "function-only", false, "Build only the Function. Tests package a function of their own with it.")
	architectures := flag.String("architectures", "amd64", "Architectures, separated by spaces.")
	flag.Parse()
	o.architectures = strings.Fields(*architectures)

	if err := run(context.Background(), o); err != nil {
		fmt.Fprintln(os.Stderr, "packager:", err)
		os.Exit(1)
	}
}

func run(ctx context.Context, o options) error {
	if err := o.validate(); err != nil {
		return err
	}
	if err := validateArchitectures(o.architectures); err != nil {
		return err
	}
	if o.functionOnly {
		return deliver(ctx, o, function)
	}

	// The Configuration goes last, so that a registry never holds it without its dependencies.
	runtimeKinds := []string{provider, function, exchange}
	var runtimes errgroup.Group
	for _, kind := range runtimeKinds {
		runtimes.Go(func() error { return deliver(ctx, o, kind) })
	}
	if err := runtimes.Wait(); err != nil {
		return err
	}
	if err := deliver(ctx, o, configuration); err != nil {
		return err
	}
	if o.layouts {
		if err := listLayouts(o, append(runtimeKinds, configuration)); err != nil {
			return err
		}
	}
	return o.writeKustomizations("cluster", o.output)
}

// deliver builds one package for every architecture, and pushes or saves it.
func deliver(ctx context.Context, o options, kind string) error {
	tag, err := o.tag(kind)
	if err != nil {
		return err
	}
	var images []platformImage
	for _, arch := range o.architectures {
		platform := v1.Platform{OS: "linux", Architecture: arch}
		image, err := build(ctx, o, kind, platform)
		if err != nil {
			return fmt.Errorf("cannot build %s for %s: %w", tag, arch, err)
		}
		images = append(images, platformImage{platform: platform, image: image})
	}

	switch {
	case o.layouts:
		return writeLayout(o, kind, indexOf(images))
	case o.push:
		return push(ctx, tag, images)
	}
	for _, i := range images {
		if err := save(filepath.Join(o.output, "packages", i.platform.Architecture, fileNameOf(kind)), tag, i.image); err != nil {
			return err
		}
	}
	return nil
}

func push(ctx context.Context, tag name.Tag, images []platformImage) error {
	if err := remote.Push(tag, bundle(images), remote.WithContext(ctx), remote.WithAuthFromKeychain(authn.DefaultKeychain)); err != nil {
		return fmt.Errorf("cannot push %s: %w", tag, err)
	}
	fmt.Println("Pushed", tag)
	return nil
}

func fileNameOf(kind string) string {
	if kind == exchange {
		return kind + "-coder.tar"
	}
	return kind + "-coder.xpkg"
}

func save(path string, tag name.Tag, image v1.Image) error {
	if err := os.MkdirAll(filepath.Dir(path), 0o755); err != nil {
		return fmt.Errorf("cannot create the output folder: %w", err)
	}
	if err := tarball.WriteToFile(path, tag, image); err != nil {
		return fmt.Errorf("cannot write %s: %w", path, err)
	}
	fmt.Println("Wrote", path)
	return nil
}
