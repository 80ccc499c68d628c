"""The form in which a stateful object hands itself over to be stored."""

from typing import Any, TypeAlias

FORMAT = 2
"""The format of all stored state. Raise it, and add a migration, with any change that a release would misread."""

State: TypeAlias = dict[str, Any]
"""Nested dicts with text keys, lists, text, bytes, numbers, None, and NumPy arrays (structured ones too).

A state shares no memory with its object, so it can be written out while the object works on.
"""
