"""Runs a throwaway pipeline, so that the kernels are loaded or compiled before real messages depend on them."""

from dataclasses import replace

import msgspec

from offbeat.daemon.pipeline import Pipeline, Recipe
from offbeat.daemon.read.reader import Message
from offbeat.online.automata.compare import compare
from offbeat.online.batch import Batch, Column

_USUAL = ["open", "read", "write", "close"]
_RECORD = {"key": "a", "symbol": "b 1", "id": "c", "time": 1.5e9, "end": True}


def rehearse(recipe: Recipe) -> None:
    pipeline = Pipeline(recipe, lambda _: None)
    engine = pipeline.engine
    encode = msgspec.msgpack.encode if recipe.inputs.format == "msgpack" else msgspec.json.encode
    for record, count in ((_RECORD, 1), (_RECORD, 300), ({"symbol": ["a"]}, 1)):  # Readers have a way for each.
        pipeline.reader.messages([Message("a/b", encode(record), 1.5e9, False)] * count)
    for batch in (_sessions(_USUAL, 100), _sessions(_USUAL[::-1], 1)):
        engine.feed(batch)
        engine.tick(1.0, live=True)
        if job := engine.compaction():
            engine.swap(job())
    if recipe.inputs.id:
        pipeline.repeats.filter(replace(batch, ids=Column.of(_USUAL)))
    model = engine.snapshot()()
    compare(model, model)
    engine.learned()
    Pipeline(recipe, lambda _: None).restore(pipeline.state())


def _sessions(symbols: list[str], count: int) -> Batch:
    rows = range(count * len(symbols))
    keys = [str(row // len(symbols)) for row in rows]
    return Batch.of(keys, symbols * count, times=rows, ends=[symbol == symbols[-1] for symbol in symbols] * count)
