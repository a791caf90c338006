# Lets whoever has Kubernetes' role view, edit or admin see our kinds. None of them holds a token.
# Crossplane aggregates them only into its own roles, such as crossplane-view.
apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRole
metadata:
  name: provider-coder-view
  labels:
    # edit includes view, and admin includes edit.
    rbac.authorization.k8s.io/aggregate-to-view: "true"
rules:
- apiGroups: [coder.m.crossplane.io]
  resources: [operatortokens, providerconfigs, tokenconsumers, tokenexchanges, tokenpublications]
  verbs: [get, list, watch]
- apiGroups: [coder.crossplane.io]
  resources: [controlplanes]
  verbs: [get, list, watch]
