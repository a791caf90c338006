# A CronJob that runs the coder CLI. Each run reads the current token when it starts, so the CronJob
# need not be listed under consumers. A replaced token only has to stay valid until the run ends.
#
# It needs the Secret coder-db-url, with the URL of Coder's database under the key url.
apiVersion: coder.crossplane.io/v1alpha1
kind: ControlPlane
metadata:
  name: inventory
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
        name: inventory
        roles: [auditor]
      # A replaced token stays valid this long. The CronJob below ends a run after 30 minutes.
      overlap: 1h
---
apiVersion: batch/v1
kind: CronJob
metadata:
  name: inventory
  namespace: coder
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
            # Replace this with an image that has the coder CLI.
            image: your-image-with-the-coder-cli
            command: [coder, users, list, --output, json]
            # The Secret has CODER_URL and CODER_SESSION_TOKEN, which the CLI reads.
            envFrom:
            - secretRef:
                name: inventory-operator-token
