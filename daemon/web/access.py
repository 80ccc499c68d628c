"""Who may do what over HTTP.

- Anyone who can connect may ask the health probes.
- Reading needs the token, if there is one, and beyond loopback there always is. With none, the request must name a
  loopback host, so that a web page cannot read through a DNS name that it has pointed at 127.0.0.1.
- Anything but GET and HEAD needs the control secret, which only the state folder's owner can read, as a bearer token.
  A browser never adds one by itself, so another site cannot borrow the operator's authority.
- The page gets that secret for a ticket, which comes to it in a link that only the secret's holder can have made.
  A link ends up in histories and chats, so its ticket works once, and not for long.
"""

import base64
import hmac
import secrets
import time
from contextlib import suppress
from dataclasses import dataclass, field
from urllib.parse import urlsplit

from aiohttp import web
from aiohttp.typedefs import Handler, Middleware

from offbeat.daemon.bus.address import is_loopback

PROBES = ("/healthz", "/readyz")
UNLOCK = "/api/unlock"
TICKET_SECONDS = 600


@dataclass(frozen=True)
class Access:
    """Holds the daemon's secrets, and checks each request against them."""

    token: str | None = field(repr=False)
    control_secret: str = field(repr=False)
    _tickets: dict[str, float] = field(default_factory=dict, repr=False)
    """This maps each unused ticket to the time at which it expires."""

    def ticket(self) -> str:
        ticket = secrets.token_urlsafe(16)
        self._tickets[ticket] = time.time() + TICKET_SECONDS
        return ticket

    def middleware(self) -> Middleware:
        @web.middleware
        async def guard(request: web.Request, handler: Handler) -> web.StreamResponse:
            self._check(request)
            return await handler(request)

        return guard

    def _check(self, request: web.Request) -> None:
        scheme, _, given = request.headers.get("Authorization", "").partition(" ")
        if scheme.lower() == "bearer" and _same(given, self.control_secret):
            return
        if request.path == UNLOCK and scheme.lower() == "bearer" and self._tickets.pop(given, 0) > time.time():
            return
        if request.method not in ("GET", "HEAD"):
            raise web.HTTPForbidden(text="this needs the control secret, which is in the state folder\n")
        if request.path in PROBES:
            return
        if _is_another_sites_doing(request):
            raise web.HTTPForbidden(text="another site may only link to the page\n")
        if self.token is None:
            if not _names_loopback(request.headers.get("Host", "")):
                raise web.HTTPForbidden(text="without a token, offbeat answers only as localhost\n")
        elif not _same(_password(given) if scheme.lower() == "basic" else given, self.token):
            challenge = {"WWW-Authenticate": 'Basic realm="offbeat"'}
            raise web.HTTPUnauthorized(text="give the token as a bearer token or as the password\n", headers=challenge)


def _is_another_sites_doing(request: web.Request) -> bool:
    """Recognise a request from another site. It could not read the answer, but it could keep the daemon busy."""
    is_foreign = request.headers.get("Sec-Fetch-Site") in ("cross-site", "same-site")
    return is_foreign and request.headers.get("Sec-Fetch-Dest") != "document"


def _same(given: str, wanted: str) -> bool:
    return hmac.compare_digest(given.encode(errors="replace"), wanted.encode(errors="replace"))


def _password(credentials: str) -> str:
    with suppress(ValueError):
        return base64.b64decode(credentials).decode().partition(":")[2]
    return ""


def _names_loopback(host: str) -> bool:
    with suppress(ValueError):
        return is_loopback(urlsplit(f"//{host}").hostname or "")
    return False
