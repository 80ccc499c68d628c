"""The engine's contract: determinism, stored state, verdicts and commands."""

import doctest
import itertools
import math
import random
from dataclasses import replace

import numpy as np
import pytest

from benchmarks.workloads import batch_of, fleet, shop
from offbeat.online import Batch, Engine, Settings
from offbeat.online import engine as engine_module
from offbeat.online.batch import ACCEPT, FIRST, LAST, REJECT, Column
from offbeat.online.commands import Accept, Freeze, Mute, Resume
from offbeat.online.errors import InputError, SettingError, StateError
from offbeat.online.symbols import MAX_SYMBOLS, Alphabet, Run
from offbeat.storage.packing import pack, unpack
from tests.online.streams import (
    START,
    SWAPPED,
    USUAL,
    drifts,
    feed,
    joined,
    session,
    sessions,
)


class Folding(Alphabet):
    """Folds "search" into "browse" at the first "declined"."""

    def encode(self, column):
        names = [column.text(row) for row in range(len(column.codes))]
        if "declined" not in self.ids and "declined" in names:
            if stop := names.index("declined"):
                return super().encode(column[:stop])
            return Run(super().encode(column[:1]).ids, [(self.add("search"), self.add("browse"))])
        merged = {"search": "browse"} if "declined" in self.ids else {}
        return super().encode(Column.of(merged.get(name, name) for name in names))


def eventful(seed):
    """Orders and devices with faults of every kind, then an outage, then a change."""
    events = sorted(shop(1100, 0.05, clean=200, seed=seed)[0] + fleet(14, 34, 7, seed=seed)[0])
    changed = sessions(300, lambda rng: SWAPPED, time=START + 9000)
    added = sessions(200, lambda rng: [*USUAL, "survey"], name="added", time=START + 12_000)
    batch = batch_of(events + changed + added)
    # Some steps come from a second source, and some sessions have no end but the one that is learned.
    sources = Column(
        ["web", "depot"],
        np.isin(batch.symbols.codes, [batch.symbols.values.index(name) for name in ("pack", "label")]).astype(np.int32),
    )
    return replace(batch, sources=sources if seed else None, flags=batch.flags * (batch.keys.codes % 3 > 0))


@pytest.mark.parametrize(
    "settings", [Settings(), Settings(window=500, max_sessions=25, idle=200), Settings(max_age=300, end=("ship",))]
)
def test_neither_batches_nor_restarts_change_anything(settings):
    rng, batch = random.Random(0), eventful(seed=int(not settings.idle))
    whole = Engine(settings, Folding(), scores="events")
    expected = whole.feed(batch)
    assert len({alert.kind for alert in expected.alerts}) >= 2

    cuts = sorted({0, len(batch), *rng.sample(range(len(batch)), 150), *range(8000, 8150)})
    engine, outputs = Engine(settings, Folding(), scores="events"), []
    for start, stop in itertools.pairwise(cuts):
        outputs.append(engine.feed(batch[start:stop]))
        if rng.random() < 0.08:
            state, engine = unpack(pack(engine.state())), Engine(settings, Folding(), scores="events")
            assert engine.restore(state) == []
    got = joined(outputs)
    assert got.alerts == expected.alerts
    assert got.incidents == expected.incidents
    assert got.scores == expected.scores
    assert_same(engine.state(), whole.state(), "state")
    assert engine.finish(complete=True) == whole.finish(complete=True)


def assert_same(one, other, path):
    if isinstance(one, dict) or (isinstance(one, np.ndarray) and one.dtype.names):
        for key in one.keys() | other.keys() if isinstance(one, dict) else one.dtype.names:
            assert_same(one[key], other[key], f"{path}.{key}")
    elif isinstance(one, np.ndarray):
        np.testing.assert_array_equal(one, other, path)
    else:
        assert pack({path: one}) == pack({path: other}), (one, other)


def test_nothing_alerts_during_warm_up():
    engine = Engine()
    output = feed(engine, sessions(24) + session("odd", SWAPPED))
    assert not output.alerts
    assert {score.p for score in output.scores} == {None}
    assert engine.status().warm_up == 0.5


def test_a_long_session_is_judged_in_stretches_and_ends_once():
    engine = Engine()
    scores = feed(engine, session("long", ["a", "b"] * 125)).scores
    assert [(score.events, score.ended) for score in scores] == [(100, False), (100, False), (250, True)]
    assert scores[-1].bits == pytest.approx(engine.status().bits)


