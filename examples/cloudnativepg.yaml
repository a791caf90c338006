# For a Coder whose database is the CloudNativePG Cluster coder-db, in the same
# namespace. The operator writes both Secrets, and they are used as they are.
apiVersion: coder.crossplane.io/v1alpha1
kind: ControlPlane
metadata:
  name: cnpg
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
      name: coder-db-app
    # The authority signs for this one Cluster, so it identifies the server.
    sslMode: verify-ca
    caSecretRef:
      name: coder-db-ca
