# The Job's token. Only an owner can make another owner. Once the Job has run, set
# operatorAccess.disabled to revoke it.
apiVersion: coder.crossplane.io/v1alpha1
kind: ControlPlane
metadata:
  name: bootstrap
spec:
  database:
    secretRef:
      name: coder-db-url
  url: http://coder.coder.svc
  operatorAccess:
    token:
      user:
        name: bootstrap
        roles: [owner]
      otherKeys: Revoke
    consumers:
    - podSelector:
        matchLabels:
          app.kubernetes.io/name: coder-bootstrap
---
# The token for CI, in the Secret ci-operator-token. It can push templates, and nothing else.
apiVersion: coder.crossplane.io/v1alpha1
kind: ControlPlane
metadata:
  name: ci
spec:
  database:
    secretRef:
      name: coder-db-url
  url: http://coder.coder.svc
  operatorAccess:
    token:
      user:
        name: ci
        roles: []
        organizations:
        - name: default
          roles: [organization-template-admin]
      scopes: [coder:templates.author, user:read, organization:read]
