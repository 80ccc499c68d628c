"""Keys hash to a fixed number of partitions, and each worker owns one run of them."""

from collections.abc import Sequence
from typing import NamedTuple
from zlib import crc32

import numpy as np

from offbeat.online.jit import Array

PARTITIONS = 1024


def partitions_of(keys: Sequence[str]) -> Array:
    """A CRC is linear, so alone it would spread keys that count up unevenly."""
    hashes = np.fromiter(map(crc32, map(str.encode, keys)), np.uint32, len(keys))
    return (hashes * np.uint32(0x9E3779B1)).astype(np.int64) * PARTITIONS >> 32


class Place(NamedTuple):
    """Which worker, of how many."""

    worker: int = 0
    workers: int = 1
    epoch: int = 0
    """Counts the times that the partitions have been dealt anew."""

    @property
    def leads(self) -> bool:
        """Worker 0 speaks for the stream. Nobody elects it."""
        return self.worker == 0

    def owners(self, partitions: Array) -> Array:
        owners: Array = partitions * self.workers // PARTITIONS
        return owners

    @property
    def partitions(self) -> Array:
        return np.flatnonzero(self.owners(np.arange(PARTITIONS)) == self.worker)
