"""Checkpoints: a stream's whole state at one position of its journal. The newest two are kept."""

import logging
from pathlib import Path
from typing import NamedTuple

from offbeat.online.errors import InputError, StateError
from offbeat.online.state import State
from offbeat.storage.numbered_files import NumberedFiles

log = logging.getLogger(__name__)


class Checkpoint(NamedTuple):
    """A stream's state after the journal entry at `position`."""

    position: int
    state: State


class Checkpoints:
    """Saves and loads the checkpoints in one stream's folder."""

    def __init__(self, stream_folder: Path) -> None:
        self._files = NumberedFiles(stream_folder / "checkpoints")
        self._sound: tuple[int, int] | None = None
        """This is the number and position of the newest checkpoint that is known to be whole."""

    def newest(self) -> Checkpoint | None:
        """Load the newest undamaged checkpoint, or return None if there is none at all. Nothing on the disk changes."""
        numbers = self._files.numbers()
        for number in reversed(numbers):
            try:
                about, state = self._files.load(number)
            except InputError as error:
                log.warning("%s is damaged (%s); using the checkpoint before it", self._files.path(number), error)
            else:
                self._sound = number, about["position"]
                return Checkpoint(about["position"], state)
        if numbers:
            raise StateError(
                f"every checkpoint in {self._files.folder} is damaged: restore {self._files.folder.parent} from a "
                "backup, or move it away to learn afresh"
            )
        return None

    def save(self, checkpoint: Checkpoint) -> int:
        """Save a checkpoint. Return the position up to which the journal is needless, even if this one gets damaged."""
        number = self._files.add({"position": checkpoint.position}, checkpoint.state)
        spare, position = self._sound or (0, 0)
        self._sound = number, checkpoint.position
        for old in set(self._files.numbers()) - {spare, number}:
            self._files.remove(old)
        return position
