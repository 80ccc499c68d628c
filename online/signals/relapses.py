"""A relapse is something that was learned a few times long ago, and is suddenly back again and again.

One fault in the history, or one that slipped through, would otherwise be normal at any rate. A relapse has no score of
its own: while it lasts, a signal scores the thing as if it had never been seen.
"""

import numpy as np

from offbeat.online.alerts.change import HIT_BITS, RUN, run_add_hit, run_bits_at
from offbeat.online.jit import Array, hot
from offbeat.online.signals.base import SignalTable

FEW = 12
_ONE_IN = 512
"""A thing is rare if it has been learned fewer than FEW times, and in less than one of this many chances."""
_RELAPSED = 3 * HIT_BITS - 1
"""The evidence of three sightings close together."""
_ROWS = 1 << 12

RELAPSES = SignalTable(
    np.dtype(
        [
            ("key", "i8"),
            ("born", "i8"),  # the stretch that last had it
            ("new", "?"),  # its run goes back to when it was unknown, so its few counts are only the first of many
            ("run", RUN),
        ],
        align=True,
    ),
    _ROWS,
)


@hot
def is_rare(count: int, among: int) -> bool:
    return count < FEW and among >= _ONE_IN * max(count, 1)


@hot
def is_relapse(relapses: Array, key: int, born: int, count: int, among: int, trial: int) -> bool:
    """Note a sighting, in the stretch `born`, of what was learned `count` times in `among` trials."""
    state = relapses[(key * 0x2545F4914F6CDD1D >> 40) & (_ROWS - 1)]
    if state.key != key:
        state.key, state.born, state.run.bits = key, -1, 0
    if state.born != born:
        state.new = count == 0 or (state.new and run_bits_at(state.run, trial) > 0)
        state.born = born
        run_add_hit(state.run, trial, max(count, 1) / max(among, 1), 0.0)
    return bool(state.run.bits > _RELAPSED and not state.new)
