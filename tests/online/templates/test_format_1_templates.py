from offbeat.online.templates.format_1 import PROBATION
from offbeat.online.templates.miner import Templates
from tests.online.templates.learning import history, ids_of, restarted

TAKEN = {
    '<*> "GET <*>" <*> "-" "Lynx"': '10.0.0.7 - - [02/Mar/2026:09:00:01 +0000] "GET /cart/7 HTTP/1.1" 404 5 "-" "Lynx"',
    "<*> INFO <*> [find][city: Oslo]": "10:00:01 INFO s.Cart#31 [find][city: Oslo]",
    '<*>] "Sync ended"': 'E0302 09:00:01.000001   1 sync.go:41] "Sync ended"',
    'search for "red shoes"': 'search for "red shoes"',
    "copy <*>": "copy job-7-done",
    "password | quux": "password | quux",
    "user <*> exited with code <*>": "user ann exited with code 0",
}


def restored(names, holes=None):
    templates = Templates()
    members = [[symbol, (holes or {}).get(symbol, [])] for symbol in range(len(names))]
    templates.restore({"names": list(names), "templates": members, "overflowed": 0})
    return templates


def test_templates_go_on_taking_their_lines():
    templates = restored(TAKEN, {6: [1]})
    for each in (templates, restarted(templates)):
        assert ids_of(each, list(TAKEN.values())) == list(range(len(TAKEN)))
        assert each.names == list(TAKEN)


def test_what_readers_add_to_a_line_changes_nothing():
    templates = restored(["ERROR not saved", "info: Shop.Cart[<*>]", "pump1 GET <*>", "pump2 GET <*>"])
    lines = ["ERROR not saved (raised OSError)", "info: Shop.Cart[<*>] Cart read", "pump1 GET /a", "pump2 GET /a"]
    assert [symbol for symbol, _, _ in history(templates, lines)] == [0, 1, 2, 3]


def test_a_failure_gets_a_template_only_if_healthy_traffic_has_none():
    templates = restored(["done status=<*>"])
    assert set(ids_of(templates, ["done status=502"] + ["done status=200"] * PROBATION)) == {0}
    assert ids_of(templates := restarted(templates), [f"done status={code}" for code in (502, 404, 503)]) == [0, 0, 1]
    assert templates.names[1] == "done status=503"


def test_templates_that_differed_only_in_a_secret_are_folded():
    templates = restored(["password | quux", "other", "password | zorp"])
    assert history(templates, ["password | <*>"] * 2) == [
        (0, "password | quux", [(2, 0)]),
        (0, "password | quux", []),
    ]
