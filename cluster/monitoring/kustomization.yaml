# Needs the Prometheus Operator.
apiVersion: kustomize.config.k8s.io/v1beta1
kind: Kustomization
# The namespace that Crossplane runs in.
namespace: crossplane-system
resources:
- podmonitor.yaml
- alerts.yaml
# Grafana's sidecar loads the dashboards in ConfigMaps with this label.
configMapGenerator:
- name: provider-coder-dashboard
  files: [provider-coder.json=dashboard.json]
  options:
    disableNameSuffixHash: true
    labels: {grafana_dashboard: "1"}
