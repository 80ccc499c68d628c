"""The tree against a brute-force count of its window."""

import doctest
import math
import random
from collections import Counter

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from offbeat.online import SuffixTree
from offbeat.online.errors import InputError
from offbeat.online.tree import model
from offbeat.online.tree.pruning import Criterion
from offbeat.online.tree.trie import ESCAPE
from offbeat.storage.models import dumps, loads


class Oracle:
    """Keeps every event with the context that it arrived in, and counts them when asked."""

    def __init__(self, depth, window, max_age=math.inf):
        self.depth, self.window, self.max_age = depth, window, max_age
        self.events, self.pasts, self.sessions = [], {}, {}

    def update(self, symbol, key, time=0.0):
        while self.events and self.events[0]["time"] < time - self.max_age:
            del self.events[0]
        if key not in self.pasts:
            self.pasts[key], self.sessions[key] = ["<start>"], object()
        gram = (*self.pasts[key][-self.depth :], symbol or "<end>")
        bits = -math.log2(self.chance(gram[:-1], gram[-1]))
        self.events.append({"gram": gram, "time": time, "session": self.sessions[key], "learned": True})
        del self.events[: -self.window]
        self.pasts[key].append(symbol)
        if symbol is None:
            del self.pasts[key]
        return bits

    def withdraw(self, key):
        for event in self.events:
            event["learned"] &= event["session"] is not self.sessions.get(key)

    def fold(self, source, target):
        for event in self.events:
            event["gram"] = tuple(target if symbol == source else symbol for symbol in event["gram"])
        for past in self.pasts.values():
            past[:] = [target if symbol == source else symbol for symbol in past]

    def counts(self):
        return Counter(e["gram"][i:] for e in self.events if e["learned"] for i in range(len(e["gram"])))

    def chance(self, context, symbol, contexts=None):
        counts = self.counts()
        p = 0.5 if symbol == "<end>" or not counts[(symbol,)] else 0.0
        for length in range(len(context) + 1):
            suffix = tuple(context[len(context) - length :])
            after = {gram[-1]: count for gram, count in counts.items() if gram[:-1] == suffix}
            if after and (contexts is None or suffix in contexts):
                lent = ESCAPE * len(after)
                p = (after.get(symbol, 0) + lent * p) / (sum(after.values()) + lent)
        return p


symbols, keys = st.sampled_from("abcd"), st.sampled_from(["", "k", "l"])
actions = st.one_of(
    *[st.tuples(st.just("update"), symbols | st.none(), keys)] * 4,
    st.tuples(st.just("withdraw"), keys),
    st.tuples(st.just("fold"), symbols, symbols),
)


@settings(max_examples=150)
@given(
    st.integers(1, 4), st.integers(1, 30), st.sampled_from([math.inf, 9.0]), st.lists(actions, min_size=20, max_size=80)
)
def test_counts_and_scores_are_those_of_the_window(depth, window, max_age, script):
    tree, oracle = SuffixTree(depth=depth, window=window, max_age=max_age), Oracle(depth, window, max_age)
    for time, (action, *arguments) in enumerate(script):
        if action == "update":
            assert tree.update(*arguments, time) == pytest.approx(oracle.update(*arguments, time))
        else:
            getattr(tree, action)(*arguments)
            getattr(oracle, action)(*arguments)
        assert tree.counts() == oracle.counts()
    for key in ("", "k", "never seen"):
        chances = tree.predict(key)
        assert sum(chances.values()) == pytest.approx(1)
        assert min(chances.values()) > 0
        assert {"<end>", "<unseen>"} <= chances.keys()


@given(st.lists(st.tuples(symbols | st.none(), keys), max_size=200), st.lists(st.integers(0, 200), max_size=8))
def test_batches_change_nothing(events, cuts):
    one, many = SuffixTree(depth=3, window=40), SuffixTree(depth=3, window=40)
    expected, got = [one.update(*event) for event in events], []
    for start, stop in zip([0, *sorted(cuts)], [*sorted(cuts), None], strict=True):
        got += many.update_many([s for s, _ in events[start:stop]], [k for _, k in events[start:stop]]).tolist()
    assert got == pytest.approx(expected)
    assert many.counts() == one.counts()


