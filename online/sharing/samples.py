"""One automaton serves all workers. Each sends a sample of its window, and worker 0 compacts them together."""

from collections.abc import Sequence

import numpy as np

from offbeat.online.automata.strings import Strings, offsets
from offbeat.online.jit import Array
from offbeat.online.state import State


def as_sample(strings: Strings) -> State:
    assert strings.durations is not None
    return {
        "symbols": strings.symbols.astype(np.uint16),
        "lengths": strings.lengths.astype(np.int32),
        "ended": strings.ended,
        "durations": strings.durations.astype(np.float32),
    }


def pool_samples(samples: Sequence[State], names: list[str], present: Array) -> Strings:
    """The sessions of all samples, oldest first. `present` is what each id in them has become."""
    symbols, lengths, ended, durations = (
        np.concatenate([sample[name] for sample in samples]) for name in ("symbols", "lengths", "ended", "durations")
    )
    strings = Strings(
        names, present[symbols], offsets(lengths.astype(np.int64)), ended, durations=durations.astype(float)
    )
    strings.check()
    # If they do not all fit, the oldest are left out, and not the first worker's.
    ages = np.concatenate([np.linspace(1, 0, len(sample["ended"]), endpoint=False)[::-1] for sample in samples])
    return strings.take(np.argsort(ages, kind="stable"))
