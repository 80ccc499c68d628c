"""What a user can set on the engine. Each field is also a command-line option and a configuration key."""

import math
from numbers import Integral, Real
from typing import Annotated, Any, get_type_hints

import msgspec
from msgspec import Meta, Struct

from offbeat.online.errors import SettingError

SECONDS = {"unit": "seconds"}
"""Marks a field that the command line and configuration also take as a duration such as 90s, 15m or 2h."""


class Settings(Struct, frozen=True, kw_only=True, forbid_unknown_fields=True):
    """The defaults are meant to be left alone."""

    false_alarms: Annotated[
        float, Meta(ge=1e-9, le=0.2, description="The share of normal sessions that may alert.")
    ] = 0.001
    false_incidents: Annotated[float, Meta(gt=0, description="How many incidents a day chance alone may open.")] = 1.0
    idle: Annotated[
        float,
        Meta(ge=0, extra=SECONDS, description="End a session after this long without an event. 0 learns the limit."),
    ] = 0.0
    end: Annotated[tuple[str, ...], Meta(description="A symbol that ends its session. May be repeated.")] = ()
    error_words: Annotated[
        tuple[str, ...],
        Meta(description="A word that marks an event with no level as an error, in place of the English ones."),
    ] = ("error", "exception", "fail", "fatal", "critical", "panic", "corrupt")
    algorithm: Annotated[
        str | None,
        Meta(description="The window's learner, or `none`. By default pdfa, or a DFA for labelled strings."),
    ] = None
    max_nodes: Annotated[
        int, Meta(ge=1000, le=10_000_000, description="The node budget of the prefix tree that is compacted.")
    ] = 200_000
    depth: Annotated[int, Meta(ge=1, le=16, description="The longest context, in events.")] = 5
    window: Annotated[int, Meta(ge=100, le=100_000_000, description="How many recent events the model holds.")] = (
        1_000_000
    )
    max_age: Annotated[
        float, Meta(ge=0, extra=SECONDS, description="Also forget events older than this. 0 sets no age.")
    ] = 0.0
    max_sessions: Annotated[
        int, Meta(ge=1, le=100_000_000, description="Past this many open sessions, the stalest is closed.")
    ] = 1_000_000

    def __post_init__(self) -> None:
        """Raises SettingError for a value out of range, which the kernels would not survive."""
        for name, kind in _FIELDS.items():
            value = getattr(self, name)
            if isinstance(value, str) and name in ("end", "error_words"):
                value = (value,)
            elif isinstance(value, Real) and not isinstance(value, bool):  # NumPy's numbers are welcome.
                value = int(value) if isinstance(value, Integral) else float(value)
            try:
                value = msgspec.convert(value, kind)
            except msgspec.ValidationError as error:
                raise SettingError(f"{name} cannot be {value!r}: {error}") from None
            if value == math.inf:
                raise SettingError(f"{name} must be finite")
            msgspec.structs.force_setattr(self, name, value)


_FIELDS: dict[str, Any] = get_type_hints(Settings, include_extras=True)
