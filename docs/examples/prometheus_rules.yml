# Alerting rules for a Prometheus that scrapes `densight ... --http` as the job "densight".
groups:
  - name: densight
    rules:
      - alert: DistributionChanged
        expr: densight_alert{kind="shift"} == 1
        annotations:
          summary: "{{ $labels.series }} has moved away from its baseline"

      - alert: RuleHolds
        expr: densight_alert{kind="rule"} == 1
        annotations:
          summary: "a --rule holds for {{ $labels.series }}"

      # A spike can be raised and cleared between two scrapes, so its counter is watched.
      - alert: Spike
        expr: increase(densight_alerts_raised_total{kind="spike"}[5m]) > 0
        annotations:
          summary: "{{ $labels.series }} left its normal range"

      - alert: InputSilent
        expr: increase(densight_input_used_total[5m]) == 0
        for: 1m
        annotations:
          summary: "{{ $labels.instance }} has had no usable line for five minutes"

      - alert: InputMisread
        expr: rate(densight_input_skipped_total[5m]) > 0.1 * rate(densight_input_lines_total[5m])
        for: 5m
        annotations:
          summary: "{{ $labels.instance }} skips more than a tenth of its lines"

      - alert: WorkerSilent
        expr: time() - densight_worker_state_timestamp_seconds > 60
        annotations:
          summary: "{{ $labels.worker }} has published no state for a minute"
