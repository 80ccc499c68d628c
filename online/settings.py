"""What a user can set on the engine. Each field is also a command-line option and a configuration key."""

from typing import Annotated

from msgspec import Meta, Struct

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
