groups:
  - name: headsmith
    rules:
      - alert: HeadsmithGeneratorDown
        expr: absent(up{job="headsmith-generator"} == 1)
        for: 2m
        labels: {severity: critical}
        annotations:
          summary: "No generator is running, so editors get no suggestions."

      - alert: HeadsmithCallsFailing
        expr: >-
          sum(rate(headsmith_requests_total{method="Generate", code=~"INTERNAL|UNAVAILABLE|DEADLINE_EXCEEDED"}[5m]))
          / sum(rate(headsmith_requests_total{method="Generate"}[5m])) > 0.02
        for: 5m
        labels: {severity: critical}
        annotations:
          summary: "Over 2% of Generate calls fail. The log has the causes."

      - alert: HeadsmithOverloaded
        expr: >-
          sum(rate(headsmith_requests_total{method="Generate", code="RESOURCE_EXHAUSTED"}[5m]))
          / sum(rate(headsmith_requests_total{method="Generate"}[5m])) > 0.01
        for: 10m
        labels: {severity: warning}
        annotations:
          summary: "Over 1% of Generate calls are refused for want of room. Add replicas."

      - alert: HeadsmithSlow
        expr: >-
          histogram_quantile(0.95,
          sum by (le) (rate(headsmith_request_seconds_bucket{method="Generate"}[5m]))) > 4
        for: 10m
        labels: {severity: warning}
        annotations:
          summary: "Over 5% of answers take more than 4 seconds."

      - alert: HeadsmithModelNotServed
        expr: headsmith_model_behind == 1
        for: 5m
        labels: {severity: warning}
        annotations:
          summary: "{{ $labels.instance }} cannot load what the model store names, and serves an older model."

      - alert: HeadsmithStyleNotServed
        expr: headsmith_style_behind == 1
        for: 5m
        labels: {severity: warning}
        annotations:
          summary: "{{ $labels.instance }} cannot use its house style's file, and serves an earlier style."

      - alert: HeadsmithEventsLost
        expr: increase(headsmith_events_dropped_total[10m]) > 0
        labels: {severity: warning}
        annotations:
          summary: "{{ $labels.instance }} has dropped events, since its outbox was full or a file in it was damaged."

      - alert: HeadsmithEventBacklog
        expr: max by (sink) (headsmith_oldest_event_seconds) > 600
        for: 1m
        labels: {severity: warning}
        annotations:
          summary: "The oldest event for the generators' {{ $labels.sink }} sink has waited {{ $value | humanizeDuration }}. Their logs say why."

      - alert: HeadsmithOutboxFailing
        expr: increase(headsmith_outbox_errors_total[10m]) > 0
        labels: {severity: warning}
        annotations:
          summary: "{{ $labels.instance }} cannot keep its events on disk, so a restart would lose those that wait."

      - alert: HeadsmithEvaluatorDown
        expr: absent(up{job="headsmith-evaluator"} == 1)
        for: 10m
        labels: {severity: warning}
        annotations:
          summary: "No evaluator is running. Events wait in Kafka for as long as it retains them."

      - alert: HeadsmithDatabaseDown
        expr: headsmith_database_up == 0
        for: 5m
        labels: {severity: warning}
        annotations:
          summary: "{{ $labels.instance }} cannot reach its database."

      - alert: HeadsmithKafkaDown
        expr: headsmith_kafka_connected == 0
        for: 5m
        labels: {severity: warning}
        annotations:
          summary: "{{ $labels.instance }} cannot read its Kafka topic."

      - alert: HeadsmithEventsLate
        expr: sum(headsmith_consumer_lag) > 10000 or max(headsmith_unsummarised_events) > 10000
        for: 15m
        labels: {severity: warning}
        annotations:
          summary: "The dashboard is over 10,000 events behind."

      - alert: HeadsmithBadEvents
        expr: sum(increase(headsmith_events_total{result="set_aside"}[1h])) > 10
        labels: {severity: info}
        annotations:
          summary: "Events are being set aside. `headsmith events list` gives the causes."

      - alert: HeadsmithRetrainFailed
        expr: max(headsmith_retrain_failed) == 1
        labels: {severity: warning}
        annotations:
          summary: "The last retrain ended with an error. The Models page shows it."

      - alert: HeadsmithRetrainOverdue
        expr: time() - max(headsmith_retrain_ended_timestamp_seconds != 0) > 8 * 86400
        labels: {severity: warning}
        annotations:
          summary: "No retrain has ended for eight days."
