# Every rule drops the pod's labels, so that an alert outlasts a change of leader.
apiVersion: monitoring.coreos.com/v1
kind: PrometheusRule
metadata:
  name: provider-coder
spec:
  groups:
  - name: provider-coder-expiry
    # A scrape every 15s and an evaluation every 10s delay the alert by up to 25s.
    interval: 10s
    rules:
    - alert: CoderTokenNearExpiry
      # A token is overdue halfway from renewal to expiry, which suits a token of an hour as well as
      # one of a year. That may be seconds before the expiry, so the rule has no "for".
      #
      # The first part starts 25s early to make up for the delay, but gives a renewal at least 10s.
      # It compares with the time of the scrape, since the token may have been renewed after that.
      #
      # A provider that stops takes its series with it, and CoderProviderNotRunning waits for
      # 5 minutes. Until then, the second part goes by the last values that were scraped, so it
      # can name a token that was deleted in the last 6 minutes.
      #
      # It fires before the expiry if renewBefore is at least 40s. With longer intervals it fires later,
      # but still not for a token that a running provider renews on time.
      expr: |
        max by (namespace, name) (
          provider_coder_token_renewal_timestamp_seconds
            + clamp_min((provider_coder_token_expiry_timestamp_seconds - provider_coder_token_renewal_timestamp_seconds) / 2 - 25, 10)
          < timestamp(provider_coder_token_renewal_timestamp_seconds)
        )
        or
        (
          max by (namespace, name) (
            last_over_time(provider_coder_token_renewal_timestamp_seconds[6m]) + last_over_time(provider_coder_token_expiry_timestamp_seconds[6m])
          ) / 2 < time()
          unless on () provider_coder_running == 1
        )
      labels:
        severity: critical
      annotations:
        summary: OperatorToken {{ $labels.namespace }}/{{ $labels.name }} is overdue for renewal, and its token will expire.
        runbook: docs/runbooks/alerts.md#codertokennearexpiry
    - alert: CoderReplacedTokenInUse
      # The provider has waited for half of the overlap already, so the rule has no "for".
      expr: |
        max by (namespace, name) (provider_coder_token_replaced_in_use) > 0
      labels:
        severity: warning
      annotations:
        summary: A replaced token of OperatorToken {{ $labels.namespace }}/{{ $labels.name }} is still used, and its reader will fail when the overlap ends.
        runbook: docs/runbooks/alerts.md#coderreplacedtokeninuse
  - name: provider-coder
    rules:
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
        summary: A key of the OperatorToken or config {{ $labels.namespace }}/{{ $labels.name }} cannot be revoked, and may still be valid.
        runbook: docs/runbooks/alerts.md#codertokenrevocationpending
    - alert: CoderTokenMintedRepeatedly
      # Renewals are left out, since a short-lived token has many.
      #
      # increase() misses what a series counted before its first scrape, so a series that began within
      # the hour counts in full, unless it was reset. It began then if it was not there an hour ago, and
      # its process was either scraped at that time or had not started. Otherwise it may only be new to Prometheus.
      # A container that restarts in its pod can hide some of those mints, and some of its own first ones.
      #
      # increase() also extrapolates, and would make 5 mints a little more than 5.
      expr: |
        round(sum by (namespace, name) (
          (
            max_over_time(provider_coder_token_mints_total{cause!="Renewal"}[1h])
            unless provider_coder_token_mints_total offset 1h
            and on (job, instance) (provider_coder_running offset 1h or min_over_time(process_start_time_seconds[1h]) > time() - 3600)
            unless resets(provider_coder_token_mints_total{cause!="Renewal"}[1h]) > 0
          )
          or increase(provider_coder_token_mints_total{cause!="Renewal"}[1h])
        )) > 5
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
    - alert: CoderExchangeFailing
      # Only the service's own failures count. Anyone can make it refuse a request.
      expr: |
        sum(increase(provider_coder_exchange_requests_total{result="Unavailable"}[10m])) > 0
      labels:
        severity: warning
      annotations:
        summary: The exchange service could not give jobs their tokens, because an issuer, a database or the API server failed.
        runbook: docs/runbooks/alerts.md#coderexchangefailing
    - alert: CoderProviderNotRunning
      expr: |
        absent(provider_coder_running == 1)
      for: 5m
      labels:
        severity: critical
      annotations:
        summary: No process of provider-coder is working, so no token is renewed or revoked, and the other alerts will fall silent.
        runbook: docs/runbooks/alerts.md#coderprovidernotrunning
