# Publishes an owner's token in the Secret coder-operator-token, for whichever
# Coder database the Secret coder-db-url leads to.
apiVersion: coder.crossplane.io/v1alpha1
kind: ControlPlane
metadata:
  name: coder
  namespace: coder
  # Only `make uptest` reads these.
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
  operatorAccess:
    token:
      duration: 7d
