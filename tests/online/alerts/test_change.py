"""The change test, against its definition, and the incidents that it opens."""

import math
import random

import pytest

from offbeat.online import Engine
from offbeat.online.alerts.change import HIT_BITS, HitRun, add_hit
from tests.online.streams import START, SWAPPED, USUAL, feed, incidents, last_news, sessions, usual


@pytest.mark.parametrize("seed", range(20))
def test_the_evidence_is_the_best_likelihood_ratio_of_any_latest_trials(seed):
    rng, run = random.Random(seed), HitRun()
    share = rng.uniform(0.01, 0.3)
    raised = 16 * share / (1 + 15 * share)
    trials = [rng.random() < 1.5 * share for _ in range(80)] + [True]
    for number, hit in enumerate(trials):
        if hit:
            add_hit(run, number, share, 0.0)
    ratios = [math.log2(raised / share if hit else (1 - raised) / (1 - share)) for hit in trials]
    best, start = max((sum(ratios[start:]), start) for start in range(len(trials)))
    assert (run.bits, run.hits, run.trials) == (pytest.approx(best), sum(trials[start:]), len(trials) - start)


@pytest.mark.parametrize("share", [0.002, 0.05])
def test_chance_reaches_a_level_no_more_often_than_is_claimed(share):
    rng, run, trial, runs, reached = random.Random(0), HitRun(), 0, 0, 0
    for _ in range(200_000):
        trial += 1 + int(rng.expovariate(-math.log1p(-share)))
        before = run.peak
        add_hit(run, trial, share, 0.0)
        runs, reached = runs + (run.hits == 1), reached + (run.hits > 1 and before < 11 <= run.peak)
    assert 0 < reached < runs * 2 ** (HIT_BITS - 11)


def test_an_incident_holds_the_alerts_that_led_up_to_it_and_publishes_its_keys_once_they_settle():
    engine = Engine()
    feed(
        engine,
        sorted(sessions(4000, time=START, every=0.1) + sessions(1, lambda _: ["oops"], name="x", time=START + 390)),
    )
    faulty = sessions(
        1000, lambda rng: SWAPPED if rng.random() < 0.03 else usual(rng), name="a", time=START + 400, every=0.1
    )
    output = feed(engine, sorted(faulty + sessions(1000, name="b", time=START + 500, every=0.1)))
    assert output.alerts[0].incident is None
    (opened,) = incidents(output)
    (last,) = [record for record in last_news(output) if record.id == opened.id]
    assert (last.example, last.state) == (output.alerts[0].id, "update")
    assert last.alerts == last.key_count == len(output.alerts)


def test_two_faults_that_set_in_apart_are_two_incidents():
    def faulty(odd, start):
        return sessions(
            600, lambda rng: odd if rng.random() < 0.05 else usual(rng), name=f"{start}.", time=START + start, every=0.1
        )

    engine = Engine()
    feed(engine, sorted(sessions(4000, time=START, every=0.1)))
    output = feed(engine, sorted(faulty(SWAPPED, 400) + faulty(["login", "db error", *USUAL[1:]], 460)))
    assert [(each.kind, each.state) for each in last_news(output)] == [("order", "update"), ("novelty", "update")]