def test_growth_and_a_large_fold_stay_exact():
    rng = random.Random(0)
    tree, renamed = SuffixTree(depth=4, window=3000), SuffixTree(depth=4, window=3000)
    stream = [rng.choice([*"abcdefghijkl", None]) for _ in range(5000)]
    names = [str(rng.randrange(300)) for _ in stream]
    tree.update_many(stream, names)
    tree.fold("a", "new")
    tree.fold("b", "c")
    renamed.update_many([{"a": "new", "b": "c"}.get(symbol, symbol) for symbol in stream], names)
    assert tree.counts() == renamed.counts()
    assert tree.nodes == renamed.nodes > 2048


def test_nodes_and_keys_are_used_again():
    tree, rng, sizes = SuffixTree(window=2000), np.random.default_rng(0), []
    for round_ in range(40):
        stream = rng.integers(0, 10, 5000) + 10 * round_
        stream[4::5] = -1
        tree.update_many(stream, np.arange(5000) // 5 + 1000 * round_)
        sizes.append((tree.nodes, len(tree._counts.tree.nodes), len(tree._cursors)))
    assert all(late <= 1.1 * early for early, late in zip(sizes[15], sizes[-1], strict=True))


def test_scoring_a_string_learns_nothing():
    tree = SuffixTree()
    tree.learn("abc")
    before = tree.counts(), tree.nodes
    assert tree.bits("abz") > tree.bits("abc")
    assert (tree.counts(), tree.nodes) == before


def second_order(rng, length):
    """After "ab" comes "c", after "cb" comes "a", and all else is chance."""
    string = ["a"]
    for _ in range(length):
        string.append({"ab": "c", "cb": "a"}.get("".join(string[-2:])) or rng.choice("abc"))
    return string


def test_pruning_keeps_the_contexts_that_matter():
    tree = SuffixTree(depth=4)
    tree.update_many(second_order(random.Random(0), 20_000))
    assert tree.contexts() == {(), ("a",), ("b",), ("c",), ("a", "b"), ("c", "b")}


@pytest.mark.parametrize("seed", range(12))
def test_the_automaton_gives_the_pruned_trees_probabilities(seed):
    rng = random.Random(seed)
    tree, oracle = SuffixTree(depth=3, window=80), Oracle(3, 80)
    for string in [["gone", "a", "b"]] * 3 + [
        second_order(rng, rng.randrange(9)) for _ in range(rng.randrange(10, 25))
    ]:
        for symbol in [*string, None]:
            tree.update(symbol)
            oracle.update(symbol, "")
    criterion = Criterion(significance=rng.uniform(0.5, 3), contexts=rng.choice([2, 100]))
    contexts, automaton = tree.contexts(criterion), loads(dumps(tree.automaton(criterion)))
    for _ in range(10):
        string = [*second_order(rng, 3), rng.choice(["a", "new", "gone"]), *second_order(rng, 4)]
        steps = ["<start>", *string, "<end>"]
        expected = -sum(math.log2(oracle.chance(steps[:i][-3:], steps[i], contexts)) for i in range(1, len(steps)))
        assert automaton.bits(string) == pytest.approx(expected)
        assert sum(automaton.predict(string).values()) == pytest.approx(1)


@pytest.mark.parametrize(
    "call",
    [
        lambda tree: tree.update(3),
        lambda tree: tree.update_many(np.array([1, -2])),
        lambda tree: tree.update_many(["a", "b"], ["k"]),
    ],
)
def test_bad_input_is_refused(call):
    tree = SuffixTree()
    with pytest.raises(InputError):
        call(tree)
    assert not tree.counts()


def test_docstring():
    assert doctest.testmod(model) == (0, 3)
