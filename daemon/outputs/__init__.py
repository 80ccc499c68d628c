"""Where a stream's records go. Each output is one module here, and one line in `OUTPUTS`."""

from collections.abc import Callable
from pkgutil import resolve_name

from offbeat.daemon.outputs.base import StreamOutput
from offbeat.daemon.stream.setup import StreamSetup

OUTPUTS: dict[str, Callable[[StreamSetup], object]] = {
    "offbeat.daemon.outputs.mqtt": lambda setup: setup.mqtt,
    "offbeat.daemon.outputs.nats": lambda setup: setup.cluster,
    "offbeat.daemon.outputs.alertmanager": lambda setup: setup.config.options.alertmanager,
    "offbeat.daemon.outputs.webhook": lambda _: True,  # Its address may be in the environment.
}
"""For each module, whether a stream may use it. Only then is it imported, and its `create` asked for outputs."""


def create_outputs(setup: StreamSetup) -> list[StreamOutput]:
    """Create the outputs that the stream uses."""
    modules = [resolve_name(path) for path, is_used in OUTPUTS.items() if is_used(setup)]
    return [output for module in modules for output in module.create(setup)]
