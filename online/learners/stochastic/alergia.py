"""This learner is Carrasco and Oncina's ALERGIA, which Murphy calls the Spanish algorithm (4.3)."""

from math import log, sqrt
from typing import Annotated

from msgspec import Meta

from offbeat.online.automata.pdfa import Pdfa
from offbeat.online.automata.strings import Strings
from offbeat.online.jit import hot, lean, step
from offbeat.online.learners.core.counts import EdgeCounts, frequencies
from offbeat.online.learners.core.merge import PROMOTE, Merging, merge_all
from offbeat.online.learners.core.tree import COUNT, RANK, SYMBOL, TARGET, TOTAL, edge_for, grow, list_edges, rank


def alergia(strings: Strings, *, epsilon: Annotated[float, Meta(gt=0, lt=2)] = 0.05) -> Pdfa:
    """In breadth-first order, each node joins the first state that passes Hoeffding's test at every pair below them.

    A smaller `epsilon` merges more. A rare node passes any test, and so joins the start state.
    """
    events = strings.with_ends()
    tree = grow(events)
    rank(tree)
    work = Merging.of(tree.nodes, RANK)
    _run(work, sqrt(log(2 / epsilon) / 2))
    return EdgeCounts.merged(work).smoothed(strings.alphabet, frequencies(events))


@hot
def _similar(work: Merging, red: int, blue: int, width: float) -> bool:
    nodes, ours, theirs = work.nodes, work.ours, work.theirs
    ours[0], theirs[0] = red, blue
    at, size = 0, 1
    while at < size:
        host, node = ours[at], theirs[at]
        at += 1
        many, few = nodes[host, TOTAL], nodes[node, TOTAL]
        # Counts only fall further down the blue tree, so nothing below can fail either.
        if not many or few <= width * width:
            continue
        bound = width * (1 / sqrt(many) + 1 / sqrt(few))
        unmatched = many
        for i in range(size, list_edges(nodes, node, theirs, size)):
            edge = theirs[i]
            twin = edge_for(nodes, host, nodes[edge, SYMBOL])
            if abs(nodes[twin, COUNT] / many - nodes[edge, COUNT] / few) > bound:
                return False
            if twin:
                unmatched -= nodes[twin, COUNT]
                ours[size], theirs[size] = nodes[twin, TARGET], edge
                size += 1
        if unmatched / many > bound:
            for i in range(size, list_edges(nodes, host, ours, size)):
                if nodes[ours[i], COUNT] / many > bound and not edge_for(nodes, node, nodes[ours[i], SYMBOL]):
                    return False
    return True


@step
def _first_similar(work: Merging, width: float) -> tuple[int, int]:
    for i in range(1, work.reds[0] + 1):
        if _similar(work, work.reds[i], work.blues[1], width):
            return work.blues[1], work.reds[i]
    return work.blues[1], PROMOTE


@lean
def _run(work: Merging, width: float) -> None:
    merge_all(work, _first_similar, width)