def test_the_last_verdict_covers_the_whole_session():
    engine = Engine()
    feed(engine, session("warm", ["a", "b"] * 3000, end=False))
    scores = feed(engine, session("long", ["a", "b"] * 10 + ["b"] + ["a", "b"] * 150, end=False)).scores
    assert [score.anomalous for score in scores] == [True, False, False]
    last = {score.key: score for score in engine.finish(complete=False).scores}["long"]
    assert (last.anomalous, last.p) == (True, scores[0].p)


@pytest.mark.parametrize("complete", [False, True])
def test_a_cut_off_session_is_blamed_only_in_a_complete_file(complete):
    engine = Engine()
    feed(engine, sessions(200) + session("cut", USUAL[:3], end=False))
    (score,) = engine.finish(complete=complete).scores
    assert (score.key, score.ended, score.anomalous) == ("cut", True, complete)


def test_the_stalest_sessions_make_way():
    engine = Engine(Settings(max_sessions=100, idle=60))
    output = feed(engine, [event for i in range(1000) for event in session(str(i), ["a"], end=False)])
    assert [score.key for score in output.scores][:3] == ["0", "1", "2"]
    assert engine.status().open_sessions <= 101
    assert engine.status().evicted_sessions == len(output.scores)


@pytest.fixture
def warm():
    engine = Engine()
    feed(engine, sessions(300))
    return engine


def test_an_accepted_pattern_is_normal_even_when_frozen(warm):
    warm.command(Freeze())
    (alert,) = feed(warm, session("odd", SWAPPED)).alerts
    warm.command(Accept(alert.id))
    output = feed(warm, sessions(3, lambda rng: SWAPPED) + session("other", ["login", "pay"]))
    assert [alert.key for alert in output.alerts] == ["other"]
    with pytest.raises(InputError):
        warm.command(Accept("1-order-00000000"))


def test_a_mute_expires_and_teaches_nothing(warm):
    warm.command(Mute("test-*", 60))
    output = feed(warm, session("test-1", SWAPPED) + session("real", SWAPPED))
    assert [alert.key for alert in output.alerts] == ["real"]
    assert [score.anomalous for score in output.scores] == [True, True]
    warm.tick(61, live=False)
    assert feed(warm, session("test-2", SWAPPED)).alerts


def test_a_frozen_model_stays_as_it_is(warm):
    def bits():
        return feed(warm, session("k", USUAL)).scores[0].bits

    warm.command(Freeze())
    assert bits() == bits()
    warm.command(Resume())
    assert bits() > bits()


def test_a_rollback_undoes_drift_and_keeps_open_sessions(warm):
    earlier = unpack(pack(warm.learned()))
    assert drifts(feed(warm, sessions(400, lambda rng: [*USUAL, "survey"]) + session("open", USUAL[:3], end=False)))
    warm.roll_back(earlier)
    (score,) = feed(warm, session("open", USUAL[3:])).scores
    assert (score.events, score.anomalous) == (6, False)
    assert feed(warm, session("odd", [*USUAL, "survey"])).scores[0].anomalous


def test_changed_settings(warm):
    smaller = Engine(Settings(window=1000, false_alarms=0.01))
    assert "forgotten" in smaller.restore(warm.state())[0]
    assert feed(smaller, session("odd", SWAPPED)).alerts
    with pytest.raises(SettingError, match="--depth 5"):
        Engine(Settings(depth=3)).restore(warm.state())


def far(rng, crossed=False):
    kind = rng.randrange(2)
    return [f"start{kind}", *(f"step{i}" for i in range(30)), f"end{kind ^ crossed}"]


@pytest.mark.parametrize(("algorithm", "caught"), [(None, True), ("none", False)])
def test_the_automaton_sees_a_dependency_thirty_steps_back(algorithm, caught):
    engine = Engine(Settings(algorithm=algorithm))
    # Whole strings would give the crossing away by their counts, so these never end.
    events = [event._replace(end=False) for event in sessions(400, far)]
    assert not feed(engine, events).alerts
    alerts = feed(engine, session("crossed", far(random.Random(0), crossed=True), end=False)).alerts
    assert [alert.summary[:43] for alert in alerts] == ["after step29 came end0; expected end1 (99.8"] * caught


def test_an_open_session_survives_a_swap():
    engine, crossed = Engine(), far(random.Random(0), crossed=True)
    engine.compacts_itself = False
    feed(engine, sessions(400, far))
    job = engine.compaction()
    feed(engine, session("crossed", crossed[:20], end=False))
    engine.swap(unpack(pack(job())))
    assert (engine.generation, engine.compaction()) == (1, None)
    feed(engine, sessions(20, far))
    assert feed(engine, session("crossed", crossed[20:], end=False)).alerts


