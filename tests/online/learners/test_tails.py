import random
import re
from functools import cache

import numpy as np
import pytest

from offbeat.online.automata.compare import counterexample
from offbeat.online.automata.machines import Dfa
from offbeat.online.automata.strings import Strings
from offbeat.online.learners import learn
from offbeat.online.learners.tails import clustering
from tests.online.learners.targets import words

FIGURE_2 = ["bcbca", "aaabca", "aabcbca", "aaa"]
TABLE_2 = {
    "": [[], [], [], ["aaa"], ["aaa"]],
    "b": [[], [], [], [], ["cbca"]],
    "bc": [[], [], [], ["bca"], ["bca"]],
    "bcb": [[], [], ["ca"], ["ca"], ["ca"]],
    "bcbc": [[], ["a"], ["a"], ["a"], ["a"]],
    "bcbca": [[""]] * 5,
    "a": [[], [], ["aa"], ["aa"], ["aa"]],
    "aa": [[], ["a"], ["a"], ["a"], ["a", "abca"]],
    "aaa": [[""], [""], [""], ["", "bca"], ["", "bca"]],
}
"""Murphy's: each state, by a prefix that leads to it, and its k-tails for k from 0 to 4."""


def tail(sample, prefix, k):
    return sorted({word[len(prefix) :] for word in sample if word.startswith(prefix) and len(word) <= len(prefix) + k})


def by_tails(sample, k):
    """The states, edges and accepting states that the definition gives."""
    prefixes = {word[:length] for word in sample for length in range(len(word) + 1)}
    states = {tuple(tail(sample, "", k)): 0}
    state = {prefix: states.setdefault(tuple(tail(sample, prefix, k)), len(states)) for prefix in sorted(prefixes)}
    edges = {(state[prefix[:-1]], prefix[-1], state[prefix]) for prefix in prefixes if prefix}
    return len(states), edges, {state[word] for word in sample}


def assert_follows_the_definition(sample, k):
    model, (states, edges, accepting) = learn(sample, "k-tails", k=k), by_tails(sample, k)
    assert (model.states, len(model.symbol)) == (states, len(edges))
    assert model.score(Strings.of(words(5, "abc")))["accept"] == list(map(model.accepts, words(5, "abc")))
    assert counterexample(model, type(model).of(edges, accepting)) is None


@pytest.mark.parametrize("k", range(5))
def test_murphys_table_2(k):
    assert {prefix: tail(FIGURE_2, prefix, k) for prefix in TABLE_2} == {
        prefix: row[k] for prefix, row in TABLE_2.items()
    }
    assert learn(FIGURE_2, "k-tails", k=k).states == len({tuple(row[k]) for row in TABLE_2.values()})
    assert_follows_the_definition(FIGURE_2, k)


def test_a_lone_distant_end_still_tells_states_apart():
    assert_follows_the_definition(["a", "b", "bzzzz"], 9)


def test_long_tails_give_just_the_sample():
    model = learn(FIGURE_2, "k-tails", k=4)
    assert {"".join(word) for word in words(8, "abc") if model.accepts(word)} == set(FIGURE_2)


@pytest.mark.parametrize("seed", range(20))
def test_k_tails_follows_the_definition(seed):
    rng = random.Random(seed)
    assert_follows_the_definition(["".join(rng.choices("ab", k=rng.randrange(7))) for _ in range(8)], seed % 5)


@pytest.mark.parametrize(
    ("name", "options"), [("k-tails", {}), ("tail-clustering", {}), ("tail-clustering", {"distance": "local"})]
)
def test_a_small_language_is_recovered(name, options):
    sample = ["".join(word) for word in words(6, "abcd") if re.fullmatch("ab*c|dd", "".join(word))]
    target = Dfa.of([(0, "a", 1), (1, "b", 1), (1, "c", 3), (0, "d", 2), (2, "d", 3)], [3])
    assert counterexample(learn(sample, name, **options), target) is None


@pytest.mark.parametrize("name", ["k-tails", "tail-clustering"])
def test_the_sample_is_accepted_but_for_rejected_strings(name):
    rng = random.Random(0)
    sample = [rng.choices("abc", k=rng.randrange(15)) for _ in range(500)]
    for ended in (True, False):
        strings = Strings.of(sample, ended=ended)
        assert all(learn(strings, name).score(strings)["accept"])
    assert not learn(Strings.of(["ab", "zz"], labels=[True, False]), name).accepts("zz")


def test_the_two_distances_merge_in_different_orders():
    """After a comes a subset of what comes after b, with a long string more. After c come strings like a's."""
    sample = ["ax", "ay", "bx", "by", "bzzzzzz", "cx", "cw"]
    states = learn(sample, "k-tails", k=9).states - 1
    assert learn(sample, "tail-clustering", states=states).accepts("azzzzzz")
    local = learn(sample, "tail-clustering", states=states, distance="local")
    assert local.accepts("aw")
    assert not local.accepts("azzzzzz")


def test_the_local_distance_is_the_worst_total_of_edits():
    @cache
    def edits(one, other):
        if not one or not other:
            return len(one + other)
        swap = edits(one[1:], other[1:]) + (one[0] != other[0])
        return min(swap, edits(one[1:], other) + 1, edits(one, other[1:]) + 1)

    rng = random.Random(0)
    for _ in range(20):
        ours, theirs = ({"".join(rng.choices("abc", k=rng.randrange(6))) for _ in range(3)} for _ in range(2))
        strings = Strings.of([*ours, *theirs])
        suffixes, node, string = clustering._tails(strings)
        whole = string[node == 0].tolist()
        table = np.array([[edits(one, other) for other in theirs] for one in ours])
        found = clustering._local(suffixes, frozenset(whole[: len(ours)]), frozenset(whole[len(ours) :]))
        assert found == max(table.sum(axis=0).max(), table.sum(axis=1).max())
