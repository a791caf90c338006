# For `promtool test rules`. TestMonitoringAlerts runs it, with the spec of alerts.yaml as rules.yaml.
rule_files: [rules.yaml]
# promtool ignores a group's own interval. This is the shortest in alerts.yaml.
evaluation_interval: 10s
tests:
- name: a token that is not renewed alerts halfway to its expiry, and one that is renewed never does
  interval: 1m
  input_series:
  - {series: 'provider_coder_running{pod="a"}', values: 1x90}
  - {series: 'provider_coder_token_renewal_timestamp_seconds{namespace="coder",name="late",pod="a"}', values: 1200x90}
  - {series: 'provider_coder_token_expiry_timestamp_seconds{namespace="coder",name="late",pod="a"}', values: 3600x90}
  - {series: 'provider_coder_token_renewal_timestamp_seconds{namespace="coder",name="renewed",pod="a"}', values: 1200x20 9000x69}
  - {series: 'provider_coder_token_expiry_timestamp_seconds{namespace="coder",name="renewed",pod="a"}', values: 3600x20 11400x69}
  alert_rule_test:
  - {alertname: CoderTokenNearExpiry, eval_time: 39m, exp_alerts: []}
  - alertname: CoderTokenNearExpiry
    eval_time: 40m
    exp_alerts: &late
    - exp_labels: {severity: critical, namespace: coder, name: late}
      exp_annotations:
        summary: OperatorToken coder/late is overdue for renewal, and its token will expire.
        runbook: docs/runbooks/alerts.md#codertokennearexpiry
  - {alertname: CoderTokenNearExpiry, eval_time: 80m, exp_alerts: *late}

- name: a token with a renewBefore of 3 minutes alerts by the midpoint
  interval: 15s
  input_series:
  - {series: 'provider_coder_running{pod="a"}', values: 1x40}
  - {series: 'provider_coder_token_renewal_timestamp_seconds{namespace="coder",name="late",pod="a"}', values: 120x40}
  - {series: 'provider_coder_token_expiry_timestamp_seconds{namespace="coder",name="late",pod="a"}', values: 300x40}
  alert_rule_test:
  - {alertname: CoderTokenNearExpiry, eval_time: 180s, exp_alerts: []}
  - {alertname: CoderTokenNearExpiry, eval_time: 210s, exp_alerts: *late}

# The token is overdue just after the scrape at 120s, and the next scrape just misses an evaluation.
- name: a token with a renewBefore of 40 seconds alerts before it expires
  interval: 15s
  input_series:
  - {series: 'provider_coder_running{pod="a"}', values: 1x40}
  - {series: 'provider_coder_token_renewal_timestamp_seconds{namespace="coder",name="late",pod="a"}', values: 110x40}
  - {series: 'provider_coder_token_expiry_timestamp_seconds{namespace="coder",name="late",pod="a"}', values: 150x40}
  alert_rule_test:
  - {alertname: CoderTokenNearExpiry, eval_time: 130s, exp_alerts: []}
  - {alertname: CoderTokenNearExpiry, eval_time: 140s, exp_alerts: *late}

# The token lives for 30s and is renewed every 20s. Prometheus often has a token that has expired since the scrape.
- name: a token that is renewed on time never alerts
  interval: 15s
  input_series:
  - {series: 'provider_coder_running{pod="a"}', values: 1x16}
  - {series: 'provider_coder_token_renewal_timestamp_seconds{namespace="coder",name="brief",pod="a"}', values: 1 21 41 61 61 81 101 121 121 141 161 181 181 201 221 241 241}
  - {series: 'provider_coder_token_expiry_timestamp_seconds{namespace="coder",name="brief",pod="a"}', values: 11 31 51 71 71 91 111 131 131 151 171 191 191 211 231 251 251}
  promql_expr_test:
  - {expr: 'count_over_time(ALERTS{alertname="CoderTokenNearExpiry"}[4m])', eval_time: 4m, exp_samples: []}

