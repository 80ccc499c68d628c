# docker compose -f deploy/compose.yaml up --build
name: offbeat

services:
  mosquitto:
    image: eclipse-mosquitto:2
    user: "1883:1883"
    ports: ["127.0.0.1:1883:1883"]
    volumes:
      - ./mosquitto.conf:/mosquitto/config/mosquitto.conf:ro
      - broker:/mosquitto/data
    read_only: true
    cap_drop: [ALL]
    security_opt: ["no-new-privileges:true"]
    restart: unless-stopped

  offbeat:
    build:
      context: ..
      dockerfile: deploy/Dockerfile
    image: offbeat
    command: [run, --broker, "mqtt://mosquitto:1883", --state, /var/lib/offbeat, --http, "0.0.0.0:9470"]
    environment:
      # If it is not set, offbeat makes one: docker compose exec offbeat cat /var/lib/offbeat/http-token
      OFFBEAT_HTTP_TOKEN: ${OFFBEAT_HTTP_TOKEN:-}
    ports: ["127.0.0.1:9470:9470"]
    volumes:
      - state:/var/lib/offbeat
      - kernels:/var/cache/offbeat
    depends_on: [mosquitto]
    read_only: true
    cap_drop: [ALL]
    security_opt: ["no-new-privileges:true"]
    init: true
    stop_grace_period: 30s
    restart: unless-stopped

volumes:
  broker:
  kernels:
  state:
