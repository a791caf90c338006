apiVersion: meta.pkg.crossplane.io/v1
kind: Function
metadata:
  name: function-coder
  annotations:
    friendly-name.meta.crossplane.io: Function Coder
    meta.crossplane.io/maintainer: The provider-coder contributors
    meta.crossplane.io/source: github.com/crossplane-contrib/provider-coder
    meta.crossplane.io/license: Apache-2.0
    meta.crossplane.io/description: >-
      Composes the ProviderConfig, OperatorTokens, TokenPublication and TokenConsumers of a Coder ControlPlane.
    meta.crossplane.io/readme: >-
      The composition function behind ControlPlane. It takes no input, and can be one step of a
      Composition of your own. It needs provider-coder of the same version.
      To install it, follow docs/install.md in the source, which adds the roles and runtime configs that a package cannot carry.
spec:
  capabilities:
  - composition
  crossplane:
    version: ">=v2.4.0-0"
