"""The MQTT input: a persistent session at QoS 1, over MQTT 5 or else 3.1.1.

It also sends the stream's status, whose way through the broker shows how long the backlog is, and which
acknowledgements the broker has seen.
"""

import asyncio
import logging
import math
import time
from contextlib import AsyncExitStack
from typing import NamedTuple
from zlib import crc32

import aiomqtt
import msgspec

from offbeat.daemon.bus import wire
from offbeat.daemon.bus.lag import BEHIND_SECONDS, Lag
from offbeat.daemon.bus.link import RECEIVE_MAXIMUM, Link, connect
from offbeat.daemon.bus.redelivery import Redelivery
from offbeat.daemon.inputs.base import Deliver, Group, InputStatus
from offbeat.daemon.inputs.inbox import MESSAGE_COST, Inbox
from offbeat.daemon.read.limits import too_large
from offbeat.daemon.read.reader import Message, Rejection
from offbeat.daemon.stream.journal import LocalJournal
from offbeat.daemon.stream.setup import StreamSetup
from offbeat.daemon.tasks import all_of

log = logging.getLogger(__name__)

_DROPS = "$SYS/broker/publish/messages/dropped"
_USUAL_WINDOW = 20
"""MQTT 3.1.1 has no way to ask for more messages in flight, or to learn the broker's limit. This is Mosquitto's."""


class _Acknowledgements(NamedTuple):
    link: Link
    packets: bytes
    receipts: int
    """How many receipts there have been, up to these messages."""


class MqttInput:
    """Reads a stream's topics, and counts a message once even if the broker sends it again."""

    def __init__(self, setup: StreamSetup, journal: LocalJournal) -> None:
        assert setup.mqtt is not None
        self._session, self._journal, self._troubles = setup.mqtt, journal, setup.troubles
        self._address, self._name, self._topics = setup.mqtt.address, setup.config.name, setup.config.options.topic
        self._own, self._status = f"{setup.daemon.out}/", f"{setup.daemon.out}/{self._name}/status"
        self._memory = journal.thread.memory
        self._redelivery, self._acknowledged, self._repeats = Redelivery(journal.receipts()), 0, 0
        self._link: Link | None = None
        self._lag = Lag(resumed=True)
        self._receiving, self._extras = True, self._address.scheme != "embedded"
        self._inbox = Inbox(self._resume, _USUAL_WINDOW)
        self._session.subscriber = self

    async def run(self, deliver: Deliver, stop: asyncio.Event) -> None:
        async def stop_receiving() -> None:
            await stop.wait()
            self._receiving = False
            self._resume()
            self._inbox.close()

        await all_of(self._inbox.run(deliver), stop_receiving())

    def acknowledge(self, group: Group) -> None:
        # On a later connection the packet ids could mean other messages. The broker sends those again instead.
        if self._link is not None and (current := [each for each in group.token if each.link is self._link]):
            self._link.acknowledge(b"".join(each.packets for each in current))
            self._acknowledged = max(self._acknowledged, *(each.receipts for each in current))
        self._journal.settle_receipts(self._redelivery.settled)

    def status(self) -> InputStatus:
        session, backlog = self._session, max(self._lag.seconds, self._inbox.waited)
        return InputStatus(
            session.subscribed, self._is_behind(), backlog, self._inbox.size, self._repeats, session.connections
        )

    async def connect(self, stack: AsyncExitStack) -> Link:
        while self._inbox.full or not self._receiving:
            await asyncio.sleep(0.1)
        stack.callback(self._forget_link)
        link = await connect(stack, self._address, self._new_link)
        self._inbox.window = RECEIVE_MAXIMUM if link.v5 else _USUAL_WINDOW
        if not link.session_present:
            self._redelivery.expected.clear()
            self._lag = Lag(resumed=False)
            if self._memory.get("topics") and self._address.scheme != "embedded":
                self._troubles.drop("session", 1, "the broker has lost our session, and whatever it held for us")
        return link

    async def subscribe(self, link: Link) -> None:
        if stale := [topic for topic in self._memory.get("topics", []) if topic not in self._topics]:
            await link.unsubscribe(stale, timeout=math.inf)
        self._memory["topics"] = list(self._topics)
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
        version = "5" if link.v5 else "3.1.1"
        log.info("%s: reading %s from %s (MQTT %s)", self._name, ", ".join(self._topics), self._address, version)

    async def announce(self, status: bytes) -> None:
        assert self._link is not None
        acknowledged = self._acknowledged
        self._lag.sent(status)
        await self._link.send(self._status, status, retain=True)
        self._redelivery.settle(acknowledged)  # A broker handles packets in order, and it has answered a later one.
        self._journal.settle_receipts(self._redelivery.settled)

    def _is_behind(self) -> bool:
        return self._lag.behind or self._inbox.full or self._inbox.waited > BEHIND_SECONDS

    def _forget_link(self) -> None:
        self._link = None

    def _new_link(self, v5: bool) -> Link:
        gone = msgspec.json.encode({"type": "status", "stream": self._name, "state": "offline"})
        will = aiomqtt.Will(self._status, gone, qos=1, retain=True)
        self._redelivery.reconnect()
        self._lag = Lag(resumed=True)
        self._link = Link(self._address, self._session.client_id, will, self._take, v5=v5)
        return self._link

    def _resume(self) -> None:
        if self._link is not None:
            self._link.resume()

    def _take(self, link: Link, publishes: list[wire.Publish]) -> None:
        if not self._receiving:
            return
        messages, receipts, size = [], [], 0
        now, behind, expected, own = time.time(), self._is_behind(), self._redelivery.expected, self._own
        for flags, packet_id, raw_topic, payload in publishes:
            topic = raw_topic.decode(errors="replace")
            if expected and packet_id and not flags & wire.DUP:
                expected.clear()
            if payload is None or flags & wire.RETAIN or topic.startswith(own) or topic == _DROPS:
                self._take_aside(topic, payload)
                behind = self._is_behind()
                continue
            if packet_id:
                receipts.append(packet_id + crc32(payload, crc32(raw_topic)).to_bytes(4))
                if expected and self._redelivery.is_repeat(receipts[-1]):
                    self._repeats += 1
                    continue
            messages.append(Message(topic, payload, now, behind))
            size += len(payload) + len(topic) + MESSAGE_COST
        packets = wire.acknowledgements([packet_id for _, packet_id, _, _ in publishes if packet_id])
        if messages or packets:
            kept = self._redelivery.add(receipts) if receipts else None
            token = _Acknowledgements(link, packets, kept.total if kept else 0)
            self._inbox.put(Group(messages, receipts=kept, token=token), size)
        if self._inbox.should_pause:
            link.pause()

    def _take_aside(self, topic: str, payload: bytes | None) -> None:
        """Handle a message that is no event. A retained one is old news, which a broker gives each new subscription."""
        if payload is None:
            self._troubles.reject(Rejection(topic, "size", too_large("message")))
        elif topic == self._status:
            self._lag.heard(payload)
        elif topic == _DROPS and payload.isdigit() and len(payload) < 20:
            total, before = int(payload), self._memory.get("broker_drops", int(payload))
            self._memory["broker_drops"] = total
            if fresh := total - before if total >= before else total:
                self._troubles.drop(
                    "broker",
                    fresh,
                    f"the broker dropped {fresh:,} messages, ours or others': raise max_queued_messages",
                )
