"""Freund et al.'s learner finds a typical automaton from random walks (Murphy 3.4.4), here recorded ones.

A node's signature is the labels of everything up to d steps below it. Once the walks have shown all of it, the node is
the state with that signature, or a new one. Walks through a merged node then go on to fill in deeper signatures.
"""

from typing import Annotated, NamedTuple

import numpy as np
from msgspec import Meta

from offbeat.online.automata.machines import Dfa, Mealy, Moore
from offbeat.online.automata.strings import Strings
from offbeat.online.errors import InputError
from offbeat.online.jit import Array, hot, lean, step
from offbeat.online.learners.core.merge import CONFLICT, PROMOTE, STOP, Merging, merge_all, try_merge
from offbeat.online.learners.core.tree import LABEL, OUTPUT, TARGET, edge_for
from offbeat.online.learners.job import Job
from offbeat.online.learners.labelled.edsm import merge_by_agreement
from offbeat.online.learners.labelled.tree import Kind, labelled_tree, merged_machine

_DEEPEST = 24


class _WalkRule(NamedTuple):
    symbols: Array
    depth: int
    clashed: Array
    """Set when two nodes with one signature turn out to differ further down."""


def random_walk(
    strings: Strings, *, job: Job, depth: Annotated[int, Meta(ge=0, le=_DEEPEST)] = 0, machine: Kind = "auto"
) -> Dfa | Mealy | Moore:
    """With `depth` 0, it takes the shortest signatures that the sample does not prove too short.

    A signature has exponentially many parts. Where one stays incomplete, the paper's robot answers "?", and this
    hands over to EDSM.
    """
    for tried in [depth] if depth else range(1, _DEEPEST + 2):
        work = labelled_tree(strings, machine)
        rule = _WalkRule(np.unique(strings.symbols), tried, np.zeros(1, np.bool_))
        _run(work, rule)
        if not rule.clashed[0]:
            break
    else:
        raise InputError(f"signatures of depth {tried} do not tell these states apart: try a greater depth")
    if work.blues[0]:
        job.note(
            f"random-walk: {work.reds[0]:,} states have complete signatures of depth {tried}; "
            f"the walks are too few for {work.blues[0]:,} arcs, which are guessed by EDSM"
        )
        merge_by_agreement(work, job)
    return merged_machine(work, strings, machine)


@hot
def _matches(work: Merging, rule: _WalkRule, one: int, other: int) -> bool:
    """Whether two nodes have one complete signature. A node matches itself once its own is complete."""
    nodes, ours, theirs = work.nodes, work.ours, work.theirs
    # No output comes before a walk's first step, so the start may have no label.
    if nodes[one, LABEL] and nodes[other, LABEL] and nodes[one, LABEL] != nodes[other, LABEL]:
        return False
    ours[0], theirs[0] = one, other
    at, size = 0, 1
    for _ in range(rule.depth):
        for pair in range(at, at := size):
            for symbol in rule.symbols:
                our, their = edge_for(nodes, ours[pair], symbol), edge_for(nodes, theirs[pair], symbol)
                here, there = nodes[our, TARGET], nodes[their, TARGET]
                if not (our and their and nodes[our, OUTPUT] + nodes[here, LABEL]):
                    return False
                if nodes[our, OUTPUT] != nodes[their, OUTPUT] or nodes[here, LABEL] != nodes[there, LABEL]:
                    return False
                ours[size], theirs[size] = here, there
                size += 1
    return True


@step
def _recognise(work: Merging, rule: _WalkRule) -> tuple[int, int]:
    for place in range(1, work.blues[0] + 1):
        blue = work.blues[place]
        if _matches(work, rule, blue, blue):
            for i in range(1, work.reds[0] + 1):
                if _matches(work, rule, work.reds[i], blue):
                    rule.clashed[0] = try_merge(work, work.reds[i], blue) == CONFLICT
                    return blue, STOP if rule.clashed[0] else work.reds[i]
            return blue, PROMOTE
    return 0, STOP


@lean
def _run(work: Merging, rule: _WalkRule) -> None:
    merge_all(work, _recognise, rule)
