# What the provider needs to write a ControlPlane's condition Healthy, and to revoke its tokens
# while someone's finalizer holds up its deletion. A package cannot carry a role.
apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRole
metadata:
  name: provider-coder-controlplanes
rules:
- apiGroups: [coder.crossplane.io]
  resources: [controlplanes]
  verbs: [list, watch]
- apiGroups: [coder.crossplane.io]
  resources: [controlplanes/status]
  verbs: [patch]
- apiGroups: [coder.m.crossplane.io]
  resources: [operatortokens]
  verbs: [delete]
---
apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRoleBinding
metadata:
  name: provider-coder-controlplanes
roleRef:
  apiGroup: rbac.authorization.k8s.io
  kind: ClusterRole
  name: provider-coder-controlplanes
subjects:
- kind: ServiceAccount
  name: provider-coder
  namespace: ${CROSSPLANE_NAMESPACE}
