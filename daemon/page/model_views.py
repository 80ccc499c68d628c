"""This module prepares a running stream's models for drawing, once each, off the event loop and on request."""

import asyncio
from collections.abc import Callable
from functools import lru_cache
from typing import Any, TypeVar

from msgspec.structs import replace

from offbeat.daemon.page.graphs import Traffic
from offbeat.daemon.page.views import Comparison, ModelGraphs, learned
from offbeat.daemon.stream.published import Published
from offbeat.daemon.stream.thread import EngineThread
from offbeat.daemon.tasks import in_thread
from offbeat.online.engine import Engine
from offbeat.online.errors import InputError
from offbeat.online.symbols import Alphabet
from offbeat.storage.models import loads

T = TypeVar("T")


class ModelViews:
    """This caches the page's graphs of a stream. It uses the last published model, and so costs the engine nothing."""

    def __init__(self, thread: EngineThread[Any], published: Published) -> None:
        self._thread, self._published = thread, published
        self._turn = asyncio.Lock()
        self._traffic = lru_cache(2)(lambda packed: packed and Traffic.of(loads(packed)))
        self._picture = lru_cache(1)(lambda *packed: ModelGraphs.of(*map(self._traffic, packed)))
        self._version = lru_cache(4)(self._load)

    async def picture(self) -> ModelGraphs | None:
        packed = self._published.edition.packed
        return await self._work(lambda: self._picture(packed.get("suffix"), packed.get("automaton")))

    async def comparison(self, old: int, new: int | None) -> Comparison:
        """With no `new`, up to the present model."""
        packed = self._published.edition.packed
        names = await self._thread.call(lambda: tuple(self._thread.engine.vocabulary.names))

        def job() -> Comparison:
            present = self._traffic(packed.get("suffix")) or self._traffic(packed.get("automaton"))
            earlier, later = self._version(old, names), present if new is None else self._version(new, names)
            if earlier is None or later is None or type(earlier.model) is not type(later.model):
                raise InputError("one of the two models is empty, or of another kind")
            return Comparison.of(earlier, later)

        return await self._work(job)

    async def _work(self, job: Callable[[], T]) -> T:
        async with self._turn:
            return await in_thread(job)

    def _load(self, version: int, names: tuple[str, ...]) -> Traffic | None:
        """A version is an engine's inner state, so a spare engine reads it. Symbols keep their numbers for good.

        It is given a learner of DFAs, without which it would not show the DFA that a version may hold.
        """
        alphabet = Alphabet()
        alphabet.names = list(names)
        engine = Engine(replace(self._thread.durable.pipeline.recipe.settings, algorithm="edsm"), alphabet)
        engine.roll_back(self._thread.durable.versions.load(version))
        return learned(engine)
