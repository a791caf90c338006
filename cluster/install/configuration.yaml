apiVersion: pkg.crossplane.io/v1
kind: Configuration
metadata:
  name: configuration-coder
spec:
  package: ${REGISTRY}/configuration-coder:${VERSION}
