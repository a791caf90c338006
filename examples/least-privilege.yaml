# Keeps a token in the Secret template-pusher-token, for a pipeline that only pushes templates.
# Coder allows a request only if both the user's roles and the token's scopes allow it.
#
# It needs the Secret coder-db-url, with the URL of Coder's database under the key url.
apiVersion: coder.m.crossplane.io/v1alpha1
kind: OperatorToken
metadata:
  name: template-pusher
  namespace: coder
spec:
  providerConfigRef:
    kind: ProviderConfig
    name: template-pusher
  writeConnectionSecretToRef:
    name: template-pusher-token
  forProvider:
    user:
      name: template-pusher
      # No site-wide role.
      roles: []
      organizations:
      - name: default
        roles: [organization-template-admin]
    scopes:
    - coder:templates.author
    # The CLI needs these two scopes to look up its user and organization before it pushes.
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
  # Where clients reach Coder. The provider writes this URL to the Secret, beside the token.
  url: http://coder.coder.svc
