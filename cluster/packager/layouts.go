package main

import (
	"errors"
	"fmt"
	"os"
	"path/filepath"
	"strings"

	v1 "github.com/google/go-containerregistry/pkg/v1"
	"github.com/google/go-containerregistry/pkg/v1/empty"
	"github.com/google/go-containerregistry/pkg/v1/layout"
	"github.com/google/go-containerregistry/pkg/v1/mutate"
)

// A release has each image as an OCI layout, which any registry client can push without changing its digest.

func layoutPath(o options, kind string) string {
	return filepath.Join(o.output, "images", kind+"-coder")
}

func writeLayout(o options, kind string, index v1.ImageIndex) error {
	path := layoutPath(o, kind)
	// The blobs of an earlier build must not end up in the release.
	if err := os.RemoveAll(path); err != nil {
		return fmt.Errorf("cannot remove the last build: %w", err)
	}
	if _, err := layout.Write(path, mutate.AppendManifests(empty.Index, mutate.IndexAddendum{Add: index})); err != nil {
		return fmt.Errorf("cannot write %s: %w", path, err)
	}
	fmt.Println("Wrote", path)
	return nil
}

// listLayouts writes images.txt, with the tag and the digest of each image in the order in which to push them.
func listLayouts(o options, kinds []string) error {
	var list strings.Builder
	for _, kind := range kinds {
		tag, tagErr := o.tag(kind)
		digest, digestErr := digestOfLayout(layoutPath(o, kind))
		if err := errors.Join(tagErr, digestErr); err != nil {
			return fmt.Errorf("cannot list the image of the %s: %w", kind, err)
		}
		fmt.Fprintf(&list, "%s@%s\n", tag, digest)
	}
	return os.WriteFile(filepath.Join(o.output, "images", "images.txt"), []byte(list.String()), 0o644)
}

func digestOfLayout(path string) (v1.Hash, error) {
	index, err := layout.ImageIndexFromPath(path)
	if err != nil {
		return v1.Hash{}, err
	}
	manifest, err := index.IndexManifest()
	if err != nil {
		return v1.Hash{}, err
	}
	return manifest.Manifests[0].Digest, nil
}
