import random

import numpy as np
import pytest

from offbeat.online.automata.compare import equivalent
from offbeat.online.automata.machines import Mealy, Moore
from offbeat.online.automata.strings import Strings
from offbeat.online.errors import InputError
from offbeat.online.jit import lean
from offbeat.online.learners import learn
from offbeat.online.learners.core.merge import CONFLICT, try_merge
from offbeat.online.learners.core.tree import edge_for
from offbeat.online.learners.labelled.porat_feldman import PoratFeldman
from offbeat.online.learners.labelled.tree import labelled_tree
from tests.online.learners.targets import FOUR_ONES, random_dfa, words

MERGERS = ["trakhtenbrot-barzdin", "greedy-russian", "edsm"]
DELAY = Mealy.of([{"0": ("x", 0), "1": ("x", 1)}, {"0": ("y", 0), "1": ("y", 2)}, {"0": ("y", 0), "1": ("x", 2)}])


@lean
def try_with_root(work, symbol):
    return try_merge(work, 0, edge_for(work.nodes, 0, symbol))


def test_figure_6_a_conflict_that_only_the_fold_shows_is_undone():
    strings = Strings.of(["10", "1110"], labels=[True, False])
    work = labelled_tree(strings, "dfa")
    before = work.nodes.copy()
    assert try_with_root(work, 1) == CONFLICT
    assert np.array_equal(work.nodes, before)
    assert learn(strings, "greedy-russian").score(strings)["accept"] == [True, False]
    with pytest.raises(InputError, match="needs every string"):
        learn(strings, "trakhtenbrot-barzdin")


def test_figure_1_porat_feldman_finds_even_as():
    learner, sizes = PoratFeldman(), []
    for word in words(3, "ab"):
        learner.add(word, word.count("a") % 2 == 0)
        sizes.append(learner.guess().states)
    assert sizes == [1] + [2] * 14
    assert all(learner.guess().accepts(word) == (word.count("a") % 2 == 0) for word in words(8, "ab"))


@pytest.mark.parametrize("seed", range(20))
def test_every_guess_fits_all_strings_so_far_and_is_the_smallest_that_does(seed):
    rng = random.Random(seed)
    alphabet = rng.choice(["0", "01", "012"])
    target, learner = random_dfa(rng, 6, alphabet), PoratFeldman()
    strings = words({1: 20, 2: 5, 3: 3}[len(alphabet)], alphabet)
    labels = {word: target.accepts(word) if seed % 2 else rng.random() < 0.5 for word in strings}
    for done, word in enumerate(strings, 1):
        learner.add(word, labels[word])
        guess = learner.guess()
        assert all(guess.accepts(earlier) == labels[earlier] for earlier in strings[:done])
    # Strings that the labels tell apart pairwise need a state each.
    apart = []
    for word in strings:
        tails = [longer[len(word) :] for longer in strings if longer[: len(word)] == word]
        if all(any(labels[word + tail] != labels[other + tail] for tail in tails) for other in apart):
            apart.append(word)
    assert guess.states == len(apart)


def test_porat_feldman_stores_no_examples():
    learner = PoratFeldman()
    for word in words(11):
        learner.add(word, FOUR_ONES.accepts(word))
    assert len(repr(learner.state())) < 300


@pytest.mark.parametrize(
    ("given", "wrong", "expected"),
    [
        (0, "0", "the empty string"),
        (1, "00", "a string of one symbol"),
        (3, "01", "'0 0' or a new symbol"),
        (5, "11", "'1 0'"),
        (5, "01", "'1 0'"),
        (5, "2", "'1 0'"),
    ],
)
def test_a_string_out_of_order_names_the_expected_one_and_changes_nothing(given, wrong, expected):
    learner = PoratFeldman()
    for word in words(2)[:given]:
        learner.add(word, len(word) == 1)
    before = learner.state()
    with pytest.raises(InputError, match=f"expected {expected}"):
        learner.add(wrong, True)
    assert learner.state() == before


@pytest.mark.parametrize("name", ["greedy-russian", "edsm"])
@pytest.mark.parametrize("alphabet", ["01", "abcdefghijk"])
def test_any_sparse_sample_is_fitted(name, alphabet):
    rng = random.Random(0)
    for _ in range(30):
        labels = {tuple(rng.choices(alphabet, k=rng.randrange(8))): rng.random() < 0.5 for _ in range(60)}
        strings = Strings.of(labels, labels=labels.values())
        assert learn(strings, name).score(strings)["accept"] == list(labels.values())


def test_edsm_finds_a_random_target_from_a_sparse_sample():
    rng = random.Random(1)
    target = random_dfa(rng, 40)
    strings = Strings.of(rng.choices("01", k=rng.randrange(5, 16)) for _ in range(5000))
    labelled = Strings.of(strings, labels=target.score(strings)["accept"])
    assert target.minimise().states > 20
    assert equivalent(learn(labelled, "edsm"), target)


@pytest.mark.parametrize("name", MERGERS)
def test_outputs_give_a_mealy_or_a_moore_machine(name):
    strings = Strings.of(words(6), outputs=map(DELAY.transduce, words(6)))
    mealy, moore = learn(strings, name), learn(strings, name, machine="moore")
    assert (type(mealy), mealy.states, type(moore)) == (Mealy, 3, Moore)
    assert equivalent(mealy, DELAY)
    assert equivalent(moore, DELAY)


def test_contradictions_are_named():
    with pytest.raises(InputError, match="'a b', is labelled both"):
        learn(Strings.of(["b", "ab", "ab"], labels=[True, True, False]), "edsm")
    with pytest.raises(InputError, match="other outputs"):
        learn(Strings.of(["ab", "aa"], outputs=["xy", "yy"]), "edsm")


def test_a_very_long_string_needs_no_recursion():
    strings = Strings.of(["a" * 200_000, "a" * 200_001], labels=[True, False])
    assert learn(strings, "edsm").score(strings)["accept"] == [True, False]
