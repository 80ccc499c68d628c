"""What becomes normal, and what people are told."""

import itertools
from dataclasses import replace

import numpy as np
import pytest

from benchmarks.workloads import batch_of, shop
from offbeat.online import Engine, Settings
from offbeat.online.batch import ERROR, FINE, NO_LEVEL
from offbeat.online.commands import Accept, Mute
from tests.online.streams import (
    START,
    SWAPPED,
    USUAL,
    drifts,
    feed,
    flagged,
    incidents,
    joined,
    session,
    sessions,
    usual,
)


def mixed(share, odd=SWAPPED):
    return lambda rng: odd if rng.random() < share else usual(rng)


@pytest.mark.parametrize("share", [0.002, 0.02, 0.07])
def test_a_fault_that_repeats_does_not_become_normal(share):
    engine = Engine()
    feed(engine, sessions(4000))
    events = sessions(20_000, mixed(share), name="later")
    faults = {a.key for a, b in itertools.pairwise(events) if (a.symbol, b.symbol) == ("cart", "ship")}
    output = feed(engine, events)
    assert {score.key for score in output.scores if score.anomalous} == faults
    assert not drifts(output)


def with_flags(symbols):
    return [symbols[0], "flags", *symbols[1:]]


@pytest.mark.parametrize("time", [START, float("nan")])
@pytest.mark.parametrize("share", [1.0, 0.3])
def test_a_harmless_addition_is_adopted_within_a_minute_with_one_notice(share, time):
    engine = Engine()
    feed(engine, sorted(sessions(4000, time=time, every=0.2)) if time == START else sessions(4000))
    events = sessions(
        3000,
        lambda rng: (with_flags if rng.random() < share else list)(usual(rng)),
        name="new",
        time=time + 800,
        every=0.2,
    )
    output = feed(engine, sorted(events) if time == START else events)
    (notice,) = drifts(output)
    assert notice.summary.endswith("it is now normal: after login came flags, which is new")
    assert notice.time is None or notice.time < time + 860
    assert len(output.alerts) <= 25
    assert len(incidents(output)) == len(incidents(output, "resolved")) == 1
    assert not any(score.anomalous for score in output.scores[300:])


@pytest.mark.parametrize(
    "unpaid",
    [["login", "flags", "browse", "cart", "ship", "logout"], ["login", "browse", "cart", "flags", "ship", "logout"]],
)
def test_a_fault_during_a_deploy_is_found_and_is_not_adopted_with_it(unpaid):
    engine = Engine()
    feed(engine, sessions(4000))
    events = sessions(3000, lambda rng: unpaid if rng.random() < 0.05 else with_flags(usual(rng)), name="new")
    paid = {event.key for event in events if event.symbol == "pay"}
    output = feed(engine, events)
    assert [notice.summary.endswith("flags, which is new") for notice in drifts(output)] == [True]
    assert all(score.anomalous == (score.key not in paid) for score in output.scores[100:])
    assert output.alerts[-1].summary.startswith("pay is missing")


def test_a_missing_step_is_adopted_only_after_hours_with_a_notice_that_names_it():
    engine = Engine()
    feed(engine, sessions(4000, time=START))
    output = feed(
        engine, sessions(4000, lambda rng: [s for s in usual(rng) if s != "pay"], name="new", time=START + 40_000)
    )
    (notice,) = drifts(output)
    assert "pay is missing" in notice.summary
    assert 5.9 * 3600 <= notice.time - START - 40_000 < 7 * 3600
    assert len(output.alerts) <= 25
    assert len(incidents(output)) == len(incidents(output, "resolved")) == 1
    assert [score.anomalous for score in output.scores[::2000]] == [True, True]
    assert not any(score.anomalous for score in output.scores[2300:])


@pytest.mark.parametrize(("symbol", "level"), [("disk error", NO_LEVEL), ("no room", ERROR)])
def test_an_error_is_never_adopted(symbol, level):
    engine = Engine()
    feed(engine, sessions(300, time=START, every=100))
    batch = batch_of(sessions(2000, lambda rng: [*usual(rng), symbol], name="new", time=START + 30_000, every=100))
    levels = np.where(batch.symbols.codes == batch.symbols.values.index(symbol), level, NO_LEVEL).astype(np.uint8)
    output = engine.feed(replace(batch, levels=levels))
    assert not drifts(output)
    assert len(flagged(output)) == 2000


