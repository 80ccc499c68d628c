"""Evidence-driven state merging in its blue-fringe form (Lang, Pearlmutter and Price, 1998)."""

import numpy as np

from offbeat.online.automata.machines import Dfa, Mealy, Moore
from offbeat.online.automata.strings import Strings
from offbeat.online.jit import Array, lean, step
from offbeat.online.learners.core.merge import CONFLICT, PROMOTE, Merging, fold, merge_all
from offbeat.online.learners.core.tree import RANK
from offbeat.online.learners.labelled.tree import Kind, labelled_tree, merged_machine


def edsm(strings: Strings, *, machine: Kind = "auto") -> Dfa | Mealy | Moore:
    """Tries every candidate against every state, and makes the merge in which the most labels agree.

    A candidate that fits nowhere becomes a state first. The result always fits the sample, so wrong labels bloat it.
    """
    work = labelled_tree(strings, machine)
    _run(work, np.zeros(1 << min(22, len(work.nodes).bit_length() + 4), np.int32))
    return merged_machine(work, strings, machine)


@step
def _best_merge(work: Merging, failed: Array) -> tuple[int, int]:
    """Merges only add constraints, so a pair that has failed once is not tried again.

    `failed` is a cache that may forget. Each blue node has a run of it, and writes itself at the place of the red.
    """
    best_blue, best_red, most, lonely = 0, PROMOTE, CONFLICT, 0
    for place in range(1, work.blues[0] + 1):
        blue, fits = np.int64(work.blues[place]), False
        if lonely and work.nodes[blue, RANK] < work.nodes[lonely, RANK]:
            continue
        for i in range(1, work.reds[0] + 1):
            slot = (blue * 2654435761 + i) & (len(failed) - 1)
            if failed[slot] == blue:
                continue
            agreed = fold(work, np.int64(work.reds[i]), blue, np.bool_(True))
            if agreed == CONFLICT:
                failed[slot] = blue
                continue
            fits = True
            if agreed > most:
                best_blue, best_red, most = blue, work.reds[i], agreed
            if lonely:
                break
        if not fits:
            lonely = blue
    return (lonely, PROMOTE) if lonely else (best_blue, best_red)


@lean
def _run(work: Merging, failed: Array) -> None:
    merge_all(work, _best_merge, failed)
