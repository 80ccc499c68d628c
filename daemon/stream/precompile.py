"""Runs a throwaway pipeline, so that the kernels are loaded or compiled before real messages depend on them."""

import logging
from dataclasses import replace
from itertools import product

import msgspec
import numpy as np

from offbeat.daemon.pipeline import Pipeline, Recipe
from offbeat.daemon.read.reader import Message
from offbeat.online.automata.compare import compare
from offbeat.online.batch import ACCEPT, FIRST, REJECT, Batch, Column
from offbeat.online.engine import Engine

_USUAL = ["open", "read", "write", "close"]
_RECORD = {"key": "a", "symbol": "b status=1", "id": "c", "time": 1.5e9, "end": True}
_MANY = 300


def precompile(recipe: Recipe) -> None:
    logging.disable(logging.WARNING)  # The reader would complain that these records lack the user's fields.
    try:
        _precompile(recipe)
    finally:
        logging.disable(logging.NOTSET)


def _precompile(recipe: Recipe) -> None:
    pipeline = Pipeline(recipe, lambda _: None)
    engine = pipeline.engine
    encode = msgspec.msgpack.encode if recipe.inputs.format == "msgpack" else msgspec.json.encode
    for record, count in ((_RECORD, 1), (_RECORD, _MANY), ({"symbol": ["a"]}, 1)):  # Readers have a way for each.
        pipeline.reader.messages([Message("a/b", encode(record), 1.5e9, False)] * count)
    engine.feed(
        _sessions(_USUAL[:1] + _USUAL[2:], _MANY // 10)
    )  # A learner takes more trouble where there is a choice.
    _live(engine, _sessions(_USUAL, _MANY))
    _live(engine, _sessions(_USUAL[::-1], 1))
    # Under templates, these fold into one symbol.
    _live(engine, _sessions([f"job {''.join(name)} has started" for name in product("ghijkl", repeat=2)], 1))
    if recipe.inputs.id:
        pipeline.repeats.filter(replace(_sessions(_USUAL, 1), ids=Column.of(_USUAL)))
    compare(model := engine.snapshot()(), model)
    strings = Batch.of("123", "abc", ends=[True] * 3)
    strings.flags[:] |= np.array([FIRST | ACCEPT, FIRST | REJECT, FIRST], np.uint8)
    _live(engine, strings)
    engine.roll_back(engine.learned())
    Pipeline(recipe, lambda _: None).restore(pipeline.state())


def _live(engine: Engine, batch: Batch) -> None:
    engine.feed(batch)
    engine.tick(1.0, live=True)
    if job := engine.compaction():
        engine.swap(job())
        if engine.automaton is not None:
            compare(engine.automaton, engine.automaton)
    engine.status()


def _sessions(symbols: list[str], count: int) -> Batch:
    rows = range(count * len(symbols))
    keys = [str(row // len(symbols)) for row in rows]
    return Batch.of(keys, symbols * count, times=rows, ends=[symbol == symbols[-1] for symbol in symbols] * count)
