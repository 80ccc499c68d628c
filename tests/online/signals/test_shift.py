"""Shifts, and the sources that incidents blame."""

import pytest

from offbeat.online import Engine, Settings
from offbeat.online.commands import Accept
from offbeat.storage.packing import pack, unpack
from tests.online.services import traffic
from tests.online.streams import drifts, feed, flagged, incidents, joined, last_news, sessions, usual


@pytest.fixture(scope="module")
def saved():
    engine = Engine()
    output = engine.feed(traffic(0, 6000))
    assert not output.incidents
    assert len(flagged(output)) <= 12
    return pack(engine.state())


@pytest.fixture
def engine(saved):
    engine = Engine()
    engine.restore(unpack(saved))
    return engine


@pytest.mark.parametrize(
    ("fault", "words"),
    [
        ("misses", "in store, query is now followed by miss"),
        ("gives up", "in store, query now comes last"),
        ("slow store", "in store, "),
    ],
)
def test_one_fault_is_one_incident_that_names_its_source_first(engine, fault, words):
    (incident,) = last_news(joined([engine.feed(traffic(6000, 900, fault)), engine.feed(traffic(6900, 3000))]))
    assert (incident.sources[0], incident.state) == ("store", "resolved")
    assert words in incident.summary
    assert incident.key_count > 100


def test_a_shift_gives_its_figures_and_blames_no_session(engine):
    output = engine.feed(traffic(6000, 1500, "misses"))
    (incident,) = last_news(output)
    now, usually = (int(part.split()[-1]) for part in incident.summary.split("%")[:2])
    assert (incident.kind, now, usually) == ("shift", pytest.approx(60, abs=8), pytest.approx(3, abs=1))
    assert len(flagged(output)) <= 15


@pytest.mark.parametrize("searches", [0.01, 0.97])
def test_a_change_in_the_mix_of_healthy_requests_is_no_incident(engine, searches):
    assert not engine.feed(traffic(6000, 4000, searches=searches)).incidents


def test_an_unrelated_fault_gets_its_own_incident_while_another_is_open(engine):
    output = joined([engine.feed(traffic(6000, 600, "misses")), engine.feed(traffic(6600, 600, "slow cart"))])
    assert [(each.sources[0], each.state) for each in last_news(output)] == [("store", "update"), ("cart", "update")]


def test_hiccups_that_history_holds_are_no_incident_but_a_lasting_delay_is():
    engine = Engine()
    engine.feed(traffic(0, 6000, hiccups=True), trusted=True)
    assert not incidents(engine.feed(traffic(6000, 6000, hiccups=True)))
    assert [each.sources[0] for each in incidents(engine.feed(traffic(12_200, 1000, "slow store")))] == ["store"]


def test_an_accepted_shift_is_the_new_usual(engine):
    (incident,) = incidents(engine.feed(traffic(6000, 600, "misses")))
    assert [each.id for each in incidents(engine.command(Accept(incident.cause)), "resolved")] == [incident.id]
    assert not engine.feed(traffic(6600, 3000, "misses")).incidents


def test_a_shift_is_adopted_after_hours(engine):
    output = engine.feed(traffic(600, 12_000, "misses", every=2.0, name="later"))
    (notice,) = drifts(output)
    assert notice.summary.startswith("this has lasted, and is now normal: in store, query is now followed by miss")
    assert notice.time - output.incidents[0].time == pytest.approx(6 * 3600, abs=120)
    assert [each.state for each in last_news(output) if each.kind == "shift"] == ["resolved"]


@pytest.mark.parametrize("deploy", [0, 500])
def test_a_deploy_beside_a_shift_does_not_adopt_it(deploy):
    def order(errors, audited):
        return lambda rng: ["login", "pay", *["audit"] * audited, "payment error" if rng.random() < errors else "ship"]

    engine = Engine()
    feed(engine, sessions(4000, order(0.03, False)))
    storm = sessions(deploy, order(0.5, False), name="a") + sessions(3000, order(0.5, True), name="b")
    output = feed(engine, storm)
    assert ["audit" in notice.summary for notice in drifts(output)] == [True]
    (still_open,) = [each for each in last_news(output) if each.state != "resolved"]
    assert "pay is now followed by 'payment error'" in still_open.summary


def test_an_adopted_event_is_watched_like_any_other_in_the_end():
    def order(retries):
        return lambda rng: [*usual(rng), *["retry"] * retries, "bye"]

    engine = Engine(Settings(window=100_000))
    feed(engine, sessions(4000, order(0)) + sessions(200, order(1), name="a"))
    assert not feed(engine, sessions(22_000, order(1), name="b")).incidents
    assert feed(engine, sessions(1, order(40), name="c")).alerts


def test_an_unrelated_fold_leaves_the_usual_shares(engine):
    engine.vocabulary.add("other")
    engine.driver.fold([engine.vocabulary.ids["other"]], engine.vocabulary.ids["accepted"])
    assert [each.sources[0] for each in last_news(engine.feed(traffic(6000, 900, "gives up")))] == ["store"]


def test_an_accepted_change_does_not_come_back_as_a_shift():
    def swapped(rng):
        return [*usual(rng)[:-3], "ship", "pay", "logout"]

    engine = Engine()
    feed(engine, sessions(4000))
    first = feed(engine, sessions(200, swapped, name="a"))
    assert incidents(engine.command(Accept(first.alerts[0].id)), "resolved")
    later = feed(engine, sessions(3000, swapped, name="b"))
    assert (later.alerts, later.incidents) == ([], [])
