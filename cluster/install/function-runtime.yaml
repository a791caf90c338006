apiVersion: pkg.crossplane.io/v1beta1
kind: DeploymentRuntimeConfig
metadata:
  name: function-coder
spec:
  deploymentTemplate:
    spec:
      replicas: 1
      selector: {}
      template:
        metadata:
          labels:
            # Crossplane's own labels depend on the registry's path.
            app.kubernetes.io/name: function-coder
        spec:
          # The function never calls the API server.
          automountServiceAccountToken: false
          # No user is named. The image has one that is not root, and some clusters assign their own.
          securityContext:
            runAsNonRoot: true
            seccompProfile:
              type: RuntimeDefault
          containers:
          - name: package-runtime
            securityContext:
              allowPrivilegeEscalation: false
              capabilities:
                drop: [ALL]
              privileged: false
              readOnlyRootFilesystem: true
              runAsNonRoot: true
            resources:
              requests:
                cpu: 25m
                memory: 64Mi
            # Crossplane adds the port grpc. A kubelet has no client certificate, so it only connects.
            startupProbe:
              tcpSocket:
                port: grpc
              periodSeconds: 2
              failureThreshold: 60
            readinessProbe:
              tcpSocket:
                port: grpc
---
# The Function is created by Crossplane as a dependency, so it cannot carry a runtimeConfigRef.
apiVersion: pkg.crossplane.io/v1beta1
kind: ImageConfig
metadata:
  name: function-coder
spec:
  matchImages:
  - prefix: "${REGISTRY}/function-coder:"
  - prefix: "${REGISTRY}/function-coder@"
  runtime:
    configRef:
      name: function-coder
