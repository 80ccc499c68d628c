"""Starting a worker: find or make the streams, take a seat, and bring the state folder up to date."""

import hashlib
import logging
import re
import shutil
from contextlib import AsyncExitStack, suppress
from functools import partial
from pathlib import Path

import msgspec

from offbeat.daemon.bus.address import Address, secret
from offbeat.daemon.cluster.jetstream import JetStream
from offbeat.daemon.cluster.layout import Tenure, Terms
from offbeat.daemon.cluster.pipeline import WorkerDurable
from offbeat.daemon.cluster.stream import WorkerStream
from offbeat.daemon.cluster.streams import Streams
from offbeat.daemon.cluster.subjects import WORK
from offbeat.daemon.cluster.vault import Vault, set_aside
from offbeat.daemon.config import Config, StreamConfig
from offbeat.daemon.pipeline import Recipe
from offbeat.daemon.read.reader import Reader
from offbeat.daemon.receivers import receivers
from offbeat.daemon.receivers.base import Origin
from offbeat.daemon.stream.rehearsal import rehearse
from offbeat.daemon.stream.report import Troubles
from offbeat.daemon.tasks import in_thread
from offbeat.online.errors import SettingError, StateError
from offbeat.online.sharing import rehearsal
from offbeat.online.sharing.partitions import PARTITIONS
from offbeat.online.state import State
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
) -> WorkerStream:
    (worker, workers), shared = which_worker(config.daemon.worker), secret(config.daemon.secret_file, "OFFBEAT_SECRET")
    if shared is not None and len(shared) < _SHORTEST_SECRET:
        raise SettingError(f"the workers' secret needs {_SHORTEST_SECRET} characters or more: try openssl rand -hex 24")
    path, troubles = folder.stream(stream.name), Troubles(stream.name)
    recipe = Recipe(stream.settings, stream.inputs, stream.options.scores)
    # Every client that wants answers may subscribe to _INBOX.>, and would see all that a worker reads.
    js = JetStream(broker, f"offbeat-{stream.name}-{worker}", partial(troubles.warn, "broker"), f"{WORK}._inbox")
    streams = Streams(js, stream.name, stream.options.topic, config.daemon)
    terms = _terms(recipe, workers)
    tenure = Tenure(streams, worker, terms)
    vault = Vault(streams, tenure, path)
    await js.connect()
    stack.push_async_callback(js.close)
    await streams.create()

    # A trained model is offered at once, before other workers start without it. The seat is taken only once the
    # kernels are loaded, so that a twin works on until then.
    learned = await in_thread(lambda: _learned(path))
    if learned:
        terms.check(Recipe.of(learned).settings.depth, "templates" in learned["engine"]["vocabulary"], str(path))
    await tenure.agree(partial(vault.seed, learned) if learned else None)
    await in_thread(partial(rehearse, recipe))
    await in_thread(rehearsal.rehearse)
    await tenure.begin()
    if tenure.lost_input:
        troubles.drop("session", 1, f"the input stream is now {streams.input}, from its start; what was unread is lost")
    if learned and not _marker(path).exists():
        _keep_folder(path, stream.name, tenure.seeded)
    del learned

    told = receivers(stream.options, Origin(tenure.layout.identity, stream.name, url))
    opener = partial(WorkerDurable, path, recipe, troubles.reject, tenure.place, [receiver.name for receiver in told])
    durable = await in_thread(lambda: _cached(path, tenure, opener)) or await _fetched(
        path, tenure, vault, recipe, opener
    )
    stack.enter_context(durable)
    made = WorkerStream(
        stream, path, durable, troubles, told, streams=streams, tenure=tenure, vault=vault, secret=shared
    )
    if tenure.seat.saved is None:
        await made.store()
    log.info("%s: worker %d/%d reads %s from %s", stream.name, worker, workers, ", ".join(streams.filters), broker)
    return made


def _terms(recipe: Recipe, workers: int) -> Terms:
    # Only what differs from the defaults, so that a release with a new option can join the workers of the last.
    given = [
        {name: value for name, value in msgspec.structs.asdict(each).items() if value != getattr(type(each)(), name)}
        for each in (recipe.settings, recipe.inputs)
    ]
    templated = isinstance(Reader(recipe.inputs, lambda _: None).vocabulary(), Templates)
    return Terms(workers, hashlib.sha256(msgspec.json.encode(given)).hexdigest()[:16], recipe.settings.depth, templated)


def _marker(path: Path) -> Path:
    """Says that the folder is a cache, and of which worker."""
    return path / "worker"


def _label(tenure: Tenure) -> bytes:
    return f"{tenure.layout.tag} {tenure.place.worker}\n".encode()


def _learned(path: Path) -> State | None:
    """The folder's checkpoint as a seed. A worker's is of use too, if JetStream has lost everything."""
    try:
        checkpoint = Checkpoints(path).newest()
    except StateError:
        if not _marker(path).exists():
            raise
        return None
    if checkpoint and checkpoint.state.pop("worker", None):
        checkpoint.state["engine"]["vocabulary"]["revision"] = 0
        del checkpoint.state["engine"]["peers"]  # It is then taken for an engine that ran alone.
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


def _cached(path: Path, tenure: Tenure, opener: partial[WorkerDurable]) -> WorkerDurable | None:
    """The folder as it is, unless it is another worker's, damaged, or outside what JetStream still holds."""
    saved = tenure.seat.saved
    with suppress(FileNotFoundError, StateError):
        if saved and _marker(path).read_bytes() == _label(tenure):
            pipeline = (durable := opener()).pipeline
            if pipeline.sequencer.position <= tenure.ends[0] and saved.log <= pipeline.marks.log <= tenure.ends[1]:
                return durable
            durable.close()
    return None


async def _fetched(
    path: Path, tenure: Tenure, vault: Vault, recipe: Recipe, opener: partial[WorkerDurable]
) -> WorkerDurable:
    shutil.rmtree(path, ignore_errors=True)
    write_private(_marker(path), b"")
    copy = await vault.fetch(recipe)
    durable = await in_thread(opener)
    for name, records in copy["outbox"].items():
        if records and name in durable.outbox:
            durable.outbox[name].put(records)
    durable.archive.put(b"\n".join(copy["archive"]))
    durable.settle()
    write_private(_marker(path), _label(tenure))
    return durable
