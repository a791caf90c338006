# A token without a ControlPlane, in the Secret ci-token. It stays with the
# first deployment that it sees, and does not follow a move to another.
apiVersion: coder.m.crossplane.io/v1alpha1
kind: OperatorToken
metadata:
  name: ci
  namespace: coder
  # Only `make uptest` reads these.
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
    duration: 30d
    renewBefore: 10d
    # Longer than any job that reads the Secret once and keeps the token.
    overlap: 6h
---
# It comes last because uptest deletes in this order, and checks the token just before.
apiVersion: coder.m.crossplane.io/v1alpha1
kind: ProviderConfig
metadata:
  name: ci
  namespace: coder
spec:
  database:
    secretRef:
      name: coder-db-url
