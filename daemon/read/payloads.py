"""A file as messages that each read, on their own, as that part of the file does."""

from collections.abc import Callable, Iterator
from pathlib import Path

import numpy as np

from offbeat.daemon.read.advice import Warnings
from offbeat.daemon.read.block import Rejection
from offbeat.daemon.read.files import Progress, Source
from offbeat.daemon.read.options import InputOptions
from offbeat.daemon.read.presets import decoder_for, resolved
from offbeat.daemon.read.select.events import Events
from offbeat.daemon.read.stream import Cutter
from offbeat.online.errors import SettingError
from offbeat.online.jit import Array


def payloads(
    path: str | Path,
    options: InputOptions,
    size: int,
    on_reject: Callable[[Rejection], None],
    *,
    follow: bool = False,
    on_progress: Progress | None = None,
) -> Iterator[bytes]:
    """Of about `size` bytes at most, unless one record is larger. Bad records are passed on for the daemon to judge."""
    options = resolved(options, path)
    if options.recorded:
        raise SettingError("a recording is not sent, because its topics could command real devices: use `train`")
    decoder = decoder_for(options, Events(options, Warnings()).needs)
    if not decoder.divisible:
        raise SettingError(f"{options.format} cannot be cut into messages: use `train` or `replay`")

    def on_loss(rejection: Rejection) -> None:
        if rejection.cause == "size" or decoder.headed:
            on_reject(rejection)

    with Source(path, None if decoder.binary else options.encoding, on_progress, follow=follow) as source:
        for block, table in Cutter(source, decoder, False, on_loss).tables():
            end = len(block.data) if table.rest is None else table.rest
            start = 0 if not decoder.headed else int(table.offsets[0]) if len(table.offsets) else end
            # With no record in sight, the daemon probably reads another format. Whole lines suit any of them.
            cuts = table.offsets if len(table.offsets) or decoder.binary else block.line_starts
            for piece in _pieces(block.data, np.append(cuts[cuts < end], end), start, size):
                if decoder.binary or piece.strip():
                    yield decoder.heading() + piece


def _pieces(data: bytes, cuts: Array, start: int, size: int) -> Iterator[bytes]:
    while start < cuts[-1]:
        nearest, farthest = cuts.searchsorted([start, start + size], "right")
        end = int(cuts[max(nearest, farthest - 1)])
        yield data[start:end]
        start = end
