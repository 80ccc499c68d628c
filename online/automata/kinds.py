"""This module names every kind of model, and turns any model into plain data and back."""

from dataclasses import fields
from pkgutil import resolve_name
from typing import Any, get_type_hints

import msgspec
import numpy as np

from offbeat.online.automata.fields import require
from offbeat.online.errors import InputError
from offbeat.online.state import State

KINDS = {
    "pdfa": "offbeat.online.automata.pdfa:Pdfa",
    "suffix-automaton": "offbeat.online.automata.pdfa:SuffixAutomaton",
    "timed-pdfa": "offbeat.online.automata.timed:TimedPdfa",
    "npfa": "offbeat.online.automata.hidden.npfa:Npfa",
    "hmm": "offbeat.online.automata.hidden.hmm:Hmm",
    "wfa": "offbeat.online.automata.hidden.wfa:Wfa",
    "dfa": "offbeat.online.automata.machines:Dfa",
    "nfa": "offbeat.online.automata.machines:Nfa",
    "mealy": "offbeat.online.automata.machines:Mealy",
    "moore": "offbeat.online.automata.machines:Moore",
}


def kind_of(model: object) -> str:
    home = f"{type(model).__module__}:{type(model).__name__}"
    return next(kind for kind, path in KINDS.items() if path == home)


def to_state(model: Any) -> State:
    return {"kind": kind_of(model), **{field.name: getattr(model, field.name) for field in fields(model)}}


def from_state(stored: State) -> Any:
    """Raises InputError unless every size and index is in order, because the kernels check none."""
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
