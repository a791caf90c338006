# A CronJob that runs the coder CLI. Each run reads the Secret anew, so it needs
# no TokenConsumer, only an overlap that outlasts a run.
apiVersion: coder.crossplane.io/v1alpha1
kind: ControlPlane
metadata:
  name: inventory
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
        name: inventory
        roles: [auditor]
      overlap: 1h
---
apiVersion: batch/v1
kind: CronJob
metadata:
  name: inventory
  namespace: coder
  annotations:
    upjet.upbound.io/manual-intervention: A CronJob has no condition for uptest to wait for.
spec:
  schedule: "0 3 * * *"
  concurrencyPolicy: Forbid
  jobTemplate:
    spec:
      activeDeadlineSeconds: 1800
      template:
        spec:
          restartPolicy: Never
          containers:
          - name: inventory
            image: your-image-with-the-coder-cli
            command: [coder, users, list, --output, json]
            envFrom:
            - secretRef:
                name: inventory-operator-token
