"""One stream's persistent session at an MQTT broker, which its input and its output share.

Output has a connection of its own. On the input's, the broker's confirmations would queue behind any backlog, and a
stream that waits for its output before it reads on would wait for ever. Only the status goes over the input's
connection, because that one holds the last will. The two connections are made and given up together.
"""

import asyncio
import random
import time
from collections.abc import Awaitable, Callable
from contextlib import AsyncExitStack
from typing import Protocol

import aiomqtt
from aiomqtt.exceptions import MqttConnectError

from offbeat.daemon.bus.address import Address
from offbeat.daemon.bus.link import Link
from offbeat.daemon.tasks import first_of
from offbeat.online.errors import SettingError

_BAD_CREDENTIALS = (134, 135)
_FIRST_PAUSE, _LONGEST_PAUSE = 0.1, 10.0
_STABLE = 15.0
"""After a connection that lasted this many seconds, the pauses between attempts start short again."""


class Subscriber(Protocol):
    """The owner of the session's input connection."""

    async def connect(self, stack: AsyncExitStack) -> Link:
        """Make the connection, which lasts until `stack` closes."""

    async def subscribe(self, link: Link) -> None:
        """Subscribe to the stream's topics."""

    async def announce(self, status: bytes) -> None:
        """Publish the stream's status. Raises Undelivered."""


class MqttSession:
    """Keeps both connections up. The input attaches itself as `subscriber`, and the output calls `run`."""

    subscriber: Subscriber

    def __init__(self, address: Address, client_id: str, warn: Callable[[str], None]) -> None:
        self.address, self.client_id, self._warn = address, client_id, warn
        self.subscribed, self.connections = False, 0

    async def run(self, while_connected: Callable[[Link], Awaitable[None]]) -> None:
        """Call `while_connected` with each new output connection. Once it returns, disconnect and return."""
        pause = _FIRST_PAUSE
        while True:
            started = time.monotonic()
            try:
                return await self._serve(while_connected)
            except aiomqtt.MqttError as error:
                self._complain(error)
            finally:
                self.subscribed = False
            pause = _FIRST_PAUSE if time.monotonic() - started > _STABLE else min(pause * 2, _LONGEST_PAUSE)
            await asyncio.sleep(pause * random.uniform(0.5, 1))

    async def _serve(self, while_connected: Callable[[Link], Awaitable[None]]) -> None:
        async def work() -> None:
            await self.subscriber.subscribe(incoming)
            self.subscribed = True
            await while_connected(outgoing)

        async with AsyncExitStack() as stack:
            incoming = await self.subscriber.connect(stack)
            self.connections += 1
            outgoing = await stack.enter_async_context(Link(self.address, f"{self.client_id}.out", v5=incoming.v5))
            await first_of(incoming.lost(), outgoing.lost(), work())

    def _complain(self, error: aiomqtt.MqttError) -> None:
        refused = isinstance(error, MqttConnectError) and error.rc in _BAD_CREDENTIALS
        if not self.connections and (refused or "CERTIFICATE" in str(error)):
            advice = "check the user name and password" if refused else "check --ca-file, --cert-file and the host name"
            raise SettingError(f"cannot connect to {self.address}: {error}; {advice}") from error
        advice = "" if self.connections else " (with no broker at hand, use --broker embedded)"
        self._warn(f"no connection to {self.address}: {error}; trying again{advice}")
