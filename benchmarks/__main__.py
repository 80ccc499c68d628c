"""This runs the benchmark of every path beside its peer, and measures what starting costs.

python -m benchmarks [--data DIR]

DIR holds public data, as each benchmark's own help describes. Without it, only generated inputs are timed.
"""

import argparse
import os
import subprocess
import sys
import tempfile
import time
from pathlib import Path

from tests import rig


def seconds(*arguments: object, **variables: str) -> float:
    start = time.perf_counter()
    rig.offbeat(*arguments, env=os.environ | variables, check=True)
    return time.perf_counter() - start


def starting() -> None:
    with tempfile.TemporaryDirectory() as folder:
        small = Path(folder, "small.jsonl")
        small.write_bytes(rig.lines(rig.orders(500)[0]))
        print(f"--help: {min(seconds('--help') for _ in range(3)):.2f} s")
        print(f"first replay, with compilation: {seconds('replay', small, NUMBA_CACHE_DIR=folder):.1f} s")
        print(
            f"a small file after that: {min(seconds('replay', small, NUMBA_CACHE_DIR=folder) for _ in range(3)):.2f} s"
        )


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--data", type=Path)
    folder = parser.parse_args().data
    data = ["--data", str(folder)] if folder else []
    starting()
    for title, arguments in {
        "Raw lines to alerts, beside Drain3": ["templates", *data],
        "The suffix tree, beside vlmc": ["suffix_tree", *data],
        "MQTT, beside plain consumers": ["mqtt", *data],
        "Learners, beside AALpy and hmmlearn": ["learners"],
    }.items():
        print(f"\n{title}", flush=True)
        subprocess.run([sys.executable, "-m", f"benchmarks.{arguments[0]}", *arguments[1:]], check=True)
