# `make package` and `make publish` copy this folder to _output/upgrade with the placeholders filled in.
apiVersion: kustomize.config.k8s.io/v1beta1
kind: Kustomization
# In this order, so that the ImageConfig is there before the Provider that it is for.
sortOptions:
  order: fifo
resources:
- ../install
- dependencies.yaml
