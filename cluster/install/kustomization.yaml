# `make package` and `make publish` copy this folder to _output/install with the placeholders filled in.
apiVersion: kustomize.config.k8s.io/v1beta1
kind: Kustomization
resources:
- consumers-role.yaml
- controlplanes-role.yaml
- runtime.yaml
- configuration.yaml
