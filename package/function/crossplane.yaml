apiVersion: meta.pkg.crossplane.io/v1
kind: Function
metadata:
  name: function-coder
  annotations:
    meta.crossplane.io/license: Apache-2.0
    meta.crossplane.io/description: >-
      Composes the ProviderConfig, OperatorTokens, TokenPublication and TokenConsumers of a Coder ControlPlane.
spec:
  capabilities:
  - composition
  crossplane:
    version: ">=v2.4.0-0"
