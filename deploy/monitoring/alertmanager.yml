route:
  receiver: operators
  group_by: [alertname, stream]
  group_wait: 10s
  group_interval: 1m
  repeat_interval: 12h

receivers:
  # As it stands this tells nobody: alerts show only in Grafana. Add a way to reach people, such as:
  #   webhook_configs:
  #     - url: https://chat.example/hook
  - name: operators

# One fault, one notification.
inhibit_rules:
  - source_matchers: ['alertname =~ "OffbeatDisconnected|OffbeatStalled|OffbeatAllRejected"']
    target_matchers: ['alertname =~ "OffbeatNoInput|OffbeatStillWarmingUp|OffbeatBehind"']
    equal: [instance, stream]
