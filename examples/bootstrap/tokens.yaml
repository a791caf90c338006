# The token for the Job, in the Secret bootstrap-operator-token. Its user is an owner, because only
# an owner can make the administrator an owner. Once the Job has run, set
# spec.operatorAccess.disabled to true, which revokes the token.
apiVersion: coder.crossplane.io/v1alpha1
kind: ControlPlane
metadata:
  name: bootstrap
spec:
  database:
    secretRef:
      name: coder-db-url
  # Where clients reach Coder. The provider writes this URL to the Secret, beside the token.
  url: http://coder.coder.svc
  operatorAccess:
    token:
      user:
        name: bootstrap
        roles: [owner]
      # Deleting or disabling this ControlPlane also revokes the keys of this user's running
      # workspaces, which are spared by default.
      otherKeys: Revoke
    # A replaced token is not revoked while a pod of the Job may still be using it.
    consumers:
    - podSelector:
        matchLabels:
          app.kubernetes.io/name: coder-bootstrap
---
# The token for CI, in the Secret pipeline-operator-token. Its roles and scopes are those that it needs
# to push templates.
apiVersion: coder.crossplane.io/v1alpha1
kind: ControlPlane
metadata:
  name: pipeline
spec:
  database:
    secretRef:
      name: coder-db-url
  # Where clients reach Coder. The provider writes this URL to the Secret, beside the token.
  url: http://coder.coder.svc
  operatorAccess:
    token:
      user:
        name: pipeline
        # No site-wide role.
        roles: []
        organizations:
        - name: default
          roles: [organization-template-admin]
      scopes: [coder:templates.author, user:read, organization:read]
