"""The exponential searches against brute force, and the learner from random walks."""

import random
from collections import Counter
from itertools import count, product
from math import log2

import pytest

from offbeat.online.automata.compare import equivalent
from offbeat.online.automata.machines import Mealy
from offbeat.online.automata.pdfa import Pdfa
from offbeat.online.automata.strings import Strings
from offbeat.online.errors import InputError
from offbeat.online.learners import learn
from offbeat.online.learners.job import Job, after
from offbeat.online.learners.labelled.exact import clique_bound
from offbeat.online.learners.labelled.tree import labelled_tree
from offbeat.online.learners.stochastic.gaines import admissible
from tests.online.learners.targets import FOUR_ONES, random_dfa, words


def fewest_states(sample, labels):
    def fits(table):
        ends = {}
        for word, label in zip(sample, labels, strict=True):
            state = 0
            for bit in word:
                state = table[2 * state + int(bit)]
            if ends.setdefault(state, label) != label:
                return False
        return True

    return next(n for n in count(1) if any(map(fits, product(range(n), repeat=2 * n))))


def test_the_exact_learner_agrees_with_brute_force_and_beats_edsm():
    beaten = 0
    for seed in range(60):
        rng = random.Random(seed)
        sample = rng.sample(words(6), 12)
        labels = list(map(random_dfa(rng, 4).accepts, sample)) if seed % 2 else [rng.random() < 0.5 for _ in range(9)]
        sample = sample[: len(labels)]
        strings = Strings.of(sample, labels=labels)
        model = learn(strings, "oliveira-edwards")
        assert model.score(strings)["accept"] == labels
        assert clique_bound(labelled_tree(strings, "dfa"), Job()) <= model.states == fewest_states(sample, labels)
        beaten += model.states < learn(strings, "edsm").states
    assert beaten >= 5


def test_the_clique_is_tight_on_a_complete_sample():
    strings = Strings.of(words(7), labels=map(FOUR_ONES.accepts, words(7)))
    assert clique_bound(labelled_tree(strings, "dfa"), Job()) == 4


def random_mealy(rng, states):
    return Mealy.of(
        [
            {"0": (rng.choice("xy"), (q + 1) % states), "1": (rng.choice("xy"), rng.randrange(states))}
            for q in range(states)
        ]
    )


@pytest.mark.parametrize("seed", range(5))
def test_the_exact_learner_takes_outputs(seed):
    strings = random_mealy(random.Random(seed), 6).sample(8, seed=seed)
    model = learn(strings, "oliveira-edwards")
    assert model.score(strings)["outputs"] == strings.columns()["outputs"]
    assert model.states <= 6


@pytest.mark.parametrize("name", ["edsm", "oliveira-edwards", "random-walk"])
@pytest.mark.parametrize("ticks", [1, 100])
def test_a_stopped_search_still_fits_the_sample(name, ticks):
    rng, notes = random.Random(0), []
    labels = [rng.random() < 0.5 for _ in range(300)]
    strings = Strings.of(rng.sample(words(10), 300), labels=labels)
    model = learn(strings, name, should_stop=after(ticks), on_note=notes.append)
    model.check()
    assert model.score(strings)["accept"] == labels
    assert name != "oliveira-edwards" or f"to {model.states} states" in notes[0]


@pytest.mark.parametrize("seed", range(5))
def test_random_walks_give_a_typical_machine_by_signatures_alone(seed):
    rng, notes = random.Random(seed), []
    target, walks = random_mealy(rng, 8), [rng.choices("01", k=30) for _ in range(3000)]
    strings = Strings.of(walks, outputs=target.score(Strings.of(walks))["outputs"])
    assert equivalent(learn(strings, "random-walk", on_note=notes.append), target)
    assert not notes


def test_signatures_too_short_are_named():
    with pytest.raises(InputError, match="depth 1 do not"):
        learn(Strings.of(words(7), labels=[word.count("1") % 5 == 0 for word in words(7)]), "random-walk", depth=1)


def best_fit(sample, stands_for):
    """Tries every machine whose states after the start stand for these symbols."""
    arcs = list(product(range(len(stands_for) + 1), "ab"))
    options = [[q + 1 for q, name in enumerate(stands_for) if name == symbol] for _, symbol in arcs]

    def bits(targets):
        table, seen = dict(zip(arcs, targets, strict=True)), Counter()
        for word in sample:
            state = 0
            for symbol in [*word, None]:
                seen.update([(state, symbol), state])
                state = table.get((state, symbol))
        return -sum(n * log2(n / seen[key[0]]) for key, n in seen.items() if isinstance(key, tuple))

    return min(map(bits, product(*options)))


@pytest.mark.parametrize("seed", range(4))
def test_gaines_agrees_with_brute_force(seed):
    rng = random.Random(seed)
    sample = [rng.choices("ab", k=rng.randrange(3, 9)) for _ in range(4)]
    fits = [min(best_fit(sample, "ab" + more) for more in sizes) for sizes in ([""], "ab", ["aa", "ab", "bb"])]
    found = list(admissible(Strings.of(sample), 5))
    assert [machine.states for machine in found] == [3, 4, 5]
    assert [machine.bits for machine in found] == pytest.approx(fits)
    assert all(machine.is_proven for machine in found)


def test_gaines_finds_the_state_that_one_long_string_needs():
    even = Pdfa.of([{"0": (0.5, 0), "1": (0.5, 1)}, {"1": (1.0, 0)}])
    notes = []
    model = learn(even.sample(1, limit=600), "gaines", on_note=notes.append)
    assert model.states == 1 + 3 + 1
    assert model.predict("01")["1"] > 0.99 > 0.6 > model.predict("011")["1"]
    assert [note.split()[1] for note in notes[:2]] == ["3", "4"]
