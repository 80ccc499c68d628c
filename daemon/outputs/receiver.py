"""Delivers incidents over HTTP: in order, at least once, and for as long as it takes."""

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
from offbeat.daemon.outputs.base import Feed
from offbeat.daemon.stream.report import Delivery
from offbeat.daemon.stream.setup import StreamSetup
from offbeat.daemon.tasks import first_of
from offbeat.online.errors import SettingError
from offbeat.online.records import Drift, Incident
from offbeat.storage.archive import Archive

log = logging.getLogger(__name__)

Notice: TypeAlias = Incident | Drift

TIMEOUT = 10.0
FIRST_PAUSE, LONGEST_PAUSE = 0.5, 30.0
REMIND_EVERY = 60.0
_HOPELESS = (400, 413, 422)
"""These statuses refuse the one record, which would otherwise hold up all that follow. Any other failure may pass."""

_decode = msgspec.json.Decoder(Notice)


class Origin(NamedTuple):
    """Says which stream of which daemon an incident comes from."""

    daemon: str
    """This is the identity of the state folder, or of the set of workers."""
    stream: str
    page: str

    def link(self, notice: Notice) -> str:
        return f"{self.page}/#/{self.stream}/incidents/{notice.id}"


@dataclass(frozen=True)
class Endpoint:
    """A receiver's URL and headers. A webhook's path is often its secret, so messages name no more than the host."""

    url: URL = field(repr=False)
    headers: dict[str, str] = field(repr=False)

    @classmethod
    def of(cls, text: str, token: str | None, option: str) -> "Endpoint":
        """Check a URL. With a user in it the token is that user's password, and otherwise a bearer token."""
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
    """An output that posts each incident over HTTP. It has a queue of its own, and so waits for no other output."""

    def __init__(self, name: str, endpoint: Endpoint, setup: StreamSetup) -> None:
        self.name, self.queues, self.endpoint, self._troubles = name, [name], endpoint, setup.troubles
        self.origin = Origin(setup.identity, setup.config.name, setup.page)

    @abstractmethod
    def request(self, notice: Notice) -> tuple[URL, object]:
        """Return the URL to post to, and the body."""

    def reminders(self, archive: Archive) -> list[Notice]:
        """Return what the receiver must be told again every REMIND_EVERY seconds, or it would forget."""
        return []

    async def run(self, feed: Feed) -> None:
        """A stop does not wait for the receiver, because its queue is stored."""
        await first_of(self._deliver(feed), feed.drained.wait())

    async def _deliver(self, feed: Feed) -> None:
        async with aiohttp.ClientSession(timeout=aiohttp.ClientTimeout(TIMEOUT)) as http:
            async for records in feed.records(self.name, 1, idle_every=REMIND_EVERY):
                # What happens to an incident during its reminder is queued, and so is told after it.
                for notice in _decode.decode_lines(records) if records else self.reminders(feed.archive):
                    await self._insist(http, notice, feed.deliveries[self.name])

    async def _insist(self, http: aiohttp.ClientSession, notice: Notice, delivery: Delivery) -> None:
        pause, who = FIRST_PAUSE, f"the {self.name} at {self.endpoint.url.host}"
        while True:
            status, problem = await self._post(http, notice)
            if problem is None:
                delivery.delivered, delivery.problem = delivery.delivered + 1, None
                return
            delivery.failures, delivery.problem = delivery.failures + 1, problem
            if status in _HOPELESS:
                self._troubles.drop("receiver", 1, f"{who} {problem} to {notice.id}, which is given up")
                return
            self._troubles.warn(self.name, f"{who} {problem}; incidents wait, and it is tried again")
            await asyncio.sleep(pause)
            pause = min(2 * pause, LONGEST_PAUSE)

    async def _post(self, http: aiohttp.ClientSession, notice: Notice) -> tuple[int, str | None]:
        """Return the HTTP status, and what went wrong. A redirect is not followed, as it would leak the incident."""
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
    """Describe an error without its own text, which may quote the URL."""
    if isinstance(error, aiohttp.ClientSSLError):
        return f"TLS: {getattr(error.__cause__, 'verify_message', 'no agreement')}"
    if isinstance(error, OSError) and error.errno:
        return os.strerror(error.errno) if error.errno > 0 else str(error.strerror)
    return type(error).__name__
