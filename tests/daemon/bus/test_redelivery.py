import pytest

from offbeat.daemon.bus.redelivery import Redelivery
from offbeat.storage.journal import Receipts


def receipt(number):
    """Of a stream's message of that number, where all are alike and packet ids go round."""
    return (1 + number % 65_535).to_bytes(2) + b"same"


@pytest.mark.parametrize(("again", "unseen"), [(0, 30_000), (1, 1), (2000, 2000), (60_000, 5000), (30_000, 35_000)])
def test_only_what_had_arrived_is_a_repeat(again, unseen):
    redelivery, total = Redelivery(Receipts(0, b"")), 200_000
    redelivery.add([receipt(number) for number in range(total)])
    redelivery.reconnect()
    verdicts = [redelivery.is_repeat(receipt(number)) for number in range(total - again, total + unseen)]
    assert verdicts == [True] * again + [False] * unseen
