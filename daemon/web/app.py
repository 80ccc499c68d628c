"""The HTTP server."""

import logging
import os
import re
import secrets
from collections.abc import AsyncIterator
from contextlib import asynccontextmanager, suppress
from urllib.parse import urlsplit

import msgspec
from aiohttp import web
from prometheus_client import CollectorRegistry, generate_latest

from offbeat.daemon.bus.address import is_loopback, join, secret
from offbeat.daemon.config import Config
from offbeat.daemon.page import routes as page
from offbeat.daemon.stream.runner import Stream
from offbeat.daemon.web import api, metrics
from offbeat.daemon.web.access import Access
from offbeat.daemon.web.api import ACCESS, STREAMS
from offbeat.daemon.web.contact import Contact, contact_path
from offbeat.online.errors import SettingError
from offbeat.storage.files import write_private
from offbeat.storage.folder import StateFolder

log = logging.getLogger(__name__)

_REGISTRY = web.AppKey("registry", CollectorRegistry)
_EVERYWHERE = {"0.0.0.0": "127.0.0.1", "::": "::1"}

routes = web.RouteTableDef()


@routes.get("/healthz")
async def _health(_request: web.Request) -> web.Response:
    return web.Response(text="ok\n")


@routes.get("/readyz")
async def _readiness(request: web.Request) -> web.Response:
    streams = request.app[STREAMS].values()
    waiting = sorted({stream.report().state for stream in streams if not stream.ready}) if streams else ["starting"]
    return web.Response(text=f"{', '.join(waiting) or 'ready'}\n", status=503 if waiting else 200)


@routes.get("/metrics")
async def _metrics(request: web.Request) -> web.Response:
    kind = "text/plain; version=0.0.4; charset=utf-8"
    return web.Response(body=generate_latest(request.app[_REGISTRY]), headers={"Content-Type": kind})


async def _forbid_sniffing(_request: web.Request, response: web.StreamResponse) -> None:
    response.headers["X-Content-Type-Options"] = "nosniff"


def application(streams: dict[str, Stream], access: Access) -> web.Application:
    app = web.Application(middlewares=[access.middleware(), api.explain_errors], client_max_size=1 << 16)
    app[STREAMS], app[ACCESS], app[_REGISTRY] = streams, access, metrics.registry(streams)
    app.add_routes([*routes, *api.routes, *page.routes])
    app.cleanup_ctx.append(page.sampling)
    app.on_response_prepare.append(_forbid_sniffing)
    return app


@asynccontextmanager
async def serving(config: Config, folder: StateFolder, streams: dict[str, Stream]) -> AsyncIterator[str]:
    """Serve HTTP, and give the page's URL. The health probes answer from the start, before `streams` is filled."""
    host, port = listen_address(config.daemon.http)
    public = page_address(config.daemon.page_url)
    access = Access(choose_token(config, folder, host), secrets.token_urlsafe(32))
    quiet = logging.Logger("http", logging.CRITICAL)  # A malformed request would be logged with its secrets.
    runner = web.AppRunner(application(streams, access), access_log=None, logger=quiet, shutdown_timeout=1)
    await runner.setup()
    try:
        try:
            await web.TCPSite(runner, host, port).start()
        except OSError as error:
            reason = os.strerror(error.errno) if error.errno and error.errno > 0 else error.strerror
            raise SettingError(f"cannot listen on {join(host, port)} ({reason}): choose another with --http") from error
        bound, port, *_ = runner.addresses[0]
        url = f"http://{join(_EVERYWHERE.get(bound, bound), port)}"
        write_private(contact_path(folder), msgspec.json.encode(Contact(url, access.control_secret, public or url)))
        log.info("HTTP on %s", url)
        yield public or url
    finally:
        contact_path(folder).unlink(missing_ok=True)
        await runner.cleanup()


def listen_address(text: str) -> tuple[str, int]:
    """Parse HOST:PORT. A port alone means loopback."""
    with suppress(ValueError):
        url = urlsplit(f"//:{text}" if text.isdecimal() else f"//{text.removeprefix('http://')}")
        if url.port is not None:
            return url.hostname or "127.0.0.1", url.port
    raise SettingError(f"--http must be HOST:PORT, not {text!r}")


def page_address(text: str | None) -> str | None:
    if text and not re.fullmatch(r"https?://[^\s/?#@]+(/[^\s?#]*)?", text):
        raise SettingError("--page-url must be an address such as https://offbeat.example/, with no login or query")
    return text and text.rstrip("/")


def choose_token(config: Config, folder: StateFolder, host: str) -> str | None:
    token = secret(config.daemon.http_token_file, "OFFBEAT_HTTP_TOKEN")
    if token or is_loopback(host):
        return token
    path = folder.path / "http-token"
    if not path.exists():
        write_private(path, secrets.token_urlsafe(32).encode())
    log.info("HTTP reaches beyond this machine, so it needs the token in %s", path)
    return secret(str(path), "")
