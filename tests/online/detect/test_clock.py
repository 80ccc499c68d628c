"""The stream clock and its timers."""

from dataclasses import replace

import pytest

from benchmarks.workloads import batch_of
from offbeat.online import Engine, Settings
from offbeat.online.batch import ARRIVAL, DELAYED
from tests.online.detect.streams import START, USUAL, Event, beats, feed, incidents, joined, session, sessions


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
