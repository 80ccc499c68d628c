"""This benchmark measures what offbeat finds with default settings, and how often it raises a false alarm.

python -m benchmarks.detection [faults] [calibration] [day] [public --data DIR]

faults       planted faults in a shop's orders and a fleet of sensors, beside two baselines
calibration  false alarms on clean streams of many shapes, with learning on
day          incidents in a clean day of 1,000 events a second
public       Loghub's HDFS and BGL. DIR holds hdfs/ and bgl/ with {train,normal,abnormal}.txt.gz, one sequence a
             line, and hdfs_raw/ with hdfs.log.gz and labels.csv.gz
"""

import argparse
import gzip
import random
from collections import Counter, defaultdict
from collections.abc import Iterable
from pathlib import Path

import numpy as np

from benchmarks.workloads import FAULTS, Event, batch_of, fleet, markov, shop
from offbeat.daemon.read.options import InputOptions
from offbeat.daemon.read.reader import Message, Reader
from offbeat.daemon.read.truth import read_truth
from offbeat.online import Batch, Engine
from offbeat.online.commands import Freeze
from offbeat.online.evaluation import Evaluation, evaluate
from offbeat.online.records import Incident, SessionScore

HDFS_NORMAL_BLOCKS = 553_366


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


def whole_strings(folder: Path, *, frozen: bool, faulty_share: float = 1.0) -> Evaluation:
    def lines(path: Path) -> list[str]:
        return gzip.decompress(path.read_bytes()).decode().splitlines()

    def batch(rows: list[tuple[str, str]]) -> Batch:
        payload = "\n".join(f"{key},{line}" for key, line in rows).encode()
        return Reader(InputOptions(format="strings"), print).messages([Message("", payload, np.nan, True)])

    train, normal, abnormal = (
        [(f"{part}{n}", line) for n, line in enumerate(lines(folder / f"{part}.txt.gz"))]
        for part in ("train", "normal", "abnormal")
    )
    rng, engine = random.Random(0), Engine()
    test = normal + rng.sample(abnormal, round(faulty_share * len(abnormal)))
    scores(engine, [batch(train)], complete=True, trusted=True)
    if frozen:
        engine.command(Freeze())
    judged = scores(engine, [batch(rng.sample(test, len(test)))], complete=True)
    return evaluate(judged, {key: True for key, _ in abnormal}, others=False)


def raw_lines(folder: Path, split: int | None, *, timed: bool = False) -> Evaluation:
    """With a `split`, the normal blocks of one random half are trained on, and the other half is judged."""
    times = {"time": r"re:^\d+ \d+", "time_format": "%y%m%d %H%M%S"} if timed else {}
    path, reader = folder / "hdfs.log.gz", Reader(InputOptions(format="text", key=(r"re:blk_-?\d+",), **times), print)
    faulty = read_truth(folder / "labels.csv.gz", InputOptions(key=("BlockId",), symbol=("Label",)), "")
    half = set() if split is None else set(random.Random(split).sample(sorted(faulty), len(faulty) // 2))
    engine, batches = Engine(vocabulary=reader.vocabulary(path)), list(reader.file(path))

    def only(keys: set[str]) -> list[Batch]:
        return [batch[np.array([key in keys for key in batch.keys.values])[batch.keys.codes]] for batch in batches]

    scores(engine, only({key for key in half if not faulty[key]}), complete=True, trusted=True)
    return evaluate(scores(engine, only(faulty.keys() - half), complete=True), faulty)


def public(data: Path) -> None:
    def show(name: str, result: Evaluation, weight: float = 1.0) -> None:
        precision = result.found / (result.found + weight * result.false_alarms)
        f1 = 200 / (1 / precision + 1 / result.recall)
        print(f"| {name} | {f1:.1f} | {precision:.3f} | {result.recall:.3f} | {result.auc:.3f} |")

    print("\n| data | F1 | precision | recall | AUC |")
    frozen = whole_strings(data / "hdfs", frozen=True)
    weight = HDFS_NORMAL_BLOCKS / frozen.normal
    show("HDFS, frozen", frozen, weight)
    show("HDFS, learning on", whole_strings(data / "hdfs", frozen=False, faulty_share=1 / weight))
    for split in range(5):
        show(f"raw HDFS, split {split}", raw_lines(data / "hdfs_raw", split))
    show("raw HDFS, no history", raw_lines(data / "hdfs_raw", None))
    show("raw HDFS with its times, split 0", raw_lines(data / "hdfs_raw", 0, timed=True))
    show("raw HDFS with its times, no history", raw_lines(data / "hdfs_raw", None, timed=True))
    show("BGL, frozen", whole_strings(data / "bgl", frozen=True))


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("parts", nargs="*", default=["faults", "calibration", "day"])
    parser.add_argument("--data", type=Path)
    options = parser.parse_args()
    parts = {"faults": faults, "calibration": calibration, "day": day, "public": lambda: public(options.data)}
    for part in options.parts:
        parts[part]()
