# Keeps credentials for crossplane-provider-coderd in the Secret coderd-operator-token. That provider
# manages Coder's templates, users and groups through Coder's API. Our tests check the contents of
# the Secret, but do not run crossplane-provider-coderd.
#
# It needs the Secret coder-db-url, with the URL of Coder's database under the key url.
#
# Once crossplane-provider-coderd is installed, point its ProviderConfig at the credentials:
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
spec:
  database:
    secretRef:
      name: coder-db-url
  # Where clients reach Coder. The provider writes this URL to the Secret, beside the token.
  url: http://coder.coder.svc
  operatorAccess:
    token:
      user:
        name: crossplane-coderd
        roles: [template-admin, user-admin]
    secretTemplate:
      data:
        # crossplane-provider-coderd reads the URL and the token from one key, as JSON.
        credentials: '{"url": {{ .url | toJson }}, "token": {{ .token | toJson }}}'
