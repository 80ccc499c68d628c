"""A stream's slow work: compaction, checkpoints, model versions and snapshots.

Each takes a copy on the engine's thread and does the rest on another, so that events keep flowing.
"""

import asyncio
import time
from collections.abc import Awaitable, Callable
from typing import Any

from offbeat.daemon.memory import give_back
from offbeat.daemon.options import StreamOptions
from offbeat.daemon.snapshots import Name
from offbeat.daemon.stream.entries import Action, Rollback, Swap
from offbeat.daemon.stream.published import Published
from offbeat.daemon.stream.report import Troubles
from offbeat.daemon.stream.thread import EngineThread
from offbeat.daemon.tasks import first_of, in_thread
from offbeat.storage.packing import pack

REPLAY_SECONDS = 1.5
REPLAY_BYTES = 128 << 20
"""A checkpoint is due when recovery would have this much to do again."""
CHEAP_BYTES = 16 << 20
"""A checkpoint is also due at this much journal, as long as checkpoints take under a twentieth of the time."""
VERSION_EVERY = 3600.0


class Maintenance:
    """Runs each kind of slow work when it is due."""

    def __init__(
        self,
        thread: EngineThread[Any],
        record: Callable[[Action], Awaitable[None]],
        published: Published,
        options: StreamOptions,
        troubles: Troubles,
    ) -> None:
        self._record = record
        self._thread, self._durable, self._options, self._troubles = thread, thread.durable, options, troubles
        self.published, self.new_edition = published, asyncio.Event()
        self.seconds: dict[str, float] = {}
        """This says how long each job last took."""
        self._checkpointed, self._snapshot_due = time.monotonic(), 0.0
        self._snapshot_events: int | None = None
        self._generation: int | None = None
        self._version = next(reversed(self._durable.versions.all()), None)
        self._rolling = asyncio.Lock()
        self._rollbacks = 0

    async def run(self) -> None:
        await first_of(
            self._compact_when_due(),
            self._repeat("checkpoint", self._checkpoint, rest=1),
            self._repeat("version", self._keep_version, rest=1),
            self._repeat("snapshot", self._snapshot, rest=5),
        )

    async def roll_back(self, version: int) -> int:
        """Go back to a version. Save the present model first and return its number, so that this can be undone."""
        async with self._rolling:
            learned = await in_thread(lambda: pack(self._durable.versions.load(version)))
            saved = await self._save_version(f"before rollback to {version}")
            self._rollbacks += 1
            await self._record(Rollback(learned))
            self._rollbacks += 1
        self._snapshot_events, self._snapshot_due, self._generation = None, 0.0, None
        return saved

    def touch(self) -> None:
        """Note that the model has changed, although no event has come."""
        self._snapshot_events = None

    async def _repeat(self, name: str, job: Callable[[], Awaitable[bool]], *, rest: int) -> None:
        """Run a job for ever. After each time, rest `rest` times as long as it worked, however much it is due."""
        while True:
            worked = await self.attempt(name, job)
            await asyncio.sleep(5 if worked is None else max(rest * worked, 0.5))

    async def attempt(self, name: str, job: Callable[[], Awaitable[bool]]) -> float | None:
        """Run a job, and return how long it worked, or None if it failed. Scoring goes on whatever happens to it."""
        started = time.monotonic()
        try:
            if not await job():
                return 0
        except OSError as error:
            self._troubles.warn(name, f"cannot write the {name}: {error.strerror}; trying again")
            return None
        except Exception:
            self._troubles.warn(name, f"the {name} failed, which is a bug", trace=True)
            return None
        self.seconds[name] = time.monotonic() - started
        return self.seconds[name]

    async def _compact_when_due(self) -> None:
        while True:
            await self._thread.compaction_due.wait()
            if await self.attempt("compaction", self._compact) is None:
                await asyncio.sleep(5)
            self._thread.compaction = None
            self._thread.compaction_due.clear()

    async def _compact(self) -> bool:
        job, rollbacks = self._thread.compaction, self._rollbacks
        assert job is not None
        result = await in_thread(lambda: pack(job()))
        if rollbacks == self._rollbacks:  # Otherwise it describes a model that is gone.
            await self._record(Swap(result))
        return True

    async def _checkpoint(self) -> bool:
        durable, age = self._durable, time.monotonic() - self._checkpointed
        most = CHEAP_BYTES if age >= 20 * self.seconds.get("checkpoint", 0) else REPLAY_BYTES
        is_old = age >= self._options.checkpoint_every
        if not (is_old or durable.replay_seconds >= REPLAY_SECONDS or durable.replay_bytes >= most):
            return False
        self._checkpointed = -self._options.checkpoint_every  # So that it stays due if it fails.
        await in_thread(give_back)  # The copy comes on top of whatever is held now.
        await in_thread(await self._thread.call(durable.checkpoint))
        await self._thread.call(durable.settle)
        await in_thread(give_back)
        self._checkpointed = time.monotonic()
        return True

    async def _keep_version(self) -> bool:
        status, last = self._durable.status, self._version
        is_due = last is None or (abs(time.time() - last.time) >= VERSION_EVERY and status.events != last.events)
        if not (is_due and status.warm_up >= 1 and status.learning):
            return False
        async with self._rolling:
            await self._save_version("periodic" if last else "warm-up")
        return True

    async def _save_version(self, reason: str) -> int:
        self._version = await in_thread(await self._thread.call(self._durable.save_version, reason))
        return self._version.version

    async def _snapshot(self) -> bool:
        status, generation = self._durable.status, self._thread.generation
        suffix = status.warm_up >= 1 and status.events != self._snapshot_events
        suffix &= time.monotonic() >= self._snapshot_due
        if not suffix and generation == self._generation:
            return False
        await in_thread(await self._thread.call(self._copy_models, suffix))
        self._generation = generation
        if suffix:
            self._snapshot_events, self._snapshot_due = status.events, time.monotonic() + self._options.snapshot_every
        self.new_edition.set()
        return True

    def _copy_models(self, with_suffix: bool) -> Callable[[], None]:
        engine = self._thread.engine
        automaton, events, suffix = engine.automaton, engine.status().events, engine.snapshot() if with_suffix else None

        def publish() -> None:
            models: dict[Name, Any] = {"suffix": suffix and suffix(), "automaton": automaton}
            self.published.update({name: model for name, model in models.items() if model is not None}, events)

        return publish
