"""offbeat's learners and its detection engine. Nothing here does I/O or reads a clock: time is an argument.

Names are imported on first use, so that reading the settings does not load NumPy and Numba.
"""

from importlib import import_module
from typing import TYPE_CHECKING

if TYPE_CHECKING:
    from offbeat.online.automata.strings import Strings
    from offbeat.online.batch import Batch
    from offbeat.online.engine import Engine
    from offbeat.online.learners import learn
    from offbeat.online.settings import Settings
    from offbeat.online.tree.model import SuffixTree

__all__ = ["Batch", "Engine", "Settings", "Strings", "SuffixTree", "learn"]
_HOMES = {
    "Batch": "batch",
    "Engine": "engine",
    "Settings": "settings",
    "Strings": "automata.strings",
    "SuffixTree": "tree.model",
    "learn": "learners",
}


def __getattr__(name: str) -> object:
    if name not in _HOMES:
        raise AttributeError(f"module {__name__!r} has no attribute {name!r}")
    return getattr(import_module(f"{__name__}.{_HOMES[name]}"), name)
