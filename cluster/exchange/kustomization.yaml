# The exchange service. Edit settings.yaml first: docs/exchange.md has the steps.
apiVersion: kustomize.config.k8s.io/v1beta1
kind: Kustomization
resources:
- namespace.yaml
- roles.yaml
- deployment.yaml
- service.yaml
# For jobs outside the cluster:
# - ingress.yaml
configMapGenerator:
# Its name has a hash, so an edit of the settings replaces the pods.
- name: coder-exchange
  namespace: coder-exchange
  files: [settings.yaml]
secretGenerator:
# The provider's copy. Without it, the provider gives the service no credentials.
- name: provider-coder-exchange
  namespace: ${CROSSPLANE_NAMESPACE}
  files: [settings.yaml]
  options:
    disableNameSuffixHash: true
