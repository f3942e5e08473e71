# Example Prometheus rules. runbook.md says what to do about each.
# Requests and jobs that `verify` is still asking about set off none of them.
groups:
  - name: ordergate
    rules:
      - alert: OrdergateUnknownOutcome
        expr: max without (instance) (ordergate_oldest_unknown_seconds) > 300
        labels: { severity: page }
        annotations:
          summary: A request has had an unknown outcome for {{ $value | humanizeDuration }}.
          action: ordergate requests list --state unknown

      - alert: OrdergateUnclearAnswer
        expr: max without (instance) (ordergate_oldest_unclear_seconds) > 900
        labels: { severity: ticket }
        annotations:
          summary: An answer on route {{ $labels.route }} did not tell whether the backend acted.
          action: ordergate requests list --state unclear

      - alert: OrdergateJobsLate
        expr: max without (instance) (ordergate_oldest_due_job_seconds) > 60
        for: 5m
        labels: { severity: page }
        annotations:
          summary: Jobs are {{ $value | humanizeDuration }} late.
          action: Look for a paused queue or a slow upstream, or raise the job's concurrency.

      - alert: OrdergateJobsParked
        expr: max without (instance) (ordergate_oldest_parked_job_seconds) > 900
        labels: { severity: ticket }
        annotations:
          summary: A dead or held job has waited for {{ $value | humanizeDuration }}.
          action: ordergate jobs list --state dead; ordergate jobs list --state held

      - alert: OrdergateStoreDown
        expr: ordergate_store_up == 0
        for: 1m
        labels: { severity: page }
        annotations:
          summary: "{{ $labels.instance }} can't reach its store, or that is full, so guarded routes answer 503."

      - alert: OrdergateStoreReset
        expr: max without (instance) (ordergate_store_reset) == 1
        labels: { severity: page }
        annotations:
          summary: Redis has lost its data, so retries of earlier orders would be duplicates.
          action: Restore it if you can, and then run ordergate store accept-loss.

      - alert: OrdergateJobsOrphaned
        expr: max without (instance) (ordergate_oldest_orphaned_job_seconds) > 60
        labels: { severity: page }
        annotations:
          summary: No gateway delivers the jobs named {{ $labels.name }}.
          action: Put their table back into the config.

      - alert: OrdergateUpstreamDown
        expr: max by (instance, upstream) (ordergate_upstream_up) == 0
        for: 1m
        labels: { severity: page }
        annotations:
          summary: Upstream {{ $labels.upstream }} has no server in turn.

      - alert: OrdergateLoginFailing
        expr: max by (upstream) (ordergate_login_failing) == 1
        for: 5m
        labels: { severity: page }
        annotations:
          summary: The gateway can't log in to {{ $labels.upstream }}, so its jobs and lookups wait.
          action: Search the log for "login failed".

      - alert: OrdergateServerErrors
        expr: |
          sum by (route) (rate(ordergate_requests_total{status="5xx"}[5m]))
            / sum by (route) (rate(ordergate_requests_total[5m])) > 0.05
        for: 5m
        labels: { severity: page }
        annotations:
          summary: Route {{ $labels.route }} answers {{ $value | humanizePercentage }} with a 5xx.

      - alert: OrdergatePluginFailing
        expr: sum by (plugin) (rate(ordergate_plugin_failures_total[5m])) > 0
        for: 10m
        labels: { severity: ticket }
        annotations:
          summary: Plugin {{ $labels.plugin }} keeps failing.
          action: Search the log for "plugin failed".

      - alert: OrdergateCertificateNotRenewed
        expr: increase(ordergate_certificate_orders_total{result="failed"}[3h]) >= 2
        labels: { severity: ticket }
        annotations:
          summary: "{{ $labels.instance }} can't get a certificate from its authority."
          action: Search the log for "no certificate could be ordered".

      - alert: OrdergateReloadRefused
        expr: ordergate_last_reload_failed == 1
        for: 5m
        labels: { severity: ticket }
        annotations:
          summary: "{{ $labels.instance }} refused its config file, and runs on the one before."
          action: ordergate reload

      - alert: OrdergateLogLinesDropped
        expr: increase(ordergate_log_lines_dropped_total[10m]) > 0
        labels: { severity: ticket }
        annotations:
          summary: Whatever reads the log of {{ $labels.instance }} is not keeping up.
