# Keeps a token in the Secret cnpg-operator-token, for a Coder deployment whose database is the
# CloudNativePG Cluster coder-db in the same namespace. CloudNativePG writes the Secrets
# coder-db-app and coder-db-ca, and the provider reads them as they are.
apiVersion: coder.crossplane.io/v1alpha1
kind: ControlPlane
metadata:
  name: cnpg
  namespace: coder
spec:
  database:
    secretRef:
      name: coder-db-app
    # The certificate authority in coder-db-ca signs only for this Cluster, so checking the
    # signature is enough to identify the server.
    sslMode: verify-ca
    caSecretRef:
      name: coder-db-ca
  # Where clients reach Coder. The provider writes this URL to the Secret, beside the token.
  url: http://coder.coder.svc
  operatorAccess:
    token:
      user:
        name: crossplane-operator
        # An owner may do everything in Coder. Name a lesser role if that is enough.
        roles: [owner]
