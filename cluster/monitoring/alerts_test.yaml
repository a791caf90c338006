# For `promtool test rules`. TestMonitoringAlerts runs it, with the spec of alerts.yaml as rules.yaml.
rule_files: [rules.yaml]
evaluation_interval: 1m
tests:
- name: a token that is not renewed alerts halfway to its expiry, and one that is renewed never does
  interval: 1m
  input_series:
  - {series: 'provider_coder_token_renewal_timestamp_seconds{namespace="coder",name="late",pod="a"}', values: 1200x90}
  - {series: 'provider_coder_token_expiry_timestamp_seconds{namespace="coder",name="late",pod="a"}', values: 3600x90}
  - {series: 'provider_coder_token_renewal_timestamp_seconds{namespace="coder",name="renewed",pod="a"}', values: 1200x20 9000x69}
  - {series: 'provider_coder_token_expiry_timestamp_seconds{namespace="coder",name="renewed",pod="a"}', values: 3600x20 11400x69}
  alert_rule_test:
  - {alertname: CoderTokenNearExpiry, eval_time: 40m, exp_alerts: []}
  - alertname: CoderTokenNearExpiry
    eval_time: 45m
    exp_alerts: &late
    - exp_labels: {severity: critical, namespace: coder, name: late}
      exp_annotations:
        summary: OperatorToken coder/late is overdue for renewal, and its token will expire.
        runbook: docs/runbooks/alerts.md#codertokennearexpiry
  - {alertname: CoderTokenNearExpiry, eval_time: 80m, exp_alerts: *late}

- name: a hold alerts after an hour, until it is released
  interval: 1m
  input_series:
  - {series: 'provider_coder_token_oldest_hold_age_seconds{namespace="coder",name="stuck",pod="a"}', values: 0+60x80 0x9}
  - {series: 'provider_coder_token_oldest_hold_age_seconds{namespace="coder",name="slow",pod="a"}', values: 0+60x50 0x39}
  alert_rule_test:
  - {alertname: CoderTokenHoldStuck, eval_time: 60m, exp_alerts: []}
  - alertname: CoderTokenHoldStuck
    eval_time: 70m
    exp_alerts:
    - exp_labels: {severity: warning, namespace: coder, name: stuck}
      exp_annotations:
        summary: A replaced token of OperatorToken coder/stuck is still held, over an hour after its overlap.
        runbook: docs/runbooks/alerts.md#codertokenholdstuck
  - {alertname: CoderTokenHoldStuck, eval_time: 85m, exp_alerts: []}

- name: a pending revocation alerts across a change of leader, and a short outage does not
  interval: 1m
  input_series:
  - {series: 'provider_coder_token_revocations_pending{namespace="coder",name="dead",pod="a"}', values: 1x9 stale}
  - {series: 'provider_coder_token_revocations_pending{namespace="coder",name="dead",pod="b"}', values: _x10 1x20}
  - {series: 'provider_coder_token_revocations_pending{namespace="coder",name="restarted",pod="b"}', values: 1x10 0x19}
  alert_rule_test:
  - {alertname: CoderTokenRevocationPending, eval_time: 10m, exp_alerts: []}
  - alertname: CoderTokenRevocationPending
    eval_time: 16m
    exp_alerts:
    - exp_labels: {severity: warning, namespace: coder, name: dead}
      exp_annotations:
        summary: OperatorToken coder/dead cannot revoke a token, which may still be valid.
        runbook: docs/runbooks/alerts.md#codertokenrevocationpending

- name: mints of all causes add up, but renewals and a single rotation do not alert
  interval: 10m
  input_series:
  - {series: 'provider_coder_token_mints_total{namespace="coder",name="fight",cause="Lost",pod="a"}', values: 1 1 2 2 3 4 5 5}
  - {series: 'provider_coder_token_mints_total{namespace="coder",name="fight",cause="SecretDeleted",pod="a"}', values: 1 2 2 3 3 4 5 5}
  - {series: 'provider_coder_token_mints_total{namespace="coder",name="short",cause="Renewal",pod="a"}', values: 1+10x7}
  - {series: 'provider_coder_token_mints_total{namespace="coder",name="rotated",cause="RotateAt",pod="a"}', values: 1 1 2x5}
  alert_rule_test:
  - {alertname: CoderTokenMintedRepeatedly, eval_time: 20m, exp_alerts: []}
  - alertname: CoderTokenMintedRepeatedly
    eval_time: 68m
    exp_alerts:
    - exp_labels: {severity: warning, namespace: coder, name: fight}
      exp_annotations:
        summary: OperatorToken coder/fight keeps minting tokens before they are due.
        runbook: docs/runbooks/alerts.md#codertokenmintedrepeatedly

- name: a problem alerts when it lasts, also if its reason changes
  interval: 1m
  input_series:
  - {series: 'provider_coder_resource_unhealthy{kind="ControlPlane",namespace="coder",name="stuck",reason="Unreachable"}', values: 1x5 stale}
  - {series: 'provider_coder_resource_unhealthy{kind="ControlPlane",namespace="coder",name="stuck",reason="Restoring"}', values: _x6 1x10 stale}
  - {series: 'provider_coder_resource_unhealthy{kind="OperatorToken",namespace="coder",name="brief",reason="Unreachable"}', values: 1x5 stale}
  alert_rule_test:
  - {alertname: CoderResourceUnhealthy, eval_time: 9m, exp_alerts: []}
  - alertname: CoderResourceUnhealthy
    eval_time: 11m
    exp_alerts:
    - exp_labels: {severity: warning, kind: ControlPlane, namespace: coder, name: stuck}
      exp_annotations:
        summary: ControlPlane coder/stuck has had a problem for 10 minutes.
        runbook: docs/runbooks/alerts.md#coderresourceunhealthy
  - {alertname: CoderResourceUnhealthy, eval_time: 18m, exp_alerts: []}

- name: a standby that never takes over alerts, and a change of leader does not
  interval: 1m
  input_series:
  - {series: 'provider_coder_running{pod="a"}', values: 1x9 stale}
  - {series: 'provider_coder_running{pod="b"}', values: 0x11 1x9 stale}
  - {series: 'provider_coder_running{pod="c"}', values: 0x40}
  alert_rule_test:
  - {alertname: CoderProviderNotRunning, eval_time: 16m, exp_alerts: []}
  - alertname: CoderProviderNotRunning
    eval_time: 30m
    exp_alerts:
    - exp_labels: {severity: critical}
      exp_annotations:
        summary: No process of provider-coder is working, so no token is renewed or revoked, and no other alert can fire.
        runbook: docs/runbooks/alerts.md#coderprovidernotrunning
