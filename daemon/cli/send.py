"""`send`: a file, or standard input, onto the bus."""

import re
import socket
import time
from pathlib import Path
from typing import Annotated

import typer

from offbeat.daemon.cli import output
from offbeat.daemon.cli.options import File, command
from offbeat.daemon.options import BrokerOptions
from offbeat.daemon.read.options import InputOptions
from offbeat.online.errors import SettingError


@command
def send(
    file: File,
    bus: BrokerOptions,
    inputs: InputOptions,
    topic: Annotated[
        str | None, typer.Option(metavar="TEXT", help="Default: offbeat/in/HOST, and for a file offbeat/in/HOST/NAME.")
    ] = None,
    follow: Annotated[bool, typer.Option("--follow", "-f", help="Go on as the file grows or is rotated.")] = False,
    batch: Annotated[int, typer.Option(min=1, metavar="BYTES", help="The size of a message.")] = 100_000,
    rate: Annotated[
        float, typer.Option(min=0.001, metavar="MB/S", help="The top speed. A broker drops what piles up in it.")
    ] = 10,
) -> None:
    """Publish a file as it is, in batches. Give the daemon the options that say how to read it."""
    from offbeat.daemon.bus.address import resolve
    from offbeat.daemon.bus.sender import sender
    from offbeat.daemon.read.payloads import payloads

    address, topic = resolve(bus), _usual_topic(file) if topic is None else topic
    if address.scheme == "embedded":
        raise SettingError("--broker: give the URL that the daemon printed for its embedded broker")
    if not re.fullmatch(r"[^#+\0\ud800-\udfff]{1,1000}", topic):
        raise SettingError(f"--topic: cannot publish to {topic!r}; give one such as offbeat/in/shop, with no + or #")
    output.announce_compilation()
    messages, due = 0, 0.0
    with sender(address, topic) as publish, output.Rejections() as on_reject, output.progress("sending") as report:
        for payload in payloads(file, inputs, batch, on_reject, follow=follow, on_progress=None if follow else report):
            time.sleep(max(0, due - time.monotonic()))
            due = time.monotonic() + len(payload) / (rate * 1e6)
            publish(payload)
            messages += 1
    output.warn(f"sent {messages:,} message{'' if messages == 1 else 's'} to {topic}")


def _usual_topic(file: Path) -> str:
    levels = [socket.gethostname()] if str(file) == "-" else [socket.gethostname(), file.name]
    return "/".join(["offbeat/in", *(re.sub(r"[^\w.-]", "_", level) for level in levels)])
