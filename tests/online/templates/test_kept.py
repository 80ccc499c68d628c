import random

import pytest

from offbeat.online.batch import ERROR, FINE, NO_LEVEL, WARNING
from offbeat.online.templates.levels import level_of
from offbeat.online.templates.mask import Masker

KEPT = [
    ('"GET /cart/17/items?page=2 HTTP/1.1" 200 404', '"GET /cart/<*>/items" 200 <*>', FINE),
    ("GET /cart 404 3.2 ms", "GET /cart 404 <*>", WARNING),
    ("PUT https://api.example.org/users/ann@example.org 503", "PUT <*>/users/<*> 503", ERROR),
    ("GET /blog/how-to-bake-a-cake", "GET /blog/<*>", NO_LEVEL),
    ("GET /logo.png, POST /login.php", "GET /<*>, POST /login.php", NO_LEVEL),
    ('| 500 | 1ms | GET     "/pay"', '| 500 | <*> | GET "/pay"', ERROR),
    ("method=GET path=/cart status=502 bytes=404", "method=GET path=/cart status=502 bytes=<*>", ERROR),
    ('{"statusCode": 429}', '{"statusCode": 429}', WARNING),
    ("Completed 201 Created in 4ms", "Completed 201 Created in <*>", FINE),
    ("upstream returned 502 for job 4", "upstream returned 502 for job <*>", ERROR),
    ("exited with code 0", "exited with code 0", FINE),
    ("WARN exit_code=137", "WARN exit_code=137", ERROR),
    ("code=exited, status=1/FAILURE", "code=exited, status=1/FAILURE", ERROR),
    ("rc=-1", "rc=-1", ERROR),
    ("killed by signal 9", "killed by signal 9", ERROR),
    ("error code E1234", "error code E1234", ERROR),
    ("ORA-00942: table or view does not exist", "ORA-00942: table or view does not exist", NO_LEVEL),
    ("ERROR job 7: TNS-12541: no listener", "ERROR job <*>: TNS-12541: no listener", ERROR),
    ("ERROR 1045 (28000): Access denied", "ERROR 1045 (<*>): Access denied", ERROR),
    ("10:00:01 ERROR 1146 (42S02) at line 3: gone", "<*> ERROR 1146 (<*>) at line <*>: gone", ERROR),
    ("not saved: Error 1062: Duplicate entry", "not saved: Error 1062: Duplicate entry", ERROR),
    ("order status=3", "order status=3", NO_LEVEL),
    ("E0302 09:00:01.000001   17 a.go:41] lost", "E<*> a.go:41] lost", ERROR),
    ("I0302 09:00:01.000001   17 a.go:41] lost", "I<*> a.go:41] lost", FINE),
    ("<4>fan 2 slow", "<4>fan <*> slow", WARNING),
    ("%LINK-3-UPDOWN: Gi0/1", "%LINK-3-UPDOWN: <*>", ERROR),
    ("[Worker-1/ERROR] lost", "[<*>/ERROR] lost", ERROR),
    ("s.Cart2Service#31 paid", "s.Cart2Service#31 paid", NO_LEVEL),
    ("/srv/v12/shop/cart.py:7 paid", "<*>/shop/cart.py:7 paid", NO_LEVEL),
    ("job-7-failed", "<*>-failed", NO_LEVEL),
    (r"copy 7 done\nnext", r"copy <*> done\nnext", NO_LEVEL),
    ("1", "1", NO_LEVEL),
    (" 0\n", "0", NO_LEVEL),
]
MASKED = [
    ("17", "<*>"),
    ("ORD-00942: paid", "<*>: paid"),
    ("10:00:01 ERROR 1045 --- lost", "<*> ERROR <*> --- lost"),
    ("10:00:01 ERROR 1045: lost", "<*> ERROR <*>: lost"),
    ("1 left", "<*> left"),
    ("query returned 200 rows", "query returned <*> rows"),
    ("GET /cart 200 ms", "GET /cart <*>"),
    ("status 12 of 40", "status <*> of <*>"),
    ("status=1767225600", "status=<*>"),
    ("zip code 123, receivedCode: 1234", "zip code <*>, receivedCode: <*>"),
    ("ERROR 4711 --- up", "ERROR <*> --- up"),
    ("read path=/var/lib/shop", "read path=<*>"),
    ("Order#7 created", "<*> created"),
    ("db.example.org:80", "<*>"),
    (r"CORP\tom", "<*>"),
]


def masked(line, **options):
    return Masker(**options)([line]).text(0)


@pytest.mark.parametrize(("line", "template", "level"), KEPT)
def test_what_happened_is_kept(line, template, level):
    assert (masked(line), level_of(masked(line))) == (template, level)


@pytest.mark.parametrize(("line", "template"), MASKED)
def test_other_numbers_and_paths_are_values(line, template):
    assert masked(line) == template


@pytest.mark.parametrize(
    ("line", "level"),
    [
        ("10:00:00 INFO retry after ERROR from db", FINE),
        ("10:00:00 [warn] slow", WARNING),
        ("[10:00:00 WRN] slow", WARNING),
        ("[Jan 1 10:00:00] [core:error] lost", ERROR),
        ("[10:00:00] production.ERROR: lost", ERROR),
        ("Jan 1 10:00:00 web sshd[4]: fatal: lost", ERROR),
        ("10:00:00 4 5 W Panel: slow", WARNING),
        ("E/Panel: lost", ERROR),
        ("WARNING:root:slow", WARNING),
        ('{"level":"debug","msg":"error"}', FINE),
        ("fail: Shop.Cart[0] lost", ERROR),
        ("no error was found", NO_LEVEL),
        ("water level=high", NO_LEVEL),
    ],
)
def test_levels(line, level):
    assert level_of(masked(line)) == level


def test_a_pinned_number_is_no_time_size_or_id():
    line = "10:00:00,404 order 404 took 404 ms, size=404, sent 404 rows, app[404] said 404"
    assert masked(line, pins=["404"]) == "<*> order <*> took <*>, size=<*>, sent <*> rows, app[<*>] said 404"
    assert masked("valve 3 took 3 ms", pins=["3"]) == "valve 3 took <*>"


def test_grouping_lines_by_outline_changes_no_result():
    """A pin with a digit turns the grouping off."""
    rng = random.Random(3)
    words = [word for line, *_ in KEPT + MASKED for word in line.split()] + ["5", "404", "77777", "c0de", "\n"]
    lines = [line for line, *_ in KEPT] + [" ".join(rng.choices(words, k=rng.randint(1, 6))) for _ in range(5000)]
    grouped, alone = Masker()(lines), Masker(pins=["absent1"])(lines)
    assert [(line, grouped.text(row)) for row, line in enumerate(lines) if grouped.text(row) != alone.text(row)] == []


@pytest.mark.parametrize("line", ["GET /a [{}]", "GET /a ({})", "GET /a 1.5ms {}", 'fe be/a 0/0/-1/2/3 {} 404 "GET /"'])
def test_a_status_in_brackets_or_after_timers(line):
    masked = Masker()([line.format(200), line.format(503)])
    assert ("200" in masked.text(0), "503" in masked.text(1), "404" in masked.text(1)) == (True, True, False)
