import random

import pytest

from offbeat.online.evaluation import evaluate
from offbeat.online.records import SessionScore


def score(key, p):
    return SessionScore(0, key, 1, True, 0.0, p, p is not None and p < 0.2, None)


@pytest.mark.parametrize("seed", range(5))
def test_the_figures_agree_with_counting_every_pair(seed):
    rng = random.Random(seed)
    scores = [score(f"k{rng.randrange(60)}", rng.choice([None, 0.01, 0.1, 0.5, 1.0])) for _ in range(100)]
    faulty = {f"k{number}": rng.random() < 0.3 for number in range(50)}
    p = {key: min(s.p or 1.0 for s in scores if s.key == key) for key in {s.key for s in scores}}
    bad, good = ([p[key] for key in p if faulty.get(key) is label] for label in (True, False))
    result = evaluate(scores, faulty)
    pairs = [(one < other) + (one == other) / 2 for one in bad for other in good]
    found, false = (sum(value < 0.2 for value in values) for values in (bad, good))
    assert (result.auc, result.recall, result.precision, result.false_alarm_rate) == pytest.approx(
        (sum(pairs) / len(pairs), found / len(bad), found / (found + false), false / len(good)), abs=1e-6
    )
    assert result.unlabelled == len(p.keys() - faulty.keys())


def test_with_no_faults_only_the_false_alarms_are_known():
    result = evaluate([score("a", 0.5), score("b", None)], {}, others=False)
    assert (result.recall, result.auc, result.precision) == (None, None, None)
    assert (result.false_alarm_rate, result.in_warm_up) == (0, 1)
