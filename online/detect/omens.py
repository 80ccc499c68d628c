"""Which symbols speak of a fault in their own words.

From order alone, a rare error that has been there from the start looks like any rare, normal event. So its name
decides how readily it is taken for normal. A name alone never raises an alert.
"""

import re
from itertools import zip_longest

import numpy as np

from offbeat.online.symbols import MAX_SYMBOLS

_OMINOUS = re.compile("warn|error|exception|fail|fatal|critical|panic|corrupt|denied|refused", re.IGNORECASE)


class Omens:
    def __init__(self) -> None:
        self.flags = np.zeros(MAX_SYMBOLS, np.bool_)
        self._names: list[str] = []

    def read(self, names: list[str]) -> None:
        """Bring the flags up to date. Names are added at the end and, seldom, changed in place."""
        known = len(self._names)
        start = known if names[:known] == self._names else 0
        for symbol, (name, old) in enumerate(zip_longest(names[start:], self._names[start:]), start):
            if name != old:
                self.flags[symbol] = _OMINOUS.search(name) is not None
        self._names[start:] = names[start:]
