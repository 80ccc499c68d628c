import pytest

from offbeat.online.batch import Column
from offbeat.online.symbols import UNSEEN
from offbeat.online.templates.locations import SETTLED
from offbeat.online.templates.miner import Templates
from tests.online.templates.learning import ids_of, masked, names_of, restarted


def release(shift):
    messages = [(31, "cart read"), (34, "cart read"), (50, "cart priced"), (53, "cart saved: Cart(id=7, items=[a])")]
    return [f"10:00:01 INFO s.Cart#{number + shift} {message}" for number, message in messages]


def test_one_place_is_one_template_whatever_its_payload():
    payloads = ["Trip(id=7, to=Oslo)", "[a, b, c]", "null", "{ok=true, reply=Reply(status=0, msg=Failed)}", "x " * 900]
    lines = [f"INFO s.Trips#9 TraceID: a7 [find][trip: {payload}]" for payload in payloads]
    assert ids_of(templates := Templates(), lines) == [0] * 5
    assert templates.names == ["INFO s.Trips#9 TraceID: <*> [find][trip: <*>]"]


def test_a_word_that_varies_in_a_message_needs_no_second_template():
    lines = [f"INFO trips.go:9 going from {one} to {other} today" for one, other in ("pq", "rs", "tu")]
    assert ids_of(templates := Templates(), lines) == [0, 0, 0]
    assert templates.names == ["INFO trips.go:9 going from <*> today"]


@pytest.mark.parametrize(
    "pair",
    [
        ("INFO a.go:9 sync ended", "INFO a.go:12 sync ended"),
        ("INFO a.go:9 sync ended", "ERROR a.go:9 sync ended"),
        ("INFO a.go:9 the sync succeeded", "INFO a.go:9 the sync failed"),
        ("INFO a.go:9 call ended to=db status=200", "INFO a.go:9 call ended to=db status=500"),
        ('at=a.go:9 msg="job ended" job=x result=ok', 'at=a.go:9 msg="job ended" job=x result=failed'),
        ("INFO a.go:9 GET /cart", "INFO a.go:9 GET /pay"),
    ],
)
def test_places_and_outcomes_stay_apart(pair):
    assert len(set(names_of(list(pair)))) == 2


def test_a_logging_helper_keeps_its_messages_apart():
    words = [f"z{letter}" for letter in "ghijklmnopqrstuvwxyz"]
    assert len(set(names_of([f"INFO log.go:9 {word}a {word}i {word}o" for word in words]))) == len(words)


def test_a_place_that_is_only_mentioned_has_no_number():
    assert set(names_of(["panic at a.go:9", "panic at a.go:12"])) == {"panic at a.go:<*>"}


@pytest.mark.parametrize("shifts", [(5, 11), (-7, 40), (100, 0)])
def test_a_deploy_that_moves_lines_makes_nothing_new(shifts):
    templates, rare = Templates(), "WARN s.Cart#{} cart is odd"
    ids_of(templates, [rare.format(70), *release(0) * SETTLED])
    names = list(templates.names)
    for shift in shifts:
        templates = restarted(templates)
        assert ids_of(templates, [*release(shift), rare.format(70 + shift), *release(0)]) == [1, 2, 3, 4, 0, 1, 2, 3, 4]
    assert templates.names == names


def test_moves_in_many_files_let_a_rare_line_in_another_move():
    templates, lines = Templates(), [f"INFO z{letter}.go:{{}} cart read" for letter in "ghijkl"]
    ids_of(templates, [line.format(10) for line in lines + lines[:-1] * SETTLED])
    assert ids_of(templates, [line.format(12) for line in lines]) == list(range(6))


def test_workers_that_see_each_line_once_follow_a_deploy_too():
    templates, words = Templates(), ["read", "priced", "saved", "mailed", "packed", "shipped", "billed", "closed"]
    before, after = (masked([f"INFO {word}.go:{number} order {word}" for word in words]) for number in (10, 12))
    for line in before + after:
        assert templates.look_up([line]) == [UNSEEN]
        templates.encode(Column.of([line]))
    assert templates.look_up(after) == templates.look_up(before) == list(range(8))


@pytest.mark.parametrize("repeats", [1, SETTLED])
def test_an_id_that_looks_like_a_place_makes_few_templates(repeats):
    templates = Templates()
    ids = ids_of(templates, [f"INFO SalesOrder#{number} paid" for number in [1] * repeats + [*range(2, 300)]])
    assert len(templates.names) <= 12
    assert templates.names[ids[-1]] == "INFO SalesOrder#<*> paid"


def test_a_database_code_in_a_payload_makes_another_template():
    lines = [f"ERROR a.go:9 query not run: ORA-{code}: no luck" for code in ("00942", "01017", "00942")]
    first, second, third = names_of(lines)
    assert first == third != second
    assert "ORA-00942" in first
