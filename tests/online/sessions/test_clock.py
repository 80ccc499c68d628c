"""The stream clock and its timers."""

import itertools
import random
from dataclasses import replace

import pytest

from benchmarks.workloads import batch_of
from offbeat.online import Engine, Settings
from offbeat.online.batch import ARRIVAL, DELAYED
from offbeat.online.commands import Mute
from tests.online.streams import START, USUAL, Event, beats, feed, incidents, joined, last_news, session, sessions


@pytest.mark.parametrize("devices", [2, 3, 12])
def test_a_silent_key_is_raised_while_it_is_silent(devices):
    engine = Engine()
    assert not feed(engine, beats(range(devices), 0, 1000)).alerts
    (alert,) = feed(engine, beats(range(1, devices), 1000, 1004)).alerts
    assert (alert.key, alert.kind) == ("d0", "silence")
    assert alert.summary.endswith(("after sleep; expected more in about 20 s", "about 19.9 s", "about 20.1 s"))


@pytest.mark.parametrize("wrong", [lambda t: 12.0, lambda t: t + 86400, lambda t: 4e9, lambda t: t * 7919 % 3e9])
@pytest.mark.parametrize("chatter", [1, 300])
def test_one_wrong_device_does_not_move_the_clock(wrong, chatter):
    engine = Engine()
    feed(engine, beats(range(8), 0, 300))
    events = []
    for i, event in enumerate(beats(range(8), 300, 320)):
        events += [event] + [
            Event(wrong(event.time + n / 1000), "wrong", "noise") for n in range(chatter * (i % 10 == 0))
        ]
    output = feed(engine, events)
    assert {alert.key for alert in output.alerts} <= {"wrong"}
    assert engine.status().clock == pytest.approx(START + 320 * 60, abs=90)
    assert engine.status().open_sessions == 9


def arriving(events, flags=0):
    batch = batch_of(events)
    return replace(batch, flags=batch.flags | ARRIVAL | flags)


@pytest.fixture
def live():
    engine = Engine()
    engine.feed(arriving(beats(range(30), 0, 200)))
    engine.tick(0, live=True)
    return engine


def test_a_fleet_wide_outage_is_one_incident(live):
    outage = joined(live.tick(1, live=True) for _ in range(1200))
    (incident,) = incidents(outage)
    assert incident.kind == "silence"
    assert "whole stream" in outage.incidents[-1].summary
    assert not incidents(outage, "resolved")
    back = live.feed(arriving(beats(range(30), 220, 240)))
    assert [record.id for record in incidents(back, "resolved")] == [incident.id]
    assert not incidents(back)


def test_downtime_and_backlog_are_no_evidence(live):
    outputs = [live.tick(3600, live=False)]
    outputs.append(
        live.feed(arriving([e._replace(time=START + 260 * 60) for e in beats(range(30), 200, 260)], DELAYED))
    )
    outputs.append(live.tick(1, live=False))
    outputs.append(live.feed(arriving(beats(range(30), 260, 270))))
    assert not joined(outputs).alerts
    assert not joined(outputs).incidents


def test_an_idle_limit_ends_sessions_even_of_one_key():
    events = [e for i in range(5) for e in session("only", USUAL, START + 100 * i, end=False)]
    assert [score.events for score in feed(Engine(Settings(idle=30)), events).scores] == [6] * 4


def unended(count, start=0, every=100.0):
    return [e._replace(end=False) for e in sessions(count, name=f"s{start}.", time=START + every * start, every=every)]


def test_sessions_that_just_stop_are_learned_and_one_that_stops_early_is_raised():
    engine = Engine()
    output = feed(engine, unended(2000))
    assert not output.alerts
    assert engine.status().idle == 600
    assert engine.status().open_sessions < 15
    (alert,) = feed(engine, session("stuck", USUAL[:4], START + 199_950, end=False) + unended(20, 2000)).alerts
    assert (alert.key, alert.kind) == ("stuck", "silence")


def test_the_idle_limit_grows_to_fit_long_pauses():
    engine = Engine()
    feed(engine, unended(1000))
    resumed = [Event(e.time + 7200, e.key, "review") for e in unended(500, 1000) if e.symbol == "logout"]
    output = feed(engine, sorted(unended(500, 1000) + resumed))
    assert engine.status().idle > 7200
    assert len(output.alerts) <= 25


