"""Reads what earlier releases stored. Each old format has one package here, which turns plain data into plain data.

`packing.unpack` shows `migrated` every map that it reads, so state is migrated wherever it is loaded from.
"""

from offbeat.online.state import State

_FORMAT_1 = {
    "engine": ("detector", "desk", "compactor"),
    "learned": ("model", "dfa", "folds"),
    "share": ("norms", "tails", "grams"),
}
"""Format 1 did not state its number, so its maps are known by these keys. The first of them holds a map."""


def migrated(stored: State) -> State:
    """Return a map in today's format. Raises ValueError if it is of an old format, and damaged."""
    for kind, keys in _FORMAT_1.items():
        if isinstance(stored.get(keys[0]), dict) and all(key in stored for key in keys):
            from offbeat.storage.migrations import format_1

            try:
                converted: State = getattr(format_1, kind)(stored)
            except (LookupError, AttributeError) as error:
                raise ValueError(f"state of format 1 lacks {error}") from error
            return converted
    return stored
