from dataclasses import replace
from itertools import product

import msgspec
import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from offbeat.daemon.bus.subjects import covers, overlap, subject_of, topic_reader
from offbeat.daemon.cluster.joining import which_worker
from offbeat.daemon.cluster.parts import Part, Sequencer, runs_of
from offbeat.online.batch import ERROR, NO_LEVEL, NOTHING, Batch, Column
from offbeat.online.errors import SettingError


def part(numbers, messages):
    rows = [(number, key, symbol) for number in numbers for key, symbol in messages[number - 1]]
    lines, keys, symbols = zip(*rows, strict=True) if rows else ((), (), ())
    sources, plain = Column.of(map(str, lines)), Batch.of(keys, keys)
    ids = Column((), np.array(symbols, np.int32))
    batch = Batch(plain.keys, ids, plain.times, plain.flags, sources, np.array(lines, np.int64))
    return msgspec.msgpack.decode(
        msgspec.msgpack.encode(Part.of(batch, runs_of(np.array(numbers)), 0, 0.0, [])), type=Part
    )


@given(
    st.lists(
        st.lists(st.tuples(st.sampled_from("abcé"), st.integers(-1, 49_999)), max_size=3), min_size=1, max_size=30
    ),
    st.randoms(),
)
def test_events_come_out_once_and_in_order_however_routers_race_repeat_and_restart(messages, rng):
    numbers = range(1, len(messages) + 1)
    turns = [rng.randrange(5) for _ in numbers]
    pulls = [[number for number in numbers if turns[number - 1] == turn] for turn in range(5)]
    pulls += [sorted(rng.sample(numbers, rng.randint(1, len(numbers)))) for _ in range(2)]
    rng.shuffle(pulls)
    sequencer, seen, arrived = Sequencer(), [], set()
    for pull in [*filter(None, pulls), None]:
        if pull:
            sequencer.add(part(pull, messages))
            arrived.update(pull)
        if pull and rng.random() < 0.3:
            continue
        if batch := sequencer.release()[0]:
            seen += [(batch.origins.text(r), batch.keys.text(r), batch.symbols.codes[r]) for r in range(len(batch))]
        assert sequencer.position == min({*numbers, len(messages) + 1} - arrived) - 1
        state, sequencer = sequencer.state(), Sequencer()
        sequencer.restore(state)
    assert seen == [(str(number), *event) for number in numbers for event in messages[number - 1]]


def texts(column):
    return [None if code == NOTHING else column.values[code] for code in column.codes]


@pytest.mark.parametrize("described", [[1], [2], [1, 2]])
def test_optional_columns_survive_being_held_and_joined_with_a_part_that_lacks_them(described):
    sequencer = Sequencer()
    for number in (2, 1):
        batch = part([number], [[("a", 0), ("b", 1)]] * 2).batch()
        if number in described:
            sources = Column(["unused", f"host{number}"], np.array([1, NOTHING], np.int32))
            details = Column(["boom"], np.array([NOTHING, 0], np.int32))
            levels, ids = np.array([ERROR, NO_LEVEL], np.uint8), Column.of("xy")
            batch = replace(batch, sources=sources, levels=levels, details=details, ids=ids)
        state, sequencer = sequencer.state(), Sequencer()
        sequencer.restore(state)
        sequencer.add(Part.of(batch, runs_of(np.array([number])), 0, 0.0, []))
    joined = sequencer.release()[0]
    rows = list(zip(texts(joined.sources), joined.levels, texts(joined.details), texts(joined.ids), strict=True))
    for number, found in ((1, rows[:2]), (2, rows[2:])):
        full = [(f"host{number}", ERROR, None, "x"), (None, NO_LEVEL, "boom", "y")]
        assert found == (full if number in described else [(None, NO_LEVEL, None, "")] * 2)


def test_a_part_that_was_stored_without_sources_levels_and_details_decodes():
    made = part([1], [[("a", 0)]])
    stored = msgspec.msgpack.encode(msgspec.msgpack.decode(msgspec.msgpack.encode(made))[:15])
    assert msgspec.msgpack.decode(stored, type=Part) == made


@pytest.mark.parametrize(
    ("topic", "subject"),
    [
        ("offbeat/in/#", "offbeat.in.>"),
        ("a/+/door", "a.*.door"),
        ("a.*.b", "a.*.b"),
        ("/a//b", "/.a./.b"),
        ("a/host.lan", "a.host//lan"),
    ],
)
def test_topics_become_subjects_and_back(topic, subject):
    assert subject_of(topic, "--topic", wild=True) == subject
    read = topic_reader(["a.>"])
    assert (read(b"a.host//lan"), read(b"a.\xff"), read(b"b.c"), read(b"a")) == ("a/host.lan", "a/\ufffd", None, None)


@pytest.mark.parametrize(
    "topic", ["#", "+/a", "a..b", "a/b c", "a\r\nPUB b 0", "a/*", "a.>.b", "$JS.API.x", "offbeat/#"]
)
def test_a_topic_that_would_mean_something_else_on_nats_is_refused(topic):
    with pytest.raises(SettingError, match="--topic"):
        subject_of(topic, "--topic", wild=True)


def test_filters_overlap_and_cover_as_their_subjects_do():
    def matches(pattern, subject):
        if not pattern or not subject or pattern[0] == ">":
            return bool(subject) if pattern[:1] == (">",) else pattern == subject
        return pattern[0] in ("*", subject[0]) and matches(pattern[1:], subject[1:])

    subjects = [each for size in range(1, 5) for each in product("abc", repeat=size)]
    patterns = [(*head, last) for size in range(3) for head in product("ab*", repeat=size) for last in "ab*>"]
    sets = {".".join(pattern): {each for each in subjects if matches(pattern, each)} for pattern in patterns}
    for one, other in product(sets, repeat=2):
        assert overlap(one, other) == bool(sets[one] & sets[other])
        assert covers(one, other) == (sets[one] >= sets[other])


def test_which_worker():
    assert [which_worker(text) for text in (None, "2/3", " 0 / 256 ")] == [(0, 1), (2, 3), (0, 256)]
    for text in ("3/3", "1", "0/0", "-1/2", "0/257", "a/b", "1/2/3"):
        with pytest.raises(SettingError, match="counts from 0"):
            which_worker(text)
