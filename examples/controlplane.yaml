# Keeps a working Coder token in the Secret coder-operator-token.
#
# It needs the Secret coder-db-url, with the URL of Coder's database under the key url. If you
# change that URL to the database of another Coder deployment, you get a token for that deployment.
apiVersion: coder.crossplane.io/v1alpha1
kind: ControlPlane
metadata:
  name: coder
  namespace: coder
  # Only this project's `make uptest` reads these annotations. You can delete them.
  annotations:
    meta.upbound.io/example-id: coder/v1alpha1/controlplane
    uptest.upbound.io/conditions: Ready,Synced,OperatorAccessReady
    uptest.upbound.io/update-parameter: '{"user":{"name":"crossplane-uptest"}}'
    uptest.upbound.io/post-assert-hook: ../cluster/test/hooks/applied.sh
    uptest.upbound.io/pre-delete-hook: ../cluster/test/hooks/imported.sh
    uptest.upbound.io/post-delete-hook: ../cluster/test/hooks/deleted.sh
spec:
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
      # Each token lives this long. The provider replaces it before it expires.
      duration: 7d
