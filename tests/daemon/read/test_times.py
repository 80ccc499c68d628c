import itertools

import pytest

from offbeat.online.errors import InputError, SettingError
from tests.daemon.read.reading import NEW_YEAR, NOW, from_bus, from_file, jsonl

SPELLINGS = [
    *(NEW_YEAR * 10**power for power in (0, 3, 6, 9)),
    float(NEW_YEAR),
    f"{NEW_YEAR}000",
    f" {NEW_YEAR}.0 ",
    f"{NEW_YEAR},0",
    "2026-01-01T00:00:00Z",
    "2025-12-31T18:30:00.000000000-05:30",
    "2026-01-01 01:00:00 +0100",
    "2026-01-01 01:00:00 +0100 CET",
    "2026-01-01 00:00:00,000",
    "2026-01-01T02:00+02",
    "2026-01-01 00:00:00 UTC",
    "2026-01-01",
    "2026/1/1 0:00",
    "20260101T000000Z",
    "20260101000000",
    "20260101-00:00:00:000",
    "1.1.2026 00:00",
    "01/Jan/2026:01:00:00 +0100",
    "Thu, 01 Jan 2026 00:00:00 GMT",
    "Thu Jan  1 00:00:00 2026",
    "January 1, 2026 12:00 AM",
    "Jan  1 00:00:00",
]


def times(*values, **options):
    return from_bus(*(jsonl({"symbol": "a", "time": value}) for value in values), **options).times


@pytest.mark.parametrize("group", [1, None])
def test_every_spelling(group):
    assert dict(zip(map(repr, SPELLINGS), times(*SPELLINGS, group=group), strict=True)) == dict.fromkeys(
        map(repr, SPELLINGS), NEW_YEAR
    )


def test_a_date_without_a_year_is_the_latest_such():
    leap_day = 1709164800  # 2024
    assert times("Dec 31 23:59:59", "Feb 29 00:00:00") == [NEW_YEAR - 1, leap_day]
    assert times("1231 23:59", time_format="%m%d %H:%M") == [NEW_YEAR - 60]


def test_a_stated_unit():
    assert times(1500, "2500", time_format="ms") == [1.5, 2.5]
    table = "symbol;time\na;46023,5\n"
    assert from_file(table, "a.csv", time_format="days").times == [NEW_YEAR + 43200]
    with pytest.raises(InputError, match=r"a\.csv:2.*--time-format days"):
        from_file(table, "a.csv")


def test_a_stated_format_and_zone():
    assert times("02/01/2026 01:00", time_format="%d/%m/%Y %H:%M", timezone="Europe/Oslo") == [NEW_YEAR + 86400]
    assert times("2026-01-01T01:00:00", "2026-01-01T00:00:00Z", timezone="Europe/Oslo") == [NEW_YEAR] * 2


@pytest.mark.parametrize("value", ["01/02/2026", "soon", True, [1], 1e300, "2026-13-01", "9" * 500], ids=range(7))
def test_an_unreadable_time_loses_no_event(value, caplog):
    assert from_file(jsonl(*[{"symbol": "a", "time": value}] * 2)).times == [None, None]
    assert caplog.text.count("is unreadable or ambiguous") == 1
    assert "events:1" in caplog.text
    assert times(value) == [NOW]


@pytest.mark.parametrize("options", [{"timezone": "Mars/Olympus"}, {"time_format": "%Q"}, {"time_format": "iso"}])
def test_bad_options(options):
    with pytest.raises(SettingError, match="--time"):
        times(1, **options)


@pytest.mark.parametrize(
    "start",
    [
        "2026-01-01T00:00:07.25Z",
        "2026-01-01 00:00:07,250 INFO",
        "2026-01-01 00:00:07.250 1234",
        "[2026-01-01 01:00:07.25 +01:00]",
        "2026/01/01 00:00:07.250000",
        '::1 - ann [01/Jan/2026:01:00:07.25 +0100] "GET',
        "[Thu Jan 01 00:00:07.25 2026]",
        "Jan  1 00:00:07.25 alpha",
    ],
)
def test_a_raw_line_has_the_time_that_starts_it(start):
    assert from_bus(f"{start} door opened", format="text").times == [NEW_YEAR + 7.25]


@pytest.mark.parametrize("line", ["due on 2026-01-01 00:00:07", "00:11:22:33:44:55 up", "081109 203518 up", "1:2"])
def test_a_raw_line_that_no_time_starts_has_none(line):
    assert from_file(line, format="text").times == [None]


@pytest.mark.parametrize(
    "start",
    [
        "I0101 00:00:07.250000      1",
        "ERROR 2026-01-01 00:00:07,25",
        "2026-01-01 01:00:07.25 CET [7]",
        "Wed Dec 31 16:00:07.25 PST 2025",
        "2025-12-31 07:00:07.25 PM EST",
        "2026-01-01\N{NO-BREAK SPACE}00:00:07.25",
        "time=2026-01-01T00:00:07.25Z",
        "Dez 31 23:00:07.25 -0100",
    ],
)
def test_a_line_that_names_its_zone_or_has_a_prefix(start):
    assert from_bus(f"{start} door opened", format="text").times == [NEW_YEAR + 7.25]


def test_a_time_format_alone_reads_the_start_of_a_line():
    assert from_file("260101 000007 up\n", format="text", time_format="%y%m%d %H%M%S").times == [NEW_YEAR + 7]


