"""A new input, or output, is one file and one line. This is such a file, and each test adds the lines."""

import asyncio
import json
from contextlib import AsyncExitStack

import pytest

from offbeat.daemon.config import configure
from offbeat.daemon.inputs import INPUTS
from offbeat.daemon.inputs.base import Group, InputStatus
from offbeat.daemon.outputs import OUTPUTS
from offbeat.daemon.read.reader import Message
from offbeat.daemon.service import open_local
from offbeat.daemon.stream.report import Troubles
from offbeat.daemon.stream.setup import StreamSetup
from offbeat.daemon.tasks import first_of
from offbeat.storage.journal import Journal
from tests import rig

EVENTS, LENGTHS = rig.orders(100)
PAYLOADS = rig.payloads(EVENTS, 20)
seen = {}


class ListInput:
    """Reads PAYLOADS, and goes on after a restart from the position that was committed."""

    def __init__(self, setup, journal):
        self._next = journal.position("list") or 0

    async def run(self, deliver, stop):
        while not stop.is_set() and self._next < len(PAYLOADS):
            message, self._next = Message("list", PAYLOADS[self._next], 1.8e9, False), self._next + 1
            await deliver(Group([message], position=self._next))

    def acknowledge(self, group):
        seen["safe"].append(group.position)

    def status(self):
        return InputStatus()


class ListOutput:
    queues = ("scores",)

    async def run(self, feed):
        async def collect():
            async for records in feed.records("scores", 1000):
                seen["scores"].update((each["key"], each["events"]) for each in map(json.loads, records.splitlines()))

        await first_of(collect(), feed.drained.wait())


def create(setup):
    return [ListOutput()]


@pytest.fixture(autouse=True)
def registered(monkeypatch):
    seen.update(safe=[], scores=set())
    monkeypatch.setitem(INPUTS, "list", (f"{__name__}:ListInput", lambda setup: True))
    monkeypatch.setitem(OUTPUTS, __name__, lambda setup: True)


async def run_until(folder, condition, *, crash=False):
    """Runs a stream with no broker, and returns its last report. A crash leaves no checkpoint."""
    config, stop = configure(None, {}), asyncio.Event()
    async with AsyncExitStack() as stack, asyncio.timeout(rig.COMPILING):
        setup = StreamSetup(config.only_stream, config.daemon, "me", "", Troubles("default"))
        stream = await open_local(stack, setup, folder)

        async def watch():
            while not condition(stream):
                await asyncio.sleep(0)
            if not crash:
                stop.set()
                await asyncio.Future()

        await first_of(stream.run(stop), watch())
        return stream.report()


def has_everything(_stream):
    return len(seen["scores"]) >= len(LENGTHS)


@pytest.mark.parametrize("crash", [False, True])
async def test_each_message_counts_once_over_a_restart(tmp_path, crash):
    first = await run_until(tmp_path, lambda _: len(seen["safe"]) >= 5, crash=crash)
    assert 0 < first.events < len(EVENTS)
    last = await run_until(tmp_path, has_everything)
    assert (last.state, last.events, seen["scores"]) == ("online", len(EVENTS), set(LENGTHS.items()))
    assert seen["safe"] == sorted(set(seen["safe"]))


async def test_a_group_is_not_safe_and_its_position_not_stored_until_the_disk_takes_it(tmp_path, monkeypatch):
    put_fact = Journal.put_fact

    def full(journal, name, value):
        put_fact(journal, name, value)
        if name == "position.list" and value == 3:
            raise OSError(28, "No space left on device", "journal")

    with monkeypatch.context() as patch:
        patch.setattr(Journal, "put_fact", full)
        report = await run_until(tmp_path, lambda stream: not stream.ready)
    assert (report.state, report.events, seen["safe"]) == ("stalled", 40, [1, 2])
    assert (await run_until(tmp_path, has_everything)).events == len(EVENTS)
