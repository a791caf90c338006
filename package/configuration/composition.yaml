# `kubectl get controlplanes` has a column for this name, so it is short.
apiVersion: apiextensions.crossplane.io/v1
kind: Composition
metadata:
  name: coder-token
spec:
  compositeTypeRef:
    apiVersion: coder.crossplane.io/v1alpha1
    kind: ControlPlane
  mode: Pipeline
  pipeline:
  - step: operator-access
    functionRef:
      # The Function's name depends on the registry's path, so `make package` fills this in.
      name: ${FUNCTION}
---
# The same, under the name that Crossplane has stored in the ControlPlanes of c989d3f and eadcee5.
apiVersion: apiextensions.crossplane.io/v1
kind: Composition
metadata:
  name: controlplanes.coder.crossplane.io
spec:
  compositeTypeRef:
    apiVersion: coder.crossplane.io/v1alpha1
    kind: ControlPlane
  mode: Pipeline
  pipeline:
  - step: operator-access
    functionRef:
      name: ${FUNCTION}
