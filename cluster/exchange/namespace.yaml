# Whoever can read Secrets or run pods here has the credentials of every database with a TokenExchange.
apiVersion: v1
kind: Namespace
metadata:
  name: coder-exchange
  labels:
    pod-security.kubernetes.io/enforce: restricted
