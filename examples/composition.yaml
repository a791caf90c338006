# A Composition of your own, with one step before this provider's function and one step after it.
# The provider's function adds resources whose names in the pipeline start with "coder-", and
# leaves the resources of other steps as they are.
#
# Before you apply this file, install function-patch-and-transform, which the other two steps use,
# and fill in the name of the provider's function below.
apiVersion: apiextensions.crossplane.io/v1
kind: Composition
metadata:
  name: controlplane-with-extras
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
      # Replace this with the name that `kubectl get functions` shows for function-coder.
      # The name depends on the registry path that you published to.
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
# Uses the Composition above, and keeps a token in the Secret extras-operator-token. It needs the
# Secret coder-db-url, with the URL of Coder's database under the key url.
apiVersion: coder.crossplane.io/v1alpha1
kind: ControlPlane
metadata:
  name: extras
  namespace: coder
spec:
  crossplane:
    compositionRef:
      name: controlplane-with-extras
  database:
    secretRef:
      name: coder-db-url
  # Where clients reach Coder. The provider writes this URL to the Secret, beside the token.
  url: http://coder.coder.svc
  operatorAccess:
    token:
      user:
        name: crossplane-operator
        # An owner may do everything in Coder. Name a lesser role if that is enough.
        roles: [owner]
