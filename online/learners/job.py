"""A job stops a learner that searches, and passes on what it reports. It counts work, and reads no clock."""

from collections.abc import Callable
from itertools import count

TICK = 1_000_000
"""A learner reckons its work in steps of roughly a nanosecond, and asks `should_stop` after each TICK of them."""
DEFAULT_TICKS = 30_000


def after(ticks: int) -> Callable[[], bool]:
    """A `should_stop` that counts. Unlike a deadline, it gives the same model on every run."""
    asked = count(1)
    return lambda: next(asked) >= ticks


class Job:
    """A job makes a learner return its best model once `should_stop` says so. `on_note` gets lines for a person."""

    def __init__(
        self, should_stop: Callable[[], bool] | None = None, on_note: Callable[[str], None] | None = None
    ) -> None:
        self._should_stop = should_stop or after(DEFAULT_TICKS)
        self.note = on_note or (lambda _: None)
        self._steps = float(TICK)
        self.stopped = False

    def spend(self, steps: float) -> bool:
        """Reports work done. Returns whether to go on."""
        self._steps += steps
        while self._steps >= TICK and not self.stopped:
            self._steps -= TICK
            self.stopped = self._should_stop()
        return not self.stopped

    def part(self, ticks: int | None = None) -> "Job":
        """A silent share of this job, which stops after `ticks` at the latest."""
        used_up = after(ticks or 1 << 62)
        return Job(lambda: not self.spend(TICK) or used_up())
