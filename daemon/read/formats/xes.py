"""XES (IEEE 1849), the XML format of process mining's event logs, read as a stream."""

from typing import Any
from xml.parsers import expat

from offbeat.daemon.read.block import Block, Decoder, Needs, Table
from offbeat.daemon.read.formats.fields import table_of
from offbeat.daemon.read.limits import MAX_BYTES, MAX_NESTING, too_large
from offbeat.online.errors import InputError


class Xes(Decoder):
    """Reads each event as a record of its attributes, with those of its trace under the prefix `case:`."""

    by_line = False
    binary = tabular = True
    divisible = False

    def __init__(self, needs: Needs) -> None:
        super().__init__(needs)
        self._file = _Document()

    def decode(self, block: Block) -> Table:
        offsets, records = [], []
        for start, _, payload in block.messages():
            document = self._file if block.is_stretch else _Document()
            try:
                events = document.feed(payload, final=block.final) if payload or document.size else []
            except (expat.ExpatError, ValueError, LookupError) as error:
                # Nothing after a fault in XML can be trusted.
                if block.is_stretch:
                    raise InputError(f"{block.file} is not valid XES: {error}") from error
                block.reject(start, "syntax", f"not valid XES ({error})")
                continue
            offsets += [start + max(offset, 0) for offset, _ in events]
            records += [record for _, record in events]
        return table_of(offsets, records)


class _Document:
    """One XES document, which is fed in pieces."""

    def __init__(self) -> None:
        self._parser = expat.ParserCreate()
        self._parser.StartElementHandler, self._parser.EndElementHandler = self._start, self._end
        self._parser.EntityDeclHandler = self._refuse_entity
        self._open: list[str] = []
        self._trace: dict[str, Any] = {}
        self._event: dict[str, Any] = {}
        self._events: list[tuple[int, dict[str, Any]]] = []
        self._traces = self._offset = self.size = 0

    def feed(self, data: bytes, *, final: bool) -> list[tuple[int, dict[str, Any]]]:
        """The events that end in `data`, each with the offset in it at which the event starts."""
        self._parser.Parse(data, final)
        events, self._events = [(offset - self.size, event) for offset, event in self._events], []
        self.size += len(data)
        if not final and self.size - self._parser.CurrentByteIndex > MAX_BYTES:
            raise ValueError(too_large("element"))
        return events

    def _start(self, tag: str, attributes: dict[str, str]) -> None:
        parent = self._open[-1] if self._open else None
        self._open.append(tag := tag.rpartition(":")[2])
        if len(self._open) > MAX_NESTING:
            raise ValueError(f"nested more than {MAX_NESTING} deep")
        if tag == "trace":
            self._traces += 1
            self._trace = {"case:concept:name": f"trace {self._traces}"}
        elif tag == "event":
            self._event, self._offset = {}, self._parser.CurrentByteIndex
        elif parent == "event" and "key" in attributes:
            self._event[attributes["key"]] = attributes.get("value")
        elif parent == "trace" and "key" in attributes:
            self._trace[f"case:{attributes['key']}"] = attributes.get("value")

    def _end(self, _tag: str) -> None:
        if (tag := self._open.pop()) == "event":
            self._events.append((self._offset, self._trace | self._event))
        elif tag == "trace":
            self._trace = {}

    def _refuse_entity(self, *_: object) -> None:
        raise ValueError("it declares an entity, which XES has no use for")
