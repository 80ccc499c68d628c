"""Bad arguments to the library get one of its own errors, and leave the object as it was."""

from dataclasses import replace
from math import inf, nan

import numpy as np
import pytest

from offbeat.online import Batch, Strings, SuffixTree, learn
from offbeat.online.automata import compare, measures
from offbeat.online.automata.hidden.hmm import Hmm
from offbeat.online.automata.hidden.npfa import Npfa
from offbeat.online.automata.machines import Dfa, Mealy, Nfa
from offbeat.online.automata.pdfa import Pdfa
from offbeat.online.errors import InputError, SettingError
from offbeat.online.learners.hidden.online import OnlineEm
from offbeat.online.learners.stochastic.streaming import StreamingPdfa
from offbeat.online.tree.pruning import Criterion

SAMPLE = Strings.of(["ab", "b"])
MODELS = [
    Pdfa.of([{"a": (0.5, 0)}]),
    Npfa.of([(0, "a", 0, 0.5)]),
    Dfa.of([(0, "a", 0)], [0]),
    Nfa.of([(0, "a", 0)], [0]),
    Mealy.of([{"a": ("x", 0)}]),
]


@pytest.mark.parametrize(
    ("make", "name", "values"),
    [
        (SuffixTree, "depth", [0, 65, 2.5, "5", True, None]),
        (SuffixTree, "window", [0, -1, 2**30, 1e3, inf]),
        (SuffixTree, "max_age", [-1, nan, "1h", None]),
        (Criterion, "share", [-1, 2, nan]),
        (Criterion, "ratio", [0, nan, "2"]),
        (Criterion, "significance", [-1, nan]),
        (Criterion, "contexts", [-1, 0.5]),
        (OnlineEm, "states", [0, 2.5, 10**6]),
        (OnlineEm, "memory", [0, nan]),
        (StreamingPdfa, "mu", [0, nan, 2]),
        (StreamingPdfa, "delta", [0, nan, 2]),
        (StreamingPdfa, "states", [0, -5, 10**12]),
    ],
)
def test_an_option_out_of_range_is_named(make, name, values):
    for value in values:
        with pytest.raises(SettingError, match=name):
            make(**{name: value})


def test_a_tree_refuses_bad_events_and_learns_nothing_from_them():
    tree = SuffixTree(max_age=np.float32(60), depth=np.int64(3))
    tree.learn("ab")
    before = tree.counts()
    calls = [lambda time=time: tree.update("a", time=time) for time in (nan, inf, None, "3")]
    calls += [lambda time=time: tree.learn("a", time) for time in (nan, None)]
    calls += [lambda times=times: tree.update_many(["a"], times=times) for times in ([nan], [[1]], ["x"], 5, [1, 2])]
    calls += [lambda keys=keys: tree.update_many(["a"] * 3, keys) for keys in ("bob", 5, [[]] * 3, np.zeros((3, 1)))]
    calls += [
        lambda bad=bad, call=call: call(bad) for bad in ([1], [None], 5, [[]]) for call in (tree.bits, tree.learn)
    ]
    calls += [lambda: tree.update(["a"]), lambda: tree.update("a", []), lambda: tree.fold("a", 5)]
    calls += [lambda: tree.predict([]), lambda: tree.withdraw([])]
    for call in calls:
        with pytest.raises(InputError):
            call()
    assert tree.counts() == before
    with pytest.raises(SettingError):
        tree.automaton(0.5)


@pytest.mark.parametrize(
    "bad",
    [
        {"keys": [7]},
        {"keys": None},
        {"keys": ["k", "k"]},
        {"symbols": [None]},
        {"symbols": [b"a"]},
        {"symbols": [["a"]]},
        {"times": [inf]},
        {"times": [1.8e12]},
        {"times": ["noon"]},
        {"times": 5.0},
        {"ends": ["false"]},
        {"ends": [2]},
        {"ends": True},
        {"sources": []},
        {"sources": [1]},
    ],
    ids=str,
)
def test_a_batch_refuses(bad):
    with pytest.raises(InputError):
        Batch.of(**{"keys": ["k"], "symbols": ["a"]} | bad)


