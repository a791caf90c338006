# Adds the health checks to Argo CD's ConfigMap. List this folder under `components`
# in the kustomization that installs Argo CD.
apiVersion: kustomize.config.k8s.io/v1alpha1
kind: Component
patches:
- path: argocd-cm.yaml
  target:
    kind: ConfigMap
    name: argocd-cm
