"""Runs a throwaway pipeline, so that every kernel is loaded or compiled before real messages depend on it."""

from dataclasses import replace

from offbeat.daemon.pipeline import Pipeline, Recipe
from offbeat.daemon.read.reader import Message
from offbeat.online.automata.compare import compare
from offbeat.online.batch import Batch, Column

_ORDER = ["open", "read", "write", "close"]


def rehearse(recipe: Recipe) -> None:
    pipeline = Pipeline(recipe, lambda _: None)
    pipeline.messages([Message("a/b", b'{"key": "a", "symbol": "b 1", "id": "c", "time": 1}', 1.0, False)])
    engine = pipeline.engine
    for first, sessions in enumerate([[_ORDER] * 100, [_ORDER[::-1]]]):
        rows = [(f"{first}.{number}", symbol) for number, symbols in enumerate(sessions) for symbol in symbols]
        keys, symbols = zip(*rows, strict=True)
        ends = [row % len(_ORDER) == len(_ORDER) - 1 for row in range(len(rows))]
        batch = Batch.of(keys, symbols, times=range(len(rows)), ends=ends)
        if recipe.inputs.id:
            pipeline.repeats.filter(replace(batch, ids=Column.of(symbols)))
        engine.feed(batch)
        engine.tick(1, live=True)
        if job := engine.compaction():
            engine.swap(job())
    model = engine.snapshot()()
    compare(model, model)
    Pipeline(recipe, lambda _: None).restore(pipeline.state())
