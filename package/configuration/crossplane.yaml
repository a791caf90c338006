# `make package` fills in the placeholders.
apiVersion: meta.pkg.crossplane.io/v1
kind: Configuration
metadata:
  name: configuration-coder
  annotations:
    meta.crossplane.io/license: Apache-2.0
    meta.crossplane.io/description: >-
      The ControlPlane API: a Coder operator token that keeps working through renewals and database moves.
spec:
  crossplane:
    version: ">=v2.4.0-0"
  # Exact versions, because the three packages are only ever tested together.
  dependsOn:
  - apiVersion: pkg.crossplane.io/v1
    kind: Provider
    package: ${REGISTRY}/provider-coder
    version: ${VERSION}
  - apiVersion: pkg.crossplane.io/v1
    kind: Function
    package: ${REGISTRY}/function-coder
    version: ${VERSION}
