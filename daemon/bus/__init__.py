"""Connections to MQTT brokers and NATS servers, which inputs, outputs, workers and `offbeat send` share."""