def test_a_line_that_says_it_is_fine_is_no_error_whatever_its_words():
    engine = Engine()
    feed(engine, sessions(4000))
    batch = batch_of(sessions(2000, lambda _: [*USUAL, "0 errors"], name="new"))
    assert drifts(engine.feed(replace(batch, levels=np.full(len(batch), FINE, np.uint8))))


def test_error_words_are_a_setting():
    for words, adopted in (((), True), (("fehler",), False)):
        engine = Engine(Settings(error_words=words))
        feed(engine, sessions(4000))
        assert bool(drifts(feed(engine, sessions(500, lambda _: [*USUAL, "Fehler"], name="new")))) == adopted


def test_excusing_and_muting_leave_p_as_it_is():
    engine = Engine()
    feed(engine, sessions(4000))
    first = feed(engine, session("first", SWAPPED))
    engine.command(Mute("muted", 100))
    muted = feed(engine, session("muted", SWAPPED))
    engine.command(Accept(first.alerts[0].id))
    accepted = feed(engine, session("accepted", SWAPPED))
    assert [(each.scores[0].p < 1e-6, each.scores[0].anomalous) for each in (muted, accepted)] == [
        (True, True),
        (True, False),
    ]


def test_a_short_outage_is_one_incident_and_is_not_adopted():
    engine = Engine()
    feed(engine, sorted(sessions(4000, time=START, every=0.1)))
    broken = sessions(
        1000, lambda rng: rng.choice([SWAPPED, USUAL[:2], ["boom"]]), name="bad", time=START + 400, every=0.1
    )
    output = feed(engine, sorted(broken + sessions(6000, name="after", time=START + 500, every=0.1)))
    assert not drifts(output)
    assert len(output.alerts) <= 30
    (resolved,) = incidents(output, "resolved")
    assert [incident.id for incident in incidents(output)] == [resolved.id]
    assert resolved.alerts > 990


def test_a_surge_does_not_hide_an_unrelated_fault():
    engine = Engine()
    feed(engine, sorted(sessions(4000, time=START, every=0.1)))
    broken = sessions(500, lambda rng: rng.choice([SWAPPED, USUAL[:2], ["boom"]]), time=START + 400, every=0.1)
    output = feed(engine, sorted(broken + session("other", ["login", "pay"], START + 440)))
    assert "other" in [alert.key for alert in output.alerts]


def test_a_cause_that_keeps_coming_is_not_filed_among_various():
    def strays(rng):
        return [*USUAL[:2], f"odd{rng.random()}"] if rng.random() < 0.03 else usual(rng)

    engine = Engine()
    feed(engine, sorted(sessions(4000, time=START, every=0.01) + session("first", ["oops"], START + 30)))
    opened = incidents(feed(engine, sorted(sessions(2000, strays, name="a", time=START + 45, every=0.01))))
    assert [incident.summary[:11] for incident in opened] == ["more alerts"]
    opened = incidents(feed(engine, sorted(sessions(2000, mixed(0.02), name="b", time=START + 70, every=0.01))))
    assert [incident.summary[:14] for incident in opened] == ["pay is missing"]


def test_a_branch_that_warm_up_missed_is_learned():
    engine = Engine()
    feed(engine, sessions(60))
    output = feed(engine, sessions(3000, mixed(0.04, [*USUAL[:3], "coupon", *USUAL[3:]])))
    assert 1 <= len(output.alerts) < 20
    assert not any(score.anomalous for score in output.scores[1000:])


def test_a_nightly_job_outlasts_the_window():
    job = ["backup", "verify", "upload"]
    engine = Engine(Settings(window=1000))
    feed(engine, sessions(500) + session("job", job), trusted=True)
    nights = [feed(engine, sessions(5000, seed=night) + session("job", job)) for night in range(4)]
    assert not joined(nights).alerts
    assert feed(engine, session("job", ["backup", "pay"]) + session("new", ["restore"])).alerts[-1].key == "new"


def test_many_faults_are_found_with_no_history():
    found = faults = false = 0
    for seed in range(6):
        events, planted = shop(5000, 0.03, seed=seed)
        engine = Engine()
        scores = engine.feed(batch_of(events)).scores + engine.finish(complete=False).scores
        odd_ones = {score.key for score in scores if score.anomalous}
        found, faults = found + len(odd_ones & planted.keys()), faults + len(planted)
        false += len(odd_ones - planted.keys())
    assert found > faults / 4
    assert false <= 2 * 0.001 * 6 * 5000


