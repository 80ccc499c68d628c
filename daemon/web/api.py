"""The JSON API: each stream's status and model versions, and the commands that control it."""

import logging

import msgspec
from aiohttp import web
from aiohttp.typedefs import Handler

from offbeat.daemon.stream.runner import Stream
from offbeat.daemon.web.access import UNLOCK, Access
from offbeat.online.commands import Command
from offbeat.online.errors import OffbeatError

log = logging.getLogger(__name__)

STREAMS = web.AppKey("streams", dict[str, Stream])
"""The mapping is empty until every stream has been recovered."""
ACCESS = web.AppKey("access", Access)

routes = web.RouteTableDef()


class _Rollback(msgspec.Struct, forbid_unknown_fields=True):
    version: int


def reply(value: object) -> web.Response:
    return web.Response(body=msgspec.json.encode(value), content_type="application/json")


def stream_of(request: web.Request) -> Stream:
    streams, name = request.app[STREAMS], request.match_info["stream"]
    if not streams:
        raise web.HTTPServiceUnavailable(text="the daemon is still starting\n")
    if name not in streams:
        raise web.HTTPNotFound(text=f"the daemon runs no such stream, only {', '.join(streams)}\n")
    return streams[name]


@web.middleware
async def explain_errors(request: web.Request, handler: Handler) -> web.StreamResponse:
    try:
        return await handler(request)
    except (OffbeatError, msgspec.DecodeError, UnicodeDecodeError, RecursionError) as error:
        raise web.HTTPBadRequest(text=f"{error}\n") from error
    except ConnectionError:
        raise
    except OSError as error:
        raise web.HTTPInsufficientStorage(text=f"cannot write to the state folder: {error.strerror}\n") from error


@routes.get("/api/streams")
async def _streams(request: web.Request) -> web.Response:
    return reply([stream.report() for stream in request.app[STREAMS].values()])


@routes.get("/api/streams/{stream}/versions")
async def _versions(request: web.Request) -> web.Response:
    return reply(stream_of(request).thread.durable.versions.all())


@routes.post("/api/tickets")
async def _ticket(request: web.Request) -> web.Response:
    return reply({"ticket": request.app[ACCESS].ticket()})


@routes.post(UNLOCK)
async def _unlock(request: web.Request) -> web.Response:
    return reply({"secret": request.app[ACCESS].control_secret})


@routes.post("/api/streams/{stream}/commands")
async def _command(request: web.Request) -> web.Response:
    stream, command = stream_of(request), msgspec.json.decode(await request.read(), type=Command)
    await stream.command(command)
    log.info("%s: %s", stream.name, command)
    return reply(stream.report())


@routes.post("/api/streams/{stream}/rollback")
async def _rollback(request: web.Request) -> web.Response:
    stream, version = stream_of(request), msgspec.json.decode(await request.read(), type=_Rollback).version
    saved = await stream.maintenance.roll_back(version)
    log.info("%s: rolled back to model version %d", stream.name, version)
    return reply({"version": version, "saved": saved})
