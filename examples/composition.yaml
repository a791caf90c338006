# A Composition of your own, with steps before and after this provider's
# function. That adds resources whose keys start with "coder-", and passes on
# all others. The other steps here need function-patch-and-transform.
apiVersion: apiextensions.crossplane.io/v1
kind: Composition
metadata:
  name: controlplane-with-extras
  annotations:
    upjet.upbound.io/manual-intervention: Fill in the function's name, and apply this first.
spec:
  compositeTypeRef:
    apiVersion: coder.crossplane.io/v1alpha1
    kind: ControlPlane
  mode: Pipeline
  pipeline:
  - step: settings
    functionRef:
      name: function-patch-and-transform
    input:
      apiVersion: pt.fn.crossplane.io/v1beta1
      kind: Resources
      resources:
      - name: settings
        readinessChecks: [{type: None}]
        base:
          apiVersion: v1
          kind: ConfigMap
          data:
            CODER_ORGANIZATION: coder
  - step: operator-access
    functionRef:
      # The name depends on your registry's path: see `kubectl get functions`.
      name: your-path-function-coder
  - step: account
    functionRef:
      name: function-patch-and-transform
    input:
      apiVersion: pt.fn.crossplane.io/v1beta1
      kind: Resources
      resources:
      - name: account
        readinessChecks: [{type: None}]
        base:
          apiVersion: v1
          kind: ServiceAccount
          automountServiceAccountToken: false
---
apiVersion: coder.crossplane.io/v1alpha1
kind: ControlPlane
metadata:
  name: extras
  namespace: coder
  # Only `make uptest` reads these.
  annotations:
    meta.upbound.io/example-id: coder/v1alpha1/controlplane
    uptest.upbound.io/post-assert-hook: ../cluster/test/hooks/applied.sh
    uptest.upbound.io/pre-delete-hook: ../cluster/test/hooks/imported.sh
    uptest.upbound.io/post-delete-hook: ../cluster/test/hooks/deleted.sh
spec:
  crossplane:
    compositionRef:
      name: controlplane-with-extras
  database:
    secretRef:
      name: coder-db-url
