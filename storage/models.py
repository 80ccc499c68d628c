"""Model files, which are also the snapshots on a bus: one msgpack map of a format version, a kind and its fields."""

from dataclasses import fields
from pathlib import Path
from pkgutil import resolve_name
from typing import Any, get_type_hints

import msgspec
import numpy as np

from offbeat.online.automata.fields import require
from offbeat.online.errors import InputError
from offbeat.online.state import State
from offbeat.storage.packing import pack, unpack

FORMAT = "offbeat-model"
VERSION = 1

KINDS = {
    "pdfa": "offbeat.online.automata.pdfa:Pdfa",
    "suffix-automaton": "offbeat.online.automata.pdfa:SuffixAutomaton",
    "timed-pdfa": "offbeat.online.automata.timed:TimedPdfa",
    "dfa": "offbeat.online.automata.machines:Dfa",
    "nfa": "offbeat.online.automata.machines:Nfa",
    "mealy": "offbeat.online.automata.machines:Mealy",
    "moore": "offbeat.online.automata.machines:Moore",
}


def kind_of(model: object) -> str:
    home = f"{type(model).__module__}:{type(model).__name__}"
    return next(kind for kind, path in KINDS.items() if path == home)


def dumps(model: Any, templates: State | None = None) -> bytes:
    """`templates` are those of the free text that the model was learned from, so that other text can be read alike."""
    stored = {field.name: getattr(model, field.name) for field in fields(model)}
    extra = {} if templates is None else {"templates": templates}
    return pack({"format": FORMAT, "version": VERSION, "kind": kind_of(model), **stored, **extra})


def loads(packed: bytes) -> Any:
    """Raises InputError unless every size and index is in order, because the kernels check none."""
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
    kind = resolve_name(KINDS[stored["kind"]])
    hints = get_type_hints(kind, include_extras=True)
    model = kind(**{field.name: _field(field.name, stored, hints[field.name]) for field in fields(kind)})
    model.check()
    return model


def _field(name: str, stored: dict[str, Any], hint: Any) -> Any:
    value: Any = stored.get(name)
    if not hasattr(hint, "__metadata__"):
        try:
            return msgspec.convert(value, hint)
        except msgspec.ValidationError as error:
            raise InputError(f"the model is damaged: {name}: {error}") from error
    (dtype,) = hint.__metadata__
    require(isinstance(value, np.ndarray) and np.can_cast(value.dtype, dtype, "same_kind"), f"{name} has a wrong type")
    array = np.array(value, dtype, order="C")
    require(np.array_equal(array, value), f"{name} is out of range")
    return array
