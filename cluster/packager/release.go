package main

import (
	"fmt"
	"os"
	"path/filepath"
	"regexp"
	"strings"

	"github.com/crossplane/crossplane-runtime/v2/pkg/xpkg"
	"github.com/google/go-containerregistry/pkg/name"
)

// Crossplane resolves dependencies by semantic version, and a tag cannot hold build metadata.
var semanticVersion = regexp.MustCompile(`^v\d+\.\d+\.\d+(-[0-9A-Za-z.-]+)?$`)

// A release says where the packages go, and so what they call each other.
type release struct {
	registry  string
	version   string
	namespace string
}

// validate refuses a release that could be pushed but not installed.
func (r release) validate() error {
	if !semanticVersion.MatchString(r.version) {
		return fmt.Errorf("cannot use version %q: it must look like v1.2.3 or v1.2.3-rc.1", r.version)
	}
	tag, err := r.tag(function)
	if err != nil {
		return err
	}
	if !strings.Contains(tag.RegistryStr(), ".") {
		return fmt.Errorf("cannot use registry %q: Crossplane wants a host with a dot in it", r.registry)
	}
	return nil
}

func (r release) tag(kind string) (name.Tag, error) {
	tag, err := name.NewTag(r.registry+"/"+kind+"-coder:"+r.version, name.StrictValidation)
	if err != nil {
		return name.Tag{}, fmt.Errorf("cannot use registry %q: %w", r.registry, err)
	}
	return tag, nil
}

// stamp reads a file and fills in its placeholders.
func (r release) stamp(path string) (string, error) {
	providerTag, err := r.tag(provider)
	if err != nil {
		return "", err
	}
	functionTag, err := r.tag(function)
	if err != nil {
		return "", err
	}
	text, err := os.ReadFile(path)
	if err != nil {
		return "", fmt.Errorf("cannot read a manifest: %w", err)
	}
	return strings.NewReplacer(
		"${REGISTRY}", r.registry,
		"${VERSION}", r.version,
		"${CROSSPLANE_NAMESPACE}", r.namespace,
		// The names that Crossplane gives the packages when it installs them as dependencies.
		"${PROVIDER}", xpkg.ToDNSLabel(providerTag.RepositoryStr()),
		"${FUNCTION}", xpkg.ToDNSLabel(functionTag.RepositoryStr()),
	).Replace(string(text)), nil
}

// stampFolder copies the files of one folder to another with their placeholders filled in.
func (r release) stampFolder(from, to string) error {
	files, err := os.ReadDir(from)
	if err != nil {
		return fmt.Errorf("cannot list the manifests: %w", err)
	}
	if err := os.MkdirAll(to, 0o755); err != nil {
		return fmt.Errorf("cannot create the output folder: %w", err)
	}
	for _, file := range files {
		text, err := r.stamp(filepath.Join(from, file.Name()))
		if err != nil {
			return err
		}
		if err := os.WriteFile(filepath.Join(to, file.Name()), []byte(text), 0o644); err != nil {
			return fmt.Errorf("cannot write a manifest: %w", err)
		}
	}
	fmt.Println("Wrote", to)
	return nil
}
