# Publishes an owner's token in the Secret coder-operator-token, for whichever
# Coder database the Secret coder-db-url leads to.
apiVersion: coder.crossplane.io/v1alpha1
kind: ControlPlane
metadata:
  name: coder
  namespace: coder
spec:
  database:
    secretRef:
      name: coder-db-url
  operatorAccess:
    token:
      duration: 7d
