apiVersion: apps/v1
kind: Deployment
metadata:
  name: coder-exchange
  namespace: coder-exchange
spec:
  replicas: 2
  selector:
    matchLabels:
      app.kubernetes.io/name: coder-exchange
  template:
    metadata:
      labels:
        app.kubernetes.io/name: coder-exchange
    spec:
      serviceAccountName: coder-exchange
      imagePullSecrets: ${PULL_SECRETS}
      # A request can take 25 seconds, and may arrive until the end of the preStop hook.
      terminationGracePeriodSeconds: 35
      topologySpreadConstraints:
      - maxSkew: 1
        topologyKey: kubernetes.io/hostname
        whenUnsatisfiable: ScheduleAnyway
        labelSelector:
          matchLabels:
            app.kubernetes.io/name: coder-exchange
      # No user is named. The image has one that is not root, and some clusters assign their own.
      securityContext:
        runAsNonRoot: true
        seccompProfile:
          type: RuntimeDefault
      containers:
      - name: exchange
        image: ${REGISTRY}/exchange-coder:${VERSION}
        securityContext:
          allowPrivilegeEscalation: false
          capabilities:
            drop: [ALL]
          readOnlyRootFilesystem: true
        resources:
          requests:
            cpu: 50m
            memory: 64Mi
          limits:
            memory: 256Mi
        env:
        # Go then collects a burst's garbage sooner. It is no hard limit.
        - name: GOMEMLIMIT
          value: 32MiB
        - name: POD_NAMESPACE
          valueFrom:
            fieldRef:
              fieldPath: metadata.namespace
        ports:
        - name: token
          containerPort: 9443
        - name: metrics
          containerPort: 8080
        - name: health
          containerPort: 8081
        livenessProbe:
          httpGet:
            path: /healthz
            port: health
        readinessProbe:
          httpGet:
            path: /readyz
            port: health
          periodSeconds: 2
        lifecycle:
          # An Ingress goes on sending requests for a moment after a pod has been told to end.
          preStop:
            sleep:
              seconds: 5
        volumeMounts:
        - name: settings
          mountPath: /etc/exchange
          readOnly: true
        - name: tls
          mountPath: /etc/tls
          readOnly: true
      volumes:
      - name: settings
        configMap:
          name: coder-exchange
      - name: tls
        secret:
          secretName: coder-exchange-tls
          # It is not needed with plainHTTP. Otherwise the service says that it is missing.
          optional: true
---
apiVersion: policy/v1
kind: PodDisruptionBudget
metadata:
  name: coder-exchange
  namespace: coder-exchange
spec:
  maxUnavailable: 1
  selector:
    matchLabels:
      app.kubernetes.io/name: coder-exchange
