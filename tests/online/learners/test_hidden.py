import random
from itertools import combinations
from math import lgamma

import numpy as np
import pytest
from hmmlearn.hmm import CategoricalHMM

from offbeat.online.automata.hidden.hmm import Hmm
from offbeat.online.automata.machines import Dfa
from offbeat.online.automata.pdfa import Pdfa
from offbeat.online.automata.strings import Strings
from offbeat.online.errors import InputError, SettingError
from offbeat.online.learners import learn
from offbeat.online.learners.hidden import bayesian
from offbeat.online.learners.hidden.em import EmSample, ExpectedCounts, iterate, nats
from offbeat.online.learners.hidden.online import OnlineEm
from offbeat.online.learners.job import Job, after
from offbeat.online.learners.live import compact
from tests.online.learners.targets import SHOP, TWO_COINS, excess, words

COINS = TWO_COINS.sample(3000, seed=1)


@pytest.mark.parametrize("states", [5, 20])
def test_an_iteration_is_hmmlearns(states):
    rng = np.random.default_rng(0)
    symbols = rng.integers(4, size=(50, 20))
    sample = EmSample.of(Strings.of(symbols.tolist(), ended=False))
    model = ExpectedCounts.random(sample, states, rng, hmm=True)
    # State 0 is only the start, as hmmlearn's is, and no string ends.
    model.moves[0, :, 0], model.emits[0] = 0, 0
    moves, emits = (table[..., :states].astype(float) for table in model.tables()[:2])
    moves, emits = moves[0, :, 1:] / moves[0].sum(axis=1, keepdims=True), (emits / emits.sum(axis=0)).T[1:, 1:]
    peer = CategoricalHMM(states - 1, n_iter=1, init_params="")
    peer.startprob_, peer.transmat_, peer.emissionprob_ = moves[0], moves[1:], emits
    data = symbols.reshape(-1, 1), [20] * 50
    assert nats(model, sample, Job()) == pytest.approx(-peer.score(*data) / 1000, rel=1e-5)
    peer.fit(*data)
    moves, emits = (table[..., 1:states] for table in iterate(model, sample, Job()).tables()[:2])
    assert np.allclose(moves[0], [peer.startprob_, *peer.transmat_], atol=1e-5)
    assert np.allclose(emits[1:].T, peer.emissionprob_, atol=1e-5)


@pytest.mark.parametrize("states", [5, 20])
def test_an_npfa_counts_as_the_equal_hmm_does(states):
    sample = EmSample.of(COINS)
    hmm = ExpectedCounts.random(sample, states, np.random.default_rng(0), hmm=True)
    npfa = ExpectedCounts(hmm.moves * (hmm.emits / hmm.emits.sum(axis=0))[:, None], hmm.emits)
    ours, theirs = iterate(npfa, sample, Job()).moves, iterate(hmm, sample, Job())
    assert np.allclose(ours.sum(axis=0), theirs.moves[0], atol=1e-5)
    assert np.allclose(ours.sum(axis=1), theirs.emits, atol=1e-5)


@pytest.mark.parametrize(
    ("name", "options", "most"),
    [
        ("baum-welch", {}, 8),
        ("baum-welch", {"mode": "batch", "form": "npfa", "states": 6}, 7),
        ("baum-welch", {"form": "hmm"}, 8),
        ("state-duplication", {"restarts": 1}, 12),
        ("spectral", {}, 5),
    ],
)
def test_a_hidden_choice_is_recovered_in_few_states(name, options, most):
    model = learn(COINS, name, **options)
    assert excess(model, TWO_COINS) < 0.02
    assert model.states <= most


def test_auto_picks_hidden_state_only_where_it_pays_and_says_so():
    notes = []
    assert excess(learn(COINS, "auto", on_note=notes.append, should_stop=after(2500)), TWO_COINS) < 0.02
    learn(SHOP.sample(1000), "auto", on_note=notes.append, should_stop=after(500))
    assert [note.split()[2] for note in notes] == ["baum-welch.", "pdfa."]


def test_a_stream_goes_on_from_its_last_model_and_takes_new_symbols():
    first = compact(COINS, "baum-welch")
    hurried = {"algorithm": "baum-welch", "should_stop": lambda: True}
    assert (
        excess(learn(COINS, start=first, **hurried), TWO_COINS) < 0.02 < 1 < excess(learn(COINS, **hurried), TWO_COINS)
    )
    assert excess(compact(SHOP.sample(2000), "baum-welch", previous=first), SHOP) < 0.03


