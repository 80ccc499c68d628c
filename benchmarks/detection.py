"""This benchmark measures what offbeat finds with default settings, and how often it raises a false alarm.

python -m benchmarks.detection [faults] [calibration] [day]

faults       planted faults in a shop's orders and a fleet of sensors, beside two baselines
calibration  false alarms on clean streams of many shapes, with learning on
day          incidents in a clean day of 1,000 events a second
"""

import argparse
from collections import Counter, defaultdict
from collections.abc import Iterable

import numpy as np

from benchmarks.workloads import FAULTS, Event, batch_of, fleet, markov, shop
from offbeat.online import Batch, Engine
from offbeat.online.records import Incident, SessionScore


def scores(engine: Engine, batches: Iterable[Batch], *, complete: bool, trusted: bool = False) -> list[SessionScore]:
    outputs = [engine.feed(batch, trusted=trusted) for batch in batches]
    return [score for out in (*outputs, engine.finish(complete=complete, trusted=trusted)) for score in out.scores]


def unseen_grams(events: list[Event], length: int, learned: int) -> set[str]:
    """The keys that show a gram which the first `learned` events lack. A session's start and end are symbols."""
    known, flagged, tails = set(), set(), defaultdict(lambda: ("<start>",) * length)
    for number, event in enumerate(events):
        for symbol in [event.symbol, "<end>"][: 1 + event.end]:
            gram = tails[event.key] = (*tails[event.key][1:], symbol)
            if number < learned:
                known.add(gram)
            elif gram not in known:
                flagged.add(event.key)
    return flagged


def faults() -> None:
    orders, sensors = shop(50_000, 0.02, clean=5000), fleet(1000, 200, 140)
    # The baselines are told where the clean part ends. offbeat is not.
    clean = next(number for number, event in enumerate(orders[0]) if event.key == "order-5000")
    for name, (events, planted), learned in [
        ("shop", orders, clean),
        ("fleet", sensors, len(sensors[0]) // 3),
        ("shop, faults from the start", shop(50_000, 0.02), clean),
    ]:
        judged = scores(Engine(), [batch_of(events)], complete=False)
        found = {
            "offbeat": {score.key for score in judged if score.anomalous},
            "unseen event": unseen_grams(events, 1, learned),
            "unseen 3-gram": unseen_grams(events, 3, learned),
        }
        totals, normal = Counter(planted.values()), len({event.key for event in events}) - len(planted)
        print(f"\n| {name} | {' | '.join(found)} |")
        for kind in filter(totals.get, FAULTS):
            hits = (sum(planted.get(key) == kind for key in keys) for keys in found.values())
            print(f"| {kind} ({totals[kind]}) | {' | '.join(map(str, hits))} |")
        print(f"| normal ({normal:,}) | {' | '.join(str(len(keys - planted.keys())) for keys in found.values())} |")


def calibration() -> None:
    print("\n| symbols | events a session | sessions | false alarms in 1,000 | in the first 2,000 sessions |")
    for length, count in [(5, 2_000_000), (30, 1_000_000), (300, 50_000), (0, 200_000)]:
        for symbols in (5, 50, 5000):
            engine, verdicts = Engine(), []
            for batch in markov(symbols, length, count):
                verdicts += [score.anomalous for score in engine.feed(batch).scores if score.ended or not length]
            rates = 1000 * np.mean(verdicts), 1000 * np.mean(verdicts[:2000])
            print(f"| {symbols:,} | {length or 'endless'} | {len(verdicts):,} | {rates[0]:.2f} | {rates[1]:.1f} |")


def day() -> None:
    for symbols, length in [(20, 10), (500, 0)]:
        engine, opened = Engine(scores="none"), 0
        for batch in markov(symbols, length, 86_400_000 // (length or 100), lanes=100):
            opened += sum(isinstance(one, Incident) and one.state == "open" for one in engine.feed(batch).incidents)
        status = engine.status()
        print(
            f"{symbols} symbols, {length or 'endless'} events a session: {opened} incidents and {status.alerts:,}"
            f" alerts in {status.events:,} events; the status expected {status.false_alerts_per_day:,.0f} alerts"
        )


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("parts", nargs="*", default=["faults", "calibration", "day"])
    options = parser.parse_args()
    parts = {"faults": faults, "calibration": calibration, "day": day}
    for part in options.parts:
        parts[part]()