- name: a token that is renewed on time never alerts, however seldom it is scraped
  interval: 1m
  input_series:
  - {series: 'provider_coder_running{pod="a"}', values: 1x4}
  - {series: 'provider_coder_token_renewal_timestamp_seconds{namespace="coder",name="brief",pod="a"}', values: 1 61 121 181 241}
  - {series: 'provider_coder_token_expiry_timestamp_seconds{namespace="coder",name="brief",pod="a"}', values: 11 71 131 191 251}
  promql_expr_test:
  - {expr: 'count_over_time(ALERTS{alertname="CoderTokenNearExpiry"}[4m])', eval_time: 4m, exp_samples: []}

- name: a revoked token that is replaced within seconds does not alert
  interval: 15s
  input_series:
  - {series: 'provider_coder_running{pod="a"}', values: 1x8}
  - {series: 'provider_coder_token_renewal_timestamp_seconds{namespace="coder",name="lost",pod="a"}', values: 9000x3 58 9900x3}
  - {series: 'provider_coder_token_expiry_timestamp_seconds{namespace="coder",name="lost",pod="a"}', values: 9500x3 58 10400x3}
  promql_expr_test:
  - {expr: 'count_over_time(ALERTS{alertname="CoderTokenNearExpiry"}[2m])', eval_time: 2m, exp_samples: []}

- name: a token alerts before it expires if the provider stops, until CoderProviderNotRunning has taken over
  interval: 15s
  input_series:
  - {series: 'provider_coder_running{pod="a"}', values: 1x6 stale}
  - {series: 'provider_coder_token_renewal_timestamp_seconds{namespace="coder",name="late",pod="a"}', values: 110x6 stale}
  - {series: 'provider_coder_token_expiry_timestamp_seconds{namespace="coder",name="late",pod="a"}', values: 150x6 stale}
  - {series: 'provider_coder_token_renewal_timestamp_seconds{namespace="coder",name="lasting",pod="a"}', values: 9000x6 stale}
  - {series: 'provider_coder_token_expiry_timestamp_seconds{namespace="coder",name="lasting",pod="a"}', values: 9500x6 stale}
  alert_rule_test:
  - {alertname: CoderTokenNearExpiry, eval_time: 120s, exp_alerts: []}
  - {alertname: CoderTokenNearExpiry, eval_time: 140s, exp_alerts: *late}
  - {alertname: CoderTokenNearExpiry, eval_time: 410s, exp_alerts: *late}
  - alertname: CoderProviderNotRunning
    eval_time: 410s
    exp_alerts: &stopped
    - exp_labels: {severity: critical}
      exp_annotations:
        summary: No process of provider-coder is working, so no token is renewed or revoked, and the other alerts will fall silent.
        runbook: docs/runbooks/alerts.md#coderprovidernotrunning

- name: a change of leader does not alert for a token that is renewed on time, nor does a deleted token afterwards
  interval: 15s
  input_series:
  - {series: 'provider_coder_running{pod="a"}', values: 1x6 stale}
  - {series: 'provider_coder_running{pod="b"}', values: 0x7 1x8}
  - {series: 'provider_coder_token_renewal_timestamp_seconds{namespace="coder",name="brief",pod="a"}', values: 110x6 stale}
  - {series: 'provider_coder_token_expiry_timestamp_seconds{namespace="coder",name="brief",pod="a"}', values: 150x6 stale}
  - {series: 'provider_coder_token_renewal_timestamp_seconds{namespace="coder",name="brief",pod="b"}', values: _x8 250x8}
  - {series: 'provider_coder_token_expiry_timestamp_seconds{namespace="coder",name="brief",pod="b"}', values: _x8 290x8}
  - {series: 'provider_coder_token_renewal_timestamp_seconds{namespace="coder",name="deleted",pod="a"}', values: 150x2 stale}
  - {series: 'provider_coder_token_expiry_timestamp_seconds{namespace="coder",name="deleted",pod="a"}', values: 190x2 stale}
  promql_expr_test:
  - {expr: 'count_over_time(ALERTS{alertname="CoderTokenNearExpiry"}[4m])', eval_time: 4m, exp_samples: []}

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
        summary: A key of the OperatorToken or config coder/dead cannot be revoked, and may still be valid.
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
    exp_alerts: &fight
    - exp_labels: {severity: warning, namespace: coder, name: fight}
      exp_annotations:
        summary: OperatorToken coder/fight keeps minting tokens before they are due.
        runbook: docs/runbooks/alerts.md#codertokenmintedrepeatedly

