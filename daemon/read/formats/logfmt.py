"""logfmt: lines of `name=value` pairs, in which a value with spaces is quoted."""

import re

import msgspec

from offbeat.daemon.read.block import WHOLE, Block, Decoder, Table
from offbeat.daemon.read.formats.fields import table_of
from offbeat.online.templates.mask import without_colours

# Every word is consumed whole, pair or not, which keeps the search linear.
_WORDS = re.compile(r'([^\s="]++)=(?:"((?:[^"\\]++|\\.)*+)"?|(\S*+))|\S++')


class Logfmt(Decoder):
    """Reads each line as a record. Words that are no pair, such as a prefix, are left out of its fields."""

    def decode(self, block: Block) -> Table:
        offsets, records = [], []
        for offset, line in zip(block.line_starts.tolist(), without_colours(block.line_spans()).texts(), strict=True):
            if record := pairs_in(line):
                offsets.append(offset)
                records.append(record | {WHOLE: line})
            elif line.strip():
                block.reject(offset, "syntax", 'not logfmt: `name=value name="two words"`')
        return table_of(offsets, records)


def pairs_in(line: str) -> dict[str, str]:
    """The value of each name in the line."""
    return {
        name: _unescaped(quoted) if "\\" in quoted else quoted or bare
        for name, quoted, bare in _WORDS.findall(line)
        if name
    }


def _unescaped(text: str) -> str:
    try:
        return msgspec.json.decode(f'"{text}"', type=str)
    except ValueError:
        return text
