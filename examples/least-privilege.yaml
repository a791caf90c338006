# A token for a pipeline that pushes templates. Coder allows a request only if
# both the user's roles and the token's scopes do.
apiVersion: coder.m.crossplane.io/v1alpha1
kind: OperatorToken
metadata:
  name: template-pusher
  namespace: coder
  # Only `make uptest` reads these.
  annotations:
    meta.upbound.io/example-id: coder/v1alpha1/operatortoken
    uptest.upbound.io/post-assert-hook: ../cluster/test/hooks/applied.sh
    uptest.upbound.io/pre-delete-hook: ../cluster/test/hooks/imported.sh
    uptest.upbound.io/post-delete-hook: ../cluster/test/hooks/deleted.sh
spec:
  providerConfigRef:
    kind: ProviderConfig
    name: template-pusher
  writeConnectionSecretToRef:
    name: template-pusher-token
  forProvider:
    user:
      name: template-pusher
      # Left out, this would be [owner].
      roles: []
      organizations:
      - name: default
        roles: [organization-template-admin]
    scopes:
    - coder:templates.author
    # The CLI looks up its user and organization first.
    - user:read
    - organization:read
    duration: 24h
---
apiVersion: coder.m.crossplane.io/v1alpha1
kind: ProviderConfig
metadata:
  name: template-pusher
  namespace: coder
spec:
  database:
    secretRef:
      name: coder-db-url
