"""Model files, which are also the snapshots on a bus: one msgpack map of a format version, a kind and its fields."""

from pathlib import Path
from typing import Any

from offbeat.online.automata.kinds import KINDS, from_state, to_state
from offbeat.online.errors import InputError
from offbeat.online.state import State
from offbeat.storage.packing import pack, unpack

FORMAT = "offbeat-model"
VERSION = 1


def dumps(model: Any, templates: State | None = None) -> bytes:
    """Encode a model. `templates` are those of the free text that it was learned from, to read other text alike."""
    extra = {} if templates is None else {"templates": templates}
    return pack({"format": FORMAT, "version": VERSION, **to_state(model), **extra})


def loads(packed: bytes) -> Any:
    """Decode a model. Raises InputError unless every size and index is in order, because the kernels check none."""
    return _model(unpack(packed))


def save(model: Any, path: str | Path, templates: State | None = None) -> None:
    Path(path).write_bytes(dumps(model, templates))


def load(path: str | Path) -> Any:
    return load_with_templates(path)[0]


def load_with_templates(path: str | Path) -> tuple[Any, State | None]:
    try:
        stored = unpack(Path(path).read_bytes())
        return _model(stored), stored.get("templates")
    except InputError as error:
        raise InputError(f"{path}: {error}") from error


def _model(stored: State) -> Any:
    if stored.get("format") != FORMAT:
        raise InputError("not an offbeat model")
    if stored.get("version") != VERSION or str(stored.get("kind")) not in KINDS:
        raise InputError("the model was written by a newer release of offbeat")
    return from_state(stored)
