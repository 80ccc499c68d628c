"""A pipeline whose state is always exactly what its journalled inputs give.

The commit order, in which a crash after any step loses nothing:

1. `commit` puts an entry in the journal, on the disk.
2. The caller acknowledges the entry's messages.
3. `apply` gives the entry to the pipeline, and its records to the outbox.
4. The caller publishes them.
5. `settle` stores the records that are still waiting. Recovery need no longer produce them again.
6. `checkpoint` settles, and writes the state.
7. The next `settle` trims the journal, up to the older of the two checkpoints.

Nothing here is safe to call from two threads at once, except the job that `checkpoint` returns.
"""

import logging
import time
from collections.abc import Callable, Mapping, Sequence
from contextlib import ExitStack, closing, suppress
from pathlib import Path
from typing import Any, Generic, Literal, NamedTuple, TypeAlias

import msgspec

from offbeat.daemon.memory import give_back
from offbeat.daemon.pipeline import Recipe
from offbeat.daemon.read.reader import Rejection
from offbeat.daemon.stream.entries import Applicable, EntryFormat, LocalFormat, P, Refused
from offbeat.daemon.stream.upgrade import Upgrade
from offbeat.online.errors import StateError
from offbeat.online.records import Output, Status
from offbeat.storage.archive import Archive
from offbeat.storage.checkpoints import Checkpoint, Checkpoints
from offbeat.storage.crashes import WHOLE, CrashTracker
from offbeat.storage.journal import Journal, Receipts
from offbeat.storage.outbox import Queue, discard
from offbeat.storage.versions import Version, Versions

log = logging.getLogger(__name__)
_encode_lines = msgspec.json.Encoder().encode_lines

Channel: TypeAlias = Literal["alerts", "incidents", "scores"]


class Route(NamedTuple):
    """An outbox queue: the records that go into it, and how many bytes of them may wait."""

    channel: Channel
    limit: int


BUS_ROUTES = {
    "alerts": Route("alerts", 16 << 20),
    "incidents": Route("incidents", 16 << 20),
    "scores": Route("scores", 64 << 20),
}
_RECEIVER_ROUTE = Route("incidents", 16 << 20)


class _Poisoned(Exception):
    pass


