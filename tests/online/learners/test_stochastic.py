import random
from dataclasses import replace

import numpy as np
import pytest

from offbeat.online.automata.drawing import outline
from offbeat.online.automata.measures import divergence, entropy
from offbeat.online.automata.pdfa import Pdfa
from offbeat.online.automata.strings import Strings
from offbeat.online.learners import learn
from offbeat.online.learners.stochastic.streaming import StreamingPdfa
from offbeat.storage.models import dumps
from tests.online.learners.targets import SHOP


def state_after(model, string):
    return int(model.trace(Strings.of([string]))[2][-1]) if string else 0


@pytest.mark.parametrize("name", ["clark-thollard", "alergia", "pdfa", "streaming-pdfa"])
def test_balles_example_run(name):
    """The talk's tests: S, a and b differ; ab is S; aa and bb are b. The probabilities are ours."""
    target = Pdfa.of([{"a": (0.7, 1), "b": (0.3, 2)}, {"a": (0.2, 2), "b": (0.8, 0)}, {"b": (0.4, 2)}])
    model = learn(target.sample(5000), name)
    start, a, b = (state_after(model, string) for string in ["", "a", "b"])
    assert len({start, a, b}) == len(outline(model, least=0.01).states) == 3
    assert [state_after(model, string) for string in ["ab", "aa", "bb"]] == [start, b, b]


@pytest.mark.parametrize(("name", "options"), [("apfa", {"mu": 0.1}), ("pdfa", {})])
def test_figure_8_noisy_parity(name, options):
    """Two tracks hold the parity of the bits that count. The last symbol is that parity, wrong one time in ten."""
    rng, mask = random.Random(0), [1, 0, 1, 1]
    bits = [rng.choices([0, 1], k=4) for _ in range(20_000)]
    model = learn([[*x, (np.dot(x, mask) + (rng.random() < 0.1)) % 2] for x in bits], name, **options)
    for x in bits[:50]:
        assert model.predict(x)[str(np.dot(x, mask) % 2)] == pytest.approx(0.9, abs=0.03)


def test_apfa_is_levelled_with_a_small_node_and_the_papers_smoothing():
    model = learn(["ax"] * 100 + ["bx"] * 100 + ["cy", "dz"], "apfa", smoothing=0.09)
    assert state_after(model, "a") == state_after(model, "b") != state_after(model, "c") == state_after(model, "d")
    assert len({state_after(model, string) for string in ["", "a", "ax"]}) == 3
    # Seven symbols, the end and the unseen share the smoothing.
    assert model.predict("c")["y"] == pytest.approx(0.5 * (1 - 0.09) + 0.01)
    assert model.predict("c")["x"] == pytest.approx(0.01)


def test_alergia_merges_exactly_within_hoeffdings_bound():
    bound = np.sqrt(np.log(2 / 0.05) / 2) * 2 / np.sqrt(1000)
    for gap, merged in [(int(1000 * bound), True), (int(1000 * bound) + 1, False)]:
        strings = ["ax"] * 500 + ["ay"] * 500 + ["bx"] * (500 + gap) + ["by"] * (500 - gap)
        model = learn(strings, "alergia")
        assert (state_after(model, "a") == state_after(model, "b")) == merged


def test_clark_thollard_keeps_to_its_number_of_states():
    assert len(outline(learn(SHOP.sample(2000), "clark-thollard", states=3)).states) == 3


@pytest.mark.parametrize("name", ["crutchfield", "pdfa"])
def test_one_long_string_gives_the_golden_mean_process(name):
    target = Pdfa.of([{"1": (0.7, 0), "0": (0.3, 1)}, {"1": (1.0, 0)}])
    model = learn(target.sample(1, limit=50_000), name)
    assert len(outline(model).states) == 2
    assert model.predict("110")["1"] > 0.999
    assert model.predict("101")["0"] == pytest.approx(0.3, abs=0.08)


def test_durations_tell_states_apart():
    rng = np.random.default_rng(0)
    strings = ["axy", "bxy"] * 300
    durations = [[1, rng.exponential(0.1 if string[0] == "a" else 5), 1] for string in strings]
    timed = Strings.of(strings, durations=durations)
    blind, model = learn(replace(timed, durations=None), "timed-pdfa"), learn(timed, "timed-pdfa")
    assert state_after(blind, "a") == state_after(blind, "b")
    assert state_after(model, "a") != state_after(model, "b")
    assert state_after(model, "ax") == state_after(model, "bx")
    means = sorted(edge["seconds"] for edge in outline(model).transitions if edge["symbol"] == "x")
    assert means == pytest.approx([0.1, 5], rel=0.15)
    usual, slow = model.score(Strings.of(["axy"] * 2, durations=[[1, 0.1, 1], [1, 5, 1]]))["time_bits"]
    assert slow > usual + 50
    assert model.minimise().score(timed) == model.score(timed)


def test_streaming_does_not_depend_on_how_the_strings_are_cut_up():
    strings, whole, parts = SHOP.sample(3000), StreamingPdfa(), StreamingPdfa()
    whole.add(strings)
    for part in np.array_split(np.arange(3000), 7):
        parts.add(strings.take(part))
    assert dumps(parts.automaton()) == dumps(whole.automaton())


def test_pdfa_comes_close_to_a_random_target():
    rng = random.Random(0)
    target = Pdfa.of(
        [
            {
                symbol: (0.9 * share, rng.randrange(30))
                for symbol, share in zip(rng.sample("abcdefgh", 3), shares, strict=True)
            }
            for shares in np.random.default_rng(0).dirichlet([2] * 3, 30)
        ]
    )
    assert divergence(target, learn(target.sample(20_000))).per_string < 0.02


def test_pdfa_finds_no_structure_in_noise_over_a_large_alphabet():
    strings = Strings.of(np.random.default_rng(0).integers(0, 5000, (2500, 20)).tolist(), ended=False)
    assert len(outline(learn(strings)).states) == 1


def test_open_strings_say_nothing_about_ends():
    whole = ["abc"] * 200
    model = learn(Strings.of([*whole, *["ab"] * 200], ended=[True] * 200 + [False] * 200))
    assert model.predict("ab")["<end>"] < 0.001
    assert entropy(model).per_string < 0.1