@pytest.mark.parametrize(
    ("text", "spelling"),
    [
        ("2026-01-01 00:00 UTC", "%Y-%m-%d %H:%M %Z"),
        ("2026-01-01 01:00 CET", "%Y-%m-%d %H:%M %Z"),
        ("01/01/2026 00:00 GMT", "%d/%m/%Y %H:%M GMT"),
        ("20260101T0000Z", "%Y%m%dT%H%MZ"),
        ("2025-12-31 18:00:00 CST", None),
    ],
)
def test_a_zone_in_the_time_beats_the_option(text, spelling):
    found = from_bus(jsonl({"symbol": "a", "time": text}), time_format=spelling, timezone="America/Chicago")
    assert found.times == [NEW_YEAR]


@pytest.mark.parametrize(
    ("text", "advice"),
    [
        ("1/2/2026 3:09:10 PM up\n1/13/2026 3:09:10 PM up\n", "Add --time-format '%m/%d/%Y %I:%M:%S %p'\n"),
        ("[13/01/2026 15:09:10,5] up\n", "Add --time-format '%d/%m/%Y %H:%M:%S,%f'\n"),
        ("2026-01-01 00:00:00 IST up\n", "--timezone"),
    ],
)
def test_an_ambiguous_time_names_the_option(text, advice, caplog):
    assert set(from_file(text, format="text").times) == {None}
    assert advice in caplog.text


@pytest.mark.parametrize("digits", [20260101, "20260101", 202601010000, 20260101000000])
def test_digits_that_spell_a_date_are_not_silently_1970(digits, caplog):
    assert from_file(jsonl({"symbol": "a", "time": digits})).times == [NEW_YEAR]
    assert "--time-format s" in caplog.text


def test_a_counter_that_passes_a_date_stays_a_counter():
    assert from_file(jsonl(*({"symbol": "a", "time": n} for n in (20260099, 20260101)))).times == [20260099, 20260101]


@pytest.mark.parametrize("name", ["ts", "timestamp", "@t", "@timestamp", "time:timestamp"])
def test_usual_fields_are_used(name):
    assert from_bus(jsonl({"symbol": "a", name: NEW_YEAR}, {"symbol": "a", "time": 5})).times == [NEW_YEAR, 5]


def test_another_field_of_times_is_named(caplog):
    assert from_file("symbol,Placed On\na,2026-01-01 00:00\n", "a.csv").times == [None]
    assert "--time 'Placed On'" in caplog.text


@pytest.mark.parametrize("options", [{}, {"time": "date,time"}])
def test_a_date_and_a_time_in_two_columns(options):
    assert from_file("symbol,Date,Time\na,2026-01-01,00:00:07\n", "a.csv", **options).times == [NEW_YEAR + 7]


@pytest.mark.parametrize(
    "line",
    [
        "20260101-0:0:7:0|a",
        "2026-1-1 0:0:7 a",
        "2026-01-01\t00:00:07\ta",
        "2026-01-01 00:00:07 -12 degrees",
        "2026-01-01 00:00:07-1200-INFO a",
        "2026-01-01 03:00:07 +03 [7] LOG: a",
        "2026-01-01 02:00:07 GMT+2 a",
        "2025-12-31 12:00:07 p.m. -1200 a",
        "2026-01-01 00:00:07 EST-01 a",
        "2026-01-01 00:00:07 PM-SERVER a",
        "INFO  [main] 2026-01-01 00:00:07,000 a",
        "[GIN] 2026/01/01 - 00:00:07 | a",
        "7:M 01 Jan 2026 00:00:07.000 * a",
        "E20260101 00:00:07.000000 7 a.cc:1] a",
        f"{NEW_YEAR + 7}: a",
        f"[{NEW_YEAR + 7}.000] a",
    ],
)
def test_a_line_s_time_takes_what_belongs_to_it_and_no_more(line):
    assert from_bus(line, format="text").times == [NEW_YEAR + 7]


@pytest.mark.parametrize("line", ["retry after [2026-01-01 00:00:00]", "2026-01-01 00:75:00 a", "1234567890 paid"])
def test_what_only_looks_like_a_line_s_time(line):
    assert from_file(line, "a.log").times == [None]


@pytest.mark.parametrize("text", ["2026-12", "2026-061", "Mar 26", "0001-01-01T00:00:00Z"])
def test_what_names_no_day_is_no_time(text):
    assert from_file(jsonl({"symbol": "a", "time": text})).times == [None]


def test_the_suggested_format_reads_a_time_after_a_level_or_before_a_bar(caplog):
    text = "INFO 13/01/2026 00:00:00 a\n13/01/2026 00:00:07|INFO|b\n"
    from_file(text, "a.log")
    assert "Add --time-format '%d/%m/%Y %H:%M:%S'\n" in caplog.text
    times = from_file(text, "a.log", time_format="%d/%m/%Y %H:%M:%S").times
    assert times == [NEW_YEAR + 12 * 86400, NEW_YEAR + 12 * 86400 + 7]


def test_a_duration_named_time_gives_way_to_a_timestamp():
    found = from_file(jsonl(*({"symbol": str(n), "time": 0.9 - n / 10, "timestamp": NEW_YEAR + n} for n in range(3))))
    assert (found.symbols, found.times) == (["0", "1", "2"], [NEW_YEAR, NEW_YEAR + 1, NEW_YEAR + 2])


def test_a_date_and_a_time_of_digits_alone():
    assert from_file("symbol,date,time\na,20260101,000007\n", "a.csv").times == [NEW_YEAR + 7]


def test_times_that_are_converted_together_equal_those_converted_alone():
    texts = ["2026-01-01T00:00:00.25Z", "2026-01-01T01:00:00+01:00", "2026-01-01T01:00:00", "0001-01-01T00:00:00Z"]
    for zone, pair in itertools.product(["UTC", "Europe/Oslo"], itertools.product(texts, repeat=2)):
        assert times(*pair, timezone=zone) == [times(text, 5, timezone=zone)[0] for text in pair]
