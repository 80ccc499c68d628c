"""What a user can set on the daemon. Each field is also a command-line option and a configuration key."""

from typing import Annotated, Literal

from msgspec import Meta, Struct

from offbeat.online.settings import SECONDS


class BrokerOptions(Struct, frozen=True, kw_only=True):
    """The options that say where the broker is and how to log in."""

    broker: Annotated[
        str, Meta(description="mqtt://HOST[:PORT], nats://HOST[:PORT], or embedded. With TLS: mqtts:// and tls://.")
    ] = "mqtt://localhost:1883"
    mqtt_version: Annotated[Literal["auto", "5", "3.1.1"], Meta(description="auto tries 5, then 3.1.1.")] = "auto"
    username: Annotated[str | None, Meta(description="The user name at the broker.")] = None
    password_file: Annotated[
        str | None, Meta(description="A file that holds the password. Default: the variable OFFBEAT_PASSWORD.")
    ] = None
    ca_file: Annotated[str | None, Meta(description="Trust these authorities (PEM) instead of the system's.")] = None
    cert_file: Annotated[str | None, Meta(description="A client certificate (PEM).")] = None
    key_file: Annotated[str | None, Meta(description="The client certificate's key, if it is in another file.")] = None


class DaemonOptions(Struct, frozen=True, kw_only=True):
    """The options that hold for the whole daemon."""

    state: Annotated[str | None, Meta(description="The folder where offbeat keeps what it learns. Required.")] = None
    http: Annotated[str, Meta(description="HOST:PORT for the page, metrics and control.")] = "127.0.0.1:9470"
    http_token_file: Annotated[
        str | None,
        Meta(description="A file that holds the token for HTTP. Default: the variable OFFBEAT_HTTP_TOKEN."),
    ] = None
    page_url: Annotated[
        str | None, Meta(description="The page's address as people reach it, for links. Default: from --http.")
    ] = None
    out: Annotated[str, Meta(description="Each stream publishes under this topic and its name.")] = "offbeat/out"
    worker: Annotated[
        str | None, Meta(description="On NATS: I/N makes this worker I of N, counting from 0. Default: the only one.")
    ] = None
    secret_file: Annotated[
        str | None,
        Meta(description="On NATS: a file with the secret that signs commands. Default: the variable OFFBEAT_SECRET."),
    ] = None
    replicas: Annotated[
        int, Meta(ge=0, le=5, description="On NATS: copies of each new JetStream stream. 0 is 3 in a cluster, else 1.")
    ] = 0
    retain: Annotated[
        float, Meta(ge=0.01, le=1e6, description="On NATS: the gigabytes of input that a new JetStream stream keeps.")
    ] = 10


class StreamOptions(Struct, frozen=True, kw_only=True):
    """The options that say what one stream subscribes to, and what it sends where."""

    topic: Annotated[tuple[str, ...], Meta(min_length=1, description="A topic filter to read. May be repeated.")] = (
        "offbeat/in/#",
    )
    scores: Annotated[
        Literal["none", "sessions", "events"], Meta(description="The scores to publish. events includes sessions.")
    ] = "sessions"
    out_format: Annotated[
        Literal["json", "msgpack"], Meta(description="Publish scores, alerts and incidents as JSON Lines or msgpack.")
    ] = "json"
    snapshot_every: Annotated[
        float, Meta(ge=1, extra=SECONDS, description="How often to publish the model, if it has changed.")
    ] = 60
    checkpoint_every: Annotated[
        float, Meta(ge=1, extra=SECONDS, description="The longest time between checkpoints. Load brings them sooner.")
    ] = 600
    alertmanager: Annotated[
        tuple[str, ...], Meta(description="The URL of an Alertmanager to tell of incidents. May be repeated.")
    ] = ()
    alertmanager_token_file: Annotated[
        str | None, Meta(description="A file that holds its token. Default: the variable OFFBEAT_ALERTMANAGER_TOKEN.")
    ] = None
    webhook: Annotated[str | None, Meta(description="A URL to post incidents to, as JSON.")] = None
    webhook_file: Annotated[
        str | None, Meta(description="A file that holds that URL, if secret. Default: the variable OFFBEAT_WEBHOOK.")
    ] = None
    webhook_token_file: Annotated[
        str | None, Meta(description="A file that holds its token. Default: the variable OFFBEAT_WEBHOOK_TOKEN.")
    ] = None
