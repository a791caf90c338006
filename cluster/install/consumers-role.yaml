# What a TokenConsumer needs to roll a workload and see its old pods go. A package cannot carry a role.
apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRole
metadata:
  name: provider-coder-consumers
rules:
- apiGroups: [apps]
  resources: [deployments, statefulsets, daemonsets]
  verbs: [get, list, watch, patch]
- apiGroups: [argoproj.io]
  resources: [rollouts]
  verbs: [get, list, watch, patch]
- apiGroups: [apps]
  resources: [replicasets]
  verbs: [list]
# It deletes only unready pods with a dead token, where a Rollout or a StatefulSet would wait for them for ever.
- apiGroups: [""]
  resources: [pods]
  verbs: [list, delete]
---
apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRoleBinding
metadata:
  name: provider-coder-consumers
roleRef:
  apiGroup: rbac.authorization.k8s.io
  kind: ClusterRole
  name: provider-coder-consumers
subjects:
- kind: ServiceAccount
  name: provider-coder
  namespace: ${CROSSPLANE_NAMESPACE}
