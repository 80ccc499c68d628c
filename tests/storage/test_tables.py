"""Stored state goes by the names of fields, and not by their places in memory."""

import numpy as np
import pytest

from offbeat.online import Batch, Engine
from offbeat.online.signals.base import SignalTable
from offbeat.online.signals.timing import TimingSignal
from offbeat.online.tables import fields
from offbeat.storage.packing import pack, unpack


def rearranged(dtype):
    """The same fields in reverse, within nested ones too, after one more."""
    inner = [(name, rearranged(dtype[name]) if dtype[name].names else dtype[name]) for name in dtype.names]
    return np.dtype([("added", "i2"), *inner[::-1]], align=True)


class LaterTiming(TimingSignal):
    tables = {name: SignalTable(rearranged(each.dtype), each.size) for name, each in TimingSignal.tables.items()}  # noqa: RUF012


@pytest.fixture(scope="module")
def engine():
    engine = Engine()
    for number in range(100):
        times = [10 * number, 10 * number + 1 + number % 3, 10 * number + 7]
        engine.feed(Batch.of([str(number)] * 3, ["cart", "pay", "ship"], times=times, ends=[0, 0, number < 95]))
    return engine


def test_swapped_and_added_fields_load_the_same(engine):
    before = next(signal for signal in engine.detector.signals if signal.name == "timing")
    later = LaterTiming(before.own.scores)
    assert later.load(unpack(pack(engine.state()))["baselines"]["signals"]["timing"])
    for table in TimingSignal.tables:
        old, new = (dict(fields(getattr(signal.own, table))) for signal in (before, later))
        assert (old["gap.high"] != old["gap.low"]).any()
        assert all(np.array_equal(new.pop(name), column) for name, column in old.items())
        assert {name: column.any() for name, column in new.items()} == {"added": False, "gap.added": False}


def test_the_order_of_stored_columns_and_unknown_ones_change_nothing(engine):
    def shuffled(value):
        if not isinstance(value, dict):
            return value
        is_columns = len(value) > 2 and all(isinstance(each, np.ndarray) for each in value.values())
        more = {"unknown": np.ones(len(next(iter(value.values()))))} if is_columns else {}
        return {name: shuffled(each) for name, each in reversed(value.items())} | more

    state, later = engine.state(), Engine()
    later.restore(state | {name: shuffled(state[name]) for name in ("tree", "sessions", "lanes", "baselines")})
    assert pack(later.state()) == pack(state)
