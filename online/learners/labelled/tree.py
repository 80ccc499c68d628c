"""These functions turn labelled strings into a prefix tree, and the merged tree into a DFA or a transducer."""

from typing import Literal, TypeAlias

import numpy as np

from offbeat.online.automata.graph import rows
from offbeat.online.automata.machines import Dfa, Mealy, Moore
from offbeat.online.automata.strings import UNKNOWN, Strings, spell
from offbeat.online.errors import InputError
from offbeat.online.jit import Array
from offbeat.online.learners.core.merge import Merging
from offbeat.online.learners.core.tree import LABEL, OUTPUT, RANK, SYMBOL, grow, rank

Kind: TypeAlias = Literal["auto", "dfa", "mealy", "moore"]
"""`auto` is a DFA if the strings have labels, and otherwise a Mealy machine."""


def labelled_tree(strings: Strings, machine: Kind) -> Merging:
    """Raises InputError if the sample contradicts itself."""
    tree = grow(strings)
    rank(tree)
    if (machine := _resolve(strings, machine)) == "dfa":
        assert strings.labels is not None
        if (clash := _mark(tree.nodes[:, LABEL], strings.at_ends(tree.path), strings.labels)) is not None:
            raise InputError(f"{name_string(strings, clash)} is labelled both as accepted and as rejected")
    else:
        assert strings.outputs is not None
        column = tree.nodes[:, OUTPUT if machine == "mealy" else LABEL]
        if (clash := _mark(column, tree.path, _outputs(strings)[1])) is not None:
            string = int(np.searchsorted(strings.first, clash, "right")) - 1
            raise InputError(f"{name_string(strings, string)} has other outputs than a string that starts like it")
    return Merging.of(tree.nodes, RANK)


def merged_machine(work: Merging, strings: Strings, machine: Kind) -> Dfa | Mealy | Moore:
    """A state that no label reached rejects."""
    edges, source, target = work.edges()
    first, order = rows(len(work.states), source, work.nodes[edges, SYMBOL])
    graph = strings.alphabet, first, work.nodes[edges[order], SYMBOL], target[order]
    labels = work.nodes[work.states, LABEL] - 1
    if (machine := _resolve(strings, machine)) == "dfa":
        return Dfa(*graph, labels == 1)
    if machine == "moore":
        return Moore(*graph, _outputs(strings)[0], labels)
    return Mealy(*graph, _outputs(strings)[0], work.nodes[edges[order], OUTPUT] - 1)


def name_string(strings: Strings, index: int) -> str:
    return f"string {index + 1}, {spell(next(iter(strings.take(np.array([index])))))},"


def _resolve(strings: Strings, machine: Kind) -> Kind:
    labelled = strings.labels is not None and (strings.labels != UNKNOWN).any()
    if labelled and machine in ("auto", "dfa"):
        return "dfa"
    if strings.outputs is None or machine == "dfa":
        wanted = {"auto": "a label, or outputs", "dfa": "a label"}.get(machine, "outputs")
        raise InputError(f"this learner needs strings with {wanted}, and these have none")
    return "mealy" if machine == "auto" else machine


def _outputs(strings: Strings) -> tuple[list[str], Array]:
    """The distinct outputs, and each symbol's index among them or -1."""
    assert strings.outputs is not None
    ids = {name: code for code, name in enumerate(dict.fromkeys(strings.outputs.values))}
    return list(ids), np.array([*map(ids.get, strings.outputs.values), -1], np.int32)[strings.outputs.codes]


def _mark(column: Array, places: Array, values: Array) -> int | None:
    """Writes the known values, from 1. Returns the index of one that another has overwritten."""
    known = np.flatnonzero(values >= 0)
    column[places[known]] = values[known] + 1
    clashes = known[column[places[known]] != values[known] + 1]
    return int(clashes[0]) if len(clashes) else None
