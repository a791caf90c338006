package main

import (
	"errors"
	"fmt"
	"os"
	"regexp"
	"strconv"
	"strings"

	"github.com/crossplane/crossplane-runtime/v2/pkg/xpkg"
	"github.com/google/go-containerregistry/pkg/name"
	"k8s.io/apimachinery/pkg/util/validation"
)

// Crossplane resolves dependencies by semantic version, and a tag cannot hold build metadata.
var semanticVersion = regexp.MustCompile(`^v\d+\.\d+\.\d+(-[0-9A-Za-z.-]+)?$`)

// A release says where the packages go, and so what they call each other.
type release struct {
	registry  string
	version   string
	namespace string
	// pullSecret is empty if the registry needs none.
	pullSecret string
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
	if r.pullSecret != "" && len(validation.IsDNS1123Subdomain(r.pullSecret)) > 0 {
		return errors.New("cannot use the pull secret: it must be the name of a Secret in Crossplane's namespace")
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

// packageNames are what the Provider and the Function are called in the cluster.
type packageNames struct {
	provider, function string
	// byCrossplane says that Crossplane installs both, as dependencies of the Configuration.
	byCrossplane bool
}

// Crossplane names a dependency after the first 63 characters of its path. Under a long path both
// would get one name, and so share a Service and a certificate. We then name and install them ourselves.
func (r release) packageNames() (packageNames, error) {
	providerTag, err := r.tag(provider)
	if err != nil {
		return packageNames{}, err
	}
	functionTag, err := r.tag(function)
	if err != nil {
		return packageNames{}, err
	}
	names := packageNames{
		provider:     xpkg.ToDNSLabel(providerTag.RepositoryStr()),
		function:     xpkg.ToDNSLabel(functionTag.RepositoryStr()),
		byCrossplane: true,
	}
	if names.provider == names.function {
		return packageNames{provider: "provider-coder", function: "function-coder"}, nil
	}
	return names, nil
}

// stamp reads a file and fills in its placeholders.
func (r release) stamp(path string) (string, error) {
	names, err := r.packageNames()
	if err != nil {
		return "", err
	}
	text, err := os.ReadFile(path)
	if err != nil {
		return "", fmt.Errorf("cannot read a manifest: %w", err)
	}
	pullSecrets := "[]"
	if r.pullSecret != "" {
		pullSecrets = fmt.Sprintf("[{name: %q}]", r.pullSecret)
	}
	return strings.NewReplacer(
		"${REGISTRY}", r.registry,
		"${VERSION}", r.version,
		"${CROSSPLANE_NAMESPACE}", r.namespace,
		"${PULL_SECRET}", r.pullSecret,
		"${PULL_SECRETS}", pullSecrets,
		"${PROVIDER}", names.provider,
		"${FUNCTION}", names.function,
		"${SKIP_DEPENDENCIES}", strconv.FormatBool(!names.byCrossplane),
	).Replace(string(text)), nil
}
