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
    """Watch offbeat learn a shop's orders and catch faults, on a broker of its own."""
    import asyncio

    from offbeat.daemon.demo.show import show

    announce_compilation()
    asyncio.run(show(None if duration is None else seconds(duration), http))


@command
def run(
    given: Annotated[Given, DaemonOptions, BrokerOptions, StreamOptions, InputOptions, Settings],
    config: ConfigPath = None,
    name: Annotated[
        str | None, typer.Option(metavar="TEXT", help="The stream's name, or the one to run of those in --config.")
    ] = None,
) -> None:
    """Learn from a message bus, and publish scores, alerts and models to it."""
    configured = configure(config, given, name)

    import asyncio

    from offbeat.daemon.service import serve

    log_to_stderr(timed=True)
    announce_compilation()
    asyncio.run(serve(configured))
