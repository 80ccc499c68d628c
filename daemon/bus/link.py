"""One connection to an MQTT broker. This is the only module that reaches into aiomqtt's and paho's private parts."""

import asyncio
import logging
import math
import socket
from collections.abc import Callable
from contextlib import AsyncExitStack, suppress
from typing import Any, Self

import aiomqtt
from aiomqtt.exceptions import MqttConnectError
from paho.mqtt.client import PUBACK
from paho.mqtt.enums import MQTTErrorCode
from paho.mqtt.packettypes import PacketTypes
from paho.mqtt.properties import Properties
from paho.mqtt.reasoncodes import ReasonCode
from paho.mqtt.subscribeoptions import SubscribeOptions

from offbeat.daemon.bus.address import Address
from offbeat.daemon.bus.errors import Undelivered
from offbeat.daemon.bus.wire import Publish, Splitter
from offbeat.daemon.read.limits import MAX_BYTES

RECEIVE_MAXIMUM = 2000
SESSION_EXPIRY = 7 * 86400

_READ = 1 << 18
_WRONG_VERSION = 132
_QUIET = logging.Logger("aiomqtt", logging.CRITICAL + 1)


class Link(aiomqtt.Client):
    """An MQTT client that hands over received messages in bulk, and acknowledges them only when told to."""

    def __init__(
        self,
        address: Address,
        client_id: str,
        will: aiomqtt.Will | None = None,
        on_publishes: Callable[["Link", list[Publish]], None] = lambda _link, _publishes: None,
        *,
        v5: bool,
    ) -> None:
        """With a will, the session is persistent. Without, the broker keeps nothing of this client."""
        properties = Properties(PacketTypes.CONNECT)  # type: ignore[no-untyped-call]
        properties.SessionExpiryInterval, properties.ReceiveMaximum = SESSION_EXPIRY, RECEIVE_MAXIMUM
        session: Any = {"clean_start": False, "properties": properties} if v5 else {"clean_session": False}
        super().__init__(
            address.host,
            address.port,
            username=address.username,
            password=address.password,
            tls_context=address.tls,
            identifier=client_id,
            protocol=aiomqtt.ProtocolVersion.V5 if v5 else aiomqtt.ProtocolVersion.V311,
            will=will,
            keepalive=30,
            max_inflight_messages=10,
            socket_options=[(socket.IPPROTO_TCP, socket.TCP_NODELAY, 1)],
            logger=_QUIET,
            **(session if will else {}),
        )
        self.v5, self._on_publishes = v5, on_publishes
        self.session_present, self.max_packet = False, 1 << 28
        self._splitter = Splitter(has_properties=v5, max_payload=MAX_BYTES)
        self._confirmations: dict[int, asyncio.Future[ReasonCode]] = {}
        self._ended: Exception | None = None
        self._paused, self._by_record = False, address.tls is not None
        paho: Any = self._client
        self._receive, self._let_paho_read = paho._sock_recv, paho.loop_read
        paho._sock_recv, paho.loop_read = self._leftovers, self._read

    async def lost(self) -> None:
        """Wait until the connection ends, and then raise MqttError."""
        await asyncio.wait([self._disconnected])
        raise aiomqtt.MqttError(str(self._ended or self._disconnected.exception() or "the broker disconnected"))

    async def __aenter__(self) -> Self:
        try:
            return await super().__aenter__()
        except BaseException:
            self._abandon()  # aiomqtt leaves the socket open when a broker never answers.
            raise

    async def __aexit__(self, kind: type[BaseException] | None, error: BaseException | None, trace: Any) -> None:
        """After an error there is no goodbye, so that the broker publishes the will."""
        try:
            if kind is None:
                await super().__aexit__(kind, error, trace)
        finally:
            self._abandon()

    def _abandon(self) -> None:
        self._client._sock_close()
        if self._disconnected.done() and not self._disconnected.cancelled():
            self._disconnected.exception()  # Or asyncio would log it as overlooked.

    def pause(self) -> None:
        if (connected := self._client.socket()) is not None:
            self._paused = True
            self._loop.remove_reader(connected.fileno())

    def resume(self) -> None:
        """Read again. What has come meanwhile is handed over before this returns."""
        if self._paused and (connected := self._client.socket()) is not None:
            self._paused = False
            self._loop.add_reader(connected.fileno(), self._read)
            self._read()

    def acknowledge(self, packets: bytes) -> None:
        if packets and self._client.socket() is not None:
            self._client._packet_queue(PUBACK, packets, 0, 0)

    async def listen(self, topic: str, *, qos: int = 1, retained: bool = False) -> ReasonCode:
        """Subscribe to a topic. Unless `retained`, the broker is asked to send nothing from before the subscription."""
        options: Any = {"qos": qos}
        if self.v5 and not retained:
            options = {"options": SubscribeOptions(qos, retainHandling=2)}
        (granted,) = await self.subscribe(topic, timeout=math.inf, **options)
        assert isinstance(granted, ReasonCode)
        return granted

    async def send(self, topic: str, payload: bytes, *, retain: bool) -> None:
        """Publish at QoS 1, and raise Undelivered at a refusal. If the connection ends, wait to be cancelled."""
        confirmation = self._loop.create_future()
        self._confirmations[self._client.publish(topic, payload, 1, retain).mid] = confirmation
        if (reason := await confirmation).is_failure:
            raise Undelivered(f"the broker refuses {topic}: {reason}")

    def _on_publish(self, _client: Any, _data: Any, mid: int, reason: ReasonCode, _properties: Any) -> None:
        confirmation = self._confirmations.pop(mid, None)
        if confirmation and not confirmation.done():
            confirmation.set_result(reason)

    def _on_connect(self, client: Any, data: Any, flags: Any, reason: ReasonCode, properties: Any = None) -> None:
        self.session_present = flags.session_present
        self.max_packet = getattr(properties, "MaximumPacketSize", self.max_packet)
        super()._on_connect(client, data, flags, reason, properties)

    def _on_socket_register_write(self, client: Any, data: Any, sock: Any) -> None:
        def watch() -> None:  # aiomqtt's own would watch a socket that has been closed in the meantime.
            if client.socket() is sock:
                client.loop_write()
                if client.socket() is sock and client.want_write():
                    self._loop.add_writer(sock.fileno(), client.loop_write)

        self._loop.call_soon_threadsafe(watch)

    def _read(self) -> MQTTErrorCode:
        with suppress(BlockingIOError):
            self._pull()
        while (self._splitter.others or self._ended) and self._client.socket() is not None:
            self._let_paho_read()
        if self._ended and not self._connected.done():  # aiomqtt would wait for its timeout.
            self._connected.set_exception(Dismissed(str(self._ended)))
        return MQTTErrorCode.MQTT_ERR_SUCCESS

    def _pull(self) -> None:
        try:
            if not (data := self._available()):
                raise ConnectionError("the broker closed the connection")
            publishes = self._splitter.feed(data)
        except BlockingIOError:
            raise
        except (OSError, ValueError) as error:
            self._ended = error
        else:
            if publishes:
                self._on_publishes(self, publishes)

    def _available(self) -> bytes:
        pieces = [self._receive(_READ)]
        with suppress(BlockingIOError):  # TLS gives one record at a time, which is often one message.
            while self._by_record and pieces[-1] and len(pieces) < _READ >> 12:
                pieces.append(self._receive(_READ))
        return b"".join(pieces)

    def _leftovers(self, size: int) -> bytes:
        data = bytes(self._splitter.others[:size])
        del self._splitter.others[:size]
        if not data and not self._ended:
            raise BlockingIOError
        return data


class Dismissed(aiomqtt.MqttError):
    """The broker hung up without an answer, as some do at a version of MQTT that they do not speak."""


async def connect(stack: AsyncExitStack, address: Address, make: Callable[[bool], Link]) -> Link:
    """Connects the link that `make(v5)` gives, until `stack` closes. Falls back to MQTT 3.1.1 if the address allows."""
    try:
        return await stack.enter_async_context(make(address.version != "3.1.1"))
    except (Dismissed, MqttConnectError) as error:
        if address.version != "auto" or getattr(error, "rc", _WRONG_VERSION) != _WRONG_VERSION:
            raise
    return await stack.enter_async_context(make(False))
