package main

import (
	"archive/tar"
	"io"
	"log"
	"net/http/httptest"
	"os"
	"path/filepath"
	"strings"
	"testing"

	"github.com/crossplane/crossplane-runtime/v2/pkg/xpkg"
	"github.com/google/go-cmp/cmp"
	"github.com/google/go-containerregistry/pkg/registry"
	v1 "github.com/google/go-containerregistry/pkg/v1"
	"github.com/google/go-containerregistry/pkg/v1/mutate"
	"github.com/google/go-containerregistry/pkg/v1/remote"
)

// TestEachNodeGetsItsBinary packages files that name their architecture. The install test has
// the real binaries, but a node of only one architecture.
func TestEachNodeGetsItsBinary(t *testing.T) {
	t.Chdir("../..")
	server := httptest.NewServer(registry.New(registry.Logger(log.New(io.Discard, "", 0))))
	defer server.Close()
	binaries := t.TempDir()
	for _, architecture := range []string{"amd64", "arm64"} {
		must(t, os.Mkdir(filepath.Join(binaries, architecture), 0o755))
		must(t, os.WriteFile(filepath.Join(binaries, architecture, function), []byte(architecture), 0o600))
	}

	for _, platforms := range []string{"amd64", "arm64", "amd64 arm64", "arm64 amd64"} {
		t.Run(platforms, func(t *testing.T) {
			o := options{
				release:       release{registry: server.Listener.Addr().String() + "/team", version: "v1.2.3"},
				architectures: strings.Fields(platforms), binaries: binaries, push: true, functionOnly: true,
			}
			must(t, run(t.Context(), o))
			tag, err := o.tag(function)
			must(t, err)

			// Crossplane names no platform.
			image, err := remote.Image(tag)
			must(t, err)
			contents, err := xpkg.ExtractPackageYAML(image)
			must(t, err)
			must(t, contents.Close())

			for _, architecture := range o.architectures {
				image, err := remote.Image(tag, remote.WithPlatform(v1.Platform{OS: "linux", Architecture: architecture}))
				must(t, err)
				config, err := image.ConfigFile()
				must(t, err)
				if diff := cmp.Diff([]string{architecture, architecture}, []string{config.Architecture, fileOf(t, image, function)}); diff != "" {
					t.Errorf("architectures of the image and its binary: -want, +got:\n%s", diff)
				}
			}
		})
	}
}

func TestPlatformsThatCannotBeInstalledAreRefused(t *testing.T) {
	for _, architectures := range [][]string{nil, {"arm64", "s390x"}} {
		if validateArchitectures(architectures) == nil {
			t.Errorf("validateArchitectures(%q) = nil", architectures)
		}
	}
}

func fileOf(t *testing.T, image v1.Image, name string) string {
	t.Helper()
	files := mutate.Extract(image)
	defer files.Close()
	archive := tar.NewReader(files)
	for {
		header, err := archive.Next()
		must(t, err)
		if header.Name == name {
			content, err := io.ReadAll(archive)
			must(t, err)
			return string(content)
		}
	}
}

func must(t *testing.T, err error) {
	t.Helper()
	if err != nil {
		t.Fatal(err)
	}
}
