from collections import Counter
from math import log2

import pytest

from offbeat.online.automata import measures
from offbeat.online.automata.compare import compare, equivalent
from offbeat.online.automata.measures import distinguishability, divergence, entropy, stationary
from offbeat.online.automata.pdfa import Pdfa
from offbeat.online.automata.strings import Strings
from offbeat.online.errors import InputError
from offbeat.online.learners import learn
from tests.online.learners.targets import SHOP, words

ONE = Pdfa.of([{"a": (0.1, 1), "b": (0.1, 0)}, {"a": (0.2, 0), "b": (0.05, 1)}])
OTHER = Pdfa.of([{"a": (0.3, 0), "b": (0.1, 1)}, {"a": (0.1, 2), "b": (0.1, 0)}, {"a": (0.4, 1), "b": (0.4, 2)}])
GOLDEN_MEAN = Pdfa.of([{"1": (0.5, 0), "0": (0.5, 1)}, {"1": (1.0, 0)}])


def bits(model):
    return model.score(Strings.of(words(13, "ab")))["bits"]


def test_entropy_and_carrascos_formula_agree_with_a_sum_over_strings():
    assert entropy(ONE).per_string == pytest.approx(sum(2**-p * p for p in bits(ONE)), abs=1e-6)
    expected = sum(2**-p * (q - p) for p, q in zip(bits(ONE), bits(OTHER), strict=True))
    assert divergence(ONE, OTHER).per_string == pytest.approx(expected, abs=1e-6)


def test_a_source_that_never_ends_has_a_stationary_distribution_and_a_rate():
    assert stationary(GOLDEN_MEAN) == pytest.approx([2 / 3, 1 / 3])
    assert entropy(GOLDEN_MEAN).per_event == pytest.approx(2 / 3)


def test_the_estimates_for_large_automata_are_close_to_the_exact_values(monkeypatch):
    def all_three():
        return [*stationary(OTHER), *entropy(OTHER), *divergence(OTHER, ONE)]

    exact = all_three()
    monkeypatch.setattr(measures, "EXACT_STATES", 0)
    assert all_three() != exact
    assert all_three() == pytest.approx(exact, rel=0.05)


def test_an_impossible_string_makes_the_divergence_infinite():
    narrow = Pdfa.of([{"a": (0.5, 0)}])
    assert divergence(ONE, narrow).per_event == float("inf")
    assert compare(narrow, ONE).divergence is None
    assert compare(ONE, narrow).divergence > 0


def test_distinguishability_is_the_widest_gap_between_the_closest_states():
    swapped = Pdfa.of([{"a": (0.2, 1), "b": (0.05, 0)}, {"a": (0.1, 0), "b": (0.1, 1)}])
    gap = max(abs(2**-p - 2**-q) for p, q in zip(bits(ONE), bits(swapped), strict=True))
    assert distinguishability(ONE) == pytest.approx(gap)


def test_minimising_keeps_every_probability():
    unrolled = Pdfa.of([{"a": (0.5, 1)}, {"a": (0.5, 0)}, {"b": (0.5, 0)}])
    assert unrolled.minimise().states == 1
    assert equivalent(unrolled, unrolled.minimise())
    assert not equivalent(ONE, OTHER)
    model = learn(OTHER.sample(3000), "pst")
    assert bits(model.minimise()) == pytest.approx(bits(model))


def test_samples_follow_the_probabilities_through_fallbacks_too():
    model = learn(["ab", "ab", "b", ""])
    drawn = Counter(map(tuple, model.sample(100_000)))
    for string, count in drawn.most_common(8):
        assert count / 100_000 == pytest.approx(model.probability(string), rel=0.1)
    assert any("<unseen>" in string for string in drawn)


def test_an_open_string_is_scored_without_its_end():
    scores = SHOP.score(Strings.of([["login", "view"]] * 2, ended=[False, True]))["bits"]
    assert scores == pytest.approx([-log2(0.6), -log2(0.06)])


def test_suffix_automata_are_matched_by_their_contexts():
    old, new = learn(["abc"] * 200, "pst"), learn(["abc", "d"] * 200, "pst")
    change = compare(old, new)
    assert change.states.added == len(set(new.state_names()) - set(old.state_names())) > 0
    assert change.divergence > 1


@pytest.mark.parametrize("extra", [{"labels": [True]}, {"labels": [2, 1]}, {"outputs": ["x", "y"]}, {"ended": [True]}])
def test_columns_that_do_not_fit_the_strings_are_refused(extra):
    with pytest.raises(InputError):
        Strings.of(["ab", "c"], **extra)
