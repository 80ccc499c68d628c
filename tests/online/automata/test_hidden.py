from collections import Counter
from dataclasses import replace
from itertools import product
from math import prod

import numpy as np
import pytest
from hmmlearn.hmm import CategoricalHMM

from offbeat.online.automata import measures
from offbeat.online.automata.compare import compare, equivalent
from offbeat.online.automata.hidden.hmm import Hmm
from offbeat.online.automata.hidden.npfa import Edges, Npfa
from offbeat.online.automata.hidden.wfa import Wfa
from offbeat.online.automata.strings import Strings
from offbeat.online.errors import InputError
from offbeat.online.symbols import END
from tests.online.learners.targets import TWO_COINS, words


def random_npfa(seed, states=3, escape=0.0):
    """Also its table of probabilities, by source, symbol (END, a, b) and target."""
    table = np.random.default_rng(seed).dirichlet(np.ones(3 * states), states).reshape(states, 3, states) * (1 - escape)
    table[:, 0] = table[:, 0].sum(axis=1, keepdims=True) * np.eye(states)[0]
    source, symbol, target = np.nonzero(table)
    return Npfa.build("ab", states, Edges(source, symbol + END, target, table[table > 0])), table


def random_wfa(seed):
    rng = np.random.default_rng(seed)
    return Wfa.build(["a", "b"], rng.normal(size=(2, 3, 3)), rng.normal(size=3), 0.01, 0.001)


@pytest.mark.parametrize("seed", range(5))
def test_forward_and_viterbi_agree_with_hmmlearn(seed):
    rng, peer = np.random.default_rng(seed), CategoricalHMM(5)
    peer.startprob_, peer.transmat_, peer.emissionprob_ = (
        rng.dirichlet([1] * 5),
        rng.dirichlet([0.5] * 5, 5),
        rng.dirichlet([0.5] * 4, 5),
    )
    model, string = (
        Hmm.from_matrices("0123", peer.startprob_, peer.transmat_, peer.emissionprob_),
        rng.integers(4, size=2000),
    )
    assert -model.bits(string, ended=False) * np.log(2) == pytest.approx(peer.score(string[:, None]), rel=1e-10)
    assert model.belief(string)[1:] == pytest.approx(peer.predict_proba(string[:, None])[-1])
    path = np.array(model.viterbi(string, ended=False)) - 1
    steps = [peer.startprob_[path[:1]], peer.transmat_[path[:-1], path[1:]], peer.emissionprob_[path, string]]
    assert np.log(np.concatenate(steps)).sum() == pytest.approx(peer.decode(string[:, None])[0], rel=1e-10)
    start, moves, emits, _ = model.matrices()
    assert np.allclose(start[1:], peer.startprob_)
    assert np.allclose(moves[1:, 1:], peer.transmat_)
    assert np.allclose(emits[1:], peer.emissionprob_)


@pytest.mark.parametrize("seed", range(3))
def test_an_npfa_sums_over_all_paths_and_finds_the_best(seed):
    model, table = random_npfa(seed)
    for word in words(3, "ab"):
        symbols = ["_ab".index(name) for name in word] + [0]
        paths = {
            path: prod(table[step] for step in zip((0, *path), symbols, (*path, 0), strict=True))
            for path in product(range(3), repeat=len(word))
        }
        assert model.probability(word) == pytest.approx(sum(paths.values()))
        assert paths[tuple(model.viterbi(word))] == pytest.approx(max(paths.values()))


@pytest.mark.parametrize("escape", [0.0, 0.2])
def test_conversion_keeps_every_probability_both_ways(escape):
    model = random_npfa(0, escape=escape)[0]
    hmm, strings = Hmm.from_npfa(model), Strings.of(words(4, "abz"))
    hmm.check()
    assert type(hmm.to_npfa()) is Npfa
    for other in (hmm, hmm.to_npfa()):
        assert other.score(strings)["bits"] == pytest.approx(model.score(strings)["bits"])
    with pytest.raises(InputError, match="factor"):
        Hmm(model.alphabet, *model.arrays).check()


@pytest.mark.parametrize("model", [random_npfa(1, escape=0.2)[0], random_wfa(1), random_wfa(2)], ids=type)
def test_samples_predictions_and_probabilities_agree(model):
    drawn = Counter(tuple(string[:2]) for string in model.sample(20_000, limit=3))
    for word in words(2, ["a", "b", "<unseen>"]):
        chances = model.predict(word)
        assert min(chances.values()) > 0
        assert sum(chances.values()) == pytest.approx(1)
        assert model.probability(word) == pytest.approx(model.probability(word, ended=False) * chances["<end>"])
        assert drawn[word] / 20_000 == pytest.approx(model.probability(word, ended=len(word) < 2), abs=0.012)


def test_wild_weights_still_give_finite_bits():
    model = random_wfa(0)
    model = replace(model, weight=model.weight * 1e5)
    assert 0 <= model.bits("ab" * 5000) < np.inf


def test_measures_and_differences():
    assert measures.stationary(TWO_COINS) == pytest.approx([1 / 11, 5 / 11, 5 / 11])
    assert equivalent(TWO_COINS, Hmm.from_npfa(TWO_COINS))
    change = compare(TWO_COINS, Npfa.of([(0, "go", 1, 1.0), (1, "h", 1, 0.45), (1, "t", 1, 0.45)]))
    assert (change.states.removed, change.transitions.added) == (1, 0)
    assert change.divergence > 0.1


def test_impossible_strings_and_bad_matrices_are_named():
    assert TWO_COINS.probability(["h"]) == 0
    with pytest.raises(InputError, match="cannot make"):
        TWO_COINS.viterbi(["h"])
    with pytest.raises(InputError, match="a row for each state"):
        Hmm.from_matrices("ab", [1], [[1]], [[1]])
    with pytest.raises(InputError, match="distribution"):
        Hmm.from_matrices("ab", [1], [[0.5]], [[0.5, 0.5]])
