"""What a stream's inputs and outputs are created from."""

from dataclasses import dataclass
from typing import TYPE_CHECKING

from offbeat.daemon.bus.mqtt_session import MqttSession
from offbeat.daemon.config import StreamConfig
from offbeat.daemon.options import DaemonOptions
from offbeat.daemon.stream.report import Troubles

if TYPE_CHECKING:  # NATS is an optional extra.
    from offbeat.daemon.cluster.ownership import PartitionOwnership


@dataclass(frozen=True)
class StreamSetup:
    """One stream's options, and the connections that its inputs and outputs share."""

    config: StreamConfig
    daemon: DaemonOptions
    identity: str
    """Random text that tells this daemon, or this set of workers, from any other."""
    page: str
    """The address of the daemon's page, for links."""
    troubles: Troubles
    mqtt: MqttSession | None = None
    cluster: "PartitionOwnership | None" = None
