"""Starts a worker: finds or makes the streams, takes a seat, and brings the state folder up to date."""

import hashlib
import logging
import re
import shutil
from collections.abc import Callable
from contextlib import AsyncExitStack, suppress
from functools import partial
from pathlib import Path

import msgspec

from offbeat.daemon.bus.address import Address, secret
from offbeat.daemon.bus.jetstream import JetStream
from offbeat.daemon.bus.subjects import WORK
from offbeat.daemon.cluster.checkpoint_store import CheckpointStore, set_aside
from offbeat.daemon.cluster.journal import ClusterJournal
from offbeat.daemon.cluster.ownership import EpochSettings, PartitionOwnership
from offbeat.daemon.cluster.pipeline import WorkerDurable, WorkerFormat
from offbeat.daemon.cluster.streams import ClusterStreams
from offbeat.daemon.cluster.upgrade import upgrade
from offbeat.daemon.config import Config, StreamConfig
from offbeat.daemon.inputs import create_inputs
from offbeat.daemon.outputs import create_outputs
from offbeat.daemon.outputs.base import own_queues
from offbeat.daemon.pipeline import Recipe
from offbeat.daemon.read.reader import Reader
from offbeat.daemon.stream.durable import Durable
from offbeat.daemon.stream.precompile import precompile
from offbeat.daemon.stream.report import Troubles
from offbeat.daemon.stream.runner import Stream
from offbeat.daemon.stream.setup import StreamSetup
from offbeat.daemon.stream.thread import EngineThread
from offbeat.daemon.tasks import in_thread
from offbeat.online.errors import SettingError, StateError
from offbeat.online.sharing.partitions import PARTITIONS
from offbeat.online.sharing.precompile import precompile_sharing
from offbeat.online.state import FORMAT, State
from offbeat.online.templates.miner import Templates
from offbeat.storage.checkpoints import Checkpoints
from offbeat.storage.files import write_private
from offbeat.storage.folder import StateFolder

log = logging.getLogger(__name__)

_MOST_WORKERS = PARTITIONS // 4
_SHORTEST_SECRET = 16


def which_worker(text: str | None) -> tuple[int, int]:
    found = re.fullmatch(r"\s*([0-9]{1,9})\s*/\s*([0-9]{1,9})\s*", text or "0/1")
    if not found or not int(found[1]) < int(found[2]) <= _MOST_WORKERS:
        raise SettingError(f"--worker must be I/N, where I counts from 0 to N-1 and N is at most {_MOST_WORKERS}")
    return int(found[1]), int(found[2])


async def join(
    stack: AsyncExitStack, config: Config, stream: StreamConfig, folder: StateFolder, broker: Address, url: str
) -> Stream:
    """Join the workers of a stream, and return this worker's share of it, ready to run."""
    (worker, workers), shared = which_worker(config.daemon.worker), secret(config.daemon.secret_file, "OFFBEAT_SECRET")
    if shared is not None and len(shared) < _SHORTEST_SECRET:
        raise SettingError(f"the workers' secret needs {_SHORTEST_SECRET} characters or more: try openssl rand -hex 24")
    path, troubles = folder.stream(stream.name), Troubles(stream.name)
    recipe = Recipe(stream.settings, stream.inputs, stream.options.scores)
    # Every client that wants answers may subscribe to _INBOX.>, and would see all that a worker reads.
    js = JetStream(broker, f"offbeat-{stream.name}-{worker}", partial(troubles.warn, "broker"), f"{WORK}._inbox")
    streams = ClusterStreams(js, stream.name, stream.options.topic, config.daemon)
    terms = _terms(recipe, workers)
    ownership = PartitionOwnership(streams, worker, terms)
    store = CheckpointStore(ownership, path)
    await js.connect()
    stack.push_async_callback(js.close)
    await streams.create()

    # A trained model is offered at once, before other workers start without it. The seat is taken only once the
    # kernels are loaded, so that a twin works on until then.
    learned = await in_thread(lambda: _learned(path))
    if learned:
        terms.check(Recipe.of(learned).settings.depth, "templates" in learned["engine"]["vocabulary"], str(path))
    await ownership.agree(partial(store.seed, learned) if learned else None)
    await in_thread(partial(precompile, recipe))
    await in_thread(precompile_sharing)
    await ownership.begin()
    if ownership.lost_input:
        troubles.drop("session", 1, f"the input stream is now {streams.input}, from its start; what was unread is lost")
    if learned and not _marker(path).exists():
        _keep_folder(path, stream.name, ownership.seeded)
    del learned

    setup = StreamSetup(stream, config.daemon, ownership.layout.identity, url, troubles, cluster=ownership)
    outputs = create_outputs(setup)

    def opener() -> WorkerDurable:
        entries, queues = WorkerFormat(ownership.place), own_queues(outputs)
        return Durable(path, recipe, troubles.reject, receivers=queues, entry_format=entries, defer_upgrade=True)

    durable = await in_thread(lambda: _cached(path, ownership, opener))
    durable = stack.enter_context(durable or await _fetched(path, ownership, store, recipe, opener))
    if durable.upgrade:
        await upgrade(durable, ownership, shared, troubles)
    journal = ClusterJournal(setup, EngineThread(durable, troubles), ownership, store, shared)
    made = Stream(setup, path, create_inputs(setup, journal), journal, outputs)
    if ownership.seat.saved is None or ownership.seat.saved.format < FORMAT:
        await journal.store()
    log.info("%s: worker %d/%d reads %s from %s", stream.name, worker, workers, ", ".join(streams.filters), broker)
    return made


