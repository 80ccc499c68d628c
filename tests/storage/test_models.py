import random

import numpy as np
import pytest

from offbeat.online.automata.kinds import KINDS, kind_of
from offbeat.online.automata.machines import Mealy, Nfa
from offbeat.online.automata.strings import Strings
from offbeat.online.errors import InputError
from offbeat.online.learners import learn
from offbeat.storage.models import dumps, load, loads, save
from offbeat.storage.packing import pack, unpack
from tests.online.learners.targets import FOUR_ONES, SHOP

STRINGS = Strings.of(["01", "1101", ""], outputs=["xy", "yyxy", ""])


@pytest.fixture(scope="module")
def models():
    made = [learn(STRINGS, name) for name in ("pdfa", "pst", "timed-pdfa", "edsm", "tail-merging")]
    made += [learn(STRINGS, name) for name in ("spectral", "bayesian-merging")]
    made += [learn(STRINGS, "edsm", machine="moore"), FOUR_ONES, Nfa.of([(0, "0", 0), (0, "0", 1)], [1])]
    return {kind_of(model): model for model in made}


@pytest.mark.parametrize("kind", KINDS)
def test_every_kind_is_saved_exactly(models, kind, tmp_path):
    save(models[kind], tmp_path / "model")
    assert dumps(load(tmp_path / "model")) == dumps(models[kind])
    assert load(tmp_path / "model").score(STRINGS) == models[kind].score(STRINGS)


@pytest.mark.parametrize("kind", KINDS)
def test_a_field_of_the_wrong_size_type_or_range_is_refused(models, kind):
    stored = unpack(dumps(models[kind]))
    for name, value in stored.items():
        wrong = [None, "text", [[9999]]]
        if isinstance(value, np.ndarray):
            wrong += [value[:-1], value[None], value.astype(str), np.array(0)]
            if value.dtype != bool:
                wrong += [value - 9_999_999, np.full(len(value), np.nan), value.astype(np.int64) - 2**32]
        for bad in wrong:
            with pytest.raises(InputError):
                loads(pack(stored | {name: bad}))


def test_fallbacks_may_not_form_a_cycle():
    with pytest.raises(InputError, match="cycle"):
        loads(pack(unpack(dumps(SHOP)) | {"fallback": np.array([1, 2, 0, -1, -1], np.int32)}))


def test_a_later_format_says_so():
    with pytest.raises(InputError, match="newer release"):
        loads(pack(unpack(dumps(SHOP)) | {"version": 2}))


def test_damaged_bytes_are_refused_or_harmless():
    rng, packed = random.Random(0), dumps(Mealy.of([{"0": ("x", 1)}, {"1": ("y", 0)}]))
    for at in range(len(packed)):
        for damaged in (packed[:at], packed[:at] + bytes([rng.randrange(256)]) + packed[at + 1 :]):
            try:
                model = loads(damaged)
            except InputError:
                continue
            assert len(model.score(STRINGS)["outputs"]) == 3
