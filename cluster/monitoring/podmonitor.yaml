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
    # CoderTokenNearExpiry counts on this to fire before a short-lived token expires.
    interval: 15s
    # The label namespace is that of the token, and would be replaced by the pod's.
    honorLabels: true
---
# It finds nothing until the exchange service is installed.
apiVersion: monitoring.coreos.com/v1
kind: PodMonitor
metadata:
  name: provider-coder-exchange
spec:
  namespaceSelector:
    matchNames: [coder-exchange]
  selector:
    matchLabels:
      app.kubernetes.io/name: coder-exchange
  podMetricsEndpoints:
  - port: metrics
    # The label namespace is that of the TokenExchange.
    honorLabels: true
