"""The benchmarks time their calls with this module."""

import time
from collections.abc import Callable


def cpu_seconds(call: Callable[[], object], repeats: int = 3) -> float:
    """The least CPU time of a few calls, which leaves out compilation and most noise from other processes."""
    best = float("inf")
    for _ in range(repeats):
        start = time.process_time()
        call()
        best = min(best, time.process_time() - start)
    return best
