import random

import pytest
from aalpy.utils import load_automaton_from_file

from offbeat.online.automata import drawing
from offbeat.online.automata.compare import Tally, compare, counterexample, equivalent
from offbeat.online.automata.machines import Dfa, Mealy, Nfa
from offbeat.online.automata.measures import distinguishability
from offbeat.online.automata.strings import Strings
from offbeat.online.errors import InputError
from offbeat.online.learners import learn
from tests.online.learners.targets import FOUR_ONES, SHOP, random_dfa, words

ECHO = Mealy.of([{"a": ("x", 0), "b": ("x", 1)}, {"a": ("y", 0), "b": ("y", 2)}, {"a": ("y", 0), "b": ("y", 1)}])


@pytest.mark.parametrize("seed", range(20))
def test_a_minimal_dfa_has_one_state_for_each_tail(seed):
    dfa = random_dfa(random.Random(seed), 5)
    tails = {tuple(dfa.score(Strings.of(head + tail for tail in words(4)))["accept"]) for head in words(4)}
    small = dfa.minimise()
    small.check()
    assert small.states == max(1, sum(map(any, tails)))
    assert [small.accepts(word) for word in words(7)] == dfa.score(Strings.of(words(7)))["accept"]


@pytest.mark.parametrize("seed", range(20))
def test_a_counterexample_is_the_first_string_that_differs(seed):
    rng = random.Random(seed)
    one, other = random_dfa(rng, 4).minimise(), random_dfa(rng, 3)
    first = next((list(word) for word in words(7) if one.accepts(word) != other.accepts(word)), None)
    assert counterexample(one, other) == first


def test_an_nfa_for_the_third_symbol_from_the_end_needs_eight_states():
    edges = [(0, "0", 0), (0, "1", 0), (0, "1", 1), *((q, s, q + 1) for q in (1, 2) for s in "01")]
    nfa = Nfa.of(edges, [3])
    assert nfa.score(Strings.of(words(6)))["accept"] == [word[-3:-2] == ("1",) for word in words(6)]
    assert nfa.minimise().states == 8
    assert equivalent(nfa, nfa.minimise())
    assert all(string[-3] == "1" for string in nfa.sample(30))
    with pytest.raises(InputError):
        Dfa.of(edges, [3])


def test_figure_5_has_the_greatest_degree_of_distinguishability():
    assert distinguishability(FOUR_ONES) == 2


def test_a_transducer_is_minimised_and_has_no_output_past_a_missing_edge():
    assert ECHO.minimise().states == 2
    assert equivalent(ECHO, ECHO.minimise())
    assert ECHO.transduce("bbac" + "a") == ["x", "y", "y", None, None]
    assert counterexample(ECHO, Mealy.of([{"a": ("x", 0), "b": ("x", 0)}])) == ["b", "a"]


def test_what_cannot_be_done_is_refused():
    with pytest.raises(InputError, match="accepts no string"):
        Dfa.of([(0, "a", 0)], []).sample(1)
    with pytest.raises(InputError, match="cannot be compared"):
        equivalent(FOUR_ONES, SHOP)


def test_a_change_does_not_depend_on_how_states_are_numbered():
    old = Dfa.of([(0, "b", 1), (1, "c", 2), (2, "d", 0)], [2])
    new = Dfa.of([(0, "b", 3), (3, "c", 1), (1, "a", 2), (2, "d", 0)], [1])
    change = compare(old, new)
    assert (change.states, change.transitions) == (Tally(3, 4, 1, 0), Tally(3, 4, 2, 1))
    assert change.counterexample == list("bcdbc")


@pytest.mark.parametrize("kind", ["dfa", "mealy", "moore"])
def test_aalpy_reads_the_dot(kind, tmp_path):
    strings = words(5, "ab")
    labels = [word.count("a") % 3 == 1 for word in strings]
    model = learn(Strings.of(strings, labels=labels, outputs=map(ECHO.transduce, strings)), "edsm", machine=kind)
    (tmp_path / "model.dot").write_text(drawing.as_dot(model, drawing.outline(model)))
    theirs = load_automaton_from_file(tmp_path / "model.dot", kind)
    for word, label in zip(strings[1:], labels[1:], strict=True):
        assert theirs.execute_sequence(theirs.initial_state, word)[-1] == (
            label if kind == "dfa" else ECHO.transduce(word)[-1]
        )
