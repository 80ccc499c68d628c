"""What an operator can tell a running engine. They are plain data, so that they can be journalled and replayed."""

from typing import Annotated, TypeAlias

from msgspec import Meta, Struct


class Accept(Struct, tag="accept", forbid_unknown_fields=True):
    """Treat the pattern behind an alert as normal from now on. Takes an alert's id or a cause."""

    alert: str


class Mute(Struct, tag="mute", forbid_unknown_fields=True):
    """Raise no alert for keys that match a shell-style pattern. 0 seconds lifts the mute."""

    pattern: Annotated[str, Meta(min_length=1, max_length=256)]
    seconds: Annotated[float, Meta(ge=0, le=366 * 86400)]


class Freeze(Struct, tag="freeze", forbid_unknown_fields=True):
    """Keep scoring, but stop learning and forgetting."""


class Resume(Struct, tag="resume", forbid_unknown_fields=True):
    """Learn again."""


Command: TypeAlias = Accept | Mute | Freeze | Resume
