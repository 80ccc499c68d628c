"""Earlier models to roll back to. The newest are all kept, and older ones ever more thinly."""

import time
from collections.abc import Sequence
from contextlib import suppress
from pathlib import Path

import msgspec

from offbeat.online.errors import InputError
from offbeat.online.state import State
from offbeat.storage.numbered_files import NumberedFiles

RECENT = 4
SPANS = (6 * 3600, 86400, 7 * 86400)
PER_SPAN = 3
"""Besides the RECENT newest, the first version of each of this many latest periods stays, for periods of each span."""


class Version(msgspec.Struct, tag="version"):
    """Describes one saved model."""

    version: int
    time: float
    events: int
    reason: str


class Versions:
    """Saves, lists and loads the model versions in one stream's folder."""

    def __init__(self, stream_folder: Path) -> None:
        self._files = NumberedFiles(stream_folder / "versions")

    def all(self) -> list[Version]:
        """List the versions, oldest first."""
        found = []
        for number in self._files.numbers():
            with suppress(InputError, TypeError, FileNotFoundError):
                found.append(Version(number, **self._files.about(number)))
        return found

    def save(self, learned: State, *, events: int, reason: str) -> Version:
        now = time.time()
        number = self._files.add({"time": now, "events": events, "reason": reason}, learned)
        for old in set(self._files.numbers()) - worth_keeping(self.all()):
            self._files.remove(old)
        return Version(number, now, events, reason)

    def load(self, number: int) -> State:
        if number not in self._files.numbers():
            known = ", ".join(map(str, self._files.numbers())) or "none yet"
            raise InputError(f"there is no model version {number} (there are: {known})")
        try:
            return self._files.load(number)[1]
        except InputError as error:
            raise InputError(f"model version {number} is damaged: {error}") from error


def worth_keeping(versions: Sequence[Version]) -> set[int]:
    kept = {version.version for version in versions[-RECENT:]}
    for span in SPANS:
        firsts = {version.time // span: version.version for version in reversed(versions)}
        kept.update(sorted(firsts.values())[-PER_SPAN:])
    return kept
