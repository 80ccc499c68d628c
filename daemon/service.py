"""The daemon: puts a state folder, a broker, the streams and the HTTP server together."""

import asyncio
import gc
import signal
import sys
from collections.abc import AsyncIterator
from contextlib import AsyncExitStack, asynccontextmanager
from dataclasses import dataclass

from offbeat.daemon.bus.address import Address, resolve
from offbeat.daemon.bus.embedded import embedded
from offbeat.daemon.bus.mqtt import Mqtt
from offbeat.daemon.config import Config, StreamConfig
from offbeat.daemon.memory import give_back, share_one_heap
from offbeat.daemon.pipeline import Recipe
from offbeat.daemon.receivers import receivers
from offbeat.daemon.receivers.base import Origin
from offbeat.daemon.stream.durable import Durable
from offbeat.daemon.stream.rehearsal import rehearse
from offbeat.daemon.stream.report import Troubles
from offbeat.daemon.stream.runner import Stream
from offbeat.daemon.tasks import in_thread
from offbeat.daemon.web.app import serving
from offbeat.online.errors import SettingError
from offbeat.storage.folder import StateFolder


@dataclass
class Daemon:
    broker: Address
    url: str
    streams: dict[str, Stream]

    async def run(self, stop: asyncio.Event) -> None:
        """If one stream fails, the others stop cleanly."""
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
    path, troubles = folder.stream(stream.name), Troubles(stream.name)
    recipe = Recipe(stream.settings, stream.inputs, stream.options.scores)
    told = receivers(stream.options, Origin(folder.identity(), stream.name, url))
    names = [receiver.name for receiver in told]
    await in_thread(lambda: rehearse(recipe))
    durable = stack.enter_context(await in_thread(lambda: Durable(path, recipe, troubles.reject, receivers=names)))
    bus = Mqtt(
        broker,
        client_id=f"offbeat-{folder.identity()}-{stream.name}",
        name=stream.name,
        topics=stream.options.topic,
        out=config.daemon.out,
        troubles=troubles,
        receipts=durable.journal.receipts(),
        memory=durable.journal.fact("bus", {}),
    )
    return Stream(stream, path, durable, bus, troubles, told)


def stop_on_signals() -> asyncio.Event:
    """A second signal ends the process at once, which loses nothing either."""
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