- name: the mints of a new resource before its first scrape count, for an hour
  interval: 1m
  input_series:
  - {series: 'process_start_time_seconds{instance="a"}', values: -9000x140}
  - {series: 'provider_coder_running{instance="a"}', values: 1x140}
  - {series: 'provider_coder_token_mints_total{namespace="coder",name="fight",cause="Initial",instance="a"}', values: _x70 1x70}
  - {series: 'provider_coder_token_mints_total{namespace="coder",name="fight",cause="Lost",instance="a"}', values: _x70 5x70}
  - {series: 'provider_coder_token_mints_total{namespace="coder",name="five",cause="Lost",instance="a"}', values: _x70 5x70}
  alert_rule_test:
  - {alertname: CoderTokenMintedRepeatedly, eval_time: 76m, exp_alerts: *fight}
  - {alertname: CoderTokenMintedRepeatedly, eval_time: 131m, exp_alerts: []}

- name: the mints of a new pod before its first scrape count, and add to those of the old pod
  interval: 1m
  input_series:
  - {series: 'process_start_time_seconds{instance="a"}', values: -9000x9 stale}
  - {series: 'provider_coder_running{instance="a"}', values: 1x9 stale}
  - {series: 'process_start_time_seconds{instance="b"}', values: _x11 630x9}
  - {series: 'provider_coder_running{instance="b"}', values: _x11 1x9}
  - {series: 'provider_coder_token_mints_total{namespace="coder",name="fight",cause="Lost",instance="a"}', values: 40x4 43x4 stale}
  - {series: 'provider_coder_token_mints_total{namespace="coder",name="fight",cause="Lost",instance="b"}', values: _x11 3x9}
  alert_rule_test:
  - {alertname: CoderTokenMintedRepeatedly, eval_time: 10m, exp_alerts: []}
  - {alertname: CoderTokenMintedRepeatedly, eval_time: 17m, exp_alerts: *fight}

- name: the mints of a standby that takes over count before their first scrape
  interval: 1m
  input_series:
  - {series: 'process_start_time_seconds{instance="b"}', values: -9000x80}
  - {series: 'provider_coder_running{instance="b"}', values: 0x69 1x10}
  - {series: 'provider_coder_token_mints_total{namespace="coder",name="fight",cause="Lost",instance="b"}', values: _x70 6x10}
  alert_rule_test:
  - {alertname: CoderTokenMintedRepeatedly, eval_time: 76m, exp_alerts: *fight}

- name: the mints of a restarted container before its first scrape count
  interval: 1m
  input_series:
  - {series: 'process_start_time_seconds{instance="a"}', values: -9000x69 stale 4230x9}
  - {series: 'provider_coder_running{instance="a"}', values: 1x69 stale 1x9}
  - {series: 'provider_coder_token_mints_total{namespace="coder",name="fight",cause="Lost",instance="a"}', values: 40x69 stale 6x9}
  alert_rule_test:
  - {alertname: CoderTokenMintedRepeatedly, eval_time: 70m, exp_alerts: []}
  - {alertname: CoderTokenMintedRepeatedly, eval_time: 77m, exp_alerts: *fight}

