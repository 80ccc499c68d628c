"""These routes serve the page, and the part of the JSON API that is there for it."""

import asyncio
import time
from collections.abc import AsyncIterator
from typing import NamedTuple
from weakref import WeakKeyDictionary

from aiohttp import web

from offbeat.daemon.page.document import document
from offbeat.daemon.page.model_views import ModelViews
from offbeat.daemon.page.views import History, StatusSample, listing
from offbeat.daemon.stream.runner import Stream
from offbeat.daemon.web.api import STREAMS, reply, stream_of
from offbeat.online.errors import InputError

# In another site's frame, the operator could be tricked into pressing a button.
_UNFRAMED = {"Content-Security-Policy": "frame-ancestors 'none'", "Cross-Origin-Opener-Policy": "same-origin"}

routes = web.RouteTableDef()


class _Views(NamedTuple):
    history: History
    models: ModelViews


_views: WeakKeyDictionary[Stream, _Views] = WeakKeyDictionary()


def _views_of(stream: Stream) -> _Views:
    if stream not in _views:
        _views[stream] = _Views(History(), ModelViews(stream.thread, stream.maintenance.published))
    return _views[stream]


async def sampling(app: web.Application) -> AsyncIterator[None]:
    """Keeps each stream's history while the server runs, so that a page opened later can look back."""

    async def sample() -> None:
        while True:
            for stream in app[STREAMS].values():
                taken = StatusSample.of(stream.thread.durable.status, time.time(), stream.troubles.rejected.total())
                _views_of(stream).history.add(taken, time.monotonic())
            await asyncio.sleep(0.25)

    task = asyncio.create_task(sample())
    yield
    task.cancel()


def _number(request: web.Request, name: str) -> int | None:
    text = request.query.get(name)
    if text is not None and not (text.isdecimal() and len(text) < 19):
        raise InputError(f"{name} must be a whole number")
    return None if text is None else int(text)


@routes.get("/")
async def _page(_request: web.Request) -> web.Response:
    return web.Response(text=document(), content_type="text/html", headers=_UNFRAMED)


@routes.get("/api/streams/{stream}/records")
async def _records(request: web.Request) -> web.Response:
    return reply(listing(*stream_of(request).thread.durable.archive.after(_number(request, "after") or 0)))


@routes.get("/api/streams/{stream}/{kind:alert|incident}s/{id}")
async def _record(request: web.Request) -> web.Response:
    kind = request.match_info["kind"]
    if record := stream_of(request).thread.durable.archive.find(kind, request.match_info["id"]):
        return web.Response(body=record, content_type="application/json")
    raise web.HTTPNotFound(text=f"there is no such {kind} among the latest\n")


@routes.get("/api/streams/{stream}/history")
async def _history(request: web.Request) -> web.Response:
    spans, span = _views_of(stream_of(request)).history.spans, request.query.get("span", "5m")
    if span not in spans:
        raise InputError(f"span must be one of {', '.join(spans)}")
    return reply(list(spans[span]))


@routes.get("/api/streams/{stream}/model")
async def _model(request: web.Request) -> web.Response:
    return reply(await _views_of(stream_of(request)).models.picture())


@routes.get("/api/streams/{stream}/changes")
async def _changes(request: web.Request) -> web.Response:
    stream, old = stream_of(request), _number(request, "from")
    if old is None:
        raise InputError("say which model version to compare with: ?from=VERSION")
    return reply(await _views_of(stream).models.comparison(old, _number(request, "to")))
