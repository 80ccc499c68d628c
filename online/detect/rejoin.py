"""Putting open sessions onto a model that they did not start on, by the events that they remember."""

from offbeat.online.automata.pdfa import NO_STATE, follow
from offbeat.online.detect.composition import RECENT
from offbeat.online.detect.layout import STRETCH
from offbeat.online.jit import Array, lean
from offbeat.online.tree.trie import BEGINNING, ROOT, Tree, child
from offbeat.online.tree.window import skip


@lean
def rejoin_tree(tree: Tree, sessions: Array, rows: Array, done: int) -> int:
    """Returns how many of `rows` are done, which is fewer than all if the tree must grow."""
    for i in range(done, len(rows)):
        if len(tree.nodes) - tree.head[0].live < (RECENT + 2) * (tree.head[0].depth + 1):
            return i
        session = sessions[rows[i]]
        session.context = BEGINNING if session.events <= RECENT and not session.partial else ROOT
        tree.nodes[session.context].holders += 1
        for number in range(max(0, session.events - RECENT), session.events):
            skip(tree, session, child(tree, session.context, session.recent[number % RECENT]))
        session.last, session.since, session.state = -1, 0, NO_STATE
    return len(rows)


@lean
def rejoin_automaton(tree: Tree, automaton: tuple[Array, ...], sessions: Array, rows: Array, past: Array) -> None:
    """Walk each session's events through a new automaton. An endless one has no start in sight, and finds its place
    by as many of its last events as `past` has room for."""
    for row in rows:
        session = sessions[row]
        session.state, number, found = NO_STATE, session.last, 0
        while number >= tree.head[0].oldest and found < len(past):
            event = tree.window[number % len(tree.window)]
            past[found] = tree.nodes[event.leaf].symbol
            found += 1
            number = number - event.back if event.back else -1
        from_start = found == session.events and not session.partial
        if from_start or (session.partial and found >= STRETCH):
            session.state = 0 if from_start else max(automaton[5][0], 0)
            for i in range(found - 1, -1, -1):
                session.state = follow(automaton, session.state, past[i])[1]