def test_the_automaton_forgets_with_the_window():
    engine = Engine(Settings(window=2000))
    feed(engine, sessions(500), trusted=True)
    assert engine.automaton.bits(USUAL) < 5 < engine.automaton.bits(SWAPPED)
    feed(engine, sessions(2500, lambda rng: SWAPPED), trusted=True)
    assert engine.automaton.bits(SWAPPED) < 5 < engine.automaton.bits(USUAL)


def strings(*rows):
    parts = []
    for key, string, flag in rows:
        batch = Batch.of([key] * len(string), string)
        batch.flags[0] |= FIRST
        batch.flags[-1] |= LAST | flag
        parts.append(batch)
    keys, symbols = ([getattr(b, name).text(i) for b in parts for i in range(len(b))] for name in ("keys", "symbols"))
    return replace(Batch.of(keys, symbols), flags=np.concatenate([batch.flags for batch in parts]))


def test_labelled_strings_in_any_order_teach_a_dfa():
    rng, engine = random.Random(0), Engine()
    words = [format(rng.randrange(1, 4096), "b") for _ in range(600)]
    labelled = [("", word, ACCEPT if word.count("1") % 2 else REJECT) for word in words]
    output = engine.feed(strings(("before", "10", 0), *labelled, ("odd", "1" * 21, 0), ("even", "10" * 20, 0)))
    assert [(score.key, getattr(score, "accept", None)) for score in output.scores] == [
        ("before", None),
        ("odd", True),
        ("even", False),
    ]
    assert engine.automaton.states == 2


def test_a_string_out_of_order_costs_only_itself():
    output = Engine(Settings(algorithm="porat-feldman")).feed(strings(("", "0110", ACCEPT), ("q", "1", 0)))
    assert "expected" in output.refused[0][1]
    assert [score.key for score in output.scores] == ["q"]


@pytest.mark.parametrize(
    "bad",
    [
        {"window": 0},
        {"depth": 0},
        {"depth": 17},
        {"false_alarms": 0},
        {"idle": math.inf},
        {"max_age": math.nan},
        {"window": 1e3},
        {"end": [1]},
    ],
)
def test_a_bad_setting_is_refused_by_name(bad):
    with pytest.raises(SettingError, match=next(iter(bad))):
        Settings(**bad)


def test_one_word_is_one_end_and_numpy_numbers_are_numbers():
    settings = Settings(end="ship", window=np.int64(500), false_alarms=np.float32(0.125))
    assert (settings.end, settings.window, settings.false_alarms) == (("ship",), 500, 0.125)
    assert [score.events for score in Engine(settings).feed(Batch.of("kkk", ["s", "ship", "s"])).scores] == [2]


@pytest.mark.parametrize(
    "call",
    [
        lambda engine: engine.tick(math.inf),
        lambda engine: engine.tick(math.nan),
        lambda engine: engine.tick(-1),
        lambda engine: engine.feed([("key", "symbol")]),
        lambda engine: engine.command("freeze"),
        lambda engine: engine.command(Mute("", 10)),
        lambda engine: engine.command(Mute("k", math.inf)),
    ],
)
def test_a_bad_call_is_refused(warm, call):
    with pytest.raises(InputError):
        call(warm)


def test_a_huge_tick_ends():
    engine = Engine()
    feed(engine, sessions(300, time=START) + session("open", USUAL[:3], START + 3000, end=False))
    assert [score.key for score in engine.tick(1e300).scores] == ["open"]


def test_state_that_is_not_an_engines_is_refused(warm):
    with pytest.raises(StateError, match="not an engine's state"):
        Engine().restore({})
    with pytest.raises(StateError, match="upgrade"):
        Engine().restore(warm.state() | {"format": 99})


def test_a_flooded_alphabet_recovers_once_the_flood_has_left_the_window():
    engine = Engine(Settings(window=20_000, algorithm="none"))
    feed(engine, sessions(3000) + session("broken", [f"junk-{number}" for number in range(MAX_SYMBOLS)]))
    earlier = engine.learned()
    assert feed(engine, session("odd", ["login", "melt"])).alerts[0].symbol == "<other>"
    feed(engine, sessions(9000))
    assert engine.status().symbols < 10
    assert feed(engine, session("odd", ["login", "melt"])).alerts[0].symbol == "melt"
    engine.roll_back(earlier)
    assert (
        feed(engine, session("odd", ["login", "freeze"]))
        .alerts[0]
        .summary.startswith("after login came freeze, which is new")
    )


def test_docstring():
    assert doctest.testmod(engine_module) == (0, 3)
