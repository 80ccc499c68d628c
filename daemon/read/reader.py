"""Messages and files in, batches of events out."""

import codecs
from collections.abc import Callable, Iterator, Sequence
from pathlib import Path

from offbeat.daemon.read.block import Block, Decoder
from offbeat.daemon.read.block import Message as Message
from offbeat.daemon.read.block import Rejection as Rejection
from offbeat.daemon.read.events import Events
from offbeat.daemon.read.files import Progress, Source
from offbeat.daemon.read.formats.json import Json
from offbeat.daemon.read.formats.strings import Abbadingo, Keyed, Pautomac
from offbeat.daemon.read.options import InputOptions
from offbeat.online.batch import Batch
from offbeat.online.errors import InputError
from offbeat.online.state import State
from offbeat.online.symbols import Alphabet, Vocabulary

_DECODERS: dict[str, type[Decoder]] = {"json": Json, "strings": Keyed, "pautomac": Pautomac, "abbadingo": Abbadingo}


class Reader:
    def __init__(self, options: InputOptions, on_reject: Callable[[Rejection], None]) -> None:
        self._options, self._on_reject = options, on_reject
        self._events = Events(options)
        self._bus = self._decoder()

    def _decoder(self) -> Decoder:
        return _DECODERS[self._options.format or "json"](self._events.paths)

    def messages(self, messages: Sequence[Message]) -> Batch:
        block = Block.of(messages, self._on_reject)
        return self._events.batch(block, self._bus.decode(block))

    def file(self, path: str | Path, on_progress: Progress | None = None) -> Iterator[Batch]:
        decoder, rest, line, rows = self._decoder(), b"", 1, 0
        with Source(path, self._options.encoding, on_progress) as source:
            chunks = source.chunks()
            while True:
                chunk = next(chunks, b"")
                data = (rest + chunk).removeprefix(codecs.BOM_UTF8)
                cut = data.rfind(b"\n") + 1 if chunk and decoder.by_line else len(data)
                block = Block.of([Message(source.name, data[:cut], source.written, False)], self._on_reject)
                block.file, block.line, block.final = source.name, line, not chunk
                table = decoder.decode(block)
                cut = cut if table.rest is None else table.rest
                rest, line = data[cut:], line + data.count(b"\n", 0, cut)
                if batch := self._events.batch(block, table):
                    rows += len(batch)
                    yield batch
                if not chunk:
                    break
        if not rows:
            raise InputError(f"nothing in {path} could be read")

    def vocabulary(self, path: str | Path | None = None) -> Vocabulary:
        return Alphabet()

    def state(self) -> State:
        return {}

    def restore(self, state: State) -> None:
        pass
