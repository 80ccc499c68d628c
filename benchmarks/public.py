"""What offbeat finds in public data with default settings, and what each score earns there.

python -m benchmarks.public --data DIR [logs] [services] [processes] [ablation]

logs       Loghub's HDFS and BGL. DIR holds hdfs/ and bgl/ with {train,normal,abnormal}.txt.gz, one sequence a line, and
           hdfs_raw/ with hdfs.log.gz and labels.csv.gz
services   TrainTicket. services/ holds history.jsonl.xz, clean.jsonl.xz and faults/N.SERVICE.KIND.jsonl.xz, with the
           fields time, trace, service and message
processes  Business processes. processes/ holds NAME.csv.xz, with the columns case, activity and time
ablation   All of these, a shop's log (shop/app.log.xz) and planted faults, with each score switched off in turn
"""

import argparse
import gzip
import lzma
import random
import tempfile
from collections.abc import Callable
from functools import cache, partial
from pathlib import Path

import numpy as np

from benchmarks.detection import scores
from benchmarks.workloads import batch_of, fleet, shop
from offbeat.daemon.read.options import InputOptions
from offbeat.daemon.read.reader import Message, Reader
from offbeat.daemon.read.truth import read_truth
from offbeat.online import Batch, Engine
from offbeat.online.commands import Freeze
from offbeat.online.evaluation import Evaluation, evaluate
from offbeat.online.records import Incident
from offbeat.online.signals.registry import SIGNALS
from offbeat.online.templates.miner import Templates

HDFS_NORMAL_BLOCKS = 553_366
Make = Callable[..., Engine]


@cache
def read(path: Path, options: InputOptions) -> list[Batch]:
    with tempfile.TemporaryDirectory() as folder:
        if path.suffix == ".xz":
            (plain := Path(folder, path.stem)).write_bytes(lzma.decompress(path.read_bytes()))
        return list(Reader(options, print).file(plain if path.suffix == ".xz" else path))


def whole_strings(folder: Path, make: Make = Engine, *, frozen: bool, faulty_share: float = 1.0) -> Evaluation:
    def lines(path: Path) -> list[str]:
        return gzip.decompress(path.read_bytes()).decode().splitlines()

    def batch(rows: list[tuple[str, str]]) -> Batch:
        payload = "\n".join(f"{key},{line}" for key, line in rows).encode()
        return Reader(InputOptions(format="strings"), print).messages([Message("", payload, np.nan, True)])

    train, normal, abnormal = (
        [(f"{part}{n}", line) for n, line in enumerate(lines(folder / f"{part}.txt.gz"))]
        for part in ("train", "normal", "abnormal")
    )
    rng, engine = random.Random(0), make()
    test = normal + rng.sample(abnormal, round(faulty_share * len(abnormal)))
    scores(engine, [batch(train)], complete=True, trusted=True)
    if frozen:
        engine.command(Freeze())
    judged = scores(engine, [batch(rng.sample(test, len(test)))], complete=True)
    return evaluate(judged, {key: True for key, _ in abnormal}, others=False)