def _terms(recipe: Recipe, workers: int) -> EpochSettings:
    # Only what differs from the defaults, so that a release with a new option can join the workers of the last.
    given = [
        {name: value for name, value in msgspec.structs.asdict(each).items() if value != getattr(type(each)(), name)}
        for each in (recipe.settings, recipe.inputs)
    ]
    templated = isinstance(Reader(recipe.inputs, lambda _: None).vocabulary(), Templates)
    return EpochSettings(
        workers, hashlib.sha256(msgspec.json.encode(given)).hexdigest()[:16], recipe.settings.depth, templated
    )


def _marker(path: Path) -> Path:
    """Return the path of the file which says that the folder is a cache, and of which worker."""
    return path / "worker"


def _label(ownership: PartitionOwnership) -> bytes:
    return f"{ownership.layout.tag} {ownership.place.worker}\n".encode()


def _learned(path: Path) -> State | None:
    """Return the folder's checkpoint as a seed. A worker's is of use too, if JetStream has lost everything."""
    try:
        checkpoint = Checkpoints(path).newest()
    except StateError:
        if not _marker(path).exists():
            raise
        return None
    if checkpoint and checkpoint.state.pop("worker", None):
        checkpoint.state["engine"]["vocabulary"]["revision"] = 0
        del checkpoint.state["engine"]["member"]  # It is then taken for an engine that ran alone.
    elif checkpoint:
        _marker(path).unlink(missing_ok=True)  # `train` or a daemon on MQTT has had the folder since.
    return checkpoint and checkpoint.state


def _keep_folder(path: Path, name: str, seeded: bool) -> None:
    kept = set_aside(path)
    if seeded:
        log.info("%s: the workers start from what the folder has learned. It is kept in %s", name, kept)
    else:
        log.warning(
            "%s: JetStream holds this stream already, so the folder's own model is only kept, in %s", name, kept
        )


def _cached(path: Path, ownership: PartitionOwnership, opener: Callable[[], WorkerDurable]) -> WorkerDurable | None:
    """Open the folder as it is, unless it is another worker's, damaged, or outside what JetStream still holds."""
    saved = ownership.seat.saved
    with suppress(FileNotFoundError, StateError):
        if saved and _marker(path).read_bytes() == _label(ownership):
            pipeline = (durable := opener()).pipeline
            if (
                pipeline.sequencer.position <= ownership.ends[0]
                and saved.log <= pipeline.marks.log <= ownership.ends[1]
            ):
                return durable
            durable.close()
    return None


async def _fetched(
    path: Path,
    ownership: PartitionOwnership,
    store: CheckpointStore,
    recipe: Recipe,
    opener: Callable[[], WorkerDurable],
) -> WorkerDurable:
    shutil.rmtree(path, ignore_errors=True)
    write_private(_marker(path), b"")
    copy = await store.fetch(recipe)
    durable = await in_thread(opener)
    for name, records in copy["outbox"].items():
        if records and name in durable.outbox:
            durable.outbox[name].put(records)
    durable.archive.put(b"\n".join(copy["archive"]))
    durable.settle()
    write_private(_marker(path), _label(ownership))
    return durable
