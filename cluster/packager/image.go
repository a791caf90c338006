package main

import (
	"archive/tar"
	"bytes"
	"compress/gzip"
	"context"
	"errors"
	"fmt"
	"io"
	"io/fs"
	"os"
	"path/filepath"
	"strings"

	"github.com/crossplane/crossplane-runtime/v2/pkg/xpkg"
	"github.com/crossplane/crossplane-runtime/v2/pkg/xpkg/parser"
	"github.com/crossplane/crossplane-runtime/v2/pkg/xpkg/parser/examples"
	"github.com/crossplane/crossplane-runtime/v2/pkg/xpkg/parser/yaml"
	v1 "github.com/google/go-containerregistry/pkg/v1"
	"github.com/google/go-containerregistry/pkg/v1/empty"
	"github.com/google/go-containerregistry/pkg/v1/mutate"
	"github.com/google/go-containerregistry/pkg/v1/tarball"
)

// Numeric, because a kubelet cannot check runAsNonRoot against a name.
const nonRootUser = "65532:65532"

// build lints one package and returns its image.
func build(ctx context.Context, o options, kind string, platform v1.Platform) (v1.Image, error) {
	base, err := baseImage(o, kind, platform)
	if err != nil || kind == exchange {
		return base, err
	}
	stream, err := manifests(o.release, filepath.Join("package", kind))
	if err != nil {
		return nil, err
	}
	packageParser, err := yaml.New()
	if err != nil {
		return nil, fmt.Errorf("cannot create a package parser: %w", err)
	}
	builder := xpkg.New(parser.NewEchoBackend(stream), parser.NewEchoBackend(""), packageParser, examples.New())
	image, _, err := builder.Build(ctx, xpkg.WithBase(base))
	if err != nil {
		return nil, fmt.Errorf("cannot assemble the package: %w", err)
	}
	return xpkg.AnnotateLayers(image)
}

// manifests joins the YAML files under a folder into one stream.
func manifests(r release, folder string) (string, error) {
	var documents []string
	err := filepath.WalkDir(folder, func(path string, _ fs.DirEntry, err error) error {
		if err != nil || filepath.Ext(path) != ".yaml" {
			return err
		}
		text, err := r.stamp(path)
		documents = append(documents, text)
		return err
	})
	if err != nil {
		return "", fmt.Errorf("cannot gather %s: %w", folder, err)
	}
	return strings.Join(documents, "\n---\n"), nil
}

// baseImage holds the package's static binary, if it has one, and nothing else.
func baseImage(o options, kind string, platform v1.Platform) (v1.Image, error) {
	config := &v1.ConfigFile{
		OS:           platform.OS,
		Architecture: platform.Architecture,
		RootFS:       v1.RootFS{Type: "layers"},
		Config: v1.Config{Labels: map[string]string{
			// Crossplane names revisions after digests, so this makes each version a new revision.
			"org.opencontainers.image.version":  o.version,
			"org.opencontainers.image.licenses": "Apache-2.0",
			"org.opencontainers.image.title":    kind + "-coder",
			"org.opencontainers.image.source":   "https://github.com/crossplane-contrib/provider-coder",
		}},
	}
	if kind == configuration {
		return mutate.ConfigFile(empty.Image, config)
	}

	config.Config.User = nonRootUser
	config.Config.Entrypoint = []string{"/" + kind}
	image, err := mutate.ConfigFile(empty.Image, config)
	if err != nil {
		return nil, fmt.Errorf("cannot configure the image: %w", err)
	}
	layer, err := binaryLayer(filepath.Join(o.binaries, platform.Architecture, kind))
	if err != nil {
		return nil, err
	}
	return mutate.AppendLayers(image, layer)
}

// binaryLayer compresses up front, as the library would do it again on every read.
func binaryLayer(path string) (v1.Layer, error) {
	binary, err := os.ReadFile(path)
	if err != nil {
		return nil, fmt.Errorf("cannot read the binary: %w", err)
	}
	var compressed bytes.Buffer
	zipper, err := gzip.NewWriterLevel(&compressed, gzip.BestSpeed)
	if err != nil {
		return nil, fmt.Errorf("cannot compress the binary: %w", err)
	}
	archive := tar.NewWriter(zipper)
	if err := archive.WriteHeader(&tar.Header{Name: filepath.Base(path), Mode: 0o755, Size: int64(len(binary))}); err != nil {
		return nil, fmt.Errorf("cannot archive the binary: %w", err)
	}
	_, err = archive.Write(binary)
	if err := errors.Join(err, archive.Close(), zipper.Close()); err != nil {
		return nil, fmt.Errorf("cannot archive the binary: %w", err)
	}
	return tarball.LayerFromOpener(func() (io.ReadCloser, error) {
		return io.NopCloser(bytes.NewReader(compressed.Bytes())), nil
	})
}
