from dataclasses import replace
from itertools import pairwise

import numpy as np
from hypothesis import given
from hypothesis import strategies as st

from offbeat.online.batch import FIRST, LAST, Batch, Column
from offbeat.online.repeats import Repeats


def batch(rows):
    keys, ids = [key for key, _ in rows], [each for _, each in rows]
    return replace(Batch.of(keys, ids), ids=Column.of(ids), lines=np.arange(len(rows)))


def oracle(rows, memory):
    older, newer, kept = set(), set(), []
    for number, row in enumerate(rows):
        if row[1] and (row in older or row in newer):
            continue
        kept.append(number)
        if row[1]:
            if len(newer) == memory:
                older, newer = newer, set()
            newer.add(row)
    return kept


rows = st.lists(st.tuples(st.sampled_from(["a", "ab", ""]), st.text("ab\0é", max_size=2)), max_size=80)


@given(rows, st.integers(1, 9), st.lists(st.integers(0, 80)))
def test_against_sets_with_a_restart_between_any_batches(rows, memory, cuts):
    whole, state, kept = batch(rows), Repeats(memory).state(), []
    for start, end in pairwise([0, *sorted(cuts), None]):
        repeats = Repeats(memory)
        repeats.restore(state)
        kept += repeats.filter(whole[start:end]).lines.tolist()
        state = repeats.state()
    assert kept == oracle(rows, memory)
    assert state["dropped"] == len(rows) - len(kept)


def test_a_whole_string_is_kept_or_dropped_as_one():
    flags = np.array([FIRST, 0, LAST, FIRST, 0, LAST, FIRST | LAST], np.uint8)
    strings = replace(batch([("k", "1")] * 6 + [("k", "2")]), flags=flags)
    assert Repeats(10).filter(strings).lines.tolist() == [0, 1, 2, 6]


def test_similar_ids_do_not_collide():
    assert len(Repeats().filter(batch([(f"s{n // 500}", f"s{n // 500}.{n % 500}") for n in range(200_000)]))) == 200_000


def test_absorbed_ids_are_repeats_for_a_whole_generation():
    def batch(ids):
        return replace(Batch.of(["k"] * len(ids), ["s"] * len(ids)), ids=Column.of(map(str, ids)))

    one, other, heir = Repeats(100), Repeats(100), Repeats(100)
    one.filter(batch(range(120)))
    other.filter(batch(range(200, 280)))
    heir.absorb(one)
    heir.absorb(other)
    assert len(heir.filter(batch(range(1000, 1100)))) == 100
    assert len(heir.filter(batch([*range(120), *range(200, 280)]))) == 0
