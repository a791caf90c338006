apiVersion: pkg.crossplane.io/v1beta1
kind: DeploymentRuntimeConfig
metadata:
  name: provider-coder
spec:
  # Crossplane would name the account after each revision, and no binding could follow it.
  serviceAccountTemplate:
    metadata:
      name: provider-coder
  deploymentTemplate:
    spec:
      replicas: 1
      selector: {}
      template:
        metadata:
          labels:
            # Crossplane's own labels depend on the registry's path.
            app.kubernetes.io/name: provider-coder
        spec:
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
                cpu: 100m
                memory: 128Mi
            env:
            # The old and the new pod overlap in a rollout, even with one replica.
            - name: LEADER_ELECTION
              value: "true"
            # Crossplane has 100 workers. In a burst of ControlPlanes, a provider with
            # fewer gets too small a share of the API server.
            - name: MAX_CONCURRENT_RECONCILES
              value: "100"
            - name: POD_NAME
              valueFrom:
                fieldRef:
                  fieldPath: metadata.name
            ports:
            - name: metrics
              containerPort: 8080
            - name: health
              containerPort: 8081
            startupProbe:
              httpGet:
                path: /healthz
                port: health
              periodSeconds: 2
              failureThreshold: 60
            livenessProbe:
              httpGet:
                path: /healthz
                port: health
            readinessProbe:
              httpGet:
                path: /readyz
                port: health
---
# The Provider is created by Crossplane as a dependency, so it cannot carry a runtimeConfigRef.
apiVersion: pkg.crossplane.io/v1beta1
kind: ImageConfig
metadata:
  name: provider-coder
spec:
  matchImages:
  # Up to the tag or digest, or this would also match provider-coderd.
  - prefix: "${REGISTRY}/provider-coder:"
  - prefix: "${REGISTRY}/provider-coder@"
  runtime:
    configRef:
      name: provider-coder
