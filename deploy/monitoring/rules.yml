# These watch offbeat itself, because a detector that has gone blind is as quiet as a healthy system.
# Incidents need no rule: offbeat sends them to Alertmanager.
groups:
  - name: offbeat
    rules:
      - alert: OffbeatDown
        expr: up{job="offbeat"} == 0
        for: 5m
        labels: {severity: critical}
        annotations:
          summary: "offbeat at {{ $labels.instance }} cannot be scraped"
          description: It has stopped, or Prometheus has the wrong token.

      - alert: OffbeatDisconnected
        expr: offbeat_connected == 0
        for: 5m
        labels: {severity: critical}
        annotations:
          summary: "{{ $labels.stream }} cannot reach its broker"
          description: Nothing is being checked. Messages wait at the broker, up to its limit.

      - alert: OffbeatStalled
        expr: offbeat_stalled == 1
        for: 2m
        labels: {severity: critical}
        annotations:
          summary: "{{ $labels.stream }} cannot write its journal"
          description: Make room on the disk of the state folder, and offbeat goes on by itself.

      - alert: OffbeatAllRejected
        expr: |
          sum without (cause) (increase(offbeat_rejected_records_total[10m])) > 0
          and increase(offbeat_events_total[10m]) == 0
          and increase(offbeat_messages_total[10m]) >= 3
        for: 5m
        labels: {severity: critical}
        annotations:
          summary: "{{ $labels.stream }} can read none of its input"
          description: The page and `offbeat status` give the cause. Check --format, --key and --symbol.

      - alert: OffbeatManyRejected
        expr: |
          sum without (cause) (increase(offbeat_rejected_records_total[15m]))
          > 0.1 * (increase(offbeat_events_total[15m]) > 0)
        for: 20m
        labels: {severity: warning}
        annotations:
          summary: "{{ $labels.stream }} rejects over one record for every ten that it reads"
          description: The page and `offbeat status` give the cause. Has a publisher changed its format?

      - alert: OffbeatNoInput
        expr: increase(offbeat_messages_total[15m]) == 0 and offbeat_connected == 1
        for: 15m
        labels: {severity: warning}
        annotations:
          summary: "{{ $labels.stream }} is getting no messages"
          description: Check the publishers, --topic, and the broker's access list.

      - alert: OffbeatStillWarmingUp
        expr: offbeat_warm_up_ratio < 1
        for: 2h
        labels: {severity: warning}
        annotations:
          summary: "{{ $labels.stream }} is still warming up, at {{ $value | humanizePercentage }}"
          description: Nothing can alert yet. `offbeat train` on past events ends the wait.

      - alert: OffbeatDrops
        expr: increase(offbeat_dropped_total[15m]) > 0
        labels: {severity: warning}
        annotations:
          summary: "{{ $labels.stream }} has lost data ({{ $labels.where }})"
          description: The daemon's log says what was lost, and why.

      - alert: OffbeatBehind
        expr: offbeat_behind == 1 and offbeat_connected == 1
        for: 15m
        labels: {severity: warning}
        annotations:
          summary: "{{ $labels.stream }} is not keeping up"
          description: Its alerts come late. Publishing many events in each message helps most.

      - alert: OffbeatReceiverFailing
        expr: offbeat_receiver_up == 0 and increase(offbeat_receiver_failures_total[5m]) > 0
        for: 10m
        labels: {severity: warning}
        annotations:
          summary: "{{ $labels.stream }} cannot deliver incidents to its {{ $labels.receiver }}"
          description: They wait in the outbox. The page and `offbeat status` give the cause.

      - alert: OffbeatFull
        expr: increase(offbeat_evicted_sessions_total[15m]) > 0 or increase(offbeat_overflowed_events_total[15m]) > 0
        for: 20m
        labels: {severity: warning}
        annotations:
          summary: "{{ $labels.stream }} has too many open sessions, or too many kinds of event"
          description: Check that --key names a session, and that --symbol holds no id.

      - alert: OffbeatOverBudget
        expr: |
          sum without (instance) (increase(offbeat_alerts_total[6h]))
          > 20 + 10 * sum without (instance) (offbeat_alert_budget_ratio * increase(offbeat_sessions_total[6h]))
        for: 6h
        labels: {severity: info}
        annotations:
          summary: "{{ $labels.stream }} keeps alerting at over ten times its budget"
          description: Either the system has a lasting fault, or a harmless pattern wants `offbeat accept`.

      - alert: OffbeatLeftFrozen
        expr: offbeat_learning == 0
        for: 1d
        labels: {severity: info}
        annotations:
          summary: "{{ $labels.stream }} has not been learning for a day"
          description: If that is not meant, run `offbeat resume`.
