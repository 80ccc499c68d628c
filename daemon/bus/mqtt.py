"""The MQTT adapter: a persistent session at QoS 1, over MQTT 5 or else 3.1.1.

Output has a connection of its own. On the input's, the broker's confirmations would queue behind any backlog, and a
stream that waits for its output before it reads on would wait for ever.
"""

import asyncio
import logging
import math
import random
import time
from collections.abc import Awaitable, Callable, Sequence
from contextlib import AsyncExitStack
from typing import Any
from zlib import crc32

import aiomqtt
import msgspec
from aiomqtt.exceptions import MqttConnectError

from offbeat.daemon.bus import wire
from offbeat.daemon.bus.address import Address
from offbeat.daemon.bus.base import MESSAGE_COST, Group, Inbox
from offbeat.daemon.bus.lag import Lag
from offbeat.daemon.bus.link import RECEIVE_MAXIMUM, Link, connect
from offbeat.daemon.bus.redelivery import Redelivery
from offbeat.daemon.read.limits import too_large
from offbeat.daemon.read.reader import Message, Rejection
from offbeat.daemon.stream.report import Troubles
from offbeat.daemon.tasks import first_of
from offbeat.online.errors import SettingError
from offbeat.storage.journal import Receipts

log = logging.getLogger(__name__)

MAX_PAYLOAD = 100_000
_DROPS = "$SYS/broker/publish/messages/dropped"
_USUAL_WINDOW = 20
"""MQTT 3.1.1 has no way to ask for more, or to learn the broker's limit. This is Mosquitto's."""
_BAD_CREDENTIALS = (134, 135)


