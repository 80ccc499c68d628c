"""This module runs the demo, and explains what happens as it goes."""

import asyncio
import itertools
import logging
import random
import shlex
import sys
import tempfile
from pathlib import Path
from typing import Any

import aiomqtt
import msgspec

from offbeat.daemon.bus.embedded import free_port
from offbeat.daemon.cli.layout import describe
from offbeat.daemon.config import configure
from offbeat.daemon.demo import shop
from offbeat.daemon.service import Daemon, opened, stop_on_signals
from offbeat.daemon.tasks import first_of
from offbeat.daemon.web.contact import unlocking_link
from offbeat.online.records import Alert
from offbeat.storage.folder import StateFolder

TOPIC = "offbeat/in/shop"
HISTORY = 30_000
FAULT_EVERY = 4.0

_encode_lines = msgspec.json.Encoder().encode_lines


def _say(text: str) -> None:
    print(text, flush=True)


async def show(duration: float | None, http: str | None) -> None:
    logging.getLogger("offbeat").setLevel(logging.WARNING)
    _say("Starting offbeat on a broker of its own...")
    with tempfile.TemporaryDirectory(prefix="offbeat-demo-") as state:
        http = http or f"127.0.0.1:{free_port('127.0.0.1', 9470)}"
        async with opened(configure(None, {"broker": "embedded", "state": state, "http": http})) as daemon:
            stop = stop_on_signals()
            await asyncio.gather(daemon.run(stop), _perform(daemon, Path(state), stop, duration))
            report = daemon.streams["default"].report()
    _say(f"\n{report.events:,} events in {report.sessions:,} orders gave {report.alerts:,} alerts.")


async def _perform(daemon: Daemon, state: Path, stop: asyncio.Event, duration: float | None) -> None:
    try:
        await first_of(stop.wait(), _play(daemon, state, duration))
    finally:
        stop.set()


async def _play(daemon: Daemon, state: Path, duration: float | None) -> None:
    while not daemon.streams["default"].ready:
        await asyncio.sleep(0.02)
    _introduce(daemon, state, await asyncio.to_thread(unlocking_link, StateFolder(state)))
    async with aiomqtt.Client(daemon.broker.host, daemon.broker.port) as client:
        await client.subscribe("offbeat/out/default/alerts", qos=1)
        await first_of(_trade(client), _show_alerts(client), asyncio.sleep(1e9 if duration is None else duration))


def _introduce(daemon: Daemon, state: Path, link: str) -> None:
    event, program = '{"key": "me", "symbols": ["login", "ship", "logout"]}', shlex.quote(sys.argv[0])
    _say(
        f"\nWatch it live at {link}\n\n"
        "From another terminal, you can publish an order of your own and ask how things stand:\n\n"
        f"    echo '{event}' | {program} send - --broker {daemon.broker}\n"
        f"    {program} status --state {shlex.quote(str(state))}\n"
    )


async def _trade(client: aiomqtt.Client) -> None:
    traffic = shop.traffic(random.Random(0))

    async def send(events: Any) -> None:
        await client.publish(TOPIC, _encode_lines(list(events)), qos=1)

    async def carry_on(seconds: float) -> None:
        for _ in range(round(seconds * 10)):
            await send(itertools.islice(traffic, 20))
            await asyncio.sleep(0.1)

    _say("A shop's customers browse, pay and get their parcels. offbeat is told none of the rules, and learns them.")
    for _ in range(HISTORY // 500):
        await send(itertools.islice(traffic, 500))
    await carry_on(1)
    _say("Now some orders go wrong. Every event in them is an ordinary one: only the order is not. Ctrl-C stops.")
    for number, (story, steps) in enumerate(itertools.cycle(shop.FAULTS.items()), 1):
        _say(f"\nPlanted: faulty-{number} is {story}.")
        await send(shop.events(f"faulty-{number}", steps.split()))
        await carry_on(FAULT_EVERY if number < len(shop.FAULTS) else 4 * FAULT_EVERY)


async def _show_alerts(client: aiomqtt.Client) -> None:
    decode = msgspec.json.Decoder(Alert).decode_lines
    async for message in client.messages:
        for alert in decode(message.payload):
            _say(describe(alert))
