"""Checkpoints: a stream's whole state at one position of its journal. The newest two are kept."""

import logging
from pathlib import Path
from typing import NamedTuple

from offbeat.online.errors import InputError, StateError
from offbeat.online.state import State
from offbeat.storage.shelf import Shelf

log = logging.getLogger(__name__)


class Checkpoint(NamedTuple):
    position: int
    state: State


class Checkpoints:
    def __init__(self, stream_folder: Path) -> None:
        self._shelf = Shelf(stream_folder / "checkpoints")
        self._sound: tuple[int, int] | None = None
        """The number and position of the newest checkpoint that is known to be whole."""

    def newest(self) -> Checkpoint | None:
        """The newest that is undamaged, or None if there is none at all. Changes nothing on the disk."""
        numbers = self._shelf.numbers()
        for number in reversed(numbers):
            try:
                about, state = self._shelf.load(number)
            except InputError as error:
                log.warning("%s is damaged (%s); using the checkpoint before it", self._shelf.path(number), error)
            else:
                self._sound = number, about["position"]
                return Checkpoint(about["position"], state)
        if numbers:
            raise StateError(
                f"every checkpoint in {self._shelf.folder} is damaged: restore {self._shelf.folder.parent} from a "
                "backup, or move it away to learn afresh"
            )
        return None

    def save(self, checkpoint: Checkpoint) -> int:
        """Returns the position up to which the journal is no longer needed, even if this checkpoint gets damaged."""
        number = self._shelf.add({"position": checkpoint.position}, checkpoint.state)
        spare, position = self._sound or (0, 0)
        self._sound = number, checkpoint.position
        for old in set(self._shelf.numbers()) - {spare, number}:
            self._shelf.remove(old)
        return position
