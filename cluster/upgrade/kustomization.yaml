# `make package` and `make publish` copy this folder to _output/upgrade with the placeholders filled in.
apiVersion: kustomize.config.k8s.io/v1beta1
kind: Kustomization
resources:
- ../install
- dependencies.yaml
