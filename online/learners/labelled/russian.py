"""These learners are Trakhtenbrot and Barzdin's algorithm (Murphy 3.4.1) and Lang's greedy form of it (3.4.3)."""

from offbeat.online.automata.machines import Dfa, Mealy, Moore
from offbeat.online.automata.strings import Strings
from offbeat.online.errors import InputError
from offbeat.online.jit import Array, hot, lean, step
from offbeat.online.learners.core.merge import CONFLICT, PROMOTE, Merging, merge_all, try_merge
from offbeat.online.learners.core.tree import LABEL, OUTPUT, SYMBOL, TARGET, edge_for, list_edges
from offbeat.online.learners.labelled.tree import Kind, labelled_tree, merged_machine


def trakhtenbrot_barzdin(strings: Strings, *, machine: Kind = "auto") -> Dfa | Mealy | Moore:
    """Each node joins the first state whose tail in the prefix tree agrees with its own, where both are defined.

    All strings up to length 2n - 1 give the n-state machine exactly. With gaps in the sample, agreeing tails do not
    make a merge safe, and a result that contradicts the sample is refused.
    """
    work = labelled_tree(strings, machine)
    tree = work.nodes.copy()
    _run_on_tails(work, tree)
    if not tails_agree(work.nodes, tree, work.ours, work.theirs, work.states[0], work.states[0]):
        raise InputError("trakhtenbrot-barzdin needs every string up to some length; for a sparse sample, use edsm")
    return merged_machine(work, strings, machine)


def greedy_russian(strings: Strings, *, machine: Kind = "auto") -> Dfa | Mealy | Moore:
    """Each node is merged into the first state that takes it. A merge that meets a conflict is undone.

    The result always fits the sample, but one early merge that fits by chance can spoil it for other strings.
    """
    work = labelled_tree(strings, machine)
    _run_greedily(work)
    return merged_machine(work, strings, machine)


@hot
def _differ(one: int, other: int) -> bool:
    return one != other and one != 0 and other != 0


@lean
def tails_agree(graph: Array, tree: Array, ours: Array, theirs: Array, red: int, blue: int) -> bool:
    ours[0], theirs[0] = red, blue
    at, size = 0, 1
    while at < size:
        if _differ(graph[ours[at], LABEL], tree[theirs[at], LABEL]):
            return False
        for i in range(size, list_edges(tree, theirs[at], theirs, size)):
            twin = edge_for(graph, ours[at], tree[theirs[i], SYMBOL])
            if twin:
                if _differ(graph[twin, OUTPUT], tree[theirs[i], OUTPUT]):
                    return False
                ours[size], theirs[size] = graph[twin, TARGET], theirs[i]
                size += 1
        at += 1
    return True


@step
def _first_alike(work: Merging, tree: Array) -> tuple[int, int]:
    blue = work.blues[1]
    for i in range(1, work.reds[0] + 1):
        red = work.reds[i]
        # The root may have had no label of its own, and have taken one from an earlier merge.
        clash = _differ(work.nodes[red, LABEL], tree[blue, LABEL])
        if not clash and tails_agree(tree, tree, work.ours, work.theirs, red, blue):
            return blue, red
    return blue, PROMOTE


@step
def _first_fit(work: Merging, _rule: int) -> tuple[int, int]:
    blue = work.blues[1]
    for i in range(1, work.reds[0] + 1):
        if try_merge(work, work.reds[i], blue) != CONFLICT:
            return blue, work.reds[i]
    return blue, PROMOTE


@lean
def _run_on_tails(work: Merging, tree: Array) -> None:
    merge_all(work, _first_alike, tree)


@lean
def _run_greedily(work: Merging) -> None:
    merge_all(work, _first_fit, 0)
