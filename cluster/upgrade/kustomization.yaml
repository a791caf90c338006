# `make package` and `make publish` copy this folder to _output/upgrade with the placeholders filled in.
# They add dependencies.yaml to the resources here, or to those of the install if its path is too long for Crossplane.
apiVersion: kustomize.config.k8s.io/v1beta1
kind: Kustomization
resources:
- ../install
