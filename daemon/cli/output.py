"""What commands print. Results go to standard output: JSON Lines into a pipe, and laid out on a terminal.

Progress and warnings go to standard error.
"""

import sys
import time
from collections import Counter
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager
from typing import TYPE_CHECKING, Any, Self

import msgspec

from offbeat.daemon.logs import plain as plain

if TYPE_CHECKING:
    from offbeat.daemon.read.reader import Rejection

_encode_lines = msgspec.json.Encoder().encode_lines


def warn(message: str) -> None:
    print(f"offbeat: {plain(message)}", file=sys.stderr, flush=True)


def is_terminal() -> bool:
    return sys.stdout.isatty()


def pairs(record: Any) -> str:
    """The layout of a record that has none of its own."""
    values = msgspec.to_builtins(record)
    return "  ".join(plain(f"{name}={value}") for name, value in values.items() if value is not None)


def emit(records: Sequence[Any], layout: Callable[[Any], str] = pairs) -> None:
    """Print Structs or dicts. `layout` gives one's text for a terminal, and must pass users' text through `plain`."""
    if is_terminal():
        sys.stdout.write("".join(layout(record) + "\n" for record in records))
    else:
        sys.stdout.buffer.write(_encode_lines(records))
    sys.stdout.flush()


@contextmanager
def progress(description: str) -> Iterator[Callable[[int, int | None], None]]:
    """Gives a function to call with the work done and its total. On a terminal, a bar appears if the work lasts."""
    bar: Any = None
    due = time.monotonic() + 0.5 if sys.stderr.isatty() else float("inf")

    def report(done: int, total: int | None) -> None:
        nonlocal bar
        if bar is None and time.monotonic() > due:
            from rich.console import Console
            from rich.markup import escape
            from rich.progress import Progress

            bar = Progress(console=Console(stderr=True, soft_wrap=True), transient=True, redirect_stdout=is_terminal())
            bar.add_task(escape(plain(description)))
            bar.start()
        if bar is not None:
            bar.update(bar.task_ids[0], completed=done, total=total)

    try:
        yield report
    finally:
        if bar is not None:
            bar.stop()


class Rejections:
    """A Reader's `on_reject`: prints the first few of each cause and, as a context manager, the totals at the end."""

    SHOWN = 3

    def __init__(self) -> None:
        self.counts: Counter[str] = Counter()
        self.last: str | None = None

    def __call__(self, rejection: "Rejection") -> None:
        self.counts[rejection.cause] += 1
        self.last = f"{rejection.where}: {rejection.detail}"
        if self.counts[rejection.cause] <= self.SHOWN:
            warn(f"skipped {self.last}")

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        if max(self.counts.values(), default=0) > self.SHOWN:
            causes = ", ".join(f"{cause} {count:,}" for cause, count in self.counts.most_common())
            warn(f"skipped {self.counts.total():,} records in all ({causes})")


def announce_compilation() -> None:
    """Say so, once, if Numba has to compile a kernel that is not in its cache."""
    from numba.core import event

    class Announcer(event.Listener):  # type: ignore[misc]
        said = False

        def on_start(self, _event: object) -> None:
            if not self.said:
                self.said = True
                warn("compiling for this machine; this happens once, and takes about a minute")

        def on_end(self, _event: object) -> None:
            pass

    event.register("numba:compile", Announcer())
