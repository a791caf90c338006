# Every rule drops the pod's labels, so that an alert outlasts a change of leader.
apiVersion: monitoring.coreos.com/v1
kind: PrometheusRule
metadata:
  name: provider-coder
spec:
  groups:
  - name: provider-coder
    rules:
    - alert: CoderTokenNearExpiry
      # Halfway from renewal to expiry, which suits a token of an hour as well as one of a year.
      expr: |
        max by (namespace, name) (provider_coder_token_renewal_timestamp_seconds + provider_coder_token_expiry_timestamp_seconds) / 2 < time()
      for: 2m
      labels:
        severity: critical
      annotations:
        summary: OperatorToken {{ $labels.namespace }}/{{ $labels.name }} is overdue for renewal, and its token will expire.
        runbook: docs/runbooks/alerts.md#codertokennearexpiry
    - alert: CoderTokenHoldStuck
      expr: |
        max by (namespace, name) (provider_coder_token_oldest_hold_age_seconds) > 3600
      for: 5m
      labels:
        severity: warning
      annotations:
        summary: A replaced token of OperatorToken {{ $labels.namespace }}/{{ $labels.name }} is still held, over an hour after its overlap.
        runbook: docs/runbooks/alerts.md#codertokenholdstuck
    - alert: CoderTokenRevocationPending
      expr: |
        max by (namespace, name) (provider_coder_token_revocations_pending) > 0
      for: 15m
      labels:
        severity: warning
      annotations:
        summary: OperatorToken {{ $labels.namespace }}/{{ $labels.name }} cannot revoke a token, which may still be valid.
        runbook: docs/runbooks/alerts.md#codertokenrevocationpending
    - alert: CoderTokenMintedRepeatedly
      # Renewals are left out, since a short-lived token has many.
      expr: |
        sum by (namespace, name) (increase(provider_coder_token_mints_total{cause!="Renewal"}[1h])) > 5
      for: 5m
      labels:
        severity: warning
      annotations:
        summary: OperatorToken {{ $labels.namespace }}/{{ $labels.name }} keeps minting tokens before they are due.
        runbook: docs/runbooks/alerts.md#codertokenmintedrepeatedly
    - alert: CoderResourceUnhealthy
      # The reason is left out, so that a resource whose problem changes still alerts.
      expr: |
        max by (kind, namespace, name) (provider_coder_resource_unhealthy) > 0
      for: 10m
      labels:
        severity: warning
      annotations:
        summary: '{{ $labels.kind }} {{ $labels.namespace }}/{{ $labels.name }} has had a problem for 10 minutes.'
        runbook: docs/runbooks/alerts.md#coderresourceunhealthy
    - alert: CoderProviderNotRunning
      expr: |
        absent(provider_coder_running == 1)
      for: 5m
      labels:
        severity: critical
      annotations:
        summary: No process of provider-coder is working, so no token is renewed or revoked, and no other alert can fire.
        runbook: docs/runbooks/alerts.md#coderprovidernotrunning
