import pytest

from offbeat.daemon.bus.address import resolve
from offbeat.daemon.config import configure
from offbeat.daemon.options import BrokerOptions
from offbeat.daemon.values import seconds
from offbeat.online.errors import SettingError

FILE = """
state = "state"
depth = 3

[streams.shop]
topic = "shop/#"
idle = "15m"
key = "order.id"

[streams.fleet]
topic = ["fleet/+/events", "depot/#"]
false-alarms = 1e-4
depth = 4
"""


@pytest.fixture
def written(tmp_path):
    def write(text):
        (path := tmp_path / "offbeat.toml").write_bytes(text if isinstance(text, bytes) else text.encode())
        return path

    return write


def test_options_override_streams_which_override_the_top(written, tmp_path):
    config = configure(written("\ufeff" + FILE.replace("\n", "\r\n")), {"false_alarms": "0.001"})
    shop, fleet = config.streams
    assert config.state == tmp_path / "state"
    assert (shop.name, shop.options.topic, shop.inputs.key) == ("shop", ("shop/#",), ("order.id",))
    assert (shop.settings.idle, shop.settings.depth) == (900, 3)
    assert (fleet.settings.depth, fleet.settings.false_alarms) == (4, 0.001)
    assert configure(written(FILE), {}, "fleet").only_stream.settings.false_alarms == 1e-4


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ("[streams.a]\nfalse_alarm = 0.1", "streams.a.false_alarm: unknown key; did you mean false_alarms"),
        ("[stream.a]\ndepth = 1", "did you mean streams"),
        ("[[streams]]\ndepth = 1", r"\[streams.NAME\]"),
        ("[streams.a]\nbroker = 'x'", "belongs above"),
        ("[streams.a]\ndepth = 99", "streams.a.depth: expected int <= 16"),
        ("format = 'jsn'", "'jsn' is not one of"),
        ("idle = 'soon'", "not a duration"),
        ("idle = inf", "finite"),
        ("password = 'hunter2'", "password_file"),
        ("max-age = 1\nmax_age = 2", "twice"),
        ("[streams.a]\n[streams.b]\ntopic = 'b'", "a has none"),
        ("[streams.'../up']", "cannot name a stream"),
        ("depth = ", "not valid TOML"),
        ("depth = 3\r\nkey = \u201cid\u201d", "line 2.* left double quotation mark"),
        ("depth =\xa03", "no-break space"),
        ("state = ''", "state is empty"),
        ("a = " + "[" * 5000, "not valid TOML"),
        ("depth = 3".encode("utf-16"), "not UTF-8"),
    ],
    ids=lambda value: ascii(value)[:30],
)
def test_a_mistake_is_named(written, text, message):
    with pytest.raises(SettingError, match=message):
        configure(written(text), {})


@pytest.mark.parametrize(
    ("text", "value"), [("90", 90), ("15m", 900), ("1h30m", 5400), ("250ms", 0.25), ("2 d", 172800)]
)
def test_durations(text, value):
    assert seconds(text) == value


@pytest.mark.parametrize(
    ("text", "shown"),
    [("host", "mqtt://host:1883"), ("mqtts://me@host/", "mqtts://host:8883"), ("mqtt://[::1]:7", "mqtt://[::1]:7")],
)
def test_addresses(text, shown):
    assert str(resolve(BrokerOptions(broker=text))) == shown


@pytest.mark.parametrize(
    "text", ["mqtt://me:hunter2@host", "mqtt://me:hunter2/@host", "ftp://hunter2", "embedded://0.0.0.0"]
)
def test_a_bad_address_is_not_quoted(text):
    with pytest.raises(SettingError) as caught:
        resolve(BrokerOptions(broker=text))
    assert "hunter2" not in str(caught.value)


def test_certificates_are_not_silently_ignored_without_tls():
    with pytest.raises(SettingError, match="mqtts"):
        resolve(BrokerOptions(ca_file="ca.pem"))
