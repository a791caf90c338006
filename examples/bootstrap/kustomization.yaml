# Sets up a new Coder deployment that has no users yet. It creates the first administrator, a
# template, and a token for CI.
#
# It needs two Secrets in the namespace coder:
#
#   coder-db-url   the URL of Coder's database, under the key url
#   coder-admin    the administrator's details, under the keys username, email and password
#
# Under images below, set newName to an image that has a shell and the coder CLI. Then run:
#
#   kubectl apply -k examples/bootstrap
#
# Applying it again changes nothing. After you edit the script or the template, delete the Job
# coder-bootstrap and apply again.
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
    # A Job's pod template cannot be changed, so the ConfigMap's name must stay the same.
    disableNameSuffixHash: true
