import itertools
import random

import pytest

from offbeat.online import Batch, Engine
from offbeat.online.errors import SettingError
from offbeat.online.symbols import OTHER, Alphabet
from offbeat.online.templates import miner
from offbeat.online.templates.miner import Templates
from tests.online.templates.learning import history, names_of, restarted

NAMES = ["".join(letters) for letters in itertools.product("bkmrt", "aiou", "lnsv", "ao")]
VERBS = ["Started", "Paused", "Resumed", "Stopped", "Rebooted", "Saved", "Migrated", "Killed", "up", "down"]


def learned(lines, **options):
    templates = Templates(**options)
    history(templates, lines)
    return {name for _, name, _ in history(templates, lines)}


def test_names_merge():
    assert learned([f"{name} opened the door" for name in NAMES]) == {"<*> opened the door"}
    assert learned([f"user {name} left" for name in NAMES[:3]]) == {"user <*> left"}


def test_names_merge_where_several_change_at_once():
    lines = [f"{one} sent a parcel to {other}" for one, other in zip(NAMES, reversed(NAMES), strict=True)]
    assert learned(lines) == {"<*> sent a parcel to <*>"}
    assert learned([f"{name} {name}son opened the front door" for name in NAMES]) == {"<*> <*> opened the front door"}


@pytest.mark.parametrize(
    "lines",
    [
        [f"VM <*> {verb} now" for verb in VERBS],
        [f"the valve is {state}" for state in ("ajar", "shut", "loose", "wide")],
        [f"<*> D Panel: show{name.title()}" for name in NAMES[:20]],
        NAMES,
    ],
    ids=["verbs", "few", "constants", "alone"],
)
def test_events_stay_apart(lines):
    assert learned(lines) == set(lines)


def test_a_variable_swallows_no_outcome_and_no_pinned_word():
    lines = [f"backup <*> {word}" for word in ["failed", "kala", *NAMES, "aborted"]]
    assert learned(lines, pins=["kala"]) == {f"backup <*> {word}" for word in ("<*>", "failed", "aborted", "kala")}


def test_a_name_at_the_end_of_a_line_swallows_no_outcome():
    lines = [f"INFO server {word}" for word in [*NAMES[:3], "crashed", "stops"]]
    assert learned(lines) == {"INFO server <*>", *lines[3:]}


def test_a_number_without_a_digit_joins_the_numbers():
    assert learned(["flags=<*> set", "flags=ff set", "flags=bad set"]) == {"flags=<*> set", "flags=bad set"}


def stream(seed):
    rng = random.Random(seed)
    shapes = ["user {} ran {} today", "{} gave {} a key", "host={} is {}", "job <*> {} for {}"]
    words = [*NAMES[:14], "<*>", "failed"]
    messages = ["cart read", "cart of {} read", "{} {}", "sent to {} today: {}", "lock {} taken"]
    lines = []
    for row in range(900):
        which = rng.randrange(len(messages))
        located = f"INFO s.Cart#{10 * which + rng.randrange(2) + row // 300} {messages[which]}"
        lines.append(rng.choice([*shapes, located, located]).format(rng.choice(words), rng.choice(words)))
    return lines


@pytest.mark.parametrize("seed", range(5))
def test_cuts_and_restarts_change_nothing(seed):
    lines, rng = stream(seed), random.Random(seed)
    expected, found, templates = history(Templates(), lines), [], Templates()
    while len(found) < len(lines):
        found += history(templates, lines[len(found) : len(found) + rng.randint(1, 30)])
        templates = restarted(templates)
    assert found == expected
    gone = set()
    for symbol, _, folds in found:
        assert not gone & {symbol, *itertools.chain(*folds)}
        gone |= {source for source, _ in folds}
    live = [name for symbol, name in enumerate(templates.names) if symbol not in gone]
    assert gone
    assert len(set(live)) == len(live)


def test_the_number_of_templates_is_capped(monkeypatch):
    monkeypatch.setattr(miner, "MAX_TEMPLATES", 10)
    templates = Templates()
    assert [name for _, name, _ in history(templates, [*NAMES, NAMES[0]])][9:] == [NAMES[9], *[OTHER] * 150, NAMES[0]]
    assert (len(templates.names), templates.overflowed) == (11, 150)


def test_forgotten_ids_are_given_out_again(monkeypatch):
    monkeypatch.setattr(miner, "MAX_TEMPLATES", 4)
    templates, lines = Templates(), ["a.go:1 x y", *NAMES[:5]]
    history(templates, lines)
    assert templates.full
    templates.forget([2, 0])
    templates = restarted(templates)
    assert (templates.names, templates.full) == (["", NAMES[0], "", NAMES[2], OTHER], False)
    assert [symbol for symbol, _, _ in history(templates, lines[::-1])] == [0, 2, 3, 4, 1, 4]
    assert templates.full


@pytest.mark.parametrize(
    ("line", "template"),
    [
        ('search for "shoes"', 'search for "<*>"'),
        ("user typed 'it's red' today", "user typed '<*>' today"),
        ('msg="cart read" note="for my aunt" state="open"', 'msg="cart read" note="<*>" state="open"'),
        ('{"msg":"cart read","q":"shoes"}', '{"msg":"cart read","q":"<*>"}'),
        ('1.2.3.4 - ann [1/Jan/2026] "GET / HTTP/1.1" 200 5 "-" "Lynx (text)"', '<*> "GET /" 200 <*>'),
        ('INFO "disk is full"', None),
        ('said="disk is full"', None),
        ('copy failed: "disk is full"', None),
        ('job marked "failed"', None),
        ("can't find the user's cart, it's gone", None),
    ],
)
def test_quoted_free_text_is_a_value_from_the_start(line, template):
    assert names_of([line]) == [template or line]


def test_routes_stay_apart_but_names_in_them_merge():
    assert len(set(names_of([f"GET /{name} 200" for name in NAMES[:30]]))) == 30
    assert set(names_of([f"GET /users/{name}/cart 200" for name in NAMES[:30]])) == {"GET /users/<*>/cart 200"}
    assert set(names_of([f"GET /{name} 404" for name in NAMES[:30]])) == {"GET /<*> 404"}


def test_no_variable_swallows_a_code_or_a_level():
    lines = [f"job ended with {word}" for word in [*NAMES, "500", "FATAL", "(raised Full)"]]
    assert learned(lines) == {"job ended with <*>", *lines[-3:]}


def test_a_state_of_plain_symbols_is_refused():
    with pytest.raises(SettingError, match="free text"):
        Templates().restore(Alphabet().state())


def test_a_merge_keeps_the_counts_and_raises_no_alert():
    def sessions(name, start, count):
        lines = ["connected", f"user {name} signed in", "fetched mail", "closed"] * count
        keys = [str(start + row // 4) for row in range(len(lines))]
        return Batch.of(keys, lines, ends=[line == "closed" for line in lines])

    engine = Engine(vocabulary=Templates(), scores="events")
    for number in range(400):
        engine.feed(sessions(["ann", "bob"][number % 2], number, 1))
    out = engine.feed(sessions("cat", 400, 1))
    assert not out.alerts
    (merged,) = [score for score in out.scores if getattr(score, "symbol", "") == "user <*> signed in"]
    assert merged.bits < 0.1
    assert engine.status().symbols == 4
