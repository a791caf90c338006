package main

import (
	"fmt"
	"slices"

	v1 "github.com/google/go-containerregistry/pkg/v1"
	"github.com/google/go-containerregistry/pkg/v1/empty"
	"github.com/google/go-containerregistry/pkg/v1/mutate"
	"github.com/google/go-containerregistry/pkg/v1/remote"
	"github.com/google/go-containerregistry/pkg/v1/types"
)

// Crossplane unpacks this architecture's image from an index, whatever it runs on itself.
const unpackedArchitecture = "amd64"

type platformImage struct {
	platform v1.Platform
	image    v1.Image
}

// validateArchitectures refuses a list that bundle cannot make installable.
func validateArchitectures(architectures []string) error {
	if len(architectures) != 1 && !slices.Contains(architectures, unpackedArchitecture) {
		return fmt.Errorf("cannot build packages for %q: name one architecture, or several with %s among them", architectures, unpackedArchitecture)
	}
	return nil
}

// bundle returns what to push under a package's tag. Crossplane cannot unpack an index without
// its architecture, but takes a plain image of any.
func bundle(images []platformImage) remote.Taggable {
	if len(images) == 1 && images[0].platform.Architecture != unpackedArchitecture {
		return images[0].image
	}
	return indexOf(images)
}

func indexOf(images []platformImage) v1.ImageIndex {
	index := mutate.IndexMediaType(empty.Index, types.DockerManifestList)
	for _, i := range images {
		index = mutate.AppendManifests(index, mutate.IndexAddendum{Add: i.image, Descriptor: v1.Descriptor{Platform: &i.platform}})
	}
	return index
}
