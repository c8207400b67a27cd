# For `promtool test rules`.
rule_files: [../files/alerts.yaml]
tests:
  # A healthy fleet with a few errors, a move, and tenants whose Deployments are stuck.
  - interval: 1m
    input_series:
      - {series: 'bulkhead_planner{pod="c"}', values: 1x30}
      - {series: 'up{job="bulkhead-worker", pod="w"}', values: 1x30}
      - {series: 'bulkhead_link_incarnations_total{pod="w"}', values: 1x30}
      - {series: 'bulkhead_lease_held{pod="c"}', values: 1x30}
      - {series: 'bulkhead_unowned_shards{pod="c"}', values: 0x30}
      - {series: 'bulkhead_moving_shards{pod="c"}', values: 0x28 2 2}
      - {series: 'bulkhead_fence_enforced{pod="c"}', values: 1x30}
      - {series: 'bulkhead_workers{pod="c"}', values: 3x30}
      - {series: 'bulkhead_unhealthy_workers{pod="c"}', values: 0x30}
      - {series: 'bulkhead_differing_settings{pod="c"}', values: 0x30}
      - {series: 'bulkhead_held_back_shards{pod="c"}', values: 0x30}
      - {series: 'bulkhead_fence_stuck{pod="c"}', values: 0x30}
      - {series: 'bulkhead_lease_let_go{pod="c"}', values: 0x30}
      - {series: 'bulkhead_missing_controllers{pod="c"}', values: 0x30}
      - {series: 'bulkhead_impaired_shards{pod="c"}', values: 0x30}
      - {series: 'bulkhead_usable_relays{pod="w"}', values: 2x28 0 0}
      - {series: 'bulkhead_reconciles_total{controller="replicaset", outcome="rejected"}', values: 0+4x30}
      - {series: 'bulkhead_reconciles_total{controller="job", outcome="failed"}', values: 0+1x30}
      - {series: 'bulkhead_reconciles_total{controller="job", outcome="done"}', values: 0+100x30}
      - {series: 'workqueue_queue_duration_seconds_sum{job="bulkhead-worker", pod="w", name="job"}', values: 0+1x30}
      - {series: 'workqueue_queue_duration_seconds_count{job="bulkhead-worker", pod="w", name="job"}', values: 0+10x30}
      - {series: 'rest_client_requests_total{job="bulkhead-worker", pod="w", code="429"}', values: 0+1x30}
      - {series: 'rest_client_requests_total{job="bulkhead-worker", pod="w", code="200"}', values: 0+100x30}
    promql_expr_test:
      - expr: count by (alertname) (ALERTS{alertstate="firing"})
        eval_time: 30m
        exp_samples: []
  # A fleet that is in charge, and wrong in every other way.
  - interval: 1m
    input_series:
      - {series: 'bulkhead_planner{pod="c"}', values: 0x30}
      - {series: 'up{job="bulkhead-worker", pod="w"}', values: 0x30}
      - {series: 'bulkhead_link_incarnations_total{pod="w"}', values: 1+1x30}
      - {series: 'bulkhead_lease_held{pod="c"}', values: 1x30}
      - {series: 'bulkhead_unowned_shards{pod="c"}', values: 4x30}
      - {series: 'bulkhead_moving_shards{pod="c"}', values: 1x30}
      - {series: 'bulkhead_fence_enforced{pod="c"}', values: 0x30}
      - {series: 'bulkhead_workers{pod="c"}', values: 3x30}
      - {series: 'bulkhead_unhealthy_workers{pod="c"}', values: 1x30}
      - {series: 'bulkhead_differing_settings{pod="c"}', values: 1x30}
      - {series: 'bulkhead_held_back_shards{pod="c"}', values: 1x30}
      - {series: 'bulkhead_fence_stuck{pod="c"}', values: 1x30}
      - {series: 'bulkhead_lease_let_go{pod="c"}', values: 1x30}
      - {series: 'bulkhead_missing_controllers{pod="c"}', values: 1x30}
      - {series: 'bulkhead_impaired_shards{pod="c"}', values: 1x30}
      - {series: 'bulkhead_usable_relays{pod="w"}', values: 0x30}
      - {series: 'bulkhead_reconciles_total{controller="job", outcome="failed"}', values: 0+100x30}
      - {series: 'bulkhead_reconciles_total{controller="job", outcome="done"}', values: 0+100x30}
      - {series: 'workqueue_queue_duration_seconds_sum{job="bulkhead-worker", pod="w", name="job"}', values: 0+200x30}
      - {series: 'workqueue_queue_duration_seconds_count{job="bulkhead-worker", pod="w", name="job"}', values: 0+10x30}
      - {series: 'rest_client_requests_total{job="bulkhead-worker", pod="w", code="429"}', values: 0+50x30}
      - {series: 'rest_client_requests_total{job="bulkhead-worker", pod="w", code="200"}', values: 0+100x30}
    promql_expr_test:
      - expr: count by (alertname) (ALERTS{alertstate="firing"})
        eval_time: 30m
        exp_samples:
          - {labels: '{alertname="BulkheadNoPlanner"}', value: 1}
          - {labels: '{alertname="BulkheadWorkerUnhealthy"}', value: 1}
          - {labels: '{alertname="BulkheadWorkersDisagree"}', value: 1}
          - {labels: '{alertname="BulkheadShardHeldBack"}', value: 1}
          - {labels: '{alertname="BulkheadFenceStuck"}', value: 1}
          - {labels: '{alertname="BulkheadLeaseLetGo"}', value: 1}
          - {labels: '{alertname="BulkheadControllersMissing"}', value: 1}
          - {labels: '{alertname="BulkheadShardsImpaired"}', value: 1}
          - {labels: '{alertname="BulkheadNoUsableRelay"}', value: 1}
          - {labels: '{alertname="BulkheadWorkerDown"}', value: 1}
          - {labels: '{alertname="BulkheadWorkerFlapping"}', value: 1}
          - {labels: '{alertname="BulkheadShardsUnowned"}', value: 1}
          - {labels: '{alertname="BulkheadMoveStuck"}', value: 1}
          - {labels: '{alertname="BulkheadFenceOff"}', value: 1}
          - {labels: '{alertname="BulkheadReconcilesFailing"}', value: 1}
          - {labels: '{alertname="BulkheadQueueSlow"}', value: 1}
          - {labels: '{alertname="BulkheadApiserverErrors"}', value: 1}
  # A certificate of two hours is not renewed.
  - interval: 1m
    input_series:
      - {series: 'bulkhead_certificate_start_timestamp_seconds{pod="c", certificate="grpc"}', values: 0x120}
      - {series: 'bulkhead_certificate_expiration_timestamp_seconds{pod="c", certificate="grpc"}', values: 7200x120}
    promql_expr_test:
      - expr: count(ALERTS{alertname="BulkheadCertificateExpiring"})
        eval_time: 85m
        exp_samples: []
      - expr: count(ALERTS{alertname="BulkheadCertificateExpiring", alertstate="firing"})
        eval_time: 118m
        exp_samples: [{labels: '{}', value: 1}]
  # A pause is forgotten.
  - interval: 1m
    input_series:
      - {series: 'bulkhead_pauses{pod="c"}', values: 1x70}
    promql_expr_test:
      - expr: count(ALERTS{alertname="BulkheadPaused", alertstate="firing"})
        eval_time: 50m
        exp_samples: []
      - expr: count(ALERTS{alertname="BulkheadPaused", alertstate="firing"})
        eval_time: 65m
        exp_samples: [{labels: '{}', value: 1}]
  # Behind the spare, shards are meant to be unowned.
  - interval: 1m
    input_series:
      - {series: 'bulkhead_planner{pod="c"}', values: 1x30}
      - {series: 'bulkhead_lease_held{pod="c"}', values: 0x30}
      - {series: 'bulkhead_unowned_shards{pod="c"}', values: 20x30}
    promql_expr_test:
      - expr: count by (alertname) (ALERTS{alertstate="firing"})
        eval_time: 30m
        exp_samples:
          - {labels: '{alertname="BulkheadNotInCharge"}', value: 1}
