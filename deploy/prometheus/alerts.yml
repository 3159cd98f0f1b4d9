# docs/runbook.md has an entry for each alert.
groups:
- name: phrasebar
  rules:
  - alert: PhrasebarDown
    expr: absent(up{job="phrasebar"} == 1)
    for: 2m
    labels:
      severity: page
    annotations:
      summary: No server is being scraped.
  - alert: PhrasebarErrors
    expr: sum(rate(phrasebar_requests_total{code=~"INTERNAL|RESOURCE_EXHAUSTED"}[5m])) / sum(rate(phrasebar_requests_total[5m])) > 0.01
    for: 5m
    labels:
      severity: page
    annotations:
      summary: Over 1% of requests fail or are shed.
  - alert: PhrasebarSlow
    expr: histogram_quantile(0.99, sum by (le) (rate(phrasebar_request_seconds_bucket{method=~"Suggest.*"}[5m]))) > 0.01
    for: 10m
    labels:
      severity: ticket
    annotations:
      summary: The slowest 1% of suggestions take over 10 ms.
  - alert: PhrasebarRedisAway
    expr: min(phrasebar_redis_up) == 0
    for: 2m
    labels:
      severity: page
    annotations:
      summary: A server cannot reach Redis.
  - alert: PhrasebarOutcomesRefused
    expr: sum(rate(phrasebar_requests_total{code="UNAVAILABLE"}[5m])) > 0
    for: 10m
    labels:
      severity: page
    annotations:
      summary: Redis is not taking outcomes.
  - alert: PhrasebarBacklog
    expr: sum(max by (model) (phrasebar_backlog_events)) > 500000
    for: 10m
    labels:
      severity: ticket
    annotations:
      summary: Events are piling up in Redis.
  - alert: PhrasebarPolicyRefused
    expr: max by (model) (phrasebar_policy_refused) == 1
    for: 1m
    labels:
      severity: ticket
    annotations:
      summary: "Model {{ $labels.model }}: a server refused the published policy."
  - alert: PhrasebarPoliciesDiffer
    expr: count by (model) (count by (model, version) (phrasebar_policy_info{role="live"})) > 1
    for: 10m
    labels:
      severity: ticket
    annotations:
      summary: "Model {{ $labels.model }}: servers disagree on the live policy."
  - alert: PhrasebarTrainerStale
    expr: time() - max by (model) (phrasebar_job_finished_timestamp_seconds{task="train"}) > 36 * 3600
    for: 10m
    labels:
      severity: ticket
    annotations:
      summary: "Model {{ $labels.model }}: the trainer has not run for 36 hours."
  - alert: PhrasebarTrainerNeverRan
    expr: count by (model) (phrasebar_model_info) unless count by (model) (phrasebar_job_finished_timestamp_seconds{task="train"})
    for: 36h
    labels:
      severity: ticket
    annotations:
      summary: "Model {{ $labels.model }}: no training run is on record."
  - alert: PhrasebarTrainerFailed
    expr: max by (model) (phrasebar_job_decision{decision="failed"}) == 1
    for: 5m
    labels:
      severity: ticket
    annotations:
      summary: "Model {{ $labels.model }}: the last training run failed."
  - alert: PhrasebarBadEvents
    expr: delta(max by (model) (phrasebar_job_figure{figure="set_aside"})[1h:1m]) > 0
    for: 1m
    labels:
      severity: ticket
    annotations:
      summary: "Model {{ $labels.model }}: the archiver set bad events aside."
  - alert: PhrasebarFewOutcomes
    expr: sum by (model) (rate(phrasebar_bars_shown_total[15m])) / sum by (model) (rate(phrasebar_tickets_total[15m])) < 0.5
    for: 30m
    labels:
      severity: ticket
    annotations:
      summary: "Model {{ $labels.model }}: under half of the tickets issued are reported."
  - alert: PhrasebarAdviceMissing
    expr: sum(rate(phrasebar_advice_total{adviser="neural",outcome!="came"}[10m])) / sum(rate(phrasebar_advice_total{adviser="neural"}[10m])) > 0.25
    for: 15m
    labels:
      severity: ticket
    annotations:
      summary: Over a quarter of bars are drawn without the network's advice.
  - alert: PhrasebarGatewayFailing
    expr: sum(rate(phrasebar_gateway_call_seconds_count{call="suggest",code=~"UNAVAILABLE|DEADLINE_EXCEEDED"}[5m])) / sum(rate(phrasebar_gateway_call_seconds_count{call="suggest"}[5m])) > 0.01
    for: 5m
    labels:
      severity: page
    annotations:
      summary: Over 1% of browsers' requests get no answer from a server.