def test_one_early_event_among_many_keys_does_not_move_the_clock():
    engine = Engine()
    feed(engine, [Event(START + 60 * minute, f"d{number}", "beat") for minute in range(100) for number in range(40)])
    feed(engine, [Event(START + 60 * 99 + 50, "d20", "beat")])
    assert engine.status().clock == START + 60 * 99


@pytest.mark.parametrize("own_times", [False, True])
def test_a_hiccup_in_delivery_is_no_evidence(own_times):
    def deliver(events, delay):
        late = [event._replace(time=event.time + delay) for event in events]
        return engine.feed(batch_of(events) if own_times else arriving(late))

    engine = Engine()
    events = sorted(e for i in range(6000) for e in session(f"s{i}", USUAL, START + i / 100, gap=0.05))
    deliver(events[:30_000], 0)
    engine.tick(0, live=True)
    outputs = [engine.tick(1, live=True) for _ in range(5)] + [deliver(events[30_000:], 5)]
    assert not joined(outputs).alerts


@pytest.mark.parametrize("seed", range(3))
@pytest.mark.parametrize(("share", "offset"), [(0.1, 7200), (0.3, -7200), (0.2, 90)])
def test_sessions_from_hosts_with_wrong_clocks_harm_nobody(share, offset, seed):
    rng = random.Random(seed)
    wrong = {f"ok{number}" for number in range(6000) if rng.random() < share}
    events = [
        e._replace(time=e.time + offset * (e.key in wrong)) for e in sorted(sessions(6000, time=START, every=0.2))
    ]
    output = feed(Engine(), events)
    assert (output.alerts, output.incidents) == ([], [])


@pytest.mark.parametrize("own_times", [False, True])
@pytest.mark.parametrize("step", [20, 3600, -3600])
def test_a_step_of_the_hosts_clock_raises_nothing(own_times, step):
    engine, outputs = Engine(), []
    for second, events in itertools.groupby(beats(range(30), 0, 130), key=lambda event: int(event.time)):
        events = [event._replace(time=event.time + step * (second > START + 6000)) for event in events]
        outputs += [engine.feed(batch_of(events) if own_times else arriving(events)), engine.tick(1)]
    assert (joined(outputs).alerts, joined(outputs).incidents) == ([], [])


def test_a_model_trained_on_own_times_runs_on_arrival_times():
    engine = Engine()
    feed(engine, sorted(e for i in range(4000) for e in session(f"s{i}", USUAL, START + i, gap=0.002)), trusted=True)
    engine.finish(trusted=True)
    rng = random.Random(0)
    live = sorted(
        e for i in range(500) for e in session(f"l{i}", USUAL, START + 9000 + i, gap=rng.choice([0.0001, 0.5, 3]))
    )
    assert not engine.feed(arriving(live)).alerts
    assert engine.feed(arriving(session("slow", USUAL[:2], START + 9600, gap=200, end=False))).alerts[0].key == "slow"


@pytest.mark.parametrize("rounds", [25, 200])
def test_silent_devices_are_all_counted_and_awaited(rounds):
    engine = Engine()
    feed(engine, session("gateway", ["started"], START) + beats(range(45), 0, rounds))
    first = feed(engine, beats(range(40, 45), rounds, rounds + 10))
    assert [(record.kind, record.key_count, record.state) for record in last_news(first)] == [("silence", 40, "update")]
    assert not incidents(feed(engine, beats([*range(12), *range(40, 45)], rounds + 10, rounds + 90)), "resolved")
    back = feed(engine, beats(range(45), rounds + 90, rounds + 92))
    assert [(record.id, record.state) for record in last_news(back)] == [(first.incidents[0].id, "resolved")]


def test_a_device_that_dies_during_a_mute_is_reported_after_it():
    engine = Engine()
    feed(engine, beats(range(12), 0, 300))
    engine.command(Mute("d0", 600))
    assert not feed(engine, beats(range(1, 12), 300, 330)).alerts
    engine.command(Mute("d0", 0))
    assert [(alert.key, alert.kind) for alert in feed(engine, beats(range(1, 12), 330, 340)).alerts] == [
        ("d0", "silence")
    ]
