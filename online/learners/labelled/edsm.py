"""This learner is evidence-driven state merging in its blue-fringe form (Lang, Pearlmutter and Price, 1998)."""

from typing import NamedTuple

import numpy as np

from offbeat.online.automata.machines import Dfa, Mealy, Moore
from offbeat.online.automata.strings import Strings
from offbeat.online.jit import Array, Record, hot, lean, step
from offbeat.online.learners.core.merge import CONFLICT, PROMOTE, STOP, Merging, merge_all, try_merge
from offbeat.online.learners.job import Job
from offbeat.online.learners.labelled.tree import Kind, labelled_tree, merged_machine

_BEST = np.dtype([(name, np.int32) for name in ("era", "tried", "agreed", "red")])
_SLICE = 200_000


class _Memo(NamedTuple):
    """What need not be tried again."""

    failed: Array
    """Merges only add constraints, so a conflict is for good. Each blue node has a run of this cache, which may
    forget, and writes itself at the places of the reds that it has failed with."""
    best: Array
    """Each blue node's best merge. A promotion changes no score, so it holds for an era: until the next merge."""
    era: Array
    is_late: bool
    """Time is up, and every node that is left becomes a state."""


def edsm(strings: Strings, *, job: Job, machine: Kind = "auto") -> Dfa | Mealy | Moore:
    """Tries every candidate against every state, and makes the merge in which the most labels agree.

    A candidate that fits nowhere becomes a state first. The result always fits the sample, so wrong labels bloat it.
    """
    work = labelled_tree(strings, machine)
    merge_by_agreement(work, job)
    return merged_machine(work, strings, machine)


def merge_by_agreement(work: Merging, job: Job) -> None:
    failed = np.zeros(1 << min(22, len(work.nodes).bit_length() + 4), np.int32)
    memo = _Memo(failed, np.zeros(len(work.nodes), _BEST), np.ones(1, np.int32), False)
    while work.blues[0] or not work.reds[0]:
        _run(work, memo._replace(is_late=job.stopped))
        job.spend(work.take_effort())


@hot
def _best_red(work: Merging, memo: _Memo, blue: int) -> Record:
    best = memo.best[blue]
    if best.era != memo.era[0]:
        best.era, best.tried, best.agreed = memo.era[0], 0, CONFLICT
    for i in range(best.tried + 1, work.reds[0] + 1):
        slot = (blue * 2654435761 + i) & (len(memo.failed) - 1)
        if memo.failed[slot] != blue:
            agreed = try_merge(work, work.reds[i], blue)
            if agreed == CONFLICT:
                memo.failed[slot] = blue
            elif agreed > best.agreed:
                best.agreed, best.red = agreed, work.reds[i]
    work.log[0, 1] += (work.reds[0] - best.tried) // 4
    best.tried = work.reds[0]
    return best


@step
def _best_merge(work: Merging, memo: _Memo) -> tuple[int, int]:
    chosen, red, most = 0, PROMOTE, CONFLICT
    for place in range(1, work.blues[0] + 1):
        blue = work.blues[place]
        if memo.is_late or work.log[0, 1] > _SLICE:
            return blue, PROMOTE if memo.is_late else STOP
        best = _best_red(work, memo, blue)
        if best.agreed == CONFLICT:
            return blue, PROMOTE
        if best.agreed > most:
            chosen, red, most = blue, best.red, best.agreed
    memo.era[0] += 1
    return chosen, red


@lean
def _run(work: Merging, memo: _Memo) -> None:
    merge_all(work, _best_merge, memo)
