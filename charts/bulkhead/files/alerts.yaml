# docs/operating.md says what to do about each.
groups:
  - name: bulkhead
    rules:
      - alert: BulkheadNoPlanner
        expr: absent(bulkhead_planner == 1)
        for: 2m
        labels: {severity: critical}
        annotations:
          summary: No coordinator is planning, so no shard can change hands.
      - alert: BulkheadCertificateExpiring
        # Renewal is due when a third of a certificate's life is left.
        expr: >-
          bulkhead_certificate_expiration_timestamp_seconds - time()
            < (bulkhead_certificate_expiration_timestamp_seconds - bulkhead_certificate_start_timestamp_seconds) / 6
        for: 15m
        labels: {severity: warning}
        annotations:
          summary: The {{ $labels.certificate }} certificate of {{ $labels.pod }} is near its end, and has not been renewed.
      - alert: BulkheadWorkerDown
        expr: up{job="bulkhead-worker"} == 0
        for: 10m
        labels: {severity: warning}
        annotations:
          summary: Worker {{ $labels.pod }} does not answer.
      - alert: BulkheadWorkerFlapping
        expr: increase(bulkhead_link_incarnations_total[30m]) > 3
        for: 5m
        labels: {severity: warning}
        annotations:
          summary: Worker {{ $labels.pod }} keeps losing its lease.
      - alert: BulkheadWorkerUnhealthy
        expr: max(bulkhead_unhealthy_workers) > 0
        for: 2m
        labels: {severity: warning}
        annotations:
          summary: Some workers run and cannot work.
      - alert: BulkheadWorkersDisagree
        expr: max(bulkhead_differing_settings) > 0
        for: 30m
        labels: {severity: warning}
        annotations:
          summary: Workers have different keys, ranges or other settings that shape writes.
      - alert: BulkheadShardHeldBack
        expr: max(max_over_time(bulkhead_held_back_shards[5m])) > 0
        for: 1m
        labels: {severity: critical}
        annotations:
          summary: A namespace or duty keeps killing workers, and gets no controllers.
      - alert: BulkheadFenceStuck
        expr: max(bulkhead_fence_stuck) > 0
        for: 2m
        labels: {severity: warning}
        annotations:
          summary: The fence's ClusterRole cannot be written, so failover is slow and no new worker can join.
  # The chart leaves this group out while Bulkhead only observes.
  - name: bulkhead-in-charge
    rules:
      - alert: BulkheadNotInCharge
        expr: max(bulkhead_lease_held) == 0
        for: 5m
        labels: {severity: critical}
        annotations:
          summary: Bulkhead does not hold kube-controller-manager's Lease.
      - alert: BulkheadLeaseLetGo
        expr: max(max_over_time(bulkhead_lease_let_go[5m])) > 0
        for: 1m
        labels: {severity: critical}
        annotations:
          summary: Shards stayed unserved, so Bulkhead has left the cluster to kube-controller-manager.
      - alert: BulkheadControllersMissing
        expr: max(bulkhead_missing_controllers) > 0
        for: 5m
        labels: {severity: critical}
        annotations:
          summary: Some of kube-controller-manager's controllers are neither configured nor turned off by name.
      - alert: BulkheadShardsImpaired
        expr: min(bulkhead_impaired_shards) > 0
        for: 2m
        labels: {severity: critical}
        annotations:
          summary: The owners of {{ $value }} shards cannot work, and no other worker is better off.
      - alert: BulkheadShardsUnowned
        expr: min(bulkhead_unowned_shards and bulkhead_lease_held == 1) > 0
        for: 1m
        labels: {severity: critical}
        annotations:
          summary: No controller runs for {{ $value }} shards.
      - alert: BulkheadMoveStuck
        expr: min(bulkhead_moving_shards) > 0
        for: 15m
        labels: {severity: warning}
        annotations:
          summary: Shards have been moving for a quarter of an hour.
      - alert: BulkheadPaused
        expr: max(bulkhead_pauses) > 0
        for: 1h
        labels: {severity: warning}
        annotations:
          summary: Some writes have been paused for an hour.
      - alert: BulkheadFenceOff
        expr: max(bulkhead_fence_enforced) == 0 and max(bulkhead_workers) > 0
        for: 10m
        labels: {severity: warning}
        annotations:
          summary: The apiserver would not refuse a stale worker.
      # What quotas, policies and validation refuse has the outcome "rejected", and is for tenants to mend.
      - alert: BulkheadReconcilesFailing
        expr: |-
          sum by (controller) (rate(bulkhead_reconciles_total{outcome="failed"}[10m]))
            / sum by (controller) (rate(bulkhead_reconciles_total[10m])) > 0.25
        for: 15m
        labels: {severity: warning}
        annotations:
          summary: More than a quarter of the reconciles of {{ $labels.controller }} fail.
      - alert: BulkheadQueueSlow
        expr: |-
          sum by (pod, name) (rate(workqueue_queue_duration_seconds_sum{job="bulkhead-worker"}[5m]))
            / sum by (pod, name) (rate(workqueue_queue_duration_seconds_count{job="bulkhead-worker"}[5m])) > 10
        for: 15m
        labels: {severity: warning}
        annotations:
          summary: Keys wait more than 10 s in queue {{ $labels.name }} of {{ $labels.pod }}.
      - alert: BulkheadApiserverErrors
        expr: |-
          sum by (pod) (rate(rest_client_requests_total{job="bulkhead-worker", code=~"429|5..|<error>"}[5m]))
            / sum by (pod) (rate(rest_client_requests_total{job="bulkhead-worker"}[5m])) > 0.1
        for: 10m
        labels: {severity: warning}
        annotations:
          summary: More than a tenth of the requests of {{ $labels.pod }} fail or are throttled.

  # The chart leaves these out if it runs no relays.
  - name: bulkhead-relays
    rules:
      - alert: BulkheadNoUsableRelay
        expr: bulkhead_usable_relays == 0
        for: 10m
        labels: {severity: warning}
        annotations:
          summary: '{{ $labels.pod }} can use no relay, so it lists and watches the whole cluster by itself.'
