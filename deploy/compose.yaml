# docker compose -f deploy/compose.yaml up --build
#
# offbeat's page is at http://127.0.0.1:9470, and Grafana at http://127.0.0.1:3000. Log in to either as admin, with:
# docker compose -f deploy/compose.yaml exec offbeat cat /run/token/token
name: offbeat

x-confined: &confined
  read_only: true
  cap_drop: [ALL]
  security_opt: ["no-new-privileges:true"]
  restart: unless-stopped

x-after-token: &after-token
  token: {condition: service_completed_successfully}

services:
  # Makes the token once, in a volume that only the services which need it can see.
  token:
    <<: *confined
    image: busybox:1.37
    command:
      - sh
      - -c
      - test -s /run/token/token || od -An -N24 -tx1 /dev/urandom | tr -dc 0-9a-f > /run/token/token
    volumes: ["token:/run/token"]
    network_mode: none
    restart: "no"

  mosquitto:
    <<: *confined
    image: eclipse-mosquitto:2
    user: "1883:1883"
    ports: ["127.0.0.1:1883:1883"]
    volumes:
      - ./mosquitto.conf:/mosquitto/config/mosquitto.conf:ro
      - broker:/mosquitto/data

  offbeat:
    <<: *confined
    build:
      context: ..
      dockerfile: deploy/Dockerfile
    image: offbeat
    command:
      - run
      - --broker=mqtt://mosquitto:1883
      - --state=/var/lib/offbeat
      - --http=0.0.0.0:9470
      - --http-token-file=/run/token/token
      - --alertmanager=http://alertmanager:9093
    ports: ["127.0.0.1:9470:9470"]
    volumes:
      - state:/var/lib/offbeat
      - kernels:/var/cache/offbeat
      - token:/run/token:ro
    depends_on:
      <<: *after-token
      mosquitto: {condition: service_started}
    init: true
    stop_grace_period: 30s

  # These two have no login, so they offer no port: any web page could read or silence alerts. Grafana shows both.
  prometheus:
    <<: *confined
    image: prom/prometheus:v3.5.0
    volumes:
      - ./monitoring/prometheus.yml:/etc/prometheus/prometheus.yml:ro
      - ./monitoring/rules.yml:/etc/prometheus/rules.yml:ro
      - prometheus:/prometheus
      - token:/run/token:ro
    depends_on: *after-token

  alertmanager:
    <<: *confined
    image: prom/alertmanager:v0.28.1
    command: [--config.file=/etc/alertmanager/alertmanager.yml, --storage.path=/alertmanager, --cluster.listen-address=]
    volumes:
      - ./monitoring/alertmanager.yml:/etc/alertmanager/alertmanager.yml:ro
      - alertmanager:/alertmanager

  grafana:
    <<: *confined
    image: grafana/grafana:12.1.1
    environment:
      GF_SECURITY_ADMIN_PASSWORD__FILE: /run/token/token
      GF_DASHBOARDS_DEFAULT_HOME_DASHBOARD_PATH: /etc/grafana/dashboards/offbeat.json
      GF_ANALYTICS_REPORTING_ENABLED: "false"
    ports: ["127.0.0.1:3000:3000"]
    volumes:
      - ./monitoring/grafana/datasources.yaml:/etc/grafana/provisioning/datasources/offbeat.yaml:ro
      - ./monitoring/grafana/dashboards.yaml:/etc/grafana/provisioning/dashboards/offbeat.yaml:ro
      - ./monitoring/grafana/offbeat.json:/etc/grafana/dashboards/offbeat.json:ro
      - grafana:/var/lib/grafana
      - token:/run/token:ro
    tmpfs: [/tmp]
    depends_on: *after-token

volumes:
  alertmanager:
  broker:
  grafana:
  kernels:
  prometheus:
  state:
  token:
