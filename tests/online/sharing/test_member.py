import random
from collections import Counter

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from offbeat.online.batch import ACCEPT, FIRST, LAST, Batch
from offbeat.online.commands import Accept
from offbeat.online.engine import Engine
from offbeat.online.errors import InputError
from offbeat.online.sharing.member import Member
from offbeat.online.sharing.partitions import PARTITIONS, Place, partitions_of
from offbeat.online.templates.miner import Templates
from offbeat.storage.packing import pack
from tests import rig
from tests.online.services import traffic
from tests.online.sharing.crew import Crew, by_hand, counted, key_of
from tests.online.streams import drifts, incidents, last_news

# Too few sessions to end the warm-up, so that every event is learned.
EVENTS = st.lists(st.tuples(st.sampled_from("abcdefghijkl"), st.sampled_from("wxyz"), st.booleans()), max_size=12)


def tuples(records):
    return [(each["key"], each["symbol"], each["end"]) for each in records]


def orders(count, **how):
    events, lengths = rig.orders(count, **how)
    return tuples(events), lengths


def trained(workers, **options):
    crew, (events, _) = Crew(workers, **options), orders(1500)
    for at in range(0, len(events), 1000):
        crew.feed(events[at : at + 1000])
        crew.share()
    return crew, events


def test_every_partition_has_one_owner_and_keys_that_count_up_are_spread_evenly():
    for workers in (1, 3, 7, 256):
        owned = np.concatenate([Place(worker, workers).partitions for worker in range(workers)])
        assert owned.tolist() == list(range(PARTITIONS))
    shares = np.bincount(Place(0, 4).owners(partitions_of([f"order{number}" for number in range(4000)])))
    assert shares.min() > 900


@settings(max_examples=8)
@given(st.lists(st.tuples(EVENTS, st.integers(1, 4)), min_size=1, max_size=4), st.randoms())
def test_each_tree_holds_every_event_once_whatever_becomes_of_shares_and_workers(rounds, rng):
    crew, everything, sent = Crew(3, depth=3), [], []
    for events, workers in rounds:
        if events:
            crew.feed(events)
        everything += events
        sent += crew.shares()
        for share in rng.sample(sent * 2, 2 * len(sent)):
            for member in crew.members:
                member.merge(share)
        assert all(counted(member) == by_hand(everything, 3) for member in crew.members)
        if workers != len(crew.members):
            crew.regroup(workers)
            sent = []
            assert all(counted(member) == by_hand(everything, 3) for member in crew.members)
        assert sum(member.status().events for member in crew.members) == len(everything)
    lengths, ended = Counter(), []
    for key, _, end in everything:
        lengths[key] += 1
        ended += [(key, lengths.pop(key))] if end else []
    assert sorted(crew.ended()) == sorted(ended)
    assert len({score.id for score in crew.out.scores}) == len(ended)


def test_what_a_peer_forgets_is_forgotten_everywhere():
    crew = Crew(2, window=400, max_age=1e9)
    crew.feed([(f"old{number}", "old", True) for number in range(40)])
    crew.share()
    assert counted(crew[0])[("old",)] == 40
    crew.feed([(key_of(worker, 2), "new", False) for worker in range(2) for _ in range(300)])
    crew.share()
    assert all(("old",) not in counted(member) for member in crew.members)


def test_templates_fold_alike_everywhere_even_in_shares_from_before_the_fold():
    def visit(user):
        return [(f"{user}{n}", line, line == "bye") for n in range(6) for line in (f"user {user} logged in", "bye")]

    crew = Crew(3, Templates)
    crew.feed(early := visit("ann") + visit("bob"))
    crew.share()
    stale = crew.shares()
    crew.feed(late := visit("cat") + visit("dan"))
    assert crew.scout.folds
    for share in stale:
        crew[0].merge(share)
    assert not any("bob" in str(gram) for gram in counted(crew[0]))
    crew.share()
    expected = by_hand(early + late, rename=lambda line: line if line == "bye" else "user <*> logged in")
    assert all(counted(member) == expected for member in crew.members)


