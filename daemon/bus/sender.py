"""Publishes from code that blocks, such as a reader of standard input."""

import asyncio
import logging
import secrets
from collections.abc import Callable, Iterator
from contextlib import AsyncExitStack, contextmanager, suppress
from threading import Thread
from typing import Any

import aiomqtt

from offbeat.daemon.bus.address import Address
from offbeat.daemon.bus.errors import Undelivered
from offbeat.daemon.bus.link import Link, connect
from offbeat.daemon.tasks import first_of
from offbeat.online.errors import SettingError

log = logging.getLogger(__name__)

_MOST_REFUSALS = 5
"""A broker that hangs up on one message this often will never take it."""


class _MqttSender:
    def __init__(self, address: Address, topic: str) -> None:
        self._address, self._topic = address, topic
        self._stack = AsyncExitStack()
        self._link: Link | None = None

    async def open(self) -> Link:
        name = f"offbeat-send-{secrets.token_hex(5)}"
        self._link = await connect(self._stack, self._address, lambda v5: Link(self._address, name, v5=v5))
        return self._link

    async def close(self) -> None:
        self._link = None
        with suppress(aiomqtt.MqttError):
            await self._stack.aclose()

    async def send(self, payload: bytes) -> None:
        """Return once the broker has the payload, however long the broker is away."""
        delay, refusals = 0.1, 0
        while True:
            try:
                link = self._link or await self.open()
                refusals += 1
                return await first_of(link.lost(), link.send(self._topic, payload, retain=False))
            except aiomqtt.MqttError as error:
                if refusals == _MOST_REFUSALS:
                    raise Undelivered(
                        f"the broker hangs up at each message of {len(payload):,} bytes: try a smaller --batch"
                    ) from error
                if delay == 0.1:
                    log.warning("lost %s (%s); trying again until it is back", self._address, error)
            await self.close()
            await asyncio.sleep(delay := min(2 * delay, 10))


def _sender_for(address: Address, topic: str) -> Any:
    if not address.is_nats:
        return _MqttSender(address, topic)
    from offbeat.daemon.bus.nats_clients import NatsSender

    return NatsSender(address, topic)


@contextmanager
def sender(address: Address, topic: str) -> Iterator[Callable[[bytes], None]]:
    """Gives a function that publishes at QoS 1. A thread keeps the connection alive between calls."""
    loop, inner = asyncio.new_event_loop(), _sender_for(address, topic)
    Thread(target=loop.run_forever, daemon=True).start()
    try:
        asyncio.run_coroutine_threadsafe(inner.open(), loop).result()
        yield lambda payload: asyncio.run_coroutine_threadsafe(inner.send(payload), loop).result()
    except aiomqtt.MqttError as error:
        raise SettingError(f"cannot connect to {address}: {error}") from error
    except Undelivered as error:
        raise SettingError(str(error)) from error
    finally:
        asyncio.run_coroutine_threadsafe(inner.close(), loop).result()
        loop.call_soon_threadsafe(loop.stop)
