"""What every signal must do, and how one is added."""

import numpy as np
import pytest

from benchmarks.workloads import batch_of, shop
from offbeat.online import Engine
from offbeat.online.alerts.finding import Severity
from offbeat.online.jit import hot
from offbeat.online.signals.base import Explanation, Kernels, Score, Signal, SignalTable
from offbeat.online.signals.registry import SIGNALS
from offbeat.online.symbols import MAX_SYMBOLS
from offbeat.storage.packing import pack, unpack
from tests.online.streams import START, USUAL, feed, session, sessions

each_signal = pytest.mark.parametrize("at", range(len(SIGNALS)), ids=[signal.name for signal in SIGNALS])


@pytest.fixture(scope="module")
def saved():
    engine = Engine()
    engine.feed(batch_of(shop(2000, 0)[0]))
    return pack(engine.state())


def restored(state):
    engine = Engine()
    engine.restore(state)
    return engine


def test_names_are_unique():
    for names in ([signal.name for signal in SIGNALS], Engine().detector.score_names):
        assert len(set(names)) == len(names)


@each_signal
def test_it_loads_what_it_dumps_by_the_names_of_the_columns(saved, at):
    state = unpack(saved)
    section = state["baselines"]["signals"][SIGNALS[at].name]
    expected = pack(section)
    for table in section["tables"].values():
        table["columns"] = dict(reversed(table["columns"].items())) | {"gone": table["rows"]}
    assert pack(restored(state).detector.signals[at].dump()) == expected


@each_signal
@pytest.mark.parametrize("section", [None, {"version": -1, "tables": "unreadable"}])
def test_with_no_section_of_its_own_it_warms_up_alone(saved, at, section):
    state = unpack(saved)
    state["baselines"]["signals"][SIGNALS[at].name] = section
    engine, whole = restored(state), restored(unpack(saved))
    for index, (ours, theirs) in enumerate(zip(engine.detector.signals, whole.detector.signals, strict=True)):
        assert pack(ours.dump()) == pack((Engine().detector.signals[at] if index == at else theirs).dump())
    later = [event._replace(time=event.time + 4000, key=f"later-{event.key}") for event in shop(2000, 0, seed=1)[0]]
    assert engine.status().warm_up == 1
    assert len(engine.feed(batch_of(later)).alerts) <= 6


@each_signal
def test_merging_a_share_twice_changes_nothing(saved, at):
    peer, engine = restored(unpack(saved)).detector, Engine()
    engine.feed(batch_of(shop(300, 0, seed=1)[0]))
    signal, share, dumps = engine.detector.signals[at], pack(peer.signals[at].share(peer.totals)), []
    for _ in range(3):
        if theirs := unpack(share):
            signal.merge(theirs, engine.detector.totals, 0.0)
        dumps.append(pack(signal.dump()))
    assert dumps[1] == dumps[2]


def test_two_symbols_that_are_folded_raise_nothing(saved):
    engine = restored(unpack(saved))
    engine.driver.fold([engine.vocabulary.ids["search"]], engine.vocabulary.ids["browse"])
    later = shop(2000, 0, seed=1)[0]
    later = [
        e._replace(time=e.time + 4000, key=f"later-{e.key}", symbol=e.symbol.replace("search", "browse")) for e in later
    ]
    output = engine.feed(batch_of(later))
    assert len(output.alerts) <= 6
    assert not [record for record in output.incidents if record.kind == "shift"]


@hot
def score_hour(own, step, totals, session, lane, tree):
    hours = own.symbols[step.symbol].hours
    own.scores[0].value = 40.0 if hours.sum() >= 100 and not hours[int(step.time // 3600) % 24] else 0.0


@hot
def learn_hour(own, step, totals, session, lane, tree):
    own.symbols[step.symbol].hours[int(step.time // 3600) % 24] += step.learned


class HourSignal(Signal):
    """Finds an event at an hour of the day at which it has never come."""

    name = "hour"
    scores = (Score("hour", kind="hour"),)
    tables = {"symbols": SignalTable(np.dtype([("hours", "i4", 24)]), MAX_SYMBOLS)}  # noqa: RUF012
    kernels = Kernels(score_event=score_hour, learn_event=learn_hour)

    def explain(self, score, at):
        return Explanation(
            pattern=(at.name(at.symbol),),
            severity=Severity.EXTRA,
            what="{symbol:name} came at an unusual hour",
            symbols={"symbol": at.symbol},
        )


def test_a_new_signal_is_one_class_and_one_entry_in_the_list():
    engine, later = Engine(signals=[HourSignal]), Engine(signals=[HourSignal])
    feed(engine, sessions(300, time=START))
    later.restore(unpack(pack(engine.state())))
    batch = batch_of(session("night", USUAL, START + 12 * 3600))
    (alert,) = later.feed(batch).alerts
    assert (alert.kind, alert.summary) == ("hour", "login came at an unusual hour")
