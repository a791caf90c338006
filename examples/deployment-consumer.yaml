# A Kubernetes Deployment whose pods read the token only when they start. Because the Deployment is
# listed under consumers, the provider restarts its pods whenever the token is replaced, and does
# not revoke the old token until the last old pod is gone.
#
# It needs the Secret coder-db-url, with the URL of Coder's database under the key url.
apiVersion: coder.crossplane.io/v1alpha1
kind: ControlPlane
metadata:
  name: reporter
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
        name: reporter
        roles: [auditor]
      # A replaced token stays valid at least this long, even if the old pods are gone sooner.
      overlap: 5m
    consumers:
    - kind: Deployment
      name: reporter
---
apiVersion: apps/v1
kind: Deployment
metadata:
  name: reporter
  namespace: coder
spec:
  replicas: 2
  selector:
    matchLabels:
      app: reporter
  template:
    metadata:
      labels:
        app: reporter
    spec:
      containers:
      - name: reporter
        # Replace this with an image that has a shell and the coder CLI.
        image: your-image-with-the-coder-cli
        command: [sh, -c, while coder users list; do sleep 60; done]
        # The Secret has CODER_URL and CODER_SESSION_TOKEN, which the CLI and Terraform's coderd
        # provider read.
        envFrom:
        - secretRef:
            name: reporter-operator-token