def test_a_batch_takes_arrays_and_iterators_and_may_be_empty():
    batch = Batch.of(np.array(["k", "k"]), iter("ab"), times=[1, nan], ends=(end for end in (0, 1)))
    assert batch.flags.tolist() == [0, 1]
    assert len(Batch.of([], [], times=[], ends=[])) == 0


@pytest.mark.parametrize(
    "bad",
    [
        {"strings": "abc"},
        {"strings": [5]},
        {"strings": [[["a"]]]},
        {"labels": [0.5]},
        {"labels": ["0"]},
        {"labels": [256]},
        {"labels": True},
        {"ended": ["no"]},
        {"durations": [[-1]]},
        {"durations": [[inf]]},
        {"durations": [["long"]]},
        {"durations": [[[1, 2]]]},
        {"outputs": [5]},
    ],
    ids=str,
)
def test_strings_refuse(bad):
    with pytest.raises(InputError):
        Strings.of(**{"strings": ["a"]} | bad)


@pytest.mark.parametrize("model", MODELS, ids=lambda model: type(model).__name__)
def test_a_model_checks_what_it_scores_and_draws(model):
    broken = [{"first": np.array([0, 10**9, 3])}, {"symbols": np.zeros(3)}, {"durations": np.zeros(1)}]
    for strings in [*(replace(SAMPLE, **fields) for fields in broken), "ab", None]:
        with pytest.raises(InputError):
            model.score(strings)
    assert model.score(["ab", "b"]) == model.score(SAMPLE)
    for bad in [{"count": -1}, {"count": 1.5}, {"seed": -1}, {"seed": "x"}, {"limit": -1}, {"limit": inf}]:
        with pytest.raises(SettingError, match=next(iter(bad))):
            model.sample(**{"count": 1} | bad)


@pytest.mark.parametrize(
    "call",
    [
        lambda: Pdfa.of([]),
        lambda: Pdfa.of([{"a": (0.5, 0.5)}]),
        lambda: Pdfa.of([{"a": (0.5, -1)}]),
        lambda: Pdfa.of([{1: (0.5, 0)}]),
        lambda: Pdfa.of([{"a": 0.5}]),
        lambda: Npfa.of([]),
        lambda: Npfa.of([(0, 1, 0, 0.5)]),
        lambda: Npfa.of([(0, "a", -1, 0.5)]),
        lambda: Dfa.of([(0, 1, 0)], [0]),
        lambda: Dfa.of([(0, "a", 0)], [-1]),
        lambda: Dfa.of([(0, "a", 2**31 - 2)], [0]),
        lambda: Dfa.of([(0, "a")], [0]),
        lambda: Mealy.of([{"a": (1, 0)}]),
        lambda: Hmm.from_matrices("aa", [1], [[1]], [[0.5, 0.5]]),
        lambda: Hmm.from_matrices([0, 1], [1], [[1]], [[0.5, 0.5]]),
        lambda: Hmm.from_matrices("a", [1], [[1], []], [[1]]),
        lambda: Hmm.from_matrices("a", [1], [[1]], [[1]], [0, 0]),
        lambda: Hmm.from_npfa(MODELS[2]),
        lambda: MODELS[0].bits(5),
        lambda: MODELS[2].accepts(5),
        lambda: measures.stationary(MODELS[2]),
        lambda: measures.entropy(MODELS[2]),
        lambda: measures.divergence(MODELS[0], "file.model"),
        lambda: compare.compare(None, MODELS[0]),
        lambda: learn("abc"),
        lambda: OnlineEm().add(replace(SAMPLE, first=np.array([0, 10**9, 3]))),
        lambda: StreamingPdfa().add(replace(SAMPLE, first=np.array([0, 10**9, 3]))),
    ],
)
def test_a_model_that_cannot_be_made_or_used_so_is_refused(call):
    with pytest.raises(InputError):
        call()


@pytest.mark.parametrize(
    "bad",
    [
        {"algorithm": ["pdfa"]},
        {"should_stop": 5},
        {"on_note": "print"},
        {"algorithm": "baum-welch", "start": "file.model"},
        {"algorithm": "alergia", "epsilon": nan},
        {"algorithm": "gaines", "states": 2**62},
        {"algorithm": "tail-merging", "least": 10**30},
    ],
    ids=str,
)
def test_learn_refuses(bad):
    with pytest.raises(SettingError):
        learn(SAMPLE, **bad)
