apiVersion: monitoring.coreos.com/v1
kind: PodMonitor
metadata:
  name: provider-coder
spec:
  selector:
    matchLabels:
      app.kubernetes.io/name: provider-coder
  podMetricsEndpoints:
  - port: metrics
    # The label namespace is that of the token, and would be replaced by the pod's.
    honorLabels: true
