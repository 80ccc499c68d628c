"""This module times probes from their publication to the first record about them, while other messages flow.

One thread does it all on raw sockets, so that neither a client library nor the GIL adds to what is measured.
"""

import random
import re
import select
import time
from itertools import cycle

import numpy as np

from offbeat.daemon.bus.wire import Splitter
from tests import rig

_PROBE = re.compile(rb'"probe(\d+)"')
_STEPS = ["cart", "ship", "logout", "pay", "browse", "login"]


def fault(number):
    """The same fault again and again would become a drift."""
    return rig.session(f"probe{number}", random.Random(number).sample(_STEPS, len(_STEPS)))


def delays(port, channel, background, rate, seconds, probes, probe=fault):
    """Milliseconds for each probe that is answered on `channel`, with `rate` other messages a second at QoS 1."""
    packets = [rig.packet(each, number) for each, number in zip(background, cycle(range(1, 65_000)))]
    probing = [rig.packet(rig.lines(probe(number)), 65_000 + number % 500) for number in range(probes)]
    sent, heard, done, splitter = [], {}, 0, Splitter(has_properties=False, max_payload=1 << 20)
    with rig.Firehose(port) as firehose, rig.Firehose(port) as ear:
        topic = f"{rig.OUT}/{channel}".encode()
        ear.socket.sendall(bytes([0x82, len(topic) + 5, 0, 1, 0, len(topic)]) + topic + b"\0")
        assert ear.socket.recv(5)[0] == 0x90
        start = time.monotonic()
        while (elapsed := time.monotonic() - start) < seconds + 0.5:
            if elapsed < seconds:
                firehose.socket.sendall(b"".join(packets[done : (done := int(elapsed * rate))]))
                if len(sent) < elapsed / seconds * probes:
                    sent.append(time.monotonic())
                    firehose.socket.sendall(probing[len(sent) - 1])
            if select.select([firehose.socket], [], [], 0)[0]:
                firehose.socket.recv(1 << 18)  # Acknowledgements.
            if select.select([ear.socket], [], [], 0.001)[0]:
                data, now = ear.socket.recv(1 << 18), time.monotonic()
                for *_, payload in splitter.feed(data):
                    for number in _PROBE.findall(payload):
                        heard.setdefault(int(number), now)
    return np.array([(now - sent[number]) * 1000 for number, now in heard.items()])
