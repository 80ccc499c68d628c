import random

import pytest

from offbeat.online.automata.compare import equivalent
from offbeat.online.automata.drawing import outline
from offbeat.online.automata.strings import Strings
from offbeat.online.errors import InputError
from offbeat.online.learners.live import LiveDfa, compact
from offbeat.storage.packing import pack, unpack
from tests.online.learners.targets import FOUR_ONES, words, workflow


def chances(model, string):
    return model.trace(Strings.of([string]))[0]


@pytest.mark.parametrize(("sessions", "kinds", "branch_every"), [(200, 2, 0), (200, 2, 1), (3000, 2, 5), (1000, 5, 2)])
def test_the_last_step_is_tied_to_the_first(sessions, kinds, branch_every):
    rng, shape = random.Random(0), {"kinds": kinds, "branch_every": branch_every}
    model = compact(Strings.of(workflow(rng, **shape) for _ in range(sessions)))
    assert len(outline(model).states) <= 36 * kinds
    for _ in range(20):
        assert chances(model, workflow(rng, **shape))[-1] > 0.99
        assert 0 < chances(model, workflow(rng, **shape, crossed=True))[-1] < 1e-4


def test_so_it_is_across_one_busy_loop():
    rng = random.Random(0)
    model = compact(Strings.of([f"start{kind}", *rng.choices("xyz", k=30), f"finish{kind}"] for kind in [0, 1] * 200))
    ahead = model.predict(["start0", *"xyz" * 10])
    assert ahead["finish1"] < 1e-4 < 0.02 < ahead["finish0"]


@pytest.mark.parametrize("stretch", [100, 10**6])
def test_so_it_is_in_an_endless_session(stretch):
    rng = random.Random(0)
    model = compact(Strings.of([[step for _ in range(1000) for step in workflow(rng)]], ended=False).cut(stretch))
    assert len(outline(model).states) < 120
    assert chances(model, workflow(rng) + workflow(rng))[-1] > 0.99
    assert chances(model, workflow(rng) + workflow(rng, crossed=True))[-1] < 1e-4


@pytest.mark.parametrize("intruder", ["never seen", "step25a"])
def test_a_stray_event_is_paid_for_once(intruder):
    rng = random.Random(0)
    model = compact(Strings.of(workflow(rng) for _ in range(500)))
    for _ in range(10):
        steps = workflow(rng)
        seen = chances(model, [*steps[:8], intruder, *steps[8:]])
        assert 0 < seen[8] < 1e-4
        assert seen[10:].min() > 0.05


def test_the_newest_strings_are_kept_under_the_budget():
    old, new = [[f"old{i}", "x"] for i in range(100)], [["new", "x"]] * 100
    known = compact(Strings.of(old + new), budget=23).predict()
    assert {name for name in known if name.startswith("old")} == {f"old{i}" for i in range(90, 100)}


def test_a_string_longer_than_the_budget_loses_its_start():
    known = compact(Strings.of(["a" * 5000 + "bc" * 500]), budget=1000).predict()
    assert "b" in known
    assert "a" not in known


def test_later_data_undoes_a_wrong_merge():
    early = ["axp", "bxp"] * 20
    assert compact(Strings.of(early)).trace(Strings.of(["a", "b"]))[2].tolist() == [1, 1]
    assert compact(Strings.of(early + ["axp", "bxq"] * 200)).predict("bx")["q"] > 0.85


def feed(live, strings):
    for word in strings:
        live.add(word, FOUR_ONES.accepts(word))
        if job := live.compaction():
            live.swap(unpack(pack(job())))
    if job := live.compaction(quiet=True):
        live.swap(job())


def test_ordered_strings_need_no_job_even_if_one_is_repeated():
    live = LiveDfa()
    for word in [*words(3), *words(7)[5:]]:
        live.add(word, FOUR_ONES.accepts(word))
        assert live.compaction(quiet=True) is None
    assert equivalent(live.guess, FOUR_ONES)
    settled = live.generation
    feed(live, words(8)[255:])
    assert live.generation == settled


def test_strings_in_any_order_are_learned_from_a_bounded_window():
    live, strings = LiveDfa(window=300), words(9)
    random.Random(0).shuffle(strings)
    feed(live, strings)
    assert equivalent(live.guess, FOUR_ONES)
    assert len(live.state()["strings"]) == 300
    assert live.compaction(quiet=True) is None


def test_a_new_label_replaces_the_old_one():
    live = LiveDfa("edsm")
    for label in (True, False, True):
        live.add("ab", label)
        live.swap(live.compaction(quiet=True)())
        assert live.classify("ab") == label


def test_a_mistake_made_while_a_job_ran_is_not_lost():
    live = LiveDfa("edsm")
    live.add("a", True)
    job = live.compaction()
    live.add("aa", False)
    live.swap(job())
    assert live.compaction(quiet=True) is not None


def test_porat_feldman_by_name_refuses_a_string_out_of_order_and_goes_on():
    live = LiveDfa("porat-feldman")
    feed(live, words(2))
    with pytest.raises(InputError, match="expected '0 0 0'"):
        live.add("111", True)
    feed(live, words(7)[7:])
    assert equivalent(live.guess, FOUR_ONES)


@pytest.mark.parametrize("algorithm", [None, "porat-feldman", "edsm"])
def test_a_restored_learner_goes_on_alike(algorithm):
    one, other = LiveDfa(algorithm), LiveDfa(algorithm)
    feed(one, words(6)[:20])
    other.restore(unpack(pack(one.state())))
    for live in (one, other):
        feed(live, words(6)[20:])
    assert pack(one.state()) == pack(other.state())


def test_a_learner_that_refuses_the_window_costs_only_that_job(caplog):
    live, strings = LiveDfa("trakhtenbrot-barzdin"), words(7)
    random.Random(0).shuffle(strings)
    feed(live, strings[:60])
    assert "needs every string" in caplog.text
    assert live.compaction(quiet=True) is None
    feed(live, strings[60:])
    assert equivalent(live.guess, FOUR_ONES)
