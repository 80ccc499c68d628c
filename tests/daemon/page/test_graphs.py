"""What is drawn, against counts of what the models generate."""

from collections import Counter
from itertools import pairwise

import pytest

from offbeat.daemon.page.graphs import NODES, Traffic
from offbeat.daemon.page.views import Comparison, History, ModelGraphs, StatusSample
from offbeat.online.automata.pdfa import Pdfa
from offbeat.online.automata.strings import Strings
from offbeat.online.batch import Batch
from offbeat.online.engine import Engine
from offbeat.online.learners import learn
from offbeat.online.symbols import END, START
from tests import rig


def steps(graph):
    names = {node.id: node.symbol for node in graph.nodes}
    return {(names[edge.source], edge.symbol): edge for edge in graph.edges}


def test_what_follows_what_is_what_the_stream_held():
    events, engine, sessions = rig.orders(1500)[0], Engine(), {}
    engine.feed(
        Batch.of(*([event[name] for event in events] for name in ("key", "symbol")), ends=[e["end"] for e in events])
    )
    for event in events:
        sessions.setdefault(event["key"], ["<start>"]).append(event["symbol"])
    pairs = Counter(pair for session in sessions.values() for pair in pairwise([*session, "<end>"]))
    drawn = steps(Traffic(engine.snapshot()()).events())
    assert drawn.keys() == pairs.keys()
    for (first, second), count in pairs.items():
        onward = sum(each for (source, _), each in pairs.items() if source == first)
        assert drawn[first, second].probability == pytest.approx(count / onward, abs=0.01)
        assert drawn[first, second].share == pytest.approx(count / pairs.total(), abs=0.01)


def test_states_keep_their_edges_and_probabilities():
    graph = Traffic(Pdfa.of([{"a": (0.75, 1), "b": (0.25, 2)}, {"a": (0.5, 2)}, {}])).states()
    found = {(edge.source, edge.symbol, edge.target, edge.probability) for edge in graph.edges}
    assert found == {
        (START, "a", 1, 0.75),
        (START, "b", 2, 0.25),
        (1, "a", 2, 0.5),
        (1, "<end>", END, 0.5),
        (2, "<end>", END, 1),
    }


def test_a_last_event_that_was_never_seen_to_end_does_not_hide_the_rest():
    graph = Traffic(Pdfa.of([{"a": (1, 1)}, {"b": (1, 2)}, {"b": (1, 2)}])).events()
    assert steps(graph)["a", "b"].share > 0.03


def test_a_large_model_keeps_its_busiest_part_connected():
    weights = [1 / (rank + 1) for rank in range(3000)]
    start = {f"s{rank}": (weight / sum(weights), rank + 1) for rank, weight in enumerate(weights)}
    graph = Traffic(Pdfa.of([start, *[{}] * len(weights)])).states()
    assert graph.size == 3001
    assert {node.symbol for node in graph.nodes} == {"<start>", "<end>", *(f"s{rank}" for rank in range(NODES))}
    assert len(graph.edges) == 2 * NODES


def test_shifts_name_what_came_went_and_moved():
    old = Traffic(Pdfa.of([{"a": (0.5, 1), "b": (0.3, 1), "c": (0.2, 1)}, {}]))
    new = Traffic(Pdfa.of([{"a": (0.51, 1), "b": (0.1, 1), "d": (0.39, 1)}, {}]))
    found = [(shift.change, shift.symbol) for shift in new.shifts(old) if shift.source == "<start>"]
    assert (found[0], set(found)) == (("added", "d"), {("added", "d"), ("removed", "c"), ("shifted", "b")})


def test_two_acceptors_are_compared_by_a_string():
    def acceptor(modulus):
        strings = Strings.of(["a" * length for length in range(12)], labels=[n % modulus == 0 for n in range(12)])
        return Traffic.of(learn(strings, "edsm"))

    comparison = Comparison.of(acceptor(2), acceptor(3))
    assert (comparison.change.counterexample, comparison.shifts, comparison.events) == (["a", "a"], [], None)
    assert ModelGraphs.of(None, acceptor(3)).states.size == 3


def test_an_engine_that_has_seen_nothing_has_no_picture():
    engine = Engine()
    assert ModelGraphs.of(Traffic.of(engine.snapshot()()), Traffic.of(engine.automaton)) is None


def test_history_covers_each_span_in_bounded_room():
    history = History()
    for now in range(2 * 86400):
        history.add(StatusSample(now, 0, 0, 0, 0, 0, 0), now)
    for name, seconds in History.SPANS.items():
        samples = history.spans[name]
        assert (len(samples), samples[-1].time - samples[0].time) == (History.SAMPLES + 1, seconds)
