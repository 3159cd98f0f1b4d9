# Each alert is quiet while all is well, and fires after its fault. The model fr stays well.
rule_files: [alerts.yml]
tests:
- name: Down
  interval: 1m
  input_series:
  - {series: 'up{job="phrasebar"}', values: 1x10 0x60}
  alert_rule_test:
  - eval_time: 9m
    alertname: PhrasebarDown
    exp_alerts: []
  - eval_time: 1h
    alertname: PhrasebarDown
    exp_alerts:
    - exp_labels: {severity: page}
      exp_annotations: {summary: No server is being scraped.}
- name: Errors
  interval: 1m
  input_series:
  - {series: 'phrasebar_requests_total{code="OK"}', values: 0+1000x70}
  - {series: 'phrasebar_requests_total{code="RESOURCE_EXHAUSTED"}', values: 0x10 0+100x60}
  alert_rule_test:
  - eval_time: 9m
    alertname: PhrasebarErrors
    exp_alerts: []
  - eval_time: 1h
    alertname: PhrasebarErrors
    exp_alerts:
    - exp_labels: {severity: page}
      exp_annotations: {summary: Over 1% of requests fail or are shed.}
- name: Slow
  interval: 1m
  input_series:
  - {series: 'phrasebar_request_seconds_bucket{method="Suggest",le="0.001"}', values: 0+100x10 1000x60}
  - {series: 'phrasebar_request_seconds_bucket{method="Suggest",le="0.1"}', values: 0+100x71}
  - {series: 'phrasebar_request_seconds_bucket{method="Suggest",le="+Inf"}', values: 0+100x71}
  alert_rule_test:
  - eval_time: 9m
    alertname: PhrasebarSlow
    exp_alerts: []
  - eval_time: 1h
    alertname: PhrasebarSlow
    exp_alerts:
    - exp_labels: {severity: ticket}
      exp_annotations: {summary: The slowest 1% of suggestions take over 10 ms.}
- name: RedisAway
  interval: 1m
  input_series:
  - {series: phrasebar_redis_up, values: 1x10 0x60}
  alert_rule_test:
  - eval_time: 9m
    alertname: PhrasebarRedisAway
    exp_alerts: []
  - eval_time: 1h
    alertname: PhrasebarRedisAway
    exp_alerts:
    - exp_labels: {severity: page}
      exp_annotations: {summary: A server cannot reach Redis.}
- name: OutcomesRefused
  interval: 1m
  input_series:
  - {series: 'phrasebar_requests_total{code="UNAVAILABLE"}', values: 0x10 0+5x60}
  alert_rule_test:
  - eval_time: 9m
    alertname: PhrasebarOutcomesRefused
    exp_alerts: []
  - eval_time: 1h
    alertname: PhrasebarOutcomesRefused
    exp_alerts:
    - exp_labels: {severity: page}
      exp_annotations: {summary: Redis is not taking outcomes.}
- name: Backlog
  interval: 1m
  input_series:
  - {series: 'phrasebar_backlog_events{model="de",instance="a"}', values: 200000x10 300000x60}
  - {series: 'phrasebar_backlog_events{model="de",instance="b"}', values: 200000x10 300000x60}
  - {series: 'phrasebar_backlog_events{model="fr",instance="a"}', values: 200000x10 300000x60}
  alert_rule_test:
  - eval_time: 9m
    alertname: PhrasebarBacklog
    exp_alerts: []
  - eval_time: 1h
    alertname: PhrasebarBacklog
    exp_alerts:
    - exp_labels: {severity: ticket}
      exp_annotations: {summary: Events are piling up in Redis.}
- name: PolicyRefused
  interval: 1m
  input_series:
  - {series: 'phrasebar_policy_refused{model="de"}', values: 0x10 1x60}
  - {series: 'phrasebar_policy_refused{model="fr"}', values: 0x70}
  alert_rule_test:
  - eval_time: 9m
    alertname: PhrasebarPolicyRefused
    exp_alerts: []
  - eval_time: 1h
    alertname: PhrasebarPolicyRefused
    exp_alerts:
    - exp_labels: {severity: ticket, model: de}
      exp_annotations: {summary: "Model de: a server refused the published policy."}
- name: PoliciesDiffer
  interval: 1m
  input_series:
  - {series: 'phrasebar_policy_info{model="de",role="live",version="a"}', values: 1x70}
  - {series: 'phrasebar_policy_info{model="de",role="live",version="b"}', values: _x10 1x60}
  - {series: 'phrasebar_policy_info{model="fr",role="live",version="c"}', values: 1x70}
  alert_rule_test:
  - eval_time: 9m
    alertname: PhrasebarPoliciesDiffer
    exp_alerts: []
  - eval_time: 1h
    alertname: PhrasebarPoliciesDiffer
    exp_alerts:
    - exp_labels: {severity: ticket, model: de}
      exp_annotations: {summary: "Model de: servers disagree on the live policy."}