# Prometheus starts beside a provider with 40 old mints. Scrapes fail from 10m to 20m, the container
# restarts at 85m, and another pod leads from 100m.
- name: old mints do not alert in a new Prometheus, or after failed scrapes, a restart or a change of leader
  interval: 1m
  input_series:
  - {series: 'process_start_time_seconds{instance="a"}', values: -9000x9 stale _x9 -9000x64 5090x14 stale}
  - {series: 'provider_coder_running{instance="a"}', values: 1x9 stale _x9 1x79 stale}
  - {series: 'process_start_time_seconds{instance="b"}', values: _x100 5990x70}
  - {series: 'provider_coder_running{instance="b"}', values: _x100 1x70}
  - {series: 'provider_coder_token_mints_total{namespace="coder",name="fight",cause="Lost",instance="a"}', values: 40x9 stale _x9 40x64 1x14 stale}
  - {series: 'provider_coder_token_mints_total{namespace="coder",name="fight",cause="Lost",instance="b"}', values: _x100 1x70}
  promql_expr_test:
  - {expr: 'count_over_time(ALERTS{alertname="CoderTokenMintedRepeatedly"}[170m])', eval_time: 170m, exp_samples: []}

- name: five mints do not alert, although increase() extrapolates them
  interval: 1m
  input_series:
  - {series: 'process_start_time_seconds{instance="a"}', values: -9000x80}
  - {series: 'provider_coder_running{instance="a"}', values: 1x80}
  - {series: 'provider_coder_token_mints_total{namespace="coder",name="fight",cause="Lost",instance="a"}', values: 10x69 15x10}
  - {series: 'process_start_time_seconds{instance="b"}', values: _x70 4190x1 stale}
  - {series: 'provider_coder_running{instance="b"}', values: _x70 1x1 stale}
  - {series: 'provider_coder_token_mints_total{namespace="coder",name="brief-pod",cause="Lost",instance="b"}', values: _x70 1 5 stale}
  promql_expr_test:
  - {expr: 'count_over_time(ALERTS{alertname="CoderTokenMintedRepeatedly"}[80m])', eval_time: 80m, exp_samples: []}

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
  - {alertname: CoderProviderNotRunning, eval_time: 30m, exp_alerts: *stopped}

- name: a replaced token alerts at once when it is reported as still in use, and for as long
  interval: 1m
  input_series:
  - {series: 'provider_coder_token_replaced_in_use{namespace="coder",name="used",pod="a"}', values: 0x4 1x4 0x4}
  - {series: 'provider_coder_token_replaced_in_use{namespace="coder",name="quiet",pod="a"}', values: 0x14}
  alert_rule_test:
  - {alertname: CoderReplacedTokenInUse, eval_time: 4m, exp_alerts: []}
  - alertname: CoderReplacedTokenInUse
    eval_time: 5m
    exp_alerts:
    - exp_labels: {severity: warning, namespace: coder, name: used}
      exp_annotations:
        summary: A replaced token of OperatorToken coder/used is still used, and its reader will fail when the overlap ends.
        runbook: docs/runbooks/alerts.md#coderreplacedtokeninuse
  - {alertname: CoderReplacedTokenInUse, eval_time: 10m, exp_alerts: []}

- name: the exchange service alerts for its own failures, and not for what it refuses
  interval: 1m
  input_series:
  - {series: 'provider_coder_exchange_requests_total{result="Unavailable",pod="a"}', values: 0x9 1x20}
  - {series: 'provider_coder_exchange_requests_total{result="BadIdentity",pod="a"}', values: 0+1000x30}
  alert_rule_test:
  - {alertname: CoderExchangeFailing, eval_time: 9m, exp_alerts: []}
  - alertname: CoderExchangeFailing
    eval_time: 11m
    exp_alerts:
    - exp_labels: {severity: warning}
      exp_annotations:
        summary: The exchange service could not give jobs their tokens, because an issuer, a database or the API server failed.
        runbook: docs/runbooks/alerts.md#coderexchangefailing
  - {alertname: CoderExchangeFailing, eval_time: 25m, exp_alerts: []}
