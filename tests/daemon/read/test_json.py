import json
import re

import pytest
from hypothesis import given
from hypothesis import strategies as st

from offbeat.daemon.read.block import Block, Message, Needs
from offbeat.daemon.read.columns import as_list
from offbeat.daemon.read.formats.json import Json
from offbeat.online.batch import ACCEPT, ARRIVAL, FIRST, KEYLESS, LAST, REJECT
from offbeat.online.errors import InputError
from tests.daemon.read.reading import NOW, from_bus, from_file, jsonl

IN, OUT = '{"key": "d", "symbol": "in"}', '{"key": "d", "symbol": "out"}'
BOTH = [json.loads(IN), json.loads(OUT)]


@pytest.mark.parametrize("read", [from_bus, from_file])
@pytest.mark.parametrize(
    "text",
    [
        f"{IN}\n{OUT}",
        f"\ufeff{IN}\r\n\r\n\ufeff{OUT}\r\n",
        f"{IN}{OUT}",
        f"{IN[:-1]}, }}\n{OUT}",
        f"{IN},\n{OUT},\n",
        json.dumps(BOTH),
        json.dumps(BOTH, indent=4),
        json.dumps(BOTH, indent=0),
        "\n".join(json.dumps(record | {"more": [{"a": "}"}]}, indent=0) for record in BOTH),
        f"\x1e{IN}\n\x1e{OUT}\n",
        f"{IN}\0\0\n{OUT}\0",
        '{"key": "d", "symbol": "in", "load": NaN, "note": "a\tb"}\n' + OUT,
    ],
)
def test_any_layout_reads_alike(read, text):
    found = read(text)
    assert (found.events, found.rejected) == ([("d", "in"), ("d", "out")], [])


@pytest.mark.parametrize(
    ("bad", "cause"),
    [
        (b'{"key": "d", "symbol": "x"', "syntax"),
        (b'{"key": "d", "symbol":', "syntax"),
        (b'{"key": "d", "sym', "syntax"),
        (b'{"key": "d", "more": [', "syntax"),
        (b"{'key': 'd', 'symbol': 'x'}", "syntax"),
        (b"\x89PNG\x00\xff", "syntax"),
        (b'gave up on {"symbol": "x"}', "syntax"),
        (b"null", "syntax"),
        (b'{"symbol": "x", "more": [1, nope]}', "syntax"),
        (b'{"key": "d" "symbol": "x"}', "syntax"),
        (b'{"key": 1.2.3, "symbol": "x"}', "syntax"),
        (b'{"symbol": "x", "n": ' + b"[" * 5000 + b"]" * 5000 + b"}", "nesting"),
        (b'{"key": "d"}', "symbol"),
        (b'{"symbol": {"a": 1}}', "symbol"),
        (b'{"symbol": " "}', "symbol"),
        (b'{"symbol": "' + b"x" * 2000 + b'"}', "size"),
        (b'{"symbols": ["a", null]}', "symbol"),
        (b'{"symbols": ["a"], "outputs": []}', "symbol"),
        (b'{"symbols": ["a"], "label": "maybe"}', "label"),
    ],
    ids=lambda value: str(value)[:30],
)
def test_a_bad_record_costs_only_itself(bad, cause):
    found = from_file(b"\n".join([IN.encode(), bad, OUT.encode(), b""]))
    assert (found.symbols, found.lines) == (["in", "out"], [1, 3])
    assert [(each.where, each.cause) for each in found.rejected] == [("events:2", cause)]
    found = from_bus(IN, ("in/bad", bad), OUT)
    assert found.symbols == ["in", "out"]
    assert [(each.where, each.cause) for each in found.rejected] == [("in/bad", cause)]


def test_a_stray_element_costs_only_itself():
    found = from_bus(f"[{IN}, null, 3, {OUT}]")
    assert (found.symbols, found.causes) == (["in", "out"], ["syntax", "syntax"])


def test_values_of_any_type_become_names():
    values = [1, True, 1.0, "1", 0, False, 2.5, 10**30, " padded "]
    found = from_bus(jsonl(*({"symbol": value} for value in values)))
    assert found.symbols == ["1", "true", "1", "1", "0", "false", "2.5", str(10**30), "padded"]


def test_broken_characters_can_still_be_written_out():
    found = from_bus(b'{"symbol": "caf\xe9"}', rb'{"symbol": "half \ud83d"}')
    assert [symbol.encode()[:3] for symbol in found.symbols] == [b"caf", b"hal"]


def test_paths_reach_into_maps_lists_and_dotted_names():
    records = [{"a": {"b": {"c": "x"}}}, {"a.b.c": "y"}, {"a": {"b.c": "z"}}, {"a": None}, {"a": "flat"}]
    found = from_bus(jsonl(*records), symbol="a.b.c")
    assert (found.symbols, found.causes) == (["x", "y", "z"], ["symbol"] * 2)
    assert from_bus(jsonl({"steps": ["p", "q"]}), symbol="steps.1").symbols == ["q"]


