"""Web servers' access logs, in the common and combined formats of Apache and nginx."""

import re
from operator import itemgetter

import numpy as np

from offbeat.daemon.read.block import WHOLE, Block, Decoder, Table, Values

_QUOTED = r'(?:[^"\\]++|\\.)*+'
match_access = re.compile(
    r"(?:(?P<vhost>[\w.-]++:\d++) )?(?P<client>\S++)(?:, \S++)*+ \S++ (?P<user>[^[]++)\[(?P<time>[^]]++)\] "
    rf'(?P<request>"(?:(?P<method>[A-Z]++) (?P<path>[^\s"?\\]++))?{_QUOTED}" (?P<status>\d{{3}}))'
    rf' (?P<bytes>\S++)(?: "(?P<referer>{_QUOTED})" "(?P<agent>{_QUOTED})")?'
).match


class AccessLog(Decoder):
    """Reads each line as a request. The field `request` holds the quoted request line and the status."""

    def decode(self, block: Block) -> Table:
        lines = block.line_spans()
        texts = lines.texts()
        found = list(map(match_access, texts))
        matches, good = list(filter(None, found)), np.array([match is not None for match in found], np.bool_)
        bad = [row for row in np.flatnonzero(~good).tolist() if texts[row].strip()]
        block.reject(lines.starts[bad], "syntax", "not a line of an access log in the common or combined format")

        def field(name: str) -> Values:
            if matches and name in matches[0].re.groupindex:
                return [None if value in ("-", "- ") else value for value in map(itemgetter(name), matches)]
            return lines[good] if name == WHOLE else None

        return Table(lines.starts[good], field, lambda: matches[0].groupdict())