@pytest.mark.parametrize("start", [SHOP, Hmm.from_npfa(TWO_COINS)], ids=type)
def test_any_probabilistic_automaton_can_be_the_start(start):
    assert excess(learn(start.sample(2000), "baum-welch", start=start, should_stop=lambda: True), start) < 0.03


def test_what_cannot_be_a_start_is_refused():
    with pytest.raises(InputError, match="go on from"):
        learn(COINS, "baum-welch", start=Dfa.of([], []))
    with pytest.raises(SettingError, match="cannot start"):
        learn(COINS, "alergia", start=SHOP)


@pytest.mark.parametrize("hmm", [False, True])
def test_online_em_sees_each_string_once_and_follows_a_change(hmm):
    live = OnlineEm(16, hmm=hmm, memory=25_000)
    for target in (TWO_COINS, SHOP):
        for seed in range(140):
            live.add(target.sample(200, seed=seed + 3))
        assert excess(live.model(), target) < 0.06


def test_spectral_states_may_outnumber_the_symbols():
    ring = Pdfa.of([{"a": (p, (q + 1) % 5), "b": (0.95 - p, 0)} for q, p in enumerate([0.9, 0.5, 0.9, 0.2, 0.6])])
    strings = ring.sample(5000)
    assert excess(learn(strings, "spectral"), ring) < 0.05 < 0.5 < excess(learn(strings, "spectral", length=1), ring)


def test_tail_merging_does_not_fold():
    """After a and b the next symbol is alike, so they are one state, which x then leaves for two."""
    model = learn(["axp", "bxq"] * 100, "tail-merging", k=1)
    assert model.viterbi("axp")[0] == model.viterbi("bxq")[0]
    assert model.viterbi("axp")[1] != model.viterbi("bxq")[1]
    assert learn(["axp", "bxq"] * 100, "tail-merging").probability("axq") < 0.005


def noisy_copies(theme, count):
    rng = random.Random(0)
    return [
        [rng.choice(theme) if rng.random() < 0.03 else name for name in theme if rng.random() > 0.03]
        for _ in range(count)
    ]


@pytest.mark.parametrize("states", [0, 5, 14])
def test_surgery_brings_the_backbone_to_the_themes_length(states):
    strings = noisy_copies("abcdefgh", 1000)
    model = learn(strings, "model-surgery", states=states)
    assert model.probability("abcdefgh") > 0.55
    assert len(set(model.viterbi("abcdefgh"))) == 8
    assert model.states <= 2 * (9 + 2) + 1


def test_surgery_adds_a_missing_step_to_a_given_topology_with_loops():
    edges = [(0, "login", 1), (1, "view", 1), (1, "add", 2), (2, "back", 1), (2, "pay", 3)]
    assert excess(learn(SHOP.sample(3000), "model-surgery", start=Dfa.of(edges, [1, 3])), SHOP) < 0.03


@pytest.mark.parametrize("mode", ["batch", "incremental"])
def test_bayesian_merging_finds_two_loops_in_eight_strings(mode):
    model = learn([end + "c" * n + end for end in "ab" for n in range(4)] * 10, "bayesian-merging", mode=mode)
    assert model.states == 6 + 3
    assert model.probability("accccccca") > 5 * model.probability("acccccccb")


def test_a_batch_too_large_is_refused():
    with pytest.raises(InputError, match="use incremental"):
        learn(words(11), "bayesian-merging", mode="batch")


def test_the_best_merge_is_that_of_the_highest_posterior():
    def score(model):
        total = -1.5 * len(model.arcs.row) - 0.7 * len(model.emits.row)
        for table in model:
            cells = np.diff(table.first)
            total += sum(lgamma(m) - lgamma(m + n) for m, n in zip(cells, table.totals, strict=True) if m)
            total += sum(map(lgamma, table.counts + 1))
        return total

    nothing = bayesian._Cells.of(2, *np.zeros((3, 0), np.int64))
    model = bayesian._Model(nothing, nothing).with_tree(Strings.of(["abab", "aab", "bba", "ab", "ab"]).with_ends())
    while model.states > 3:
        into = bayesian._Cells.of(model.states, model.arcs.column, model.arcs.row, model.arcs.counts)
        gain, kept, gone, _ = bayesian._best_pair(model.arcs, into, model.emits, np.zeros((3, 20)), 1.5, 0.7, False)
        best = max(score(model.merged(*pair)) for pair in combinations(range(2, model.states), 2))
        assert score(model) + gain == pytest.approx(best)
        model = model.merged(kept, gone)
        assert score(model) == pytest.approx(best)
