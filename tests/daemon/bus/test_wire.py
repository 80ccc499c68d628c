from itertools import pairwise

import pytest
from hypothesis import given
from hypothesis import strategies as st
from paho.mqtt.client import topic_matches_sub

from offbeat.daemon.bus.lag import Lag
from offbeat.daemon.bus.redelivery import Redelivery
from offbeat.daemon.bus.topics import check_filters
from offbeat.daemon.bus.wire import Splitter, acknowledgements
from offbeat.online.errors import SettingError
from offbeat.storage.journal import Receipts
from tests.rig import packet

PING, PUBACK = b"\xd0\x00", b"\x40\x02\x00\x07"
publishes = st.tuples(st.binary(max_size=300), st.integers(0, 65535), st.text(max_size=9), st.sampled_from([0, 5, 200]))


@given(st.lists(publishes | st.sampled_from([PING, PUBACK])), st.booleans(), st.lists(st.integers(0, 3000)))
def test_packets_are_sorted_out_however_the_bytes_are_cut(items, v5, cuts):
    data, wanted = b"", []
    for item in items:
        if isinstance(item, bytes):
            data += item
        else:
            payload, number, topic, size = item
            properties = (bytes([size, 1]) if size > 127 else bytes([size])) + b"p" * size if v5 else b""
            data += packet(payload, number, topic, properties=properties)
            wanted.append((0x32 if number else 0x30, number.to_bytes(2) if number else b"", topic.encode(), payload))
    splitter = Splitter(has_properties=v5, max_payload=1000)
    pieces = [data[start:end] for start, end in pairwise([0, *sorted(cuts), None])]
    assert [each for piece in pieces for each in splitter.feed(piece)] == wanted
    assert splitter.others == b"".join(item for item in items if isinstance(item, bytes))


@pytest.mark.parametrize("size", [1000, 70_000, 10_000_000])
def test_an_oversized_message_is_skipped_without_being_held(size):
    data = packet(b"x" * 1_000_000, 1, "big") + PING + packet(b"next", 2, "small")
    splitter, found = Splitter(has_properties=False, max_payload=10), []
    for at in range(0, len(data), size):
        found += splitter.feed(data[at : at + size])
        assert len(splitter._buffer) < 300_000
    assert found == [(0x32, b"\0\1", b"big", None), (0x32, b"\0\2", b"small", b"next")]
    assert splitter.others == PING


@pytest.mark.parametrize(
    "data", [b"\x30\xff\xff\xff\xff\x01", b"\x32\x03\x00\x09a", b"\x30\x00", b"\x20\xff\xff\xff\x7f"]
)
def test_what_is_not_mqtt_is_refused(data):
    with pytest.raises(ValueError, match=r"packet|length"):
        Splitter(has_properties=False, max_payload=10).feed(data)


def test_acknowledgements():
    assert acknowledgements([]) == b""
    assert acknowledgements([b"\0\7", b"\0\7"]) == PUBACK * 2


def test_a_receipt_is_expected_again_until_the_broker_has_seen_its_acknowledgement():
    redelivery = Redelivery(Receipts(7, b"\0\1aaaa"))
    redelivery.reconnect()
    redelivery.settle(7)
    assert (redelivery.expected, redelivery.settled) == ({b"\0\1aaaa"}, 6)
    redelivery.expected.clear()
    assert redelivery.add([b"\0\2bbbb", b"\0\3cccc", b"\0\3dddd"]).total == 10
    redelivery.settle(8)
    redelivery.reconnect()
    assert redelivery.expected == {b"\0\3dddd"}


def test_a_resumed_session_is_behind_until_its_own_status_comes_back():
    lag = Lag(resumed=True)
    lag.sent(b"now")
    lag.heard(b"retained from an earlier run")
    assert lag.behind
    lag.heard(b"now")
    assert not lag.behind
    assert not Lag(resumed=False).behind


filters = st.builds(
    lambda levels, rest: "/".join(levels + rest),
    st.lists(st.sampled_from("ab+"), min_size=1, max_size=2),
    st.sampled_from([[], ["#"]]),
)


@given(filters, filters)
def test_filters_are_refused_exactly_if_some_topic_matches_both(one, other):
    topics = ["a", "b", "a/a", "a/b", "b/a", "b/b"]
    if any(topic_matches_sub(one, topic) and topic_matches_sub(other, topic) for topic in topics):
        with pytest.raises(SettingError, match="overlap"):
            check_filters([one, other], "out")
    else:
        check_filters([one, other], "out")


@pytest.mark.parametrize("text", ["", "a/#/b", "a+", "$share/group/a", "out/#", "out"])
def test_unusable_filters(text):
    with pytest.raises(SettingError):
        check_filters([text], "out")