class Mqtt:
    def __init__(
        self,
        address: Address,
        *,
        client_id: str,
        name: str,
        topics: Sequence[str],
        out: str,
        troubles: Troubles,
        receipts: Receipts,
        memory: dict[str, Any],
    ) -> None:
        self._address, self._client_id, self._name, self._topics = address, client_id, name, topics
        self._own, self._out, self._status = f"{out}/", f"{out}/{name}", f"{out}/{name}/status"
        self._troubles, self.memory = troubles, memory
        self._redelivery, self._acknowledged = Redelivery(receipts), 0
        self._link: Link | None = None
        self._sender: Link | None = None
        self._lag = Lag(resumed=True)
        self._receiving, self._extras = True, address.scheme != "embedded"
        self.inbox = Inbox(on_room=self._resume)
        self.window, self.max_payload = _USUAL_WINDOW, MAX_PAYLOAD
        self.subscribed, self.connections, self.repeats = False, 0, 0

    @property
    def behind(self) -> bool:
        return self._lag.behind or self.inbox.full or self.inbox.waited > 2

    @property
    def backlog(self) -> float:
        return max(self._lag.seconds, self.inbox.waited)

    @property
    def settled(self) -> int:
        return self._redelivery.settled

    async def run(self, while_connected: Callable[[], Awaitable[None]]) -> None:
        delay = 0.1
        while self._receiving:
            started = time.monotonic()
            try:
                if not self.inbox.full:
                    return await self._serve(while_connected)
            except aiomqtt.MqttError as error:
                self._complain(error)
            delay = 0.1 if time.monotonic() - started > 15 else min(delay * 2, 10)
            await asyncio.sleep(delay * random.uniform(0.5, 1))
        return None

    def stop_receiving(self) -> None:
        self._receiving = False
        self._resume()

    def acknowledge(self, group: Group) -> None:
        # On a later connection the packet ids could mean other messages. The broker sends these again instead.
        if self._link is not None and group.connection is self._link:
            self._link.acknowledge(group.acknowledgements)
            if group.receipts:
                self._acknowledged = group.receipts.total

    async def publish(self, channel: str, payload: bytes, *, retain: bool = False) -> None:
        assert self._sender is not None
        await self._sender.send(f"{self._out}/{channel}", payload, retain=retain)

    async def announce(self, status: bytes) -> None:
        assert self._link is not None
        acknowledged = self._acknowledged
        self._lag.sent(status)
        await self._link.send(self._status, status, retain=True)
        self._redelivery.settle(acknowledged)  # A broker handles packets in order, and it has answered a later one.

    async def _serve(self, while_connected: Callable[[], Awaitable[None]]) -> None:
        async def work() -> None:
            await self._subscribe(link)
            await while_connected()

        async with AsyncExitStack() as stack:
            stack.callback(self._forget_link)
            link = await connect(stack, self._address, self._new_link)
            self._greet(link)
            sender = Link(self._address, f"{self._client_id}.out", v5=link.v5)
            self._sender = await stack.enter_async_context(sender)
            await first_of(link.lost(), sender.lost(), work())

    def _forget_link(self) -> None:
        self._link, self._sender, self.subscribed = None, None, False

    def _new_link(self, v5: bool) -> Link:
        gone = msgspec.json.encode({"type": "status", "stream": self._name, "state": "offline"})
        will = aiomqtt.Will(self._status, gone, qos=1, retain=True)
        self._redelivery.reconnect()
        self._lag = Lag(resumed=True)
        self._link = Link(self._address, self._client_id, will, self._take, v5=v5)
        return self._link

    def _greet(self, link: Link) -> None:
        self.connections += 1
        self.window = RECEIVE_MAXIMUM if link.v5 else _USUAL_WINDOW
        self.max_payload = min(MAX_PAYLOAD, link.max_packet - len(self._out.encode()) - 64)
        if not link.session_present:
            self._redelivery.expected.clear()
            self._lag = Lag(resumed=False)
            if self.memory.get("topics") and self._address.scheme != "embedded":
                self._troubles.drop("session", 1, "the broker has lost our session, and whatever it held for us")

    async def _subscribe(self, link: Link) -> None:
        if stale := [topic for topic in self.memory.get("topics", []) if topic not in self._topics]:
            await link.unsubscribe(stale, timeout=math.inf)
        self.memory["topics"] = list(self._topics)
        for topic in self._topics:
            granted = await link.listen(topic)
            if granted.is_failure:
                raise aiomqtt.MqttError(f"the subscription to {topic} was refused: {granted}")
            if granted.value == 0:
                log.warning("%s: the broker grants only QoS 0 on %s, so events can be lost", self._name, topic)
        if self._extras:
            self._extras = False  # Some brokers hang up on a subscription that they forbid. Then we do without.
            await link.listen(self._status, retained=True)
            await link.listen(_DROPS, qos=0, retained=True)
            self._extras = True
        self.subscribed = True
        version = "5" if link.v5 else "3.1.1"
        log.info("%s: reading %s from %s (MQTT %s)", self._name, ", ".join(self._topics), self._address, version)

    def _complain(self, error: aiomqtt.MqttError) -> None:
        refused = isinstance(error, MqttConnectError) and error.rc in _BAD_CREDENTIALS
        if not self.connections and (refused or "CERTIFICATE" in str(error)):
            advice = "check the user name and password" if refused else "check --ca-file, --cert-file and the host name"
            raise SettingError(f"cannot connect to {self._address}: {error}; {advice}") from error
        advice = "" if self.connections else " (with no broker at hand, use --broker embedded)"
        self._troubles.warn("broker", f"no connection to {self._address}: {error}; trying again{advice}")

    def _resume(self) -> None:
        if self._link is not None:
            self._link.resume()

    def _take(self, link: Link, publishes: list[wire.Publish]) -> None:
        if not self._receiving:
            return
        messages, receipts, size = [], [], 0
        now, behind, expected, own = time.time(), self.behind, self._redelivery.expected, self._own
        for flags, packet_id, raw_topic, payload in publishes:
            topic = raw_topic.decode(errors="replace")
            if expected and packet_id and not flags & wire.DUP:
                expected.clear()
            if payload is None or flags & wire.RETAIN or topic.startswith(own) or topic == _DROPS:
                self._take_aside(topic, payload)
                behind = self.behind
                continue
            if packet_id:
                receipts.append(packet_id + crc32(payload, crc32(raw_topic)).to_bytes(4))
                if expected and self._redelivery.is_repeat(receipts[-1]):
                    self.repeats += 1
                    continue
            messages.append(Message(topic, payload, now, behind))
            size += len(payload) + len(topic) + MESSAGE_COST
        acknowledgements = wire.acknowledgements([packet_id for _, packet_id, _, _ in publishes if packet_id])
        if messages or acknowledgements:
            kept = self._redelivery.add(receipts) if receipts else None
            self.inbox.put(Group(messages, size, kept, acknowledgements, link))
        if self.inbox.full or self.inbox.gathering:
            link.pause()

    def _take_aside(self, topic: str, payload: bytes | None) -> None:
        """Whatever is not an event. A retained message is the old news that a broker gives to each new subscription."""
        if payload is None:
            self._troubles.reject(Rejection(topic, "size", too_large("message")))
        elif topic == self._status:
            self._lag.heard(payload)
        elif topic == _DROPS and payload.isdigit() and len(payload) < 20:
            total, before = int(payload), self.memory.get("broker_drops", int(payload))
            self.memory["broker_drops"] = total
            if fresh := total - before if total >= before else total:
                self._troubles.drop(
                    "broker",
                    fresh,
                    f"the broker dropped {fresh:,} messages, ours or others': raise max_queued_messages",
                )