@pytest.mark.parametrize(
    "odd", [SWAPPED, USUAL[:-1], ["login", "browse", "cart", "pay", "ship", "pay", "ship", "logout"]]
)
def test_a_fault_that_history_holds_once_alerts_once_it_spreads(odd):
    engine = Engine()
    feed(engine, sessions(3000) + session("old", odd) + sessions(3000), trusted=True)
    assert not feed(engine, sessions(2000) + session("once", odd)).alerts
    faults = []

    def sometimes(rng):
        faults.append(rng.random() < 0.03)
        return odd if faults[-1] else usual(rng)

    odd_ones = [score.anomalous for score in feed(engine, sessions(3000, sometimes, name="later")).scores]
    assert odd_ones[500:] == faults[500:]


def test_counts_that_history_holds_once_alert_once_they_spread():
    def parcels(rng, packs=3):
        steps = ["pack"] * packs + ["label"] * 3
        rng.shuffle(steps)
        return ["pay", *steps, "ship"]

    engine = Engine()
    history = sessions(3000, parcels) + sessions(1, lambda rng: parcels(rng, 2)) + sessions(3000, parcels, seed=1)
    feed(engine, history, trusted=True)
    scores = feed(engine, sessions(3000, lambda rng: parcels(rng, 2 + (rng.random() > 0.03)), seed=2)).scores
    assert all(score.anomalous == (score.events == 7) for score in scores[500:])


def test_a_fault_at_the_end_of_a_stretch_is_not_learned_in_the_next():
    cycle = ["wake", "measure", "measure", "measure", "send"]
    fault = ["wake", *["measure"] * 5, "send"]
    engine = Engine()
    feed(engine, session("d", cycle * 2000, end=False))
    # The fourth measure is the last event of a stretch.
    assert feed(engine, session("d", cycle * 19 + fault + cycle * 4000, end=False)).alerts
    assert feed(engine, session("d", fault, end=False)).alerts


def test_an_error_that_history_holds_a_few_times_alerts_once_it_spreads():
    def with_(symbol):
        return [*USUAL[:3], symbol, *USUAL[3:]]

    engine = Engine()
    feed(engine, sessions(3000) + sessions(6, lambda _: with_("disk error"), name="old") + sessions(3000), trusted=True)
    assert not feed(engine, sessions(2000) + session("once", with_("disk error"))).alerts
    events = sessions(4000, mixed(0.02, with_("disk error")), name="later")
    faults = {event.key for event in events if event.symbol == "disk error"}
    found = flagged(feed(engine, events))
    assert found <= faults
    assert len(found) > 0.85 * len(faults)


def test_an_error_that_comes_with_a_deploy_is_not_adopted_with_it():
    changed = ["login", "2fa", *USUAL[1:]]
    engine = Engine()
    feed(engine, sessions(4000))
    events = sessions(
        2000, lambda rng: [*changed[:5], *["PayException"] * (rng.random() < 0.02), *changed[5:]], name="n"
    )
    output = feed(engine, events)
    assert len(drifts(output)) == 1
    late = {event.key for event in events[len(events) // 2 :] if event.symbol == "PayException"}
    assert late
    assert late <= {alert.key for alert in output.alerts}


def test_on_a_quiet_stream_every_alert_is_an_incident():
    engine = Engine()
    feed(engine, sessions(300, time=START, every=1000))
    output = feed(engine, session("odd", SWAPPED, START + 300_000) + sessions(9, time=START + 301_000, every=1000))
    assert [(record.state, record.example) for record in output.incidents] == [
        ("open", output.alerts[0].id),
        ("resolved", output.alerts[0].id),
    ]
    assert output.alerts[0].incident == output.incidents[0].id
    assert engine.status().false_alerts_per_day == pytest.approx(0.0864, rel=0.05)


def test_a_step_that_a_loose_stream_always_takes_is_not_soon_adopted():
    def visit(steps):
        return lambda rng: [*(f"page{rng.randrange(30)}" for _ in range(6)), *steps]

    engine = Engine(Settings(algorithm="none"))
    feed(engine, sessions(8000, visit(["cart", "pay", "ship"])))
    output = feed(engine, sessions(2000, visit(["cart", "ship"]), name="new"))
    assert not drifts(output)
    assert len(flagged(output)) == 2000
