"""Bytes as blocks for a decoder: messages from a bus, or a file cut where its records end."""

import codecs
import logging
import re
import time
import zlib
from collections.abc import Callable, Iterable, Iterator, Sequence
from dataclasses import replace

from offbeat.daemon.read.block import Block, Decoder, Message, Rejection, Table
from offbeat.daemon.read.files import GZIP, Source
from offbeat.daemon.read.limits import MAX_BYTES, MAX_RATIO, too_large
from offbeat.online.errors import InputError
from offbeat.online.spans import as_text

log = logging.getLogger(__name__)

# A topic may hold spaces, which only a JSON payload lets one tell from the space after it.
_RECORDED = re.compile(rb"(?:(\d{9,10}(?:\.\d+)?) )?([^{ /]*+/[^{]++(?<= )(?=\{)|[^ ]* ?)(.*)", re.DOTALL)
_TABBED = re.compile(rb"(\d{9,10}(?:\.\d+)?)\t([^\t]*)\t(.*)", re.DOTALL)
_is_rest_of_topic = re.compile(rb"(?:[\w-]+ ){0,2}[\w-]+/[A-Za-z][\w/-]* \S+$").match
_GROWTH = 4
_PATIENCE = 0.25
"""The seconds for which lines from a pipe are held back, in case the rest of a stack trace follows."""


def bus_block(messages: Sequence[Message], decoder: Decoder, on_reject: Callable[[Rejection], None]) -> Block:
    block = Block.of(messages, on_reject)
    # Searching for one byte is far quicker than for several, and nearly always settles it.
    odd = any(mark[:1] in block.data and mark in block.data for mark in (GZIP, codecs.BOM_UTF8))
    if not odd and len(block.data) <= MAX_BYTES:
        return block
    return Block.of(
        [message._replace(payload=_unpacked(message, decoder, on_reject)) for message in messages], on_reject
    )


def _unpacked(message: Message, decoder: Decoder, on_reject: Callable[[Rejection], None]) -> bytes:
    payload, limit, excess = message.payload, MAX_BYTES, too_large("message")
    if len(payload) <= limit and payload.startswith(GZIP):
        limit, excess = min(limit, MAX_RATIO * len(payload)), f"{excess}, or than {MAX_RATIO} times its gzipped size"
        try:
            payload = (unpacker := zlib.decompressobj(31)).decompress(payload, limit + 1)
            whole = unpacker.eof or len(payload) > limit
        except zlib.error:
            whole = False
        if not whole:
            on_reject(Rejection(message.topic, "syntax", "damaged gzip data"))
            return b""
    if len(payload) > limit:
        on_reject(Rejection(message.topic, "size", excess))
        return b""
    return payload if decoder.binary else payload.replace(codecs.BOM_UTF8, b"")


class Cutter:
    """Feeds a file to a decoder, and carries each unfinished record over to the next block."""

    def __init__(
        self, source: Source, decoder: Decoder, recorded: bool, on_reject: Callable[[Rejection], None]
    ) -> None:
        self._source, self._decoder, self._recorded, self._on_reject = source, decoder, recorded, on_reject
        self._rest, self._line = b"", 1
        self._doubts_topics = False

    def tables(self) -> Iterator[tuple[Block, Table]]:
        chunks = iter(self._source.chunks())
        waiting: list[bytes] = []
        size, deadline = 0, time.monotonic() + _PATIENCE
        for chunk in chunks:
            if not waiting and not self._rest:
                deadline = time.monotonic() + _PATIENCE
            waiting.append(chunk)
            size += len(chunk)
            self._source.await_more(deadline - time.monotonic())
            paused = self._source.paused or size + len(self._rest) > MAX_BYTES
            # What was left is read again only with several times as much, which keeps the extra work small.
            if paused or size >= _GROWTH * len(self._rest):
                line = self._line
                yield self._cut(b"".join([self._rest, *waiting]), final=False, paused=paused)
                waiting, size = [], 0
                if paused or self._line > line:
                    deadline = time.monotonic() + _PATIENCE
                if len(self._rest) > MAX_BYTES:
                    self._skip_line(chunks)
        yield self._cut(b"".join([self._rest, *waiting]), final=True)

    def _cut(self, data: bytes, *, final: bool, paused: bool = False) -> tuple[Block, Table]:
        if not self._decoder.binary and b"\xef" in data:
            data = data.replace(codecs.BOM_UTF8, b"")
        by_line = self._recorded or self._decoder.by_line
        end = data.rfind(b"\n") + 1 if by_line and not final else len(data)
        block = Block.of(self._messages(data[:end]), self._on_reject)
        block = replace(block, file=self._source.name, line=self._line, final=final or self._recorded, paused=paused)
        table = self._decoder.decode(block)
        if table.rest is not None and not self._recorded:
            end = table.rest
        self._rest = data[end:]
        self._line += int(block.newlines.searchsorted(end))
        return block, table

    def _messages(self, data: bytes) -> list[Message]:
        """Those that have no time of their own count as delayed."""
        written = self._source.written
        if not self._recorded:
            return [Message(self._source.name, data, written, True)]
        lines = (line.removesuffix(b"\r") for line in data.split(b"\n"))
        parts = [match.groups() for line in lines if (match := _TABBED.fullmatch(line) or _RECORDED.fullmatch(line))]
        if not self._doubts_topics and b"\t" not in data:
            self._check_topics(parts)
        return [
            Message(as_text(topic).rstrip(), payload, float(stamp or written), not stamp)
            for stamp, topic, payload in parts
        ]

    def _check_topics(self, parts: list[tuple[bytes, ...]]) -> None:
        for number, (_, topic, payload) in enumerate(parts, self._line):
            if b"/" in topic and _is_rest_of_topic(payload):
                self._doubts_topics = True
                log.warning(
                    "%s:%d: the topic may hold a space, but is read as %r. Record with tabs, which are not "
                    "ambiguous: mosquitto_sub -F '%%U\\t%%t\\t%%p'",
                    *(self._source.name, number, as_text(topic).rstrip()[:80]),
                )
                return

    def _skip_line(self, chunks: Iterable[bytes]) -> None:
        if self._decoder.binary:
            raise InputError(f"{self._source.name}: {too_large('record')}, or the file is damaged")
        self._on_reject(Rejection(f"{self._source.name}:{self._line}", "size", too_large("line or record")))
        self._line += self._rest.count(b"\n") + 1
        self._rest = next((chunk.partition(b"\n")[2] for chunk in chunks if b"\n" in chunk), b"")
