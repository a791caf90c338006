# Lets whoever has Kubernetes' role edit or admin write our kinds. It is not part of the install, because
# an OperatorToken can be worth an owner's token: see "Who gets in" in docs/security.md.
apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRole
metadata:
  name: provider-coder-edit
  labels:
    # admin includes edit.
    rbac.authorization.k8s.io/aggregate-to-edit: "true"
rules:
- apiGroups: [coder.m.crossplane.io]
  resources: [operatortokens, providerconfigs, tokenconsumers, tokenexchanges, tokenpublications]
  verbs: [get, list, watch, create, update, patch, delete, deletecollection]
- apiGroups: [coder.crossplane.io]
  resources: [controlplanes]
  verbs: [get, list, watch, create, update, patch, delete, deletecollection]
