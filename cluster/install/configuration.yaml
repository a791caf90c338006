apiVersion: pkg.crossplane.io/v1
kind: Configuration
metadata:
  name: configuration-coder
spec:
  package: ${REGISTRY}/configuration-coder:${VERSION}
  # True under a path so long that Crossplane would give the Provider and the Function one name.
  # This folder then has both, in dependencies.yaml.
  skipDependencyResolution: ${SKIP_DEPENDENCIES}
