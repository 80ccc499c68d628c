"""The daemon: puts a state folder, a broker, the streams and the HTTP server together."""

import asyncio
import gc
import signal
import sys
from collections.abc import AsyncIterator
from contextlib import AsyncExitStack, asynccontextmanager
from dataclasses import dataclass
from functools import partial
from pathlib import Path

from offbeat.daemon.bus.address import Address, resolve
from offbeat.daemon.bus.embedded import embedded
from offbeat.daemon.bus.mqtt_session import MqttSession
from offbeat.daemon.config import Config, StreamConfig
from offbeat.daemon.inputs import create_inputs
from offbeat.daemon.memory import give_back, share_one_heap
from offbeat.daemon.outputs import create_outputs
from offbeat.daemon.outputs.base import own_queues
from offbeat.daemon.pipeline import Pipeline, Recipe
from offbeat.daemon.stream.durable import Durable
from offbeat.daemon.stream.journal import LocalJournal
from offbeat.daemon.stream.precompile import precompile
from offbeat.daemon.stream.report import Troubles
from offbeat.daemon.stream.runner import Stream
from offbeat.daemon.stream.setup import StreamSetup
from offbeat.daemon.stream.thread import EngineThread
from offbeat.daemon.tasks import in_thread
from offbeat.daemon.web.app import serving
from offbeat.online.errors import SettingError
from offbeat.storage.folder import StateFolder


@dataclass
class Daemon:
    """The streams of one process, opened and ready to run."""

    broker: Address
    url: str
    streams: dict[str, Stream]

    async def run(self, stop: asyncio.Event) -> None:
        """Run every stream until `stop` is set. If one fails, the others stop cleanly."""
        tasks = [asyncio.create_task(stream.run(stop)) for stream in self.streams.values()]
        await asyncio.wait(tasks, return_when=asyncio.FIRST_COMPLETED)
        stop.set()
        await asyncio.wait(tasks)
        await asyncio.gather(*tasks)


@asynccontextmanager
async def opened(config: Config) -> AsyncIterator[Daemon]:
    folder, broker, streams = StateFolder(config.state), resolve(config.broker), dict[str, Stream]()
    if config.daemon.worker and not broker.is_nats:
        raise SettingError("--worker needs a nats:// broker: MQTT cannot divide a stream without splitting sessions")
    async with AsyncExitStack() as stack:
        stack.enter_context(folder.locked())
        folder.warn_of_others([each.name for each in config.streams])
        url = await stack.enter_async_context(serving(config, folder, streams))
        if broker.scheme == "embedded":
            broker = stack.enter_context(embedded(broker))
        streams.update({each.name: await _open(stack, config, each, folder, broker, url) for each in config.streams})
        gc.collect()
        give_back()
        gc.freeze()  # Or every full collection would pause to walk through Numba's objects.
        sys.setswitchinterval(0.001)
        yield Daemon(broker, url, streams)


async def _open(
    stack: AsyncExitStack, config: Config, stream: StreamConfig, folder: StateFolder, broker: Address, url: str
) -> Stream:
    if broker.is_nats:
        from offbeat.daemon.cluster.joining import join

        return await join(stack, config, stream, folder, broker, url)
    path, troubles, identity = folder.stream(stream.name), Troubles(stream.name), folder.identity()
    session = MqttSession(broker, f"offbeat-{identity}-{stream.name}", partial(troubles.warn, "broker"))
    setup = StreamSetup(stream, config.daemon, identity, url, troubles, mqtt=session)
    return await open_local(stack, setup, path)


async def open_local(stack: AsyncExitStack, setup: StreamSetup, path: Path) -> Stream:
    """Recover the stream whose journal is in the folder `path`, and give it its inputs and outputs."""
    config, troubles, outputs = setup.config, setup.troubles, create_outputs(setup)
    recipe = Recipe(config.settings, config.inputs, config.options.scores)
    await in_thread(lambda: precompile(recipe))
    durable = await in_thread(lambda: Durable[Pipeline](path, recipe, troubles.reject, receivers=own_queues(outputs)))
    journal = LocalJournal(EngineThread(stack.enter_context(durable), troubles))
    return Stream(setup, path, create_inputs(setup, journal), journal, outputs)


def stop_on_signals() -> asyncio.Event:
    """Return an event that SIGINT or SIGTERM sets. A second signal ends the process at once, and loses nothing."""
    stop, loop = asyncio.Event(), asyncio.get_running_loop()

    def on_signal(number: int) -> None:
        stop.set()
        loop.remove_signal_handler(number)
        signal.signal(number, signal.SIG_DFL)

    for number in (signal.SIGINT, signal.SIGTERM):
        loop.add_signal_handler(number, on_signal, number)
    return stop


async def serve(config: Config) -> None:
    share_one_heap()
    signal.signal(signal.SIGINT, signal.SIG_DFL)  # Compilation cannot be interrupted politely.
    async with opened(config) as daemon:
        await daemon.run(stop_on_signals())