- name: TrainerStale
  interval: 1m
  input_series:
  - {series: 'phrasebar_job_finished_timestamp_seconds{model="de",task="train"}', values: -129000x70}
  - {series: 'phrasebar_job_finished_timestamp_seconds{model="fr",task="train"}', values: 0x70}
  alert_rule_test:
  - eval_time: 9m
    alertname: PhrasebarTrainerStale
    exp_alerts: []
  - eval_time: 1h
    alertname: PhrasebarTrainerStale
    exp_alerts:
    - exp_labels: {severity: ticket, model: de}
      exp_annotations: {summary: "Model de: the trainer has not run for 36 hours."}
- name: TrainerNeverRan
  interval: 1m
  input_series:
  - {series: 'phrasebar_model_info{model="de"}', values: 1x2300}
  - {series: 'phrasebar_model_info{model="fr"}', values: 1x2300}
  - {series: 'phrasebar_job_finished_timestamp_seconds{model="fr",task="train"}', values: 0x2300}
  alert_rule_test:
  - eval_time: 9m
    alertname: PhrasebarTrainerNeverRan
    exp_alerts: []
  - eval_time: 37h
    alertname: PhrasebarTrainerNeverRan
    exp_alerts:
    - exp_labels: {severity: ticket, model: de}
      exp_annotations: {summary: "Model de: no training run is on record."}
- name: TrainerFailed
  interval: 1m
  input_series:
  - {series: 'phrasebar_job_decision{model="de",task="train",decision="failed"}', values: _x10 1x60}
  alert_rule_test:
  - eval_time: 9m
    alertname: PhrasebarTrainerFailed
    exp_alerts: []
  - eval_time: 1h
    alertname: PhrasebarTrainerFailed
    exp_alerts:
    - exp_labels: {severity: ticket, model: de}
      exp_annotations: {summary: "Model de: the last training run failed."}
- name: BadEvents
  interval: 1m
  input_series:
  - {series: 'phrasebar_job_figure{model="de",task="archive",figure="set_aside"}', values: 0x10 3x60}
  - {series: 'phrasebar_job_figure{model="fr",task="archive",figure="set_aside"}', values: 9x70}
  alert_rule_test:
  - eval_time: 9m
    alertname: PhrasebarBadEvents
    exp_alerts: []
  - eval_time: 1h
    alertname: PhrasebarBadEvents
    exp_alerts:
    - exp_labels: {severity: ticket, model: de}
      exp_annotations: {summary: "Model de: the archiver set bad events aside."}
- name: FewOutcomes
  interval: 1m
  input_series:
  - {series: 'phrasebar_tickets_total{model="de"}', values: 0+100x70}
  - {series: 'phrasebar_bars_shown_total{model="de"}', values: 0+100x10 1000+10x60}
  - {series: 'phrasebar_tickets_total{model="fr"}', values: 0+1000x70}
  - {series: 'phrasebar_bars_shown_total{model="fr"}', values: 0+1000x70}
  alert_rule_test:
  - eval_time: 9m
    alertname: PhrasebarFewOutcomes
    exp_alerts: []
  - eval_time: 1h
    alertname: PhrasebarFewOutcomes
    exp_alerts:
    - exp_labels: {severity: ticket, model: de}
      exp_annotations: {summary: "Model de: under half of the tickets issued are reported."}
- name: AdviceMissing
  interval: 1m
  input_series:
  - {series: 'phrasebar_advice_total{adviser="neural",outcome="came"}', values: 0+100x70}
  - {series: 'phrasebar_advice_total{adviser="neural",outcome="late"}', values: 0+5x20 100+80x50}
  alert_rule_test:
  - eval_time: 19m
    alertname: PhrasebarAdviceMissing
    exp_alerts: []
  - eval_time: 1h
    alertname: PhrasebarAdviceMissing
    exp_alerts:
    - exp_labels: {severity: ticket}
      exp_annotations: {summary: Over a quarter of bars are drawn without the network's advice.}
- name: GatewayFailing
  interval: 1m
  input_series:
  - {series: 'phrasebar_gateway_call_seconds_count{call="suggest",code="OK"}', values: 0+1000x70}
  - {series: 'phrasebar_gateway_call_seconds_count{call="suggest",code="UNAVAILABLE"}', values: 0x10 0+100x60}
  alert_rule_test:
  - eval_time: 9m
    alertname: PhrasebarGatewayFailing
    exp_alerts: []
  - eval_time: 1h
    alertname: PhrasebarGatewayFailing
    exp_alerts:
    - exp_labels: {severity: page}
      exp_annotations: {summary: Over 1% of browsers' requests get no answer from a server.}
