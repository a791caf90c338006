# Keeps a token for CI in the Secret ci-token, without a ControlPlane. An OperatorToken stays with
# the first Coder deployment in which it gets a token. Only a ControlPlane follows a move to another.
#
# It needs the Secret coder-db-url, with the URL of Coder's database under the key url.
apiVersion: coder.m.crossplane.io/v1alpha1
kind: OperatorToken
metadata:
  name: ci
  namespace: coder
  # Only this project's `make uptest` reads these annotations. You can delete them.
  annotations:
    meta.upbound.io/example-id: coder/v1alpha1/operatortoken
    uptest.upbound.io/conditions: Ready,Synced,Healthy
    uptest.upbound.io/update-parameter: '{"user":{"name":"ci-uptest"}}'
    uptest.upbound.io/post-assert-hook: ../cluster/test/hooks/applied.sh
    uptest.upbound.io/pre-delete-hook: ../cluster/test/hooks/imported.sh
    uptest.upbound.io/post-delete-hook: ../cluster/test/hooks/deleted.sh
spec:
  providerConfigRef:
    kind: ProviderConfig
    name: ci
  writeConnectionSecretToRef:
    name: ci-token
  forProvider:
    user:
      name: ci
      roles: [template-admin]
    # Each token lives 30 days, and is replaced 10 days before it expires.
    duration: 30d
    renewBefore: 10d
    # A replaced token stays valid this long. Choose a time that is longer than your longest CI job.
    overlap: 6h
---
# Says how to reach Coder's database. Keep it last in this file: uptest deletes from the top
# down, and checks the token before the first deletion.
apiVersion: coder.m.crossplane.io/v1alpha1
kind: ProviderConfig
metadata:
  name: ci
  namespace: coder
spec:
  database:
    secretRef:
      name: coder-db-url
  # Where clients reach Coder. The provider writes this URL to the Secret, beside the token.
  url: http://coder.coder.svc
