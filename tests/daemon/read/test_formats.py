import msgpack
import pytest

from offbeat.online.batch import ACCEPT, FIRST, LAST, REJECT
from tests.daemon.read.reading import NEW_YEAR, NOW, from_bus, from_file

DOOR = [("d", "in"), ("d", "out")]


@pytest.mark.parametrize("read", [from_bus, from_file])
@pytest.mark.parametrize(
    "text",
    [
        "key,symbol\nd,in\nd,out",
        "\ufeffKEY ; Symbol\r\nd ; in\r\n;\r\nd;out\r\n",
        "sep=;\nsymbol;key;note\nin;d;a,b,c,d\nout;d\n",
        "Gate log,,\nfor May,,\n\nkey,symbol,\nd,in,\nd,out,,,\n",
        'key\tsymbol\tnote\n"d"\t"in"\t"two\nlines, ""quoted"""\nd\tout\t5" pipe\n',
        "key|symbol\nd|in\nkey|symbol\nd|out\n",
        'key, symbol\n"d" , "in"\nd, "out"\n',
    ],
)
def test_csv_as_people_save_it(read, text):
    found = read(text, format="csv")
    assert (found.events, found.rejected) == (DOOR, [])


def test_csv_faults_name_their_lines():
    found = from_file('key,symbol\nd,"in\nd,in\nd,a,b\nd,\nd,out\n', "gate.csv")
    assert (found.events, found.lines) == (DOOR, [3, 6])
    assert [each.where for each in found.rejected] == ["gate.csv:2", "gate.csv:4", "gate.csv:5"]


def test_csv_messages_bring_their_own_headers():
    assert from_bus("key,symbol\nd,in\n", "symbol,key\nout,d", format="csv").events == DOOR


def test_csv_columns_by_loose_name_and_whole_strings():
    assert from_file("Case ID,Event-Name\nd,in\n", "a.csv", key="case_id", symbol="event name").events == DOOR[:1]
    assert from_file("symbols,label\na b,TRUE\n,0\n", "a.csv").flags == [FIRST, LAST | ACCEPT, FIRST | LAST | REJECT]


@pytest.mark.parametrize("read", [from_bus, from_file])
@pytest.mark.parametrize(
    "values",
    [
        [{"key": "d", "symbol": "in", "time": 7}, {"key": "d", "symbol": b"out", "time": 8.0, 3: [{}]}],
        [[{"key": "d", "symbol": "in", "time": 7.0}, {"key": "d", "symbol": "out", "time": 8.0}]],
        [{"key": ["d", "d"], "symbol": ["in", "out"], "time": [7.0, 8.0], "other": [1]}],
        [{"key": "d", "symbol": ["in", "out"], "time": [msgpack.Timestamp(7), "1970-01-01T00:00:08Z"]}],
        [{"key": ["d"], "symbol": ["in"], "time": 7}, {"symbol": []}, {"key": "d", "symbol": "out", "time": 8}],
    ],
)
def test_msgpack_shapes(read, values):
    found = read(b"".join(map(msgpack.packb, values)), format="msgpack")
    assert (found.events, found.times, found.rejected) == (DOOR, [7, 8], [])


def test_msgpack_numbers_paths_and_strings():
    columns = {"key": [2**40, 2**40 + 1], "symbol": [70000, 70001], "time": [NEW_YEAR * 10**9] * 2}
    found = from_bus(msgpack.packb(columns), format="msgpack")
    assert (found.events, found.times) == ([(str(2**40), "70000"), (str(2**40 + 1), "70001")], [NEW_YEAR] * 2)
    assert from_bus(msgpack.packb({"a": {"b": "x"}}), format="msgpack", symbol="a.b").symbols == ["x"]
    assert from_bus(msgpack.packb({"symbols": ["a", "b"]}), format="msgpack").symbols == ["a", "b"]


@pytest.mark.parametrize(
    ("bad", "cause"),
    [
        (msgpack.packb({"symbol": "cut off"})[:-2], "syntax"),
        (b"just some text", "syntax"),
        (msgpack.packb({"symbol": ["a", "b"], "key": ["d"]}), "syntax"),
        (b"\x81\xa6symbol\xdd\xff\xff\xff\xff", "syntax"),
        (b"\x81\xa6symbol" + b"\x91" * 500 + b"\x01", "nesting"),
    ],
    ids=range(5),
)
def test_a_bad_msgpack_message_costs_only_itself(bad, cause):
    first, last = (msgpack.packb({"key": key, "symbol": symbol}) for key, symbol in DOOR)
    found = from_bus(first, bad, last, format="msgpack")
    assert (found.events, found.causes) == (DOOR, [cause])


