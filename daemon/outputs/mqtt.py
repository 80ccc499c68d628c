"""The MQTT output: publishes a stream's records, models and status under its output topic, at QoS 1."""

from offbeat.daemon.bus.link import Link
from offbeat.daemon.bus.mqtt_session import MqttSession
from offbeat.daemon.outputs.base import Feed
from offbeat.daemon.outputs.publisher import CHANNELS, MAX_PAYLOAD, Publisher
from offbeat.daemon.stream.setup import StreamSetup
from offbeat.daemon.tasks import first_of

_HEADROOM = 64
"""A packet needs this many bytes besides its payload and the stream's output topic."""


class MqttOutput:
    """Runs the stream's MQTT session, since output is the last to need it at a stop, and publishes while it is up."""

    queues = CHANNELS
    _link: Link

    def __init__(self, setup: StreamSetup, session: MqttSession) -> None:
        self._setup, self._session, self._out = setup, session, f"{setup.daemon.out}/{setup.config.name}"
        self.max_payload = MAX_PAYLOAD

    async def run(self, feed: Feed) -> None:
        async def while_connected(link: Link) -> None:
            self._link = link
            self.max_payload = min(MAX_PAYLOAD, link.max_packet - len(self._out.encode()) - _HEADROOM)
            await Publisher(self._setup, self, feed).run()

        await first_of(self._session.run(while_connected), feed.stopped_while_disconnected())

    async def publish(self, channel: str, payload: bytes, *, retain: bool = False) -> None:
        await self._link.send(f"{self._out}/{channel}", payload, retain=retain)

    async def announce(self, status: bytes) -> None:
        await self._session.subscriber.announce(status)


def create(setup: StreamSetup) -> list[MqttOutput]:
    return [MqttOutput(setup, setup.mqtt)] if setup.mqtt else []