def raw_lines(folder: Path, split: int | None, make: Make = Engine, *, timed: bool = False) -> Evaluation:
    """With a `split`, the normal blocks of one random half are trained on, and the other half is judged."""
    times = {"time": r"re:^\d+ \d+", "time_format": "%y%m%d %H%M%S"} if timed else {}
    batches = read(folder / "hdfs.log.gz", InputOptions(format="text", key=(r"re:blk_-?\d+",), **times))
    faulty = read_truth(folder / "labels.csv.gz", InputOptions(key=("BlockId",), symbol=("Label",)), "")
    half = set() if split is None else set(random.Random(split).sample(sorted(faulty), len(faulty) // 2))
    engine = make(vocabulary=Templates())

    def only(keys: set[str]) -> list[Batch]:
        return [batch[np.array([key in keys for key in batch.keys.values])[batch.keys.codes]] for batch in batches]

    scores(engine, only({key for key in half if not faulty[key]}), complete=True, trusted=True)
    return evaluate(scores(engine, only(faulty.keys() - half), complete=True), faulty)


def f1(result: Evaluation, weight: float = 1.0) -> tuple[float, float]:
    """With the precision. Each false alarm counts `weight` times."""
    precision = result.found / max(result.found + weight * result.false_alarms, 1)
    return 200 * precision * result.recall / max(precision + result.recall, 1e-9), precision


def logs(data: Path) -> None:
    def show(name: str, result: Evaluation, weight: float = 1.0) -> None:
        score, precision = f1(result, weight)
        print(f"| {name} | {score:.1f} | {precision:.3f} | {result.recall:.3f} | {result.auc:.3f} |")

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


def incidents(engine: Engine, batches: list[Batch], *, complete: bool = True) -> tuple[list[Incident], set[str]]:
    """Each incident's last record, in the order of opening, and the keys that were anomalous."""
    outputs = [*map(engine.feed, batches), engine.finish(complete=complete)]
    last = {each.id: each for out in outputs for each in out.incidents if isinstance(each, Incident)}
    return list(last.values()), {score.key for out in outputs for score in out.scores if score.anomalous}


def injected_faults(folder: Path, make: Make = Engine) -> dict[str, int]:
    """Each fault's file, and the clean one, is judged from the same history."""
    options, trained = InputOptions(key=("trace",), text="message", source="service"), make(vocabulary=Templates())
    scores(trained, read(folder / "history.jsonl.xz", options), complete=True, trusted=True)

    def judged(path: Path) -> tuple[list[Incident], set[str]]:
        engine = make(vocabulary=Templates())
        engine.restore(trained.state())
        return incidents(engine, read(path, options))

    counts = dict.fromkeys(["faults", "found", "in the first two", "named first", "further incidents"], 0)
    for path in sorted((folder / "faults").iterdir()):
        service, named = path.name.split(".")[1], [each.sources for each in judged(path)[0]]
        located, first = any(service in each[:2] for each in named), any(each[:1] == [service] for each in named[:1])
        for name, amount in zip(list(counts), (1, bool(named), located, first, len(named[1:])), strict=True):
            counts[name] += amount
    opened, flagged = judged(folder / "clean.jsonl.xz")
    return counts | {"incidents when clean": len(opened), "anomalous when clean": len(flagged)}


def services(data: Path) -> None:
    print(f"\nTrainTicket: {injected_faults(data / 'services')}")


def cases(path: Path, make: Make = Engine) -> tuple[int, int, int]:
    """How many cases there are, how many are anomalous, and how many more sessions than cases have ended."""
    judged = scores(make(), read(path, InputOptions(key=("case",), symbol=("activity",))), complete=True)
    count = len({score.key for score in judged})
    return count, len({score.key for score in judged if score.anomalous}), sum(score.ended for score in judged) - count


def processes(data: Path) -> None:
    print("\n| process | cases | anomalous | cut in two |")
    for path in sorted((data / "processes").iterdir()):
        print(f"| {path.name} | {' | '.join(f'{count:,}' for count in cases(path))} |")


def without(score: str | None, **options: object) -> Engine:
    engine = Engine(signals=[signal for signal in SIGNALS if signal.name != score or signal.scores], **options)
    if score in engine.detector.score_names:
        engine.detector.switch_off(score)
    return engine


def ablation(data: Path) -> None:
    planted = [(batch_of(events), keys) for events, keys in (shop(20_000, 0.02, clean=3000), fleet(300, 150, 70))]
    print("\n| without | HDFS | learning on | raw | raw, cold | BGL | TrainTicket | shop | processes | planted |")
    for score in [None, *Engine().detector.score_names[:-1], *(each.name for each in SIGNALS if not each.scores)]:
        make = partial(without, score)
        frozen = whole_strings(data / "hdfs", make, frozen=True)
        weight = HDFS_NORMAL_BLOCKS / frozen.normal
        live = whole_strings(data / "hdfs", make, frozen=False, faulty_share=1 / weight)
        results = [
            f1(frozen, weight),
            f1(live),
            *(f1(raw_lines(data / "hdfs_raw", split, make)) for split in (0, None)),
        ]
        log = read(data / "shop/app.log.xz", InputOptions(key=(r"re:request=(\w+)",)))
        cells = [
            *(f"{result[0]:.1f}" for result in results),
            f"{whole_strings(data / 'bgl', make, frozen=True).auc:.3f}",
            injected_faults(data / "services", make)["in the first two"],
            len(incidents(make(vocabulary=Templates()), log, complete=False)[1]),
            sum(cases(path, make)[1] for path in (data / "processes").iterdir()),
            sum(len(incidents(make(), [batch], complete=False)[1] & keys.keys()) for batch, keys in planted),
        ]
        print(f"| {score or 'nothing'} | {' | '.join(map(str, cells))} |", flush=True)


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("parts", nargs="*", default=["logs", "services", "processes"])
    parser.add_argument("--data", type=Path, required=True)
    arguments = parser.parse_args()
    for part in arguments.parts:
        {"logs": logs, "services": services, "processes": processes, "ablation": ablation}[part](arguments.data)
