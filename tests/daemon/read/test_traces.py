import json

import pytest

from offbeat.daemon.read.columns import as_list
from offbeat.daemon.read.files import Source
from offbeat.daemon.read.options import InputOptions
from offbeat.daemon.read.reader import Message, Reader
from offbeat.online.batch import ERROR, FINE, NO_LEVEL, WARNING

EVENTS = {
    "java": (
        "ERROR not saved\njava.io.IOException: closed\n\tat a.B.run(B.java:10)\n"
        "Caused by: java.net.ConnectException: db 7: Connection refused\n\t... 3 more",
        "ERROR not saved (raised java.io.IOException)",
        "java.net.ConnectException: db <*>: Connection refused",
    ),
    "python": (
        "WARN not saved\nKeyError: 7\n\nDuring handling of the above exception, another exception occurred:\n\n"
        'Traceback (most recent call last):\n  File "a.py", line 3, in save\n    save()\nshop.Locked: password(quux)',
        "WARN not saved (raised shop.Locked)",
        "shop.Locked: password(<*>)",
    ),
    "dotnet": (
        "fail: Shop.Cart[7]\n      Cart not saved\n      System.IO.IOException: full\n         at Shop.Cart.Save()",
        "fail: Shop.Cart[<*>] Cart not saved (raised System.IO.IOException)",
        "System.IO.IOException: full",
    ),
    "zap": (
        "warn\tshop/cart.go:41\tcart not saved\nexample.org/shop.(*Cart).Save\n\t/src/cart.go:41\n"
        "main.run\n\t/src/a.go:2",
        "warn shop/cart.go:41 cart not saved",
        None,
    ),
    "a message of several lines": (
        "ERROR not saved\nshop.Store$Refused:\n### in table carts\n### while locked\n\tat a.B.run(B.java:10)",
        "ERROR not saved (raised shop.Store$Refused)",
        "shop.Store$Refused:",
    ),
    "a driver's notes": (
        'ERROR not saved\nTraceback (most recent call last):\n  File "a.py", line 3, in save\nKeyError: one\ntwo\n\n'
        "The above exception was the direct cause of the following exception:\n\n"
        'Traceback (most recent call last):\n  File "a.py", line 3, in save\ndb.Clash: twice\n[SQL: INSERT]',
        "ERROR not saved (raised db.Clash)",
        "db.Clash: twice",
    ),
    "an inner exception": (
        "ERROR not saved\nSystem.IO.IOException: outer\n ---> Net.SocketException (111): refused\n   at A.B()\n"
        "--- End of stack trace from previous location ---\n   at A.C()",
        "ERROR not saved (raised System.IO.IOException)",
        "Net.SocketException (<*>): refused",
    ),
    "node": (
        "ERROR not saved\nError: refused\n    at connect (net.js:1:2) {\n  errno: -111\n}",
        "ERROR not saved (raised Error)",
        "Error: refused",
    ),
    "rails": (
        "FATAL -- :\nCart::Locked (cart 7 is locked):\n  \napp/models/cart.rb:5:in `save'\n"
        + "rack (3.0.8) lib/rack/head.rb:15:in 'Rack::Head#call'\n" * 12
        + "bin/rails:4:in `<main>'",
        "FATAL -- : (raised Cart::Locked)",
        "Cart::Locked (cart <*> is locked):",
    ),
    "rails with tags": (
        "FATAL -- : [r7]\n[r7] NoMethodError (no sum):\n[r7]   \n[r7] app/models/cart.rb:5:in `save'",
        "FATAL -- : [<*>] (raised NoMethodError)",
        "NoMethodError (no sum):",
    ),
    "rust": (
        "thread 'main' panicked at src/main.rs:2:5:\nno cart 7\nstack backtrace:\n   0: rust_begin_unwind\n"
        "             at ./src/main.rs:2:5\n  10: shop::main\nnote: Some details are omitted",
        "thread 'main' panicked at src/main.rs:2:<*>:",
        "no cart <*>",
    ),
    "rust without a backtrace": (
        "thread 'main' panicked at src/main.rs:2:5:\nsums differ\n  left: 1\n right: 2\n"
        "note: run with `RUST_BACKTRACE=1` environment variable to display a backtrace",
        "thread 'main' panicked at src/main.rs:2:<*>:",
        "sums differ",
    ),
    "rust's later panics": (
        "thread 'main' panicked at src/main.rs:2:5:\nno cart",
        "thread 'main' panicked at src/main.rs:2:<*>:",
        "no cart",
    ),
    "php": ("WARN not saved\nStack trace:\n#0 /a.php(3): save()\n#1 {main}", "WARN not saved", None),
    "go": (
        "panic: nil map\n[signal SIGSEGV: code=0x1]\n\ngoroutine 1 [running]:\nmain.main()\n\t/a.go:5 +0x1d",
        "panic: nil map",
        None,
    ),
    "rsyslog's tabs": (
        "ERROR not saved\njava.io.IOException: closed\n#011at a.B.run(B.java:10)",
        "ERROR not saved (raised java.io.IOException)",
        "java.io.IOException: closed",
    ),
    "a payload in brackets": (
        "ERROR a.go:9 handler for servlet [carts] is gone",
        "ERROR a.go:9 handler for servlet [carts] is gone",
        "handler for servlet [carts] is gone",
    ),
    "payload": ("ERROR a.go:9 cart not saved: disk 3 is full", None, "disk <*> is full"),
}


def rows(batches):
    return [
        row
        for batch in batches
        for row in zip(
            *(as_list(each, len(batch)) for each in (batch.symbols, batch.levels, batch.details)), strict=True
        )
    ]


@pytest.mark.parametrize("kind", EVENTS)
@pytest.mark.parametrize("chunk", [1, 17, 1000])
def test_a_trace_gives_its_type_and_last_line_wherever_a_file_is_cut(kind, chunk, tmp_path, monkeypatch):
    text, symbol, detail = EVENTS[kind]
    data = f"cart made\n{text}\ninfo: Shop.Cart[0]\n      Cart read\nWARN slow\n".encode()
    (tmp_path / "a.log").write_bytes(data)
    monkeypatch.setattr(Source, "chunks", lambda _: (data[at : at + chunk] for at in range(0, len(data), chunk)))
    assert rows(Reader(InputOptions(format="text"), pytest.fail).file(tmp_path / "a.log")) == [
        ("cart made", NO_LEVEL, None),
        (symbol or text.replace("3", "<*>"), ERROR, detail),
        ("info: Shop.Cart[<*>] Cart read", FINE, None),
        ("WARN slow", WARNING, None),
    ]


@pytest.mark.parametrize("kind", ["java", "python", "dotnet"])
def test_a_trace_in_a_field(kind):
    text, symbol, detail = EVENTS[kind]
    messages = [Message("t", json.dumps({"m": each}).encode(), 0.0, False) for each in ("a\nb", text, "c\n")]
    batch = Reader(InputOptions(text="m"), pytest.fail).messages(messages)
    assert rows([batch]) == [("a", NO_LEVEL, None), (symbol, ERROR, detail), ("c", NO_LEVEL, None)]
