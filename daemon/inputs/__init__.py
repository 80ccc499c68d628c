"""Where a stream's messages come from. Each input is one module here, and one line in `INPUTS`."""

from collections.abc import Callable
from pkgutil import resolve_name

from offbeat.daemon.inputs.base import StreamInput
from offbeat.daemon.stream.setup import StreamSetup

INPUTS: dict[str, tuple[str, Callable[[StreamSetup], object]]] = {
    "mqtt": ("offbeat.daemon.inputs.mqtt:MqttInput", lambda setup: setup.mqtt),
    "nats": ("offbeat.daemon.inputs.nats:NatsInput", lambda setup: setup.cluster),
}
"""For each name, the class and whether a stream uses it. An input's position is stored under its name.

A class is imported only when it is used, because its library may be an optional one.
"""


def create_inputs(setup: StreamSetup, journal: object) -> dict[str, StreamInput]:
    """Create the inputs that the stream uses. Each is given the setup, and the journal that says where to go on."""
    return {name: resolve_name(path)(setup, journal) for name, (path, is_used) in INPUTS.items() if is_used(setup)}
