# Takes a Coder that has no user to a first administrator, a template and a token for CI.
#
# It needs two Secrets in the namespace: coder-db-url, with Coder's database URL under the key
# url, and coder-admin, with the administrator's username, email and password under those keys.
# Name an image that has a shell and the coder CLI below, and then:
#
#   kubectl apply -k examples/bootstrap
#
# Applying it again changes nothing. After editing the script or the template, delete the
# Job coder-bootstrap and apply again.
apiVersion: kustomize.config.k8s.io/v1beta1
kind: Kustomization
namespace: coder
resources:
- tokens.yaml
- job.yaml
images:
- name: coder-cli
  newName: your-image-with-the-coder-cli
configMapGenerator:
- name: coder-bootstrap
  files: [bootstrap.sh, main.tf]
  options:
    # A Job cannot be changed, so the name that it refers to must stay the same.
    disableNameSuffixHash: true
