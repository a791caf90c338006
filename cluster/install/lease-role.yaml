# In an upgrade, Crossplane takes the old revision's role away before its pod has stopped. Without this
# role the leader could not give up its Lease, and the new version would wait 15 seconds for it.
apiVersion: rbac.authorization.k8s.io/v1
kind: Role
metadata:
  name: provider-coder-lease
  namespace: ${CROSSPLANE_NAMESPACE}
rules:
- apiGroups: [coordination.k8s.io]
  resources: [leases]
  resourceNames: [provider-coder]
  verbs: [get, update]
---
apiVersion: rbac.authorization.k8s.io/v1
kind: RoleBinding
metadata:
  name: provider-coder-lease
  namespace: ${CROSSPLANE_NAMESPACE}
roleRef:
  apiGroup: rbac.authorization.k8s.io
  kind: Role
  name: provider-coder-lease
subjects:
- kind: ServiceAccount
  name: provider-coder
  namespace: ${CROSSPLANE_NAMESPACE}
