# A patch that adds health checks for provider-coder's kinds to Argo CD. Do not apply it
# as a manifest, which would drop your other settings. See docs/runbooks/argo-cd.md.
#
# If a kustomization installs Argo CD, copy this folder and list it under `components`.
# With the Helm chart, put `data` under `configs.cm`. The script needs no `useOpenLibs`.
#
# Healthy:     ready for its current spec, and nothing blocks a renewal or a revocation.
#              Also a disabled ControlPlane whose tokens are gone.
# Progressing: new, edited, moving, retiring, rolling out or being deleted.
# Degraded:    any other problem, although the published token may still work.
# Suspended:   paused. This holds up a later sync wave, and Degraded fails the sync.
#
# Argo CD prefers a key for one kind to any wildcard, such as its own for *.crossplane.io.
# So each kind has a key, and they share one script.
apiVersion: v1
kind: ConfigMap
metadata:
  name: argocd-cm
data:
  resource.customizations.health.coder.crossplane.io_ControlPlane: &check |
    -- Argo CD gives this script no string library.
    local status = obj.status or {}
    local labels = obj.metadata.labels or {}
    local annotations = obj.metadata.annotations or {}
    local isControlPlane = obj.kind == "ControlPlane"

    local conditions = {}
    for _, condition in ipairs(status.conditions or {}) do
      conditions[condition.type] = condition
    end
    local ready = conditions.Ready or {}

    -- These reasons pass with nobody's help.
    local ordinary = {
      AwaitingSecret = true,
      Connecting = true,
      Creating = true,
      Moving = true,
      Retiring = true,
      RollingOut = true,
    }
    if obj.kind == "TokenConsumer" then
      ordinary.TokenNotPublished = true
    end
    -- A ControlPlane's resources go through these in a creation or a move. If one lasts,
    -- the ControlPlane itself turns Degraded.
    if not isControlPlane and labels["coder.crossplane.io/control-plane"] then
      ordinary.DeploymentMismatch = true
      ordinary.OperatorTokenNotFound = true
    end

    local function hasTrouble(condition)
      return condition ~= nil and condition.status == "False" and not ordinary[condition.reason]
    end

    local function isCurrent(condition)
      return condition ~= nil and condition.observedGeneration == obj.metadata.generation
    end

    local function isPaused()
      if obj.kind == "ProviderConfig" or obj.kind == "ClusterProviderConfig" or obj.kind == "TokenExchange" then
        return false
      end
      local policies = obj.spec.managementPolicies
      return annotations["crossplane.io/paused"] == "true" or (policies ~= nil and #policies == 0)
    end

    local function because(health, condition)
      local message = condition.reason or ""
      if condition.message then
        message = message .. ": " .. condition.message
      end
      return {status = health, message = message}
    end

    -- Neither a deletion nor a pause hides a key that should be revoked. A TokenPublication
    -- only repeats what its OperatorToken says, and stops doing so while it is paused.
    local healthy = conditions.Healthy or {}
    local owesKey = healthy.reason == "RevocationPending" and obj.kind ~= "TokenPublication"
    if owesKey and (obj.metadata.deletionTimestamp or isPaused()) then
      return because("Degraded", healthy)
    end

    if obj.metadata.deletionTimestamp then
      if healthy.reason == "InUse" then
        return {status = "Progressing", message = "Being deleted: " .. healthy.message}
      end
      return {status = "Progressing", message = "Being deleted"}
    end

    if isPaused() then
      -- The provider keeps this condition current while Crossplane leaves the ControlPlane alone.
      if isControlPlane and hasTrouble(conditions.Healthy) then
        return because("Degraded", conditions.Healthy)
      end
      return {status = "Suspended", message = "Paused"}
    end

    -- When Crossplane cannot run the function, it says so in Synced and leaves Ready as it was.
    local synced = conditions.Synced
    if isControlPlane and isCurrent(synced) and synced.reason == "ReconcileError" then
      return because("Degraded", synced)
    end

    -- An edit may be the repair, so trouble from before it does not count.
    if not isCurrent(ready) then
      return {status = "Progressing", message = "Waiting for a report on this spec"}
    end

    if hasTrouble(conditions.Healthy) then
      return because("Degraded", conditions.Healthy)
    end

    -- A ControlPlane's Ready has no reason of ours.
    local access = conditions.OperatorAccessReady or ready
    if access.reason == "Disabled" then
      return because(ready.status == "True" and "Healthy" or "Progressing", access)
    end
    if hasTrouble(access) then
      return because("Degraded", access)
    end
    if access.status ~= "True" then
      return because("Progressing", access)
    end

    -- Crossplane writes a ControlPlane's fields a moment before its conditions.
    if isControlPlane and not status.operatorAccessReady then
      return {status = "Progressing", message = "Operator access is not ready"}
    end
    -- Another step of the Composition may not be ready.
    if ready.status ~= "True" then
      return because("Progressing", ready)
    end
    return because("Healthy", ready)
  resource.customizations.health.coder.m.crossplane.io_ClusterProviderConfig: *check
  resource.customizations.health.coder.m.crossplane.io_OperatorToken: *check
  resource.customizations.health.coder.m.crossplane.io_ProviderConfig: *check
  resource.customizations.health.coder.m.crossplane.io_TokenConsumer: *check
  resource.customizations.health.coder.m.crossplane.io_TokenExchange: *check
  resource.customizations.health.coder.m.crossplane.io_TokenPublication: *check
