# Lets the namespace team-a have tokens of one user, without showing it the
# database's password. The platform team owns the config, and team A the token.
apiVersion: coder.m.crossplane.io/v1alpha1
kind: OperatorToken
metadata:
  name: automation
  namespace: team-a
  # Only `make uptest` reads these.
  annotations:
    meta.upbound.io/example-id: coder/v1alpha1/operatortoken
    uptest.upbound.io/post-assert-hook: ../cluster/test/hooks/applied.sh
    uptest.upbound.io/pre-delete-hook: ../cluster/test/hooks/imported.sh
    uptest.upbound.io/post-delete-hook: ../cluster/test/hooks/deleted.sh
spec:
  providerConfigRef:
    kind: ClusterProviderConfig
    name: shared-coder
  writeConnectionSecretToRef:
    name: coder-token
  forProvider:
    user:
      name: team-a-automation
      roles: []
---
apiVersion: coder.m.crossplane.io/v1alpha1
kind: ClusterProviderConfig
metadata:
  name: shared-coder
spec:
  database:
    secretRef:
      namespace: coder
      name: coder-db-url
  grants:
  - namespaces: [team-a]
    # Without a user here, team A could ask for an owner.
    user:
      name: team-a-automation
      roles: []
