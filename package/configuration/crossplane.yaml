# `make package` fills in the placeholders.
apiVersion: meta.pkg.crossplane.io/v1
kind: Configuration
metadata:
  name: configuration-coder
  annotations:
    friendly-name.meta.crossplane.io: Configuration Coder
    meta.crossplane.io/maintainer: The provider-coder contributors
    meta.crossplane.io/source: github.com/crossplane-contrib/provider-coder
    meta.crossplane.io/license: Apache-2.0
    meta.crossplane.io/description: >-
      The ControlPlane API: a Coder operator token that keeps working through renewals and database moves.
    meta.crossplane.io/readme: >-
      Defines ControlPlane, which turns the Secret of Coder's database into a Secret with a Coder API token.
      It needs provider-coder and function-coder of the same version.
      To install it, follow docs/install.md in the source, which adds the roles and runtime configs that a package cannot carry.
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
