# Crossplane pulls the packages with this Secret, and gives it to their pods. The Configuration's own
# packagePullSecrets would not reach its dependencies.
apiVersion: pkg.crossplane.io/v1beta1
kind: ImageConfig
metadata:
  name: provider-coder-pull-secret
spec:
  matchImages:
  - prefix: ${REGISTRY}/configuration-coder
  - prefix: ${REGISTRY}/function-coder
  - prefix: ${REGISTRY}/provider-coder
  registry:
    authentication:
      pullSecretRef:
        name: "${PULL_SECRET}"
