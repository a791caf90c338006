# Gives team A a token in the Secret coder-token of its own namespace, without showing the team the
# database's password. Team A owns the OperatorToken. The platform team owns the ClusterProviderConfig.
#
# It needs the namespace team-a. It also needs the Secret coder-db-url in the namespace coder, with
# the URL of Coder's database under the key url.
apiVersion: coder.m.crossplane.io/v1alpha1
kind: OperatorToken
metadata:
  name: automation
  namespace: team-a
spec:
  providerConfigRef:
    kind: ClusterProviderConfig
    name: shared-coder
  writeConnectionSecretToRef:
    name: coder-token
  # There is no user here, so the token has that of the grant below.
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
  # Where clients reach Coder. The provider writes this URL to the Secret, beside the token.
  url: http://coder.coder.svc
  grants:
  - namespaces: [team-a]
    # The only user that team A may have tokens for. An empty list of roles makes an ordinary member.
    user:
      name: team-a-automation
      roles: []
