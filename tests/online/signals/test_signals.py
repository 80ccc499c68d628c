"""Each signal, through the engine, with the words that it gives."""

import random

import pytest

from benchmarks.workloads import markov
from offbeat.online import Engine, Settings
from tests.online.streams import START, SWAPPED, USUAL, feed, session, sessions


@pytest.mark.parametrize("seed", range(5))
@pytest.mark.parametrize("odd", [SWAPPED, USUAL[::-1], ["login", "browse", "boom"], USUAL[:3]])
def test_the_plainly_impossible_alerts_after_a_hundred_sessions(odd, seed):
    output = feed(Engine(), sessions(100, seed=seed) + session("odd", odd))
    assert [alert.key for alert in output.alerts] == ["odd"]
    assert output.scores[-1].anomalous
    assert output.scores[-1].p <= 1.001 * output.alerts[0].p < 1e-3


def test_an_order_alert_comes_at_once_with_its_evidence():
    engine = Engine()
    feed(engine, sessions(200, time=START))
    (alert,) = feed(engine, session("odd", SWAPPED[:4], START + 2000, end=False)).alerts
    assert alert.summary == "pay is missing: after cart came ship; expected pay (100% of 200 times)"
    assert (alert.kind, alert.context, alert.symbol, alert.expected[0].symbol) == ("order", ["cart"], "ship", "pay")
    assert [(step.symbol, step.time - START) for step in alert.recent] == list(
        zip(SWAPPED, range(2000, 2004), strict=False)
    )
    assert alert.recent[alert.culprit].bits > 20
    assert alert.normal == USUAL[:5]
    assert alert.where.time == START + 2003


def copies(rng, writes=3):
    middle = ["write"] * writes + ["read"] * rng.randint(2, 15)
    rng.shuffle(middle)
    return ["open", *middle, "close"]


@pytest.mark.parametrize(
    ("odd", "kind", "summary"),
    [
        (
            ["open", "write", *["read"] * 6, "write", "read", "close"],
            "composition",
            "ended with 2 of write; expected 3",
        ),
        (
            ["open", *["write", *["read"] * 4] * 3, "write", "close"],
            "composition",
            "has 4 of write; expected at most 3",
        ),
        (["open", "read", "disk full"], "novelty", "after read came 'disk full', which is new; expected read"),
    ],
)  # fmt: skip
def test_composition_and_novelty(odd, kind, summary):
    engine = Engine(Settings(algorithm="none"))
    feed(engine, sessions(2000, copies))
    (alert,) = feed(engine, session("odd", odd)).alerts
    assert (alert.kind, alert.summary[: len(summary)]) == (kind, summary)


def test_a_run_of_steps_that_are_each_known():
    def retries(rng):
        return [symbol for _ in range(30) for symbol in ["send", *["retry"] * (rng.random() < 0.02), "ack"]]

    engine = Engine(Settings(depth=1))
    feed(engine, session("device", [s for i in range(400) for s in retries(random.Random(i))], end=False))
    (alert,) = feed(engine, session("device", ["send", "retry", "ack"] * 20, end=False)).alerts[:1]
    assert alert.summary.startswith("a run of unlikely steps")


@pytest.mark.parametrize(("gap", "words"), [(0.01, "pay came 10 ms after cart; expected about 30")])
def test_a_step_far_too_fast(gap, words):
    rng, engine = random.Random(0), Engine()
    feed(engine, sorted(e for i in range(500) for e in session(str(i), USUAL, START + i, gap=rng.gauss(30, 2))))
    events = session("bot", USUAL[:3], START + 700, gap=30, end=False) + session(
        "bot", ["pay"], START + 760 + gap, end=False
    )
    (alert,) = feed(engine, events).alerts
    assert (alert.kind, alert.summary[: len(words)]) == ("timing", words)


def test_a_rare_event_that_becomes_common_is_not_normal():
    failing = [*USUAL[:4], "error", *USUAL[4:]]
    engine = Engine()
    feed(engine, sessions(2000) + session("once", failing) + sessions(3000), trusted=True)
    flagged = [feed(engine, session("again", failing) + sessions(50, seed=i)).scores[0].anomalous for i in range(30)]
    assert flagged[0] is False
    assert all(flagged[3:])


@pytest.mark.parametrize("budget", [0.01, 0.001])
@pytest.mark.parametrize(
    ("symbols", "length", "count"), [(5, 5, 60_000), (50, 30, 15_000), (500, 8, 40_000), (50, 0, 20_000)]
)
def test_clean_streams_stay_within_twice_the_budget(symbols, length, count, budget):
    engine = Engine(Settings(false_alarms=budget, algorithm="none"))
    scores = [score for batch in markov(symbols, length, count, seed=1) for score in engine.feed(batch).scores]
    flagged = [score.anomalous for score in scores if score.ended or not length]
    assert len(flagged) > 0.9 * count
    assert sum(flagged) <= 2 * budget * len(flagged)
    assert sum(flagged[:2000]) <= 2 * budget * 2000
    assert all(score.p <= 4 * budget for score in scores if score.anomalous)
