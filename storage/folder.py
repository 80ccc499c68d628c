"""The state folder: its format version, its identity, its lock, and a subfolder for each stream."""

import fcntl
import logging
import os
import re
import secrets
from collections.abc import Collection, Iterator
from contextlib import contextmanager
from pathlib import Path

import msgspec

from offbeat.online.errors import SettingError, StateError
from offbeat.online.state import FORMAT
from offbeat.storage.files import make_private_folder, open_private, write_private

log = logging.getLogger(__name__)


class _Label(msgspec.Struct):
    format: int
    identity: str = ""


def check_name(name: str) -> str:
    """Return a stream's name if it holds nothing that is special in a path, a topic, a subject or a URL."""
    if not re.fullmatch(r"[A-Za-z0-9][A-Za-z0-9_-]{0,63}", name):
        raise SettingError(f"{name!r} cannot name a stream: use up to 64 letters, digits, - and _")
    return name


class StateFolder:
    """The folder in which a daemon keeps all of its streams."""

    def __init__(self, path: Path) -> None:
        self.path = path
        self._label = path / "offbeat.json"

    def identity(self) -> str:
        """Return the random text that was made with the folder. Raises StateError unless this release can read it."""
        return self._read_label().identity

    def _read_label(self) -> _Label:
        if not self._label.exists():
            raise StateError(f"{self.path} holds no state: `offbeat train` or `offbeat run` makes it")
        try:
            label = msgspec.json.decode(self._label.read_bytes(), type=_Label)
        except msgspec.DecodeError as error:
            raise StateError(f"{self._label} is damaged ({error}): restore it from a backup") from error
        if label.format > FORMAT:
            raise StateError(
                f"{self.path} was written by a newer release of offbeat (format {label.format}; this one reads "
                f"{FORMAT}): upgrade, or use another folder"
            )
        return label

    def stream(self, name: str) -> Path:
        return self.path / "streams" / check_name(name)

    def streams(self) -> list[str]:
        return sorted(path.parent.name for path in self.path.glob("streams/*/checkpoints"))

    def warn_of_others(self, names: Collection[str]) -> None:
        """Warn if a new stream starts beside an unused one, since its name may be mistyped or forgotten."""
        if (new := set(names) - set(self.streams())) and (others := set(self.streams()) - set(names)):
            log.warning(
                "%s starts from nothing. What %s has learned is under the name %s",
                " and ".join(sorted(new)),
                self.path,
                " and ".join(sorted(others)),
            )

    def existing_stream(self, name: str | None) -> Path:
        """Return a stream's folder. With no name, take the only stream, or else the one called `default`."""
        self.identity()
        names = self.streams()
        name = name or (names[0] if len(names) == 1 else "default")
        if name not in names:
            others = f"choose one of {', '.join(names)} with --name" if names else "it has learned nothing yet"
            raise StateError(f"{self.path} holds no stream called {name!r}: {others}")
        return self.stream(name)

    @contextmanager
    def locked(self) -> Iterator[None]:
        """Become the folder's only writer, making it if need be. The system frees the lock if the process dies.

        A folder of an earlier format is labelled as today's first, so that its release never meets newer files in it.
        """
        make_private_folder(self.path)
        with open(open_private(self.path / "lock"), "r+") as lock:
            try:
                fcntl.flock(lock, fcntl.LOCK_EX | fcntl.LOCK_NB)
            except BlockingIOError:
                raise StateError(f"{self.path} is in use by another offbeat (process {lock.read().strip()})") from None
            label = self._read_label() if self._label.exists() else _Label(0, secrets.token_hex(6))
            if label.format < FORMAT:
                write_private(self._label, msgspec.json.encode(_Label(FORMAT, label.identity)))
            os.pwrite(lock.fileno(), f"{os.getpid():<20}".encode(), 0)
            yield
