"""Oliveira and Edwards's search finds the smallest machine that fits a sample (Murphy 3.3.2).

For n states, it sends an arc that the machine lacks to each state in turn and then to a new one, and backtracks at a
conflict. A choice is a fold that can be undone, so a conflict shows at once however deep it lies. The arc with the
fewest choices goes first. n rises from the size of a clique of nodes that exclude each other, up to EDSM's result.
"""

from itertools import combinations

import numpy as np

from offbeat.online.automata.machines import Dfa, Mealy, Moore
from offbeat.online.automata.strings import Strings
from offbeat.online.jit import Array, hot, lean
from offbeat.online.learners.core.merge import CONFLICT, Merging, log_room, merge_for_now, try_merge, undo
from offbeat.online.learners.core.tree import COUNT, STATE, TARGET, list_edges
from offbeat.online.learners.job import Job
from offbeat.online.learners.labelled.edsm import edsm
from offbeat.online.learners.labelled.russian import tails_agree
from offbeat.online.learners.labelled.tree import Kind, labelled_tree, merged_machine

_CHOICE = np.dtype([(name, np.int32) for name in ("blue", "tried", "mark", "reds")])
_FOUND, _EXHAUSTED, _PAUSED = range(3)
_SLICE = 200_000
_CLIQUE_NODES = 200
_CLIQUE_STEPS = 100_000


def oliveira_edwards(strings: Strings, *, job: Job, machine: Kind = "auto") -> Dfa | Mealy | Moore:
    """The search is exponential in the states, and is good for a dozen or two. If it is stopped, it gives EDSM's."""
    known, work = edsm(strings, job=job, machine=machine), labelled_tree(strings, machine)
    for states in range(clique_bound(work, job), known.states):
        if (found := _fit(work, states, job)) is not None:
            return merged_machine(found, strings, machine)
        if job.stopped:
            job.note(f"oliveira-edwards: the smallest machine has from {states} to {known.states} states")
            break
    return known


def clique_bound(work: Merging, job: Job) -> int:
    """The most nodes that it finds of which no two can be one state, among the busiest."""
    tree = work.nodes
    nodes = [0, *(np.argsort(-tree[1:, COUNT], kind="stable")[: _CLIQUE_NODES - 1] + 1).tolist()]
    excluded = [0] * len(nodes)
    for i, j in combinations(range(len(nodes)), 2):
        agree = tails_agree(tree, tree, work.ours, work.theirs, nodes[i], nodes[j])
        excluded[i] |= (not agree) << j
        if not job.spend(2000 + agree * 100 * tree[nodes[j], COUNT]):
            break
    # Each entry is a clique's size, and as bits, the later nodes that could join it.
    largest, stack = 1, [(0, (1 << len(nodes)) - 1)]
    for _ in range(_CLIQUE_STEPS):
        if not stack:
            break
        size, others = stack.pop()
        largest = max(largest, size)
        if size + others.bit_count() > largest:
            first = (others & -others).bit_length() - 1
            stack += [(size, others ^ 1 << first), (size + 1, others & excluded[first])]
    return largest


def _fit(work: Merging, states: int, job: Job) -> Merging | None:
    """If there is no such machine, the tree is left as it was."""
    choices, edges, depth = np.zeros(len(work.nodes) + 1, _CHOICE), np.zeros_like(work.ours), 0
    work.reds[:2], work.nodes[0, STATE] = (1, 0), 1
    while not job.stopped:
        if work.log[0, 0] + log_room(work.nodes) > len(work.log):
            work = work._replace(log=np.vstack([work.log, work.log]))
        outcome, depth = _search(work, choices, edges, depth, states, len(work.log) - log_room(work.nodes))
        job.spend(work.take_effort())
        if outcome != _PAUSED:
            return work if outcome == _FOUND else None
    return None


@hot
def _tightest(work: Merging, edges: Array) -> int:
    """The arc that leads to no state yet and fits the fewest, or 0."""
    chosen, fewest = 0, work.reds[0] + 1
    for place in range(1, work.reds[0] + 1):
        for i in range(list_edges(work.nodes, work.reds[place], edges, 0)):
            blue, fits = edges[i], 0
            if work.nodes[work.nodes[blue, TARGET], STATE]:
                continue
            for red in range(1, work.reds[0] + 1):
                fits += try_merge(work, work.reds[red], blue) != CONFLICT
                if fits > fewest:
                    break
            if not fits:
                return int(blue)
            if fits < fewest or (fits == fewest and work.nodes[blue, COUNT] > work.nodes[chosen, COUNT]):
                chosen, fewest = blue, fits
    return chosen


@lean
def _search(work: Merging, choices: Array, edges: Array, depth: int, states: int, full: int) -> tuple[int, int]:
    """Goes on for a while, or until the log is `full`. The choice at `depth` has no `blue` if it is yet to be posed."""
    while depth >= 0:
        if work.log[0, 1] > _SLICE or work.log[0, 0] > full:
            return _PAUSED, depth
        choice = choices[depth]
        if not choice.blue:
            choice.blue, choice.tried, choice.mark, choice.reds = (
                _tightest(work, edges),
                0,
                work.log[0, 0],
                work.reds[0],
            )
            if not choice.blue:
                return _FOUND, depth
        undo(work, choice.mark)
        work.reds[0], work.nodes[choice.blue, STATE] = choice.reds, 0
        choice.tried += 1
        if choice.tried <= choice.reds:
            depth += merge_for_now(work, work.reds[choice.tried], choice.blue) != CONFLICT
        elif choice.tried == choice.reds + 1 <= states:
            work.reds[0] = work.nodes[choice.blue, STATE] = choice.tried
            work.reds[choice.tried] = choice.blue
            depth += 1
        else:
            choice.blue, depth = 0, depth - 1
    return _EXHAUSTED, 0
