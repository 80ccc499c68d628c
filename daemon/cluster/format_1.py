"""Decodes what workers write to each other, whether they wrote it in today's format or in format 1."""

from typing import TypeVar

import msgspec

T = TypeVar("T")

ECHO = 64
"""In format 1, a part's rows with this flag were no events, but news of other workers' rare ones."""


def decode(decoder: "msgspec.msgpack.Decoder[T]", data: bytes) -> T:
    """Decode a journal's entry, one of a log, or a list of notes. Raises DecodeError if no worker wrote it."""
    try:
        return decoder.decode(data)
    except msgspec.ValidationError as error:
        from offbeat.storage.migrations.format_1.messages import converted

        try:
            return decoder.decode(msgspec.msgpack.encode(converted(msgspec.msgpack.decode(data))))
        except (LookupError, TypeError, AttributeError, ValueError, OverflowError):
            raise error from None
