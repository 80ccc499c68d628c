"""Delivering an outbox queue over HTTP: in order, at least once, and for as long as it takes."""

import asyncio
import base64
import logging
import os
from abc import ABC, abstractmethod
from contextlib import suppress
from dataclasses import dataclass, field
from typing import NamedTuple, TypeAlias

import aiohttp
import msgspec
from yarl import URL

from offbeat.daemon.bus.address import is_loopback
from offbeat.daemon.stream.report import Delivery, Troubles
from offbeat.daemon.stream.worker import Worker
from offbeat.online.errors import SettingError
from offbeat.online.records import Drift, Incident
from offbeat.storage.archive import Archive

log = logging.getLogger(__name__)

Notice: TypeAlias = Incident | Drift

TIMEOUT = 10.0
FIRST_PAUSE, LONGEST_PAUSE = 0.5, 30.0
REMIND_EVERY = 60.0
_HOPELESS = (400, 413, 422)
"""These refuse the one record, which would otherwise hold up all that follow. Any other failure may pass."""

_decode = msgspec.json.Decoder(Notice)


class Origin(NamedTuple):
    daemon: str
    """The state folder's identity."""
    stream: str
    page: str

    def link(self, notice: Notice) -> str:
        return f"{self.page}/#/{self.stream}/incidents/{notice.id}"


@dataclass(frozen=True)
class Endpoint:
    """A webhook's path is often its secret, so messages name no more than the host."""

    url: URL = field(repr=False)
    headers: dict[str, str] = field(repr=False)

    @classmethod
    def of(cls, text: str, token: str | None, option: str) -> "Endpoint":
        """With a user in the URL the token is that user's password, and otherwise a bearer token."""
        url = URL()
        with suppress(ValueError):
            url = URL(text.strip())
        if url.scheme not in ("http", "https") or not url.host:
            raise SettingError(f"{option} must be an address that starts with http:// or https://")
        if url.password is not None:
            raise SettingError(f"{option} must not hold the password: use {option}-token-file")
        headers = {"Content-Type": "application/json", "User-Agent": "offbeat"}
        if token and not token.isprintable():
            raise SettingError(f"{option}-token-file must hold one line")
        if token:
            login = base64.b64encode(f"{url.user}:{token}".encode()).decode()
            headers["Authorization"] = f"Basic {login}" if url.user else f"Bearer {token}"
            if url.scheme == "http" and not is_loopback(url.host):
                log.warning("the token goes to %s unencrypted; https:// would protect it", url.host)
        return cls(url.with_user(None), headers)


class Receiver(ABC):
    def __init__(self, name: str, endpoint: Endpoint, origin: Origin) -> None:
        self.name, self.endpoint, self.origin = name, endpoint, origin
        self.delivery = Delivery()

    @abstractmethod
    def request(self, notice: Notice) -> tuple[URL, object]:
        """Where to post, and what."""

    def reminders(self, archive: Archive) -> list[Notice]:
        """What it must be told again every REMIND_EVERY seconds, or it would forget."""
        return []

    async def run(self, worker: Worker, troubles: Troubles) -> None:
        queue, waiting = worker.durable.outbox[self.name], worker.waiting[self.name]
        loop, reminder = asyncio.get_running_loop(), 0.0
        async with aiohttp.ClientSession(timeout=aiohttp.ClientTimeout(TIMEOUT)) as http:
            while True:
                if queue.size:
                    number, records = queue.peek(1)
                    for notice in _decode.decode_lines(records):
                        await self._insist(http, notice, troubles)
                    queue.delivered(number)
                elif loop.time() >= reminder:
                    # What happens to an incident meanwhile is queued, and so is told after this.
                    reminder = loop.time() + REMIND_EVERY
                    for notice in self.reminders(worker.durable.archive):
                        await self._insist(http, notice, troubles)
                else:
                    waiting.clear()
                    with suppress(TimeoutError):
                        async with asyncio.timeout_at(reminder):
                            await waiting.wait()

    async def _insist(self, http: aiohttp.ClientSession, notice: Notice, troubles: Troubles) -> None:
        delivery, pause, who = self.delivery, FIRST_PAUSE, f"the {self.name} at {self.endpoint.url.host}"
        while True:
            status, problem = await self._post(http, notice)
            if problem is None:
                delivery.delivered, delivery.problem = delivery.delivered + 1, None
                return
            delivery.failures, delivery.problem = delivery.failures + 1, problem
            if status in _HOPELESS:
                troubles.drop("receiver", 1, f"{who} {problem} to {notice.id}, which is given up")
                return
            troubles.warn(self.name, f"{who} {problem}; incidents wait, and it is tried again")
            await asyncio.sleep(pause)
            pause = min(2 * pause, LONGEST_PAUSE)

    async def _post(self, http: aiohttp.ClientSession, notice: Notice) -> tuple[int, str | None]:
        """The HTTP status, and what went wrong. A redirect is not followed: it would take the incident elsewhere."""
        url, body = self.request(notice)
        try:
            data, headers = msgspec.json.encode(body), self.endpoint.headers
            async with http.post(url, data=data, headers=headers, allow_redirects=False) as response:
                status = response.status
        except TimeoutError:
            return 0, f"did not answer in {TIMEOUT:.0f} s"
        except (aiohttp.ClientError, OSError, ValueError) as error:
            return 0, f"cannot be reached ({_reason(error)})"
        return status, None if 200 <= status < 300 else f"answered {status}"


def _reason(error: Exception) -> str:
    """Not the error's own text, which may quote the URL."""
    if isinstance(error, aiohttp.ClientSSLError):
        return f"TLS: {getattr(error.__cause__, 'verify_message', 'no agreement')}"
    if isinstance(error, OSError) and error.errno:
        return os.strerror(error.errno) if error.errno > 0 else str(error.strerror)
    return type(error).__name__
