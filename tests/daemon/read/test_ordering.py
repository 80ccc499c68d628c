"""Tables, and files that run newest first, are read in order of time."""

import os
import random
import threading
from datetime import datetime
from zoneinfo import ZoneInfo

import pytest

from offbeat.daemon.read import files, ordering
from offbeat.daemon.read.options import InputOptions
from offbeat.daemon.read.reader import Reader
from offbeat.online.batch import FIRST, LAST
from tests.daemon.read.reading import NEW_YEAR, from_file, jsonl


@pytest.fixture(params=["in memory", "on disk"])
def _sizes(request, monkeypatch):
    if request.param == "on disk":
        monkeypatch.setattr(files, "CHUNK", 300)
        monkeypatch.setattr(ordering, "RUN_ROWS", 40)
        monkeypatch.setattr(ordering, "PAGE_ROWS", 3)
        monkeypatch.setattr(ordering, "MOST_RUNS", 4)


@pytest.mark.usefixtures("_sizes")
def test_a_table_is_sorted_stably_with_all_its_columns():
    rng = random.Random(0)
    rows = [(f"k{rng.randrange(50)}", f"s{line}", NEW_YEAR + rng.randrange(90), line) for line in range(2, 900)]
    text = "key,symbol,time,app\n" + "".join(f"{k},{s},{t},{k if n % 3 else ''}\n" for k, s, t, n in rows)
    found, expected = from_file(text, "a.csv", source="app"), sorted(rows, key=lambda row: row[2])
    assert list(zip(found.keys, found.symbols, found.times, found.lines, strict=True)) == expected
    assert found.sources == [key if line % 3 else None for key, *_, line in expected]


@pytest.mark.usefixtures("_sizes")
@pytest.mark.parametrize("name", ["a.csv", "a.jsonl", "a.log"])
def test_a_file_that_runs_newest_first_is_turned_round_ties_included(name):
    events = [(f"2026-01-01T00:{n // 180:02}:{n // 3 % 60:02}Z", f"step {'abcdefg'[n % 7] * 3}x") for n in range(400)]
    line = {"a.csv": "{},{}\n", "a.jsonl": '{{"time": "{}", "symbol": "{}"}}\n', "a.log": "{} {}\n"}[name]
    header = "time,symbol\n" * (name == "a.csv")
    forwards, backwards = (from_file(header + "".join(line.format(*e) for e in events[::way]), name) for way in (1, -1))
    assert (backwards.symbols, backwards.times) == (forwards.symbols, forwards.times)
    assert backwards.lines == forwards.lines[::-1]


@pytest.mark.usefixtures("_sizes")
def test_whole_strings_stay_whole_and_in_one_batch(tmp_path):
    records = [{"key": n, "symbols": list("abcde"), "time": NEW_YEAR - n // 2} for n in range(100)]
    found = from_file(jsonl(*records))
    assert found.events == [(str(n), symbol) for n in range(99, -1, -1) for symbol in "abcde"]
    (tmp_path / "a").write_text(jsonl(*records))
    for batch in Reader(InputOptions(), print).file(tmp_path / "a"):
        assert (batch.flags[0], batch.flags[-1]) == (FIRST, LAST)


def steps_by_key(rows, name="a.csv", **options):
    table = "key,symbol,time\n" + "".join(",".join(row) + "\n" for row in rows)
    records = jsonl(*(dict(zip(("key", "symbol", "time"), row, strict=True)) for row in rows))
    steps = {}
    for key, symbol in from_file(table if name == "a.csv" else records, name, **options).events:
        steps[key] = steps.get(key, "") + symbol
    return steps


def cases(days):
    """Each case's rows. `days` gives a case's number the day of each step."""
    return [
        [(f"k{n}", step, f"2026-01-{n + day + 1:02}") for step, day in zip("abcd", days(n), strict=True)]
        for n in range(24)
    ]


@pytest.mark.usefixtures("_sizes")
@pytest.mark.parametrize("name", ["a.csv", "a.jsonl"])
@pytest.mark.parametrize("days", [lambda _: (0, 0, 0, 0), lambda n: (0, 0, 0, n % 5 == 0)])
def test_the_newest_case_first_does_not_reverse_the_steps_of_one_date(name, days):
    rows = [row for case in cases(days)[::-1] for row in case]
    assert set(steps_by_key(rows, name).values()) == {"abcd"}


@pytest.mark.usefixtures("_sizes")
def test_ties_follow_the_order_that_other_rows_show():
    each = cases(lambda n: [(0, 0, 1, 1), (0, 1, 2, 3), (0, 0, 0, 0)][n % 3])
    rows = [row for case in each for row in case]
    newest_date_first = sorted(rows, key=lambda row: row[2], reverse=True)
    for layout in (rows, rows[::-1], [row for case in each for row in case[::-1]], newest_date_first):
        assert set(steps_by_key(layout).values()) == {"abcd"}


@pytest.mark.usefixtures("_sizes")
@pytest.mark.parametrize(("zone", "change"), [("Europe/Oslo", 1792890000), ("America/Chicago", 1793516400)])
@pytest.mark.parametrize("is_given", [True, False])
@pytest.mark.parametrize("way", [1, -1])
def test_the_hour_that_repeats_keeps_its_order(zone, change, is_given, way):
    def row(case, step):
        moment = datetime.fromtimestamp(change - 9000 + 410 * case + 900 * step, ZoneInfo(zone))
        return f"k{case}", "abcd"[step], f"{moment:%F %T}"

    options = {"timezone": zone} if is_given else {}
    places = [(case, step) for case in range(30) for step in range(4)]
    assert set(steps_by_key([row(*place) for place in places[::way]], **options).values()) == {"abcd"}
    rows = [row(*place) for place in sorted(places, key=lambda place: 410 * place[0] + 900 * place[1])]
    text = "key,symbol,time\n" + "".join(",".join(row) + "\n" for row in rows[::way])
    assert from_file(text, "a.csv", **options).events == [row[:2] for row in rows]


def test_a_shuffled_table_is_sorted_by_time_in_an_hour_that_repeats_elsewhere():
    times = random.Random(0).sample(range(1792890000, 1792893600), 200)
    assert from_file("symbol,time\n" + "".join(f"a,{time}\n" for time in times), "a.csv").times == sorted(times)


def test_a_row_without_a_time_stays_behind_the_row_before_it():
    assert from_file("symbol,time\nx,\nc,30\nd,\na,10\nb,20\n", "a.csv").symbols == list("xabcd")


def test_a_log_from_clocks_that_disagree_keeps_its_order():
    rng = random.Random(0)
    records = [{"symbol": n, "time": NEW_YEAR + n + rng.choice([0, -7200, 90])} for n in range(500)]
    assert from_file(jsonl(*records)).lines == list(range(1, 501))


def test_a_pipe_that_pauses_is_not_held_back(tmp_path):
    os.mkfifo(path := tmp_path / "pipe")
    seen = threading.Event()

    def write():
        with path.open("w") as pipe:
            print(jsonl({"symbol": "a", "time": NEW_YEAR}), file=pipe, flush=True)
            seen.wait(60)

    (writer := threading.Thread(target=write)).start()
    assert len(next(Reader(InputOptions(), print).file(path))) == 1
    assert writer.is_alive()
    seen.set()
    writer.join()
