# A Deployment that reads its token once, at start. Naming it under consumers
# rolls it at each renewal, and keeps the old token valid until its last old
# pod is gone.
apiVersion: coder.crossplane.io/v1alpha1
kind: ControlPlane
metadata:
  name: reporter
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
        name: reporter
        roles: [auditor]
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
  annotations:
    uptest.upbound.io/conditions: Available
    uptest.upbound.io/disable-import: "true"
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
        image: your-image-with-the-coder-cli
        command: [sh, -c, while coder users list; do sleep 60; done]
        # CODER_URL and CODER_SESSION_TOKEN are what the CLI and the Terraform provider read.
        envFrom:
        - secretRef:
            name: reporter-operator-token
