"""Logs to standard error, with one harmless line for each message and no floods."""

import logging
import re
import time
from collections import Counter
from collections.abc import Hashable

_CONTROLS = re.compile("[\x00-\x1f\x7f-\x9f\u2028-\u202e\u2066-\u2069]")


def plain(text: object) -> str:
    """Escape text so that it cannot move the cursor, recolour the terminal or start a line of its own."""
    return _CONTROLS.sub(lambda found: found[0].encode("unicode_escape").decode(), str(text))


class _Formatter(logging.Formatter):
    def formatMessage(self, record: logging.LogRecord) -> str:
        return plain(super().formatMessage(record))


def log_to_stderr(*, timed: bool = False) -> None:
    handler = logging.StreamHandler()
    layout = "%(asctime)s %(levelname)s %(message)s" if timed else "offbeat: %(message)s"
    handler.setFormatter(_Formatter(layout, "%Y-%m-%d %H:%M:%S"))
    logging.basicConfig(handlers=[handler], force=True)
    logging.getLogger("offbeat").setLevel(logging.INFO)


class Throttle:
    """Logs one warning of each kind in any period, and says with it how many were held back."""

    def __init__(self, log: logging.Logger, prefix: str, seconds: float = 10.0) -> None:
        self._log, self._prefix, self._seconds = log, prefix, seconds
        self._due: dict[Hashable, float] = {}
        self._held: Counter[Hashable] = Counter()

    def warn(self, kind: Hashable, message: str, *, trace: bool = False) -> None:
        now = time.monotonic()
        if now < self._due.get(kind, now):
            self._held[kind] += 1
            return
        self._due[kind] = now + self._seconds
        held = self._held.pop(kind, 0)
        more = f" (and {held:,} more like it)" if held else ""
        self._log.warning("%s: %s%s", self._prefix, message, more, exc_info=trace)
