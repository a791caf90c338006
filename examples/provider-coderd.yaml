# Credentials for crossplane-provider-coderd, which manages Coder's templates, users and
# groups through its API. Only the shape of this Secret is tested, and not that provider.
#
# With that provider installed, point its config at the Secret:
#
#   apiVersion: coderd.m.crossplane.io/v1beta1
#   kind: ProviderConfig
#   metadata: {name: default, namespace: coder}
#   spec:
#     credentials:
#       source: Secret
#       secretRef: {namespace: coder, name: coderd-operator-token, key: credentials}
apiVersion: coder.crossplane.io/v1alpha1
kind: ControlPlane
metadata:
  name: coderd
  namespace: coder
  # Only `make uptest` reads these.
  annotations:
    meta.upbound.io/example-id: coder/v1alpha1/controlplane
    uptest.upbound.io/post-assert-hook: ../cluster/test/hooks/applied.sh
    uptest.upbound.io/pre-delete-hook: ../cluster/test/hooks/imported.sh
    uptest.upbound.io/post-delete-hook: ../cluster/test/hooks/deleted.sh
spec:
  database:
    secretRef:
      name: coder-db-url
  url: http://coder.coder.svc
  operatorAccess:
    token:
      user:
        name: crossplane-coderd
        roles: [template-admin, user-admin]
    secretTemplate:
      data:
        credentials: '{"url": {{ .url | toJson }}, "token": {{ .token | toJson }}}'
