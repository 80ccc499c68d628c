"""`run` and `demo`: the daemon."""

from typing import Annotated

import typer

from offbeat.daemon.cli.options import ConfigPath, Given, command
from offbeat.daemon.cli.output import announce_compilation
from offbeat.daemon.config import configure
from offbeat.daemon.logs import log_to_stderr
from offbeat.daemon.options import BrokerOptions, DaemonOptions, StreamOptions
from offbeat.daemon.read.options import InputOptions
from offbeat.daemon.values import seconds
from offbeat.online.settings import Settings


@command
def demo(
    duration: Annotated[
        str | None, typer.Option(metavar="DURATION", help="Stop by itself after streaming this long.")
    ] = None,
    http: Annotated[str | None, typer.Option(metavar="HOST:PORT", help="Default: a free port on loopback.")] = None,
) -> None:
    """Watch offbeat learn a shop's orders and catch faults."""
    import asyncio

    length = None if duration is None else seconds(duration)
    _compile(InputOptions())  # Before there is anything to clear away after a Ctrl-C.

    from offbeat.daemon.demo.show import show

    asyncio.run(show(length, http))


@command
def run(
    given: Annotated[Given, DaemonOptions, BrokerOptions, StreamOptions, InputOptions, Settings],
    config: ConfigPath = None,
    name: Annotated[
        str | None, typer.Option(metavar="TEXT", help="The stream's name, or the one to run of those in --config.")
    ] = None,
) -> None:
    """Learn from a bus, and publish scores, alerts and models."""
    configured = configure(config, given, name)

    import asyncio

    from offbeat.daemon.pipeline import remembering
    from offbeat.daemon.service import serve

    log_to_stderr(timed=True)
    announce_compilation()
    streams = [remembering(stream, configured.state, stream.name) for stream in configured.streams]
    asyncio.run(serve(configured._replace(streams=streams)))


@command
def compile() -> None:
    """Compile the daemon's kernels now, not at its first start."""
    _compile(
        InputOptions(id="id"),
        InputOptions(format="msgpack"),
        InputOptions(format="strings"),
        InputOptions(format="text", key=(r"re:job-\d+",)),
    )

    from offbeat.online.sharing.precompile import precompile_sharing

    precompile_sharing()


def _compile(*kinds: InputOptions) -> None:
    from offbeat.daemon.pipeline import Recipe
    from offbeat.daemon.stream.precompile import precompile

    announce_compilation()
    for inputs in kinds:
        precompile(Recipe(Settings(), inputs))
