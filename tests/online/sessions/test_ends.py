"""Sessions end by themselves, and warm-up follows the evidence."""

import random
from dataclasses import replace

import numpy as np
import pytest

from benchmarks.workloads import batch_of, fleet
from offbeat.online import Engine
from offbeat.online.batch import KEYLESS
from offbeat.online.sessions import life
from tests.online.streams import START, USUAL, Event, feed, flagged, session, sessions


def unended(events):
    return [event._replace(end=False) for event in events]


@pytest.mark.parametrize("gap", [0.001, 1.0, 3600.0, 20 * 86400.0])
def test_sessions_of_any_pace_end_soon_after_their_last_event_and_whole(gap):
    rng, every = random.Random(0), max(gap, 0.2)
    events = sorted(
        e for i in range(600) for e in session(f"s{i}", USUAL, START + every * i, gap * rng.uniform(0.5, 2))
    )
    engine = Engine()
    output = feed(engine, unended(events))
    assert engine.status().open_sessions < 200
    assert {score.events for score in output.scores} == {len(USUAL)}
    assert not output.alerts


def test_a_short_file_with_no_times_and_no_ends_warms_up_in_time():
    output = feed(
        Engine(), unended(sessions(300) + session("odd", ["login", "boom", "logout"]) + sessions(50, name="b"))
    )
    assert [alert.key for alert in output.alerts] == ["odd"]


def test_with_no_times_a_session_is_never_ended_in_its_middle():
    engine = Engine()
    output = feed(engine, unended(session("slow", USUAL[:3]) + sessions(3000) + session("slow", USUAL[3:])))
    assert not output.alerts
    assert {score.key: score.events for score in engine.finish(complete=True).scores}["slow"] == len(USUAL)


def test_devices_that_were_ended_between_their_first_rounds_carry_on_without_blame():
    engine = Engine()
    output = feed(engine, fleet(200, 60, 0)[0])
    assert any(score.ended for score in output.scores)
    assert engine.status().open_sessions == 200
    assert len(flagged(output)) <= 8
    assert not [record for record in output.incidents if record.kind == "shift"]


def test_an_end_that_was_always_common_is_not_blamed_because_others_were_learned_first():
    def order(number):
        reviewed = [Event(START + number + 900, f"s{number}", "review")] * (number % 3 > 0)
        return session(f"s{number}", USUAL, START + number, end=False) + reviewed

    engine = Engine()
    output = feed(engine, sorted(event for number in range(9000) for event in order(number)))
    assert len(flagged(output) | flagged(engine.finish())) <= 9


def test_one_key_is_warm_after_five_hundred_events():
    engine = Engine()
    feed(engine, session("log", ["poll", "sleep"] * 250, end=False))
    assert (engine.status().warm_up, engine.status().warm_up_events) == (1, 500)
    assert feed(engine, session("log", ["poll", "fatal error"], end=False)).alerts


def test_a_line_with_no_key_is_judged_under_its_source_and_is_no_session():
    def keyless(symbols):
        batch = batch_of([Event(np.nan, "pool", symbol) for symbol in symbols])
        return replace(batch, flags=batch.flags | KEYLESS)

    engine = Engine()
    engine.feed(keyless(["checked", "trimmed"] * 40))
    assert not feed(engine, sessions(3000) + session("pool", USUAL[:3], end=False)).alerts
    output = engine.feed(keyless(["checked", "CRITICAL pool exhausted"]))
    assert [(alert.key, alert.summary) for alert in output.alerts] == [
        ("pool", "a line with no key says 'pool exhausted', which is new")
    ]
    assert not output.scores
    assert [(score.events, score.anomalous) for score in feed(engine, session("pool", USUAL[3:])).scores] == [
        (6, False)
    ]


def test_a_session_that_has_alerted_is_never_learned_again_in_that_stretch():
    for state in (life.ALERTED, life.REPEATED):
        after = {life.after(state, trigger) for trigger in (life.ALERT, life.REPEAT, life.HOLD, life.ADOPT)}
        assert after == {state}
