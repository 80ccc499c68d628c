"""These functions write an automaton as plain data, as text and as Graphviz DOT. Symbols stay text in each."""

from typing import Any, NamedTuple

import numpy as np

from offbeat.online.automata.graph import Automaton, Columns, search
from offbeat.online.automata.machines import Moore
from offbeat.online.symbols import END, MARKS

Row = dict[str, Any]


class Drawing(NamedTuple):
    """A drawing lists an automaton's states and transitions as rows of plain values."""

    states: list[Row]
    """`id`, perhaps `name`, and the kind's own notes."""
    transitions: list[Row]
    """`source`, `symbol`, `target` and the kind's own notes. Ends are notes of the states."""


def describe(model: Automaton) -> Drawing:
    state_notes, edge_notes = model.notes()
    names = model.state_names()
    states: Columns = {"id": list(range(model.states)), **({} if names is None else {"name": list(map(list, names))})}
    symbols = [model.alphabet[symbol] if symbol >= 0 else MARKS[END] for symbol in model.symbol.tolist()]
    edges = {"source": model.source.tolist(), "symbol": symbols, "target": model.target.tolist(), **edge_notes}
    moves = [row for row, symbol in zip(records(edges), model.symbol.tolist(), strict=True) if symbol != END]
    return Drawing(records(states | state_notes), moves)


def outline(model: Automaton, *, least: float = 0.0) -> Drawing:
    """What a person wants to see: no transition less likely than `least`, and only what the others reach."""
    states, edges = describe(model)
    edges = [edge for edge in edges if _strength(edge, 1) >= least and edge["target"] >= 0]
    source, target = (np.array([edge[end] for edge in edges], np.int32) for end in ("source", "target"))
    reached = (search(model.states, source, target)[1] >= 0).tolist()
    return Drawing([row for row in states if reached[row["id"]]], [row for row in edges if reached[row["source"]]])


def records(columns: Columns) -> list[Row]:
    return [dict(zip(columns, values, strict=True)) for values in zip(*columns.values(), strict=True)]


def as_text(drawing: Drawing) -> list[str]:
    """Lines, with each state's likeliest transitions first."""
    lines = {state["id"]: [f"s{state['id']}  {'  '.join(_state_notes(state))}".rstrip()] for state in drawing.states}
    for edge in sorted(drawing.transitions, key=lambda edge: -_strength(edge, 0)):
        lines[edge["source"]].append(f"    {_edge_label(edge, ' / ')} -> s{edge['target']}")
    return [line for group in lines.values() for line in group]


def as_dot(model: Automaton, drawing: Drawing) -> str:
    """In the layout that AALpy reads DFAs, Mealy and Moore machines in."""
    lines = ["digraph automaton {", "rankdir=LR;"]
    for state in drawing.states:
        name = f"s{state['id']}"
        if isinstance(model, Moore):
            output = "".join("\\" + c if c in "{}|<>" else c for c in _escaped(state["output"] or ""))
            lines.append(f'{name} [label="{name}|{output}", shape=record, style=rounded];')
        elif "accept" in state:
            lines.append(f'{name} [label="{name}", shape={"doublecircle" if state["accept"] else "circle"}];')
        else:
            label = "\\n".join(map(_escaped, [name, *_state_notes(state)]))
            lines.append(f'{name} [label="{label}", shape=box, style=rounded];')
    for edge in drawing.transitions:
        lines.append(f's{edge["source"]} -> s{edge["target"]} [label="{_escaped(_edge_label(edge, "/"))}"];')
    return "\n".join([*lines, '__start0 [shape=none, label=""];', '__start0 -> s0 [label=""];', "}", ""])


def _strength(edge: Row, default: float) -> float:
    weight: float = edge["weight"] if "weight" in edge else edge.get("probability", default)
    return abs(weight)


def _state_notes(state: Row) -> list[str]:
    notes = [f"after {' '.join(state['name'])}"] if state.get("name") else []
    if state.get("accept"):
        notes.append("accepts")
    if state.get("output") is not None:
        notes.append(f"writes {state['output']}")
    if state.get("end", 0) >= 0.001:
        notes.append(f"ends {state['end']:.3g}")
    return notes


def _edge_label(edge: Row, slash: str) -> str:
    label: str = edge["symbol"]
    if "output" in edge:
        label += slash + (edge["output"] or "")
    label += "".join(f"  {edge[note]:.3g}" for note in ("probability", "weight") if note in edge)
    if "seconds" in edge:
        label += f"  {edge['seconds']:.3g} s"
    return label


def _escaped(text: str) -> str:
    """Graphviz reads backslash sequences and HTML entities in a label."""
    shown = "".join(c if c.isprintable() else ascii(c)[1:-1] for c in text)
    return shown.replace("\\", "\\\\").replace("&", "&amp;").replace('"', "&quot;")
