# Copy healthCheckExprs into each Flux Kustomization that applies these kinds. Flux's own
# check is enough for a TokenConsumer. See docs/runbooks/flux.md.
#
# Flux's own check, kstatus, does not look at Healthy. It also passes a ControlPlane that was just
# created or edited, because an XRD cannot give status.observedGeneration a default. Other tools
# that use kstatus have the same gap.
#
# Until a new ControlPlane has a status, Flux reports it as Unknown, with an error from the
# expression, and goes on waiting. A ControlPlane that is created or edited while it is paused,
# or is paused just as it becomes ready, keeps Flux waiting until it is resumed.
#
# There is no `failed` expression. Every reason clears by itself once its cause is gone, as
# when Coder has started, so Flux should wait until its timeout.
spec:
  healthCheckExprs:
  - apiVersion: coder.crossplane.io/v1alpha1
    kind: ControlPlane
    current: >-
      !has(metadata.deletionTimestamp) && has(status.conditions) &&
      status.conditions.exists(c, c.type == 'Ready' && c.status == 'True' && c.observedGeneration == metadata.generation) &&
      !status.conditions.exists(c, c.type == 'Healthy' && c.status == 'False') &&
      !status.conditions.exists(c, c.type == 'Synced' && c.reason == 'ReconcileError') &&
      (status.operatorAccessReady || status.conditions.exists(c, c.reason == 'Disabled'))
  - apiVersion: coder.m.crossplane.io/v1alpha1
    kind: OperatorToken
    current: >-
      !has(metadata.deletionTimestamp) && has(status.conditions) &&
      status.conditions.exists(c, c.type == 'Ready' && c.status == 'True' && c.observedGeneration == metadata.generation) &&
      !status.conditions.exists(c, c.type == 'Healthy' && c.status == 'False')
  - apiVersion: coder.m.crossplane.io/v1alpha1
    kind: TokenExchange
    current: >-
      !has(metadata.deletionTimestamp) && has(status.conditions) &&
      status.conditions.exists(c, c.type == 'Ready' && c.status == 'True' && c.observedGeneration == metadata.generation) &&
      !status.conditions.exists(c, c.type == 'Healthy' && c.status == 'False')
  - apiVersion: coder.m.crossplane.io/v1alpha1
    kind: TokenPublication
    current: >-
      !has(metadata.deletionTimestamp) && has(status.conditions) &&
      status.conditions.exists(c, c.type == 'Ready' && c.status == 'True' && c.observedGeneration == metadata.generation) &&
      !status.conditions.exists(c, c.type == 'Healthy' && c.status == 'False')
  - apiVersion: coder.m.crossplane.io/v1alpha1
    kind: ProviderConfig
    current: >-
      !has(metadata.deletionTimestamp) && has(status.conditions) &&
      status.conditions.exists(c, c.type == 'Ready' && c.status == 'True' && c.observedGeneration == metadata.generation) &&
      !status.conditions.exists(c, c.type == 'Healthy' && c.status == 'False')
  - apiVersion: coder.m.crossplane.io/v1alpha1
    kind: ClusterProviderConfig
    current: >-
      !has(metadata.deletionTimestamp) && has(status.conditions) &&
      status.conditions.exists(c, c.type == 'Ready' && c.status == 'True' && c.observedGeneration == metadata.generation) &&
      !status.conditions.exists(c, c.type == 'Healthy' && c.status == 'False')