@pytest.mark.parametrize(
    ("key", "expected"),
    [
        (("site", "unit"), "oslo/7"),
        ("site,unit", "oslo/7"),
        (("room?", "unit"), "7"),
        ("room|site", "oslo"),
        ("topic:1", "north"),
        ("topic:-1", "pump"),
        ("topic:1:", "north/pump"),
        (("topic:0", "unit"), "plant/7"),
        (r're:"unit": (\d+)', "7"),
        ((), "plant/north/pump"),
    ],
)
def test_keys(key, expected):
    assert from_bus(("plant/north/pump", jsonl({"site": "oslo", "unit": 7, "symbol": "on"})), key=key).keys == [
        expected
    ]


def test_a_record_without_the_named_key_joins_no_session():
    found = from_bus(jsonl({"site": "oslo", "symbol": "on"}), key=("site", "unit"))
    assert (found.events, found.flags[0] & KEYLESS, found.causes) == ([("in/t", "on")], KEYLESS, [])


def test_a_record_without_the_key_goes_by_its_source():
    records = [{"req": "r1", "app": "api"}, {"app": "db"}, {}, {"req": "r1"}]
    found = from_file(jsonl(*(record | {"symbol": "x"} for record in records)), key="req", source="app")
    assert (found.keys, found.sources) == (["r1", "db", "events", "r1"], ["api", "db", None, None])
    assert found.flags == [0, KEYLESS, KEYLESS, 0]


def test_a_key_that_most_records_lack_is_named(caplog):
    from_file(jsonl({"req": "r1", "symbol": "x"}, {"symbol": "y"}, {"symbol": "y"}), key="req")
    assert "2 of 3 records have no value at req" in caplog.text
    with pytest.raises(InputError, match=r"no record .* at req.*--key.* request"):
        from_file(jsonl({"request": "r1", "symbol": "x"}), key="req")


def test_ends_ids_and_arrival_times():
    records = [
        {"symbol": "a", "n": 1, "time": 5},
        {"symbol": "b", "end": True},
        {"end": True},
        {"symbol": "c", "end": 9},
    ]
    found = from_bus(jsonl(*records), id="n")
    assert found.symbols == ["a", "b", None, "c"]
    assert found.flags == [0, ARRIVAL | LAST, ARRIVAL | LAST, ARRIVAL]
    assert (found.times, found.ids) == ([5, NOW, NOW, NOW], ["1", "", "", ""])


def test_whole_strings_among_events():
    found = from_file(
        jsonl(
            {"symbols": ["a", 2], "label": True, "outputs": [0, 1]},
            {"symbol": "x", "label": "anything"},
            {"symbols": [], "label": "reject"},
            {"symbols": ["c"]},
        )
    )
    assert found.symbols == ["a", "2", "x", None, "c"]
    assert found.outputs == ["0", "1", None, None, None]
    assert found.flags == [FIRST, LAST | ACCEPT, 0, FIRST | LAST | REJECT, FIRST | LAST]


def test_free_text_is_masked_and_raw_text_is_opt_in():
    data = jsonl({"level": "E2", "m": "disk 3 is full\n  at a.B.c(B.java:1)"}, {"level": "E3", "m": "token=abc"})
    assert from_bus(data, text="m").symbols == ["disk <*> is full", "token=<*>"]
    assert from_bus(data, text="m").raw == [None, None]
    assert from_bus(data, text="m", symbol="level").symbols == ["E2 disk <*> is full", "E3 token=<*>"]
    assert from_bus(data, text="m", raw_text=True).raw[1] == "token=abc"


NAMES = ["key", "symbol", "ké", 'k"', "a long name of a field"]
VALUES = st.recursive(
    st.none()
    | st.booleans()
    | st.integers()
    | st.floats(allow_nan=False)
    | st.text('ab"\\\n{}[],: é\x7f😀', max_size=20),
    lambda inner: st.lists(inner, max_size=3) | st.dictionaries(st.sampled_from(NAMES), inner, max_size=3),
    max_leaves=6,
)


@given(st.lists(st.dictionaries(st.sampled_from([*NAMES, "other"]), VALUES), max_size=4), st.randoms())
def test_fields_are_what_the_standard_library_reads_even_in_damaged_records(records, rng):
    payloads = []
    for record in records:
        text = json.dumps(record, ensure_ascii=rng.random() < 0.5, indent=rng.choice([None, None, 1]))
        at = rng.randrange(1, len(text))
        payloads += [text, text[:at] + rng.choice(["", *'",:[]x\\']) + text[at + rng.randrange(2) :]]
    for payload in payloads:
        block = Block.of([Message("t", payload.encode(), NOW, False)], (rejected := []).append)
        table = Json(Needs(NAMES)).decode(block)
        found = {name: list(as_list(table.field(name), len(table.offsets))) for name in NAMES}
        try:
            expected = json.loads(payload)
        except ValueError:  # Only a last comma is forgiven, or a flaw inside a field that nobody reads.
            assert rejected or re.search(r',\s*[]}]|"other"', payload)
        else:
            assert (found, rejected) == ({name: [expected.get(name)] for name in NAMES}, [])
