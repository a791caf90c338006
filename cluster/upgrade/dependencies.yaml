# Crossplane installs a missing dependency, but leaves an installed one at its version.
# These have the names that they were installed under, so applying them moves all three packages together.
apiVersion: pkg.crossplane.io/v1
kind: Provider
metadata:
  name: ${PROVIDER}
spec:
  package: ${REGISTRY}/provider-coder:${VERSION}
  # On a first install from this folder, the Provider is applied before the ImageConfig.
  runtimeConfigRef:
    name: provider-coder
---
apiVersion: pkg.crossplane.io/v1
kind: Function
metadata:
  name: ${FUNCTION}
spec:
  package: ${REGISTRY}/function-coder:${VERSION}
  runtimeConfigRef:
    name: function-coder
