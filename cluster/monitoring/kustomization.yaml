# Needs the Prometheus Operator.
apiVersion: kustomize.config.k8s.io/v1beta1
kind: Kustomization
# The namespace that Crossplane runs in.
namespace: crossplane-system
resources:
- podmonitor.yaml
- alerts.yaml
