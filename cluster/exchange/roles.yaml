apiVersion: v1
kind: ServiceAccount
metadata:
  name: coder-exchange
  namespace: coder-exchange
---
# The service reads its permits, and has no other right.
apiVersion: rbac.authorization.k8s.io/v1
kind: Role
metadata:
  name: coder-exchange
  namespace: coder-exchange
rules:
- apiGroups: [""]
  resources: [secrets]
  verbs: [get, list, watch]
---
apiVersion: rbac.authorization.k8s.io/v1
kind: RoleBinding
metadata:
  name: coder-exchange
  namespace: coder-exchange
roleRef:
  apiGroup: rbac.authorization.k8s.io
  kind: Role
  name: coder-exchange
subjects:
- kind: ServiceAccount
  name: coder-exchange
  namespace: coder-exchange
