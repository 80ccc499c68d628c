import random
import re

import pytest

from offbeat.online.templates.mask import MAX_TEMPLATE, Masker


def masked(line, **options):
    return Masker(**options)([line]).text(0)


ONE_WORD = r"""
    42 -3.5e9 0x7fff deadbeef cfda 12ms 99% #7 job_17 3f2c9a1e-77b0-4c1d-9e55-0a1b2c3d4e5f 10.0.0.7 10.0.0.0/8
    /10.0.0.7:80 fe80::abcd fe80::a%eth0 ::1 ::ffff:10.0.0.1 aa:bb:cc:dd:ee:ff aa-bb-cc-dd-ee-ff shop.example.com
    db.eu.example.no cache.shop.prod:6379 ann.o'hara+x@example.org /var/log ./run ../up ~/notes src/shop/cart
    C:\Users\ann \\host\share report.pdf t.co:443
"""
VALUES = [
    *ONE_WORD.split(),
    "https://ann:p=w,d@example.org/a?b=c&d=e",
    "Thu Jan  1 00:00:00 UTC 2026",
    "1 January 2026 3:04 PM",
    "2026-01-01T00:00:00+01:00",
    "[2001:db8::1]:443",
    "localhost:80",
    "Shop.Example.NO:80",
    "5.2 KB",
    "<1 sec",
    "403 bytes (0.4 KB)",
    "1, 2, 3",
    "a1 b2 c3",
    "1 [2, 3] (4)",
    "QmFzZVNpeHRyRmQvZXJ",
]


@pytest.mark.parametrize("value", VALUES)
def test_values_are_masked_by_shape(value):
    assert masked(f"got {value} today") == "got <*> today"
    assert masked(f"got={value}.") == "got=<*>."


@pytest.mark.parametrize(
    "line",
    [
        "read/write on I/O can't go on...",
        "order.payment.failed: java.io.IOException",
        "link.state.up",
        "a dead feed was added",
        "May we proceed",
        "updateVisibleStateOfAllRows",
        "Shop::Cart::add",
        "Failed password for root",
        "password expired, token refreshed",
        "Invalid token: expired",
        "auth: login ok",
        "PasswordManager: started",
        "état=arrêté",
    ],
)
def test_words_stay(line):
    assert masked(line) == line


@pytest.mark.parametrize(
    ("line", "template"),
    [
        ("rpm=3 heat:21.5 load = 4", "rpm=<*> heat:<*> load = <*>"),
        ('{"rpm": 3, "ids": ["a1", "b2"]}', '{"rpm": <*>, "ids": ["<*>"]}'),
        ("fan\N{NO-BREAK SPACE}3", "fan <*>"),
        ("fan speed........12", "fan speed...<*>"),
        ("Mar  9 10:00:01 web shop[41]: up\r", "<*> web shop[<*>]: up"),
        ("\x1b[1;31mER\x1b[0mROR #033[0m\t now ", "ERROR now"),
        ("moved row 1 to 2, row 3 to 4, row 5 to 6, row 7 to 8", "moved row <*> to <*>, row <*> to <*>"),
        ("user=ann ruser= host=web state=up", "user=<*> ruser=<*> host=<*> state=up"),
        ("用户123登录成功", "用户<*>登录成功"),
    ],
)
def test_names_stay(line, template):
    assert masked(line) == template


@pytest.mark.parametrize(
    "line",
    [
        "password=swordfish",
        "PGPASSWORD=sword,fish;x psql",
        "db_password: swordfish",
        "db2_password = sword(fish",
        'passwd="sword fish" next',
        "{'apiKey': 'swordfish'}",
        r"{\"client_secret\":\"sword fish\"}",
        "secret_key_base=swordfish",
        ":token => 'swordfish'",
        "X-Api-Key: swordfish",
        "api key: swordfish",
        "sessionId=swordfish",
        "pushed with ghp_swordfishswordfishswordfish",
        "Authorization: Basic swordfish",
        "Cookie: a=sword; b=fish",
        "sent Bearer swordfish",
        "login --password swordfish",
        "login --token swordfish",
        "with password swordfish",
        "the password is swordfish",
        "with token swordfishswordfish",
        "<password>sword fish</password>",
        "Server=db;Pwd=swordfish;Port=1",
        "postgres://ann:swordfish@db/shop",
        "ann:swordfish@db",
        "GET /login?user=sword&pw=fish",
        "mail to <sword.fish@example.org>",
        "user 1 password=[sword fish]",
    ],
)
def test_credentials_never_show(line):
    assert not re.search("sword(?<!password)|fish", masked(line).lower())


def test_masks_and_pins():
    assert masked("job in berlin 7", masks=[re.compile("berlin|paris")]) == "job in <*>"
    assert masked("status 404 of 4040 at /cart", pins=["404", "/cart"]) == "status 404 of <*> at /cart"
    assert masked("password=404", pins=["404"]) == "password=<*>"


@pytest.mark.parametrize("pins", [[], ["404"]])
def test_a_line_is_masked_alike_whatever_is_around_it(pins):
    rng = random.Random(1)
    pieces = [*"a1.:/\\'\"=([)]<*>-@, \té中\0", "<*>", "key", "password", "Jan", "ms", "ffff", "::", "x" * 600, "404"]
    pieces += ["|", " | ", "GET ", "status", "code ", "error ", "#", ".go:", "Ab", "%", "\\n", "failed", " -p", "1 "]
    lines = ["".join(rng.choices(pieces, k=rng.randrange(12))) for _ in range(3000)]
    masker = Masker(pins=pins)
    together = masker(lines)
    assert [together.text(row) for row in range(len(lines))] == [masker([line]).text(0) for line in lines]
    assert max(map(len, together.values)) < 1.5 * MAX_TEMPLATE
