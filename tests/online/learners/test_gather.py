import random
from dataclasses import replace

import numpy as np
import pytest

from offbeat.online.batch import ACCEPT, FIRST, LAST, NOTHING, Batch, Column
from offbeat.online.learners.gather import gather


@pytest.mark.parametrize("seed", range(10))
def test_interleaved_events_become_sessions_however_they_are_batched(seed):
    rng = random.Random(seed)
    events = [(rng.choice("pqr"), rng.choice("abz"), rng.random() < 0.1) for _ in range(100)]
    expected, going = [], {}
    for key, symbol, end in events:
        if key not in going:
            expected.append(going.setdefault(key, [key, [], False]))
        going[key][1].append(symbol)
        if end or symbol == "z":
            going.pop(key)[2] = True
    keys, symbols, ends = zip(*events, strict=True)
    batch, cut = Batch.of(keys, symbols, ends=ends), rng.randrange(100)
    strings = gather([batch[:cut], batch[cut:]], end=["z"])
    found = zip(map(strings.keys.text, range(len(strings))), strings, strings.ended, strict=True)
    assert list(map(list, found)) == expected


def test_a_pause_ends_a_session_and_times_become_durations():
    batch = Batch.of("pqppq", "abcde", times=[0, 1, 2, 50, 100])
    strings = gather([batch], idle=20)
    assert list(zip(strings, strings.ended, strict=True)) == [(["a", "c"], 1), (["b"], 1), (["d"], 1), (["e"], 0)]
    assert np.array_equal(strings.durations, [np.nan, 2, np.nan, np.nan, np.nan], equal_nan=True)
    assert gather([batch], complete=True).ended.all()


def test_whole_strings_stay_apart_from_a_session_of_the_same_key():
    symbols = Column(["a", "b"], np.array([0, 1, 1, NOTHING, 0, NOTHING, NOTHING], np.int32))
    flags = np.array([0, FIRST, LAST | ACCEPT, FIRST | LAST, 0, LAST, LAST], np.uint8)
    strings = gather([replace(Batch.of("k" * 7, "x" * 7), symbols=symbols, flags=flags)])
    assert list(strings) == [["a", "a"], ["b", "b"], []]
    assert strings.labels.tolist() == [-1, 1, -1]


def test_no_batches_give_no_strings():
    assert len(gather([])) == 0
