# `make package` and `make publish` copy this folder to _output/install with the placeholders filled in.
# With PULL_SECRET, they add pull-secret.yaml to the resources.
apiVersion: kustomize.config.k8s.io/v1beta1
kind: Kustomization
resources:
- consumers-role.yaml
- controlplanes-role.yaml
- lease-role.yaml
- view-role.yaml
- runtime.yaml
- function-runtime.yaml
- configuration.yaml