def test_calibrations_hold_each_score_once():
    crew, events = trained(3)
    histograms, step = crew[0].detector.scores["histogram"], crew[0].detector.score_names.index("step")
    before = histograms[step].copy()
    for _ in range(5):
        crew.share()
    after = histograms[step]
    assert before["seen"] == after["seen"] == len(events)
    assert after["weights"].sum() == pytest.approx(before["weights"].sum(), rel=0.3)
    assert 0.15 * len(events) < after["weights"].sum() < len(events)


def test_a_worker_that_has_seen_nothing_judges_by_what_its_peers_have():
    crew, (events, _) = Crew(2), orders(1000)
    crew.feed([event for event in events if partitions_of([event[0]])[0] < PARTITIONS // 2])
    assert crew[1].status().warm_up == 0
    crew.share()
    normal = rig.session(key_of(1, 2, "good"), ["login", "browse", "cart", "pay", "ship", "logout"])
    crew.feed(tuples(normal + rig.fault(key_of(1, 2))))
    assert [alert.key for alert in crew.out.alerts] == [key_of(1, 2)]
    assert crew[1].status().sessions == 2


def test_a_lone_member_gives_what_an_engine_gives():
    events, _ = orders(1500)
    events += [event for number in range(30) for event in tuples(rig.fault(f"bad{number}"))] + orders(1500, seed=1)[0]
    crew, engine = Crew(1), Engine()
    engine.compacts_itself = False
    keys, symbols, ends = zip(*events, strict=True)
    out = engine.feed(Batch.of(keys, symbols, ends=ends))
    crew.feed(events)
    crew.tick(1)
    assert out.alerts
    assert (crew.out.scores, crew.out.alerts) == (out.scores, out.alerts)
    # A worker's incidents are looked at with each tick and not within a batch, so one may miss an update.
    assert (incidents(crew.out), last_news(crew.out)) == (incidents(out), last_news(out))


def test_a_rare_error_that_spreads_is_noticed_by_every_worker_although_they_share_its_first_sightings():
    def visit(key):
        return tuples(rig.session(key, ["login", "browse", "error", "error", "cart", "pay", "ship", "logout"]))

    found = []
    for workers in (1, 4):
        crew = Crew(workers)
        crew.feed(visit("early") + orders(3000)[0])
        crew.share()
        for number in range(40):
            for event in visit(key_of(number % 4, 4, f"bad{number}-")):
                crew.feed([event])
            crew.feed(orders(10, seed=number, prefix=f"between{number}-")[0])
            crew.share()
        found.append([score.anomalous for score in crew.out.scores if score.key.startswith("bad")])
    assert all(found[0][3:])
    assert all(found[1][4 * 2 :])


def test_a_restored_member_goes_on_exactly_as_the_original():
    (one, _), (other, _) = trained(3), trained(3)
    other.restart()
    for crew in (one, other):
        crew.feed(orders(200, seed=1, prefix="later")[0] + tuples(rig.fault("bad")))
        crew.share()
    assert one.out == other.out
    assert [pack(member.share(9)) for member in one.members] == [pack(member.share(9)) for member in other.members]


def test_one_fault_on_all_workers_is_one_incident_which_accepting_resolves():
    crew, _ = trained(3)
    crew.feed([event for worker in range(3) for n in "ab" for event in tuples(rig.fault(key_of(worker, 3, n)))])
    alerts = crew.out.alerts
    assert [alert.id.split("-")[0] for alert in alerts] == list("123456")
    assert {each.id for each in crew.out.incidents} == {alerts[-1].incident}
    with pytest.raises(InputError, match="not the id"):
        crew[0].check(Accept("order-00000000"))
    for member in crew.members:
        member.check(Accept(alerts[0].id))
        crew.keep(member.command(Accept(alerts[0].id)))
    crew.feed([event for worker in range(3) for event in tuples(rig.fault(key_of(worker, 3, "c")))])
    assert (crew.out.incidents[-1].state, len(crew.out.alerts)) == ("resolved", 6)


def test_the_stream_is_silent_only_when_every_worker_is():
    crew, keys = Crew(2), [key_of(worker, 2) for worker in range(2)]

    def beat(start, stop, keys):
        for second in range(start, stop):
            crew.feed([(key, "beat", True, 1e9 + second) for key in keys])
            crew.tick(1)

    beat(0, 100, keys)
    beat(100, 300, keys[:1])
    assert not crew.out.incidents
    for _ in range(20):
        crew.tick(10)
    assert [(each.kind, each.state) for each in crew.out.incidents] == [("silence", "open")]
    beat(500, 502, keys[1:])
    assert crew.out.incidents[-1].state == "resolved"


def test_a_session_that_has_moved_can_still_be_withdrawn_and_expires_on_time():
    crew, events = trained(2, idle=100)
    fault = [(*event, 1e9) for event in tuples(rig.fault("bad"))]
    crew.feed(fault[:3] + [(f"idle{number}", "login", False, 1e9) for number in range(9)])
    crew.tick(60)
    crew.regroup(3)
    crew.feed(fault[3:])
    crew.share()
    assert [alert.key for alert in crew.out.alerts] == ["bad"]
    assert counted(crew[0]) == by_hand(events + [(f"idle{number}", "login", False) for number in range(9)])
    crew.tick(35)
    assert sum(member.status().open_sessions for member in crew.members) == 9
    crew.tick(10)
    assert sum(member.status().open_sessions for member in crew.members) == 0


def test_any_workers_model_is_the_whole_streams_and_all_can_roll_back_to_it():
    crew, events = trained(3)
    learned, engine = crew[1].learned(), Engine()
    engine.vocabulary.names = crew.scout.names
    engine.roll_back(learned)
    assert counted(engine) == by_hand(events)
    crew.feed(orders(300, seed=1, prefix="later")[0])
    stale = crew.shares()
    for member in crew.members:
        member.roll_back(learned)
        for share in stale:
            member.merge(share)
    assert all(counted(member) == by_hand(events) for member in crew.members)
    crew.share()
    assert all(counted(member) == by_hand(events) for member in crew.members)


def test_the_automaton_is_of_all_workers_keys():
    crew = Crew(2)
    for worker, steps in enumerate((["a", "b"], ["c", "d"])):
        crew.feed([event for _ in range(600) for event in tuples(rig.session(key_of(worker, 2), steps))])
    result = crew[0].pooled([member.sample()() for member in crew.members], crew.scout)()
    assert crew[0].sample() is None
    for member in crew.members:
        member.swap(result)
        assert member.automaton.bits(["a", "b"]) == pytest.approx(1, abs=0.1)
        assert member.automaton.bits(["c", "d"]) == pytest.approx(1, abs=0.1)


def test_a_share_that_is_no_tree_is_refused_and_changes_nothing():
    crew, events = trained(2)
    for column in ("parents", "symbols"):
        share = crew.shares()[1]
        share["grams"][column][-1] = 10**6
        with pytest.raises(InputError, match="tree"):
            crew[0].merge(share)
    assert counted(crew[0]) == by_hand(events)


def test_the_rows_of_labelled_strings_are_found():
    rng, flags, expected = random.Random(0), [], []
    for _ in range(200):
        length, kind = rng.randint(1, 3), rng.choice(["event", "string", "labelled"])
        rows = [0] * length
        rows[0] |= FIRST * (kind != "event")
        rows[-1] |= LAST | ACCEPT * (kind == "labelled")
        flags, expected = flags + rows, expected + [kind == "labelled"] * length
    batch = Batch.of("k" * len(flags), "s" * len(flags))
    batch.flags[:] = flags
    assert Member.labelled(batch).tolist() == expected


def test_a_shift_on_several_workers_is_one_incident_that_names_its_source():
    crew = Crew(3)
    for first in range(0, 9000, 300):
        crew.feed_batch(traffic(first, 300, "gives up" if first >= 7500 else None))
        crew.share()
        if first == 6000:
            crew.regroup(2)
    (incident,) = last_news(crew.out)
    assert incident.sources[0] == "store"
    assert min(int(key[1:]) for key in incident.keys) >= 7500


def test_an_addition_that_each_worker_adopts_gives_one_notice():
    crew, _ = trained(3)
    for round in range(20):
        events, _ = orders(100, seed=round, prefix=f"new{round}-")
        crew.feed(
            [each for event in events for each in [event, (event[0], "flags", False)][: 1 + (event[1] == "login")]]
        )
        crew.share()
    assert len(drifts(crew.out)) == 1
    assert not any(score.anomalous for score in crew.out.scores[-1500:])
