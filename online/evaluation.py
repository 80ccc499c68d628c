"""This module measures how well verdicts agree with labels. A key counts as odd as the oddest of its sessions."""

from collections.abc import Iterable, Mapping

import numpy as np
from msgspec import Struct

from offbeat.online.records import SessionScore


class Evaluation(Struct, tag="evaluation", kw_only=True):
    """An evaluation holds the counts and ratios of agreement. A ratio is None where its denominator is 0."""

    precision: float | None
    recall: float | None
    f1: float | None
    auc: float | None
    """The chance that a faulty key has a lower `p` than a normal one, ties counting half."""
    false_alarm_rate: float | None
    faults: int
    found: int
    normal: int
    false_alarms: int
    in_warm_up: int
    """Labelled keys that were judged before anything could alert. They count as not flagged."""
    unlabelled: int
    """Keys that were left out."""


def evaluate(scores: Iterable[SessionScore], faulty: Mapping[str, bool], *, others: bool | None = None) -> Evaluation:
    """`others` is the label of a key that `faulty` lacks. None leaves it out."""
    least: dict[str, float] = {}
    flagged = set()
    for score in scores:
        least[score.key] = min(least.get(score.key, np.inf), np.inf if score.p is None else score.p)
        if score.anomalous:
            flagged.add(score.key)
    faults, normal = ([key for key in least if faulty.get(key, others) is label] for label in (True, False))
    found, false_alarms = len(flagged.intersection(faults)), len(flagged.intersection(normal))
    low, high = (np.sort([min(least[key], 1.0) for key in keys]) for keys in (faults, normal))
    wins = (low.searchsorted(high, "left").sum() + low.searchsorted(high, "right").sum()) / 2
    return Evaluation(
        precision=_ratio(found, found + false_alarms),
        recall=_ratio(found, len(faults)),
        f1=_ratio(2 * found, found + false_alarms + len(faults)),
        auc=_ratio(float(wins), len(faults) * len(normal)),
        false_alarm_rate=_ratio(false_alarms, len(normal)),
        faults=len(faults),
        found=found,
        normal=len(normal),
        false_alarms=false_alarms,
        in_warm_up=sum(least[key] == np.inf for key in (*faults, *normal)),
        unlabelled=len(least) - len(faults) - len(normal),
    )


def _ratio(part: float, whole: float) -> float | None:
    return round(part / whole, 6) if whole else None