def test_strings():
    found = from_file(" my key , a\t b\u00a0c \r\n\nempty,\nx y\nk,a,b\n", format="strings")
    assert found.events == [*(("my key", s) for s in "abc"), ("empty", None), ("events", "x"), ("events", "y")]
    assert found.flags == [FIRST, 0, LAST, FIRST | LAST, FIRST, LAST]
    assert [each.where for each in found.rejected] == ["events:5"]


def test_pautomac_and_abbadingo(caplog):
    found = from_file("4 2\n2 0 1\n0\n3 1\n1 1\n", format="pautomac")
    assert (found.symbols, found.lines, found.causes) == (["0", "1", None, "1"], [2, 2, 3, 5], ["syntax"])
    found = from_file("3 2\n1 0\n0 1 a\n-1 1 b\n", "x.abbadingo")
    assert found.flags == [FIRST | LAST | ACCEPT, FIRST | LAST | REJECT, FIRST | LAST]
    assert not caplog.text
    from_file("9 2\n1 0\n", format="pautomac")
    assert "promises 9 strings, but 1 follow" in caplog.text


def test_line_protocol():
    lines = [
        "# a comment",
        rf'my\ pump,site=a\,b\=c,unit=7 state="said \"stop\", twice=2",rpm=3i,ok=t {NEW_YEAR}000',
        "pump,site=x state=4.50",
        "pump,site=x",
        "pump state=open",
    ]
    found = from_bus("\n".join(lines), format="influx", key="measurement,site", symbol="fields.state")
    assert found.events == [("my pump/a,b=c", 'said "stop", twice=2'), ("pump/x", "4.5")]
    assert (found.times, found.causes) == ([NEW_YEAR, NOW], ["syntax"] * 2)


JAVA = """java.lang.IllegalStateException: no seat
\tat shop.Cart.pay(Cart.java:31)
\tSuppressed: java.io.IOException
Caused by: java.lang.NullPointerException
\t... 12 common frames omitted"""
PYTHON = """Traceback (most recent call last):
  File "shop.py", line 3, in <module>
    pay(cart)
    ^^^^^^^^^
KeyError: 'seat'

During handling of the above exception, another exception occurred:

Traceback (most recent call last):
  File "shop.py", line 5, in <module>
shop.NoSeat"""
NODE = "TypeError: seat is undefined\n    at pay (/srv/shop.js:3:9)\n    at /srv/main.js:1:1"
GO = "goroutine 1 [running]:\nmain.pay(0x0)\n\t/srv/shop.go:12 +0x1d\nmain.main()\n\t/srv/shop.go:5 +0x20"


@pytest.mark.parametrize("read", [from_bus, from_file])
@pytest.mark.parametrize("trace", [JAVA, PYTHON, NODE, GO], ids=["java", "python", "node", "go"])
def test_a_stack_trace_is_one_event(read, trace):
    logged = read(f"cart made\nERROR payment failed\n{trace}\nCart made\n", format="text")
    assert [each.partition(" (")[0] for each in logged.symbols] == ["cart made", "ERROR payment failed", "Cart made"]
    assert len(read(f"cart made\n{trace}\ncart made\n", format="text").symbols) == 3


def test_frames_that_are_shipped_one_by_one_are_no_events():
    found = from_bus(*(msgpack.packb({"m": line}) for line in JAVA.split("\n")), format="msgpack", text="m")
    assert (found.symbols, found.rejected) == (["java.lang.IllegalStateException: no seat"], [])


def test_indented_lines_that_are_no_trace_stay():
    assert from_file("    up\n    down\n     up\n", "a.log").symbols == ["up", "down", "up"]
    assert len(from_file("10:00:01 up\n   10:00:02 down\n", "a.log").symbols) == 2


def test_patterns_select_from_raw_lines():
    text = "2026-01-01T00:00:00Z \x1b[1mpump\x1b[0m: run 4 began\n2026-01-01T00:00:09Z fan: run 5 began\n"
    found = from_file(text, "a.log", key=r"re: (\w+):", time=r"re:^\S+")
    assert found.keys == ["pump", "fan"]
    assert found.symbols == ["<*>: run <*> began"] * 2
    assert (found.times, found.causes) == ([NEW_YEAR, NEW_YEAR + 9], [])
    assert from_file(text, "a.log", symbol=r"re:run (\d)").symbols == ["4", "5"]
    assert from_file(text, "a.log").times == [NEW_YEAR, NEW_YEAR + 9]
