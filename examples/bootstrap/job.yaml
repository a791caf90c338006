# The provider only issues tokens, so this Job creates the administrator and the template. Its
# container starts once the provider has written the Secret bootstrap-operator-token.
apiVersion: batch/v1
kind: Job
metadata:
  name: coder-bootstrap
spec:
  template:
    metadata:
      labels:
        app.kubernetes.io/name: coder-bootstrap
    spec:
      restartPolicy: Never
      automountServiceAccountToken: false
      containers:
      - name: bootstrap
        image: coder-cli
        command: [sh, /bootstrap/bootstrap.sh]
        envFrom:
        - secretRef:
            name: bootstrap-operator-token
        - prefix: ADMIN_
          secretRef:
            name: coder-admin
        volumeMounts:
        - name: files
          mountPath: /bootstrap
      volumes:
      - name: files
        configMap:
          name: coder-bootstrap
