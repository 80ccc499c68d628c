"""Turns what a user typed, in options or in a configuration file, into a Struct of checked values."""

import math
import re
from collections.abc import Callable, Mapping
from functools import cache
from typing import Any, NamedTuple, TypeVar

import msgspec
from msgspec import Struct
from msgspec import inspect as types

from offbeat.online.errors import SettingError
from offbeat.online.settings import SECONDS

S = TypeVar("S", bound=Struct)

_UNITS = {"ms": 0.001, "s": 1, "m": 60, "h": 3600, "d": 86400, "w": 7 * 86400}
_PART = re.compile(r"(\d+(?:\.\d+)?|\.\d+) ?(ms|[smhdw]) ?")


class Field(NamedTuple):
    """One thing that a user can set."""

    name: str
    type: types.Type
    """For an optional field, this is the type without its None."""
    default: Any
    description: str
    is_duration: bool

    @property
    def is_list(self) -> bool:
        return isinstance(self.type, types.CollectionType)


@cache
def fields(kind: type[Struct]) -> dict[str, Field]:
    info = types.type_info(kind)
    assert isinstance(info, types.StructType)
    return {field.name: _field(field) for field in info.fields}


def _field(field: types.Field) -> Field:
    inner, description, is_duration = field.type, "", False
    while isinstance(inner, types.Metadata | types.UnionType):
        if isinstance(inner, types.UnionType):
            inner = next(member for member in inner.types if not isinstance(member, types.NoneType))
        else:
            description = description or (inner.extra_json_schema or {}).get("description", "")
            is_duration |= inner.extra == SECONDS
            inner = inner.type
    return Field(
        field.name, inner, None if field.default is msgspec.NODEFAULT else field.default, description, is_duration
    )


def seconds(text: str) -> float:
    """Parse a duration such as 90, 15m or 1h30m."""
    text = text.strip()
    if text and not _PART.sub("", text):
        return sum(float(number) * _UNITS[unit] for number, unit in _PART.findall(text))
    try:
        return float(text)
    except ValueError:
        raise SettingError(f"{text!r} is not a duration such as 90s, 15m, 2h or 7d") from None


def flag(name: str) -> str:
    return "--" + name.replace("_", "-")


def build(kind: type[S], given: Mapping[str, Any], spell: Callable[[str], str] = flag) -> S:
    """Build the Struct from those of `given` that are its fields. `spell` names a field as the user wrote it."""
    hints = {field.name: field.type for field in msgspec.structs.fields(kind)}
    values = {}
    for field in fields(kind).values():
        if field.name in given:
            try:
                values[field.name] = _value(field, given[field.name], hints[field.name])
            except (msgspec.ValidationError, SettingError) as error:
                raise SettingError(f"{spell(field.name)}: {_reason(field, given[field.name], error)}") from error
    return kind(**values)


def _value(field: Field, value: Any, hint: Any) -> Any:
    if field.is_duration and isinstance(value, str):
        value = seconds(value)
    if field.is_list and isinstance(value, str):
        value = [value]
    value = msgspec.convert(value, hint, strict=False)
    if isinstance(value, float) and not math.isfinite(value):
        raise SettingError("expected a finite number")
    return value


def _reason(field: Field, value: Any, error: Exception) -> str:
    if isinstance(field.type, types.LiteralType):
        return f"{value!r} is not one of {', '.join(map(str, field.type.values))}"
    if isinstance(error, SettingError):
        return str(error)
    wanted = str(error).replace("`", "").split(", got")[0].replace("Expected", "expected")
    return f"{wanted}, not {value!r}"