class Durable(ExitStack, Generic[P]):
    """A pipeline together with the journal, checkpoints, model versions and outbox in its stream's folder."""

    pipeline: P
    position: int
    status: Status
    """This is the engine's status after the last entry. Any thread may read it."""
    upgrade: Upgrade | None
    """This is set from loading a checkpoint of an earlier format until `finish_upgrade`, and holds back all records."""

    def __init__(
        self,
        folder: Path,
        recipe: Recipe,
        on_reject: Callable[[Rejection], None],
        *,
        receivers: Sequence[str] | None = None,
        path: Path | None = None,
        entry_format: EntryFormat[P] | None = None,
        defer_upgrade: bool = False,
    ) -> None:
        """Recovers the stream in `folder`, whose lock the caller holds, and goes on under `recipe`.

        Each of the `receivers` gets a queue of incidents in the outbox. None leaves them as they were.
        `path` is a file that the pipeline will read. The default `entry_format` is that of a daemon that runs alone.
        With `defer_upgrade` the old release applied more entries than the folder has, so the caller must finish that.
        """
        super().__init__()
        self._format: EntryFormat[Any] = entry_format or LocalFormat()
        self._recipe, self._on_reject, self._path = recipe, on_reject, path
        self._checkpoints, self.versions = Checkpoints(folder), Versions(folder)
        self._recovering, self._trim = False, 0
        self.quarantined = 0
        self.settled_receipts = 0
        self.bus_memory: dict[str, Any] | None = None
        """The caller keeps these two up to date, and `settle` stores them."""
        self.replay_seconds, self.replay_bytes = 0.0, 0
        """A recovery would have this much work to do again."""
        with ExitStack() as opened:
            self.journal = opened.enter_context(closing(Journal(folder, synced=self._format.synced)))
            self._crashes = opened.enter_context(closing(CrashTracker(folder)))
            self._emitted: int = self.journal.fact("emitted", 0)
            self._routes = BUS_ROUTES | dict.fromkeys(self._enrol(receivers), _RECEIVER_ROUTE)
            self.outbox = {name: Queue(self.journal, name, route.limit) for name, route in self._routes.items()}
            self.archive = Archive(self.journal)
            is_stale = self._recover() != recipe or self.upgrade is not None
            if self.upgrade and not defer_upgrade:
                self.finish_upgrade()
            if is_stale and path is None and not self.upgrade:
                self.rebase()
            self.push(opened.pop_all())

    def commit(
        self, entry: Applicable[P], receipts: Receipts | None = None, facts: Mapping[str, Any] | None = None
    ) -> None:
        """Put an entry in the journal. Raises OSError, and changes nothing, if that fails. Else `apply` must follow."""
        data = msgspec.msgpack.encode(entry)
        with self.journal.transaction():
            self.journal.put(self.position + 1, data)
            if receipts:
                self.journal.put_receipts(receipts)
            for name, value in (facts or {}).items():
                self.journal.put_fact(name, value)
            if self._format.is_tick(entry):  # Settling here saves a sync.
                self._settle()
        self.position += 1
        self.replay_bytes += len(data)

    def apply(self, entry: Applicable[P]) -> None:
        started = time.thread_time()
        try:
            self._emit(self._perform(entry))
        except Refused:
            raise
        except Exception:
            log.exception("the engine failed; rebuilding its state from the journal")
            try:
                self._recover()
            except OSError as error:  # Or the caller would take it for a failed commit, and commit the entry again.
                raise StateError(f"cannot rebuild the state: {error}") from error
        self.replay_seconds += time.thread_time() - started

    def settle(self) -> None:
        with self.journal.transaction():
            self._settle()

    def checkpoint(self) -> Callable[[], None]:
        """Copies the state, and returns the job that writes it, which may run beside further entries."""
        self.settle()
        checkpoint = Checkpoint(self.position, self.pipeline.state())
        self.replay_seconds, self.replay_bytes = 0.0, 0

        def write() -> None:
            self._trim = self._checkpoints.save(checkpoint)

        return write

    def tell(self, output: Output) -> None:
        """Queue the incidents that end in input which the journal does not hold, or they would seem open for good."""
        self._put(self._routed(Output(incidents=output.incidents)))

    def rebase(self) -> None:
        """Store a change that the journal does not hold. It goes into both checkpoints, so that either will do."""
        write = self.checkpoint()
        write()
        write()
        self.settle()

    def finish_upgrade(self) -> None:
        """Queue the records that the old release has left unsaid. A `rebase` must follow before any further entry."""
        assert self.upgrade is not None
        self._put(self._routed(self.upgrade.finish(self.pipeline, self.archive.after(0)[1])))
        self.upgrade, self.status = None, self.pipeline.engine.status()

    def save_version(self, reason: str) -> Callable[[], Version]:
        """Copies the model, and returns the job that writes it."""
        engine = self.pipeline.engine
        learned, events = engine.learned(), engine.status().events
        return lambda: self.versions.save(learned, events=events, reason=reason)

    def _new_pipeline(self, recipe: Recipe, path: Path | None) -> P:
        pipeline: P = self._format.pipeline(recipe, self._reject, path)
        return pipeline

    def _enrol(self, receivers: Sequence[str] | None) -> Sequence[str]:
        """Store which receivers there are. Drop the queue of one that is gone, as it would be stale on its return."""
        before: list[str] = self.journal.fact("receivers", [])
        if receivers is None or list(receivers) == before:
            return before
        with self.journal.transaction():
            self.journal.put_fact("receivers", receivers)
            for name in set(before) - set(receivers):
                discard(self.journal, name)
        return receivers

    def _settle(self) -> None:
        self.archive.store(self.journal)
        for queue in self.outbox.values():
            queue.store(self.journal)
        self.journal.put_fact("emitted", self._emitted)
        if self.bus_memory is not None:
            self.journal.put_fact("bus", self.bus_memory)
        self.journal.trim_receipts(self.settled_receipts)
        self.journal.trim(self._trim)

    def _perform(self, entry: Applicable[P]) -> list[tuple[str, bytes]]:
        """Do all the work in which an entry could prove poisonous, and return its records by queue."""
        if self.upgrade:
            self.upgrade.apply(entry, self.pipeline, settled=self.position <= self._emitted)
        output = Output() if self.upgrade else entry.apply(self.pipeline)
        self.status = self.pipeline.engine.status()
        return self._routed(output)

    def _routed(self, output: Output) -> list[tuple[str, bytes]]:
        routed = {name: getattr(output, route.channel) for name, route in self._routes.items()}
        return [(name, _encode_lines(records)) for name, records in routed.items() if records]

    def _emit(self, items: list[tuple[str, bytes]]) -> None:
        if items and self.position > self._emitted:
            self._put(items)
            self._emitted = self.position

    def _put(self, items: list[tuple[str, bytes]]) -> None:
        for name, records in items:
            self.outbox[name].put(records)
            if name in ("alerts", "incidents"):
                self.archive.put(records)

    def _reject(self, rejection: Rejection) -> None:
        if not self._recovering:
            self._on_reject(rejection)

    def _recover(self) -> Recipe | None:
        """Rebuild the pipeline, and return the recipe of the checkpoint if there was one."""
        self._recovering = True
        while True:
            with suppress(_Poisoned):
                stored = self._rebuild()
                self._recovering = False
                self._emitted = min(self._emitted, self.position)
                return stored

    def _rebuild(self) -> Recipe | None:
        checkpoint = self._checkpoints.newest()
        self.position = checkpoint.position if checkpoint else 0
        stored = Recipe.of(checkpoint.state) if checkpoint else None
        # Entries are replayed under the recipe that they were first applied under.
        behind = any(self.journal.after(self.position))
        recipe, path = (stored, None) if stored and behind else (self._recipe, self._path)
        self.pipeline = self._new_pipeline(recipe, path)
        if checkpoint:
            self.pipeline.restore(checkpoint.state)
        migrated = checkpoint and checkpoint.state["engine"].get("migrated")
        self.upgrade = Upgrade(migrated, self.pipeline) if migrated else None
        del checkpoint
        give_back()
        started = time.thread_time()
        for position, data in self.journal.after(self.position):
            if position != self.position + 1:
                log.warning("%s lacks entries, whose events are lost", self.journal.path)
            self.position = position
            self._replay(self._format.decode(data))
            self.replay_bytes += len(data)
        self.replay_seconds = time.thread_time() - started
        if (recipe, path) != (self._recipe, self._path):
            state, self.pipeline = self.pipeline.state(), self._new_pipeline(self._recipe, self._path)
            self.pipeline.restore(state)
        self.status = self.pipeline.engine.status()
        return stored

    def _replay(self, entry: Applicable[P]) -> None:
        if (guilty := self._crashes.guilty_part(self.position)) is not None:
            entry = self._quarantine(entry, guilty)
        parts = enumerate(self._format.parts(entry)) if self._crashes.is_at(self.position) else [(WHOLE, entry)]
        items = []
        for number, part in parts:
            try:
                with self._crashes.attempt(self.position, number), suppress(Refused):
                    items += self._perform(part)
            except Exception as error:
                raise _Poisoned from error
        self._emit(items)

    def _quarantine(self, entry: Applicable[P], part: int) -> Applicable[P]:
        path = self._crashes.quarantine(self.position, part, msgspec.msgpack.encode(self._format.parts(entry)[part]))
        self._crashes.release()
        rest = self._format.without(entry, part)
        with self.journal.transaction():
            self.journal.put(self.position, msgspec.msgpack.encode(rest))
        self.quarantined += 1
        log.error("one input kept crashing the engine, and is skipped. Please report it: it is kept in %s", path)
        return rest
