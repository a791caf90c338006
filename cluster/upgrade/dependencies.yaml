# Crossplane installs a missing dependency, but leaves an installed one at its version.
# These have the names that it gave them, so applying them moves all three packages together.
apiVersion: pkg.crossplane.io/v1
kind: Provider
metadata:
  name: ${PROVIDER}
spec:
  package: ${REGISTRY}/provider-coder:${VERSION}
---
apiVersion: pkg.crossplane.io/v1
kind: Function
metadata:
  name: ${FUNCTION}
spec:
  package: ${REGISTRY}/function-coder:${VERSION}
