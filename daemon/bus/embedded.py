"""A broker of offbeat's own, for trying things out. It speaks MQTT 3.1.1 and keeps nothing across a restart."""

import socket
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import replace

from offbeat.daemon.bus.address import Address
from offbeat.daemon.read.limits import MAX_BYTES
from offbeat.online.errors import SettingError


def free_port(host: str, preferred: int = 0) -> int:
    try:
        with socket.create_server((host, preferred)) as probe:
            return int(probe.getsockname()[1])
    except OSError:
        if not preferred:
            raise
        return free_port(host)


@contextmanager
def embedded(address: Address) -> Iterator[Address]:
    """Run a broker in a child process, which ends with this one. With no port given, it takes 1883 if that is free."""
    try:
        from iotcore import Broker
    except ImportError:
        raise SettingError("the embedded broker needs offbeat's demo extra: pip install iotcore") from None
    host = "127.0.0.1" if address.host == "localhost" else address.host
    port = address.port or free_port(host, 1883)
    with Broker(port=port, listen=host, max_payload_size=MAX_BYTES):
        yield replace(address, host=host, port=port, version="3.1.1")
