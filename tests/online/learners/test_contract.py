"""What holds for every learner in the registry. A new learner joins by being listed there."""

import re
import subprocess
import sys
from dataclasses import replace
from functools import cache, partial

import numpy as np
import pytest

from offbeat.online.automata import drawing
from offbeat.online.automata.compare import compare, equivalent
from offbeat.online.automata.kinds import from_state
from offbeat.online.automata.strings import Strings
from offbeat.online.errors import InputError, SettingError
from offbeat.online.learners import LEARNERS, learn, live
from offbeat.online.learners.job import after
from offbeat.storage.models import dumps, loads
from offbeat.storage.packing import pack, unpack
from tests.online.learners.targets import FOUR_ONES, SHOP, excess, words

every = pytest.mark.parametrize("name", LEARNERS)
probabilistic = pytest.mark.parametrize("name", [name for name, learner in LEARNERS.items() if learner.gives == "bits"])
unlabelled = [name for name, learner in LEARNERS.items() if learner.takes != "labelled strings"]
labelled = pytest.mark.parametrize("name", [name for name in LEARNERS if name not in unlabelled])

EXCESS = {"apfa": 0.5, "model-surgery": 0.5}
"""Bits a string above the target, for learners that cannot express its loops. The rest get 0.03."""


@cache
def sample_for(name):
    if name not in unlabelled:
        return Strings.of(words(7), labels=map(FOUR_ONES.accepts, words(7)))
    strings = SHOP.sample(5000, seed=1)
    return replace(strings, durations=np.random.default_rng(0).exponential(2, len(strings.symbols)))


@cache
def model_of(name):
    return learn(sample_for(name), name)


@every
def test_the_same_sample_gives_the_same_model_and_is_left_alone(name):
    strings = sample_for(name)
    before = list(strings)
    assert dumps(learn(strings, name)) == dumps(model_of(name))
    assert list(strings) == before


@every
def test_a_learner_that_is_stopped_at_once_gives_a_sound_model(name):
    model = learn(sample_for(name), name, should_stop=lambda: True)
    assert np.isfinite(loads(dumps(model)).score(sample_for(name))[LEARNERS[name].gives]).all()


@pytest.mark.parametrize("name", unlabelled)
def test_a_window_can_be_compacted_twice(name, monkeypatch):
    monkeypatch.setattr(live, "TICKS", 30)
    old = None
    for part in np.arange(300), np.arange(900):
        job = partial(live.compact, sample_for(name).take(part), name, previous=old)
        new = from_state(unpack(pack(live.attempt(job)))["model"])
        assert compare(old or new, new).states.after == new.states
        old = new


@every
def test_a_model_is_saved_and_loaded_exactly(name):
    model, strings = model_of(name), sample_for(name)
    loaded = loads(dumps(model))
    assert type(loaded) is type(model)
    assert loaded.score(strings) == model.score(strings)
    assert dumps(loaded) == dumps(model)


@every
def test_a_model_can_be_sampled_shown_and_compared(name):
    model = model_of(name)
    drawn = model.sample(50, seed=3)
    assert list(drawn) == list(model.sample(50, seed=3)) != list(model.sample(50, seed=4))
    assert all(model.score(drawn)[LEARNERS[name].gives])
    assert drawing.as_dot(model, drawing.outline(model)).count("->") > 1
    assert len(drawing.describe(model).states) == model.states
    change = compare(model, loads(dumps(model)))
    assert (change.transitions.added, change.transitions.removed, change.counterexample) == (0, 0, None)
    assert not change.divergence


@every
def test_no_strings_and_unknown_options_are_refused(name):
    with pytest.raises(InputError, match="no strings"):
        learn([], name)
    with pytest.raises(SettingError, match="no option 'colour'"):
        learn(sample_for(name), name, colour=1)


@probabilistic
def test_a_small_target_is_recovered(name):
    assert -0.01 < excess(model_of(name), SHOP) < EXCESS.get(name, 0.03)


@probabilistic
@pytest.mark.parametrize("prefix", [[], ["login", "add"], ["ship", "never seen", "pay"]])
def test_next_symbols_add_up_to_one_and_none_is_impossible(name, prefix):
    chances = model_of(name).predict(prefix)
    assert sum(chances.values()) == pytest.approx(1)
    assert min(chances.values()) > 0


@pytest.mark.parametrize("name", unlabelled)
@pytest.mark.parametrize("strings", [[[]], [[], []], [["a"]], ["a" * 20], ["ab", ""]])
@pytest.mark.parametrize("ended", [True, False])
def test_tiny_samples_give_a_sound_model(name, strings, ended):
    try:
        model = learn(Strings.of(strings, ended=ended), name, should_stop=after(300 if name == "auto" else 50))
    except InputError as error:
        assert "at least" in str(error)  # noqa: PT017
        return
    model.check()
    assert np.isfinite(model.score(Strings.of(["", "ab", "zz"]))[LEARNERS[name].gives]).all()


@labelled
def test_a_complete_sample_gives_the_target(name):
    assert equivalent(model_of(name), FOUR_ONES)
    assert model_of(name).states == 4


@labelled
def test_strings_without_labels_are_refused(name):
    with pytest.raises(InputError, match="label"):
        learn(words(2), name)


@labelled
def test_the_empty_string_alone_is_a_sample(name):
    assert learn(Strings.of([""], labels=[True]), name).accepts("")


def test_listing_the_learners_loads_no_numerical_library():
    code = "import sys, offbeat.online.learners; sys.exit('numpy' in sys.modules or 'numba' in sys.modules)"
    assert subprocess.run([sys.executable, "-c", code]).returncode == 0


def test_a_default_stream_loads_no_other_learner():
    code = """
import sys
from offbeat.daemon.stream import precompile, published
from offbeat.online import Strings
from offbeat.online.learners.live import compact
compact(Strings.of([f"{n:b}" for n in range(3000)]))
print(*sys.modules)
"""
    loaded = subprocess.run([sys.executable, "-c", code], capture_output=True, text=True, check=True).stdout
    assert not re.findall(
        r"offbeat.online.(?:learners|automata)\S*\.(?:hidden|tails|gaines|exact|walk|pst|auto)\b", loaded
    )


def test_an_unknown_learner_or_a_value_out_of_range_is_named():
    with pytest.raises(SettingError, match="choose from pdfa"):
        learn(["a"], "alergy")
    with pytest.raises(SettingError, match="epsilon"):
        learn(["a"], "alergia", epsilon="-1")
