"""The commands that control a running daemon. They need read access to its state folder."""

from pathlib import Path
from typing import Annotated, Any, TypeAlias

import typer

from offbeat.daemon.cli.layout import moment
from offbeat.daemon.cli.options import StreamName, command
from offbeat.daemon.cli.output import emit, plain, warn
from offbeat.daemon.values import seconds
from offbeat.daemon.web.contact import call
from offbeat.online.commands import Accept, Freeze, Mute, Resume
from offbeat.storage.folder import StateFolder

Folder: TypeAlias = Annotated[Path, typer.Option(metavar="DIR", help="The daemon's state folder.")]


def _post(state: Path, name: str | None, what: str, body: object) -> Any:
    folder = StateFolder(state)
    return call(folder, f"/api/streams/{folder.existing_stream(name).name}/{what}", body)


@command
def accept(
    alert: Annotated[str, typer.Argument(metavar="ALERT", help="An alert's id, or its cause.")],
    state: Folder,
    name: StreamName = None,
) -> None:
    """Treat the pattern behind an alert as normal from now on."""
    _post(state, name, "commands", Accept(alert))
    warn(f"the pattern of {alert} is now normal")


@command
def mute(
    pattern: Annotated[str, typer.Argument(metavar="PATTERN", help="Keys to mute, such as 'pump-*'.")],
    state: Folder,
    duration: Annotated[str, typer.Option("--for", metavar="DURATION", help="How long. 0 lifts the mute.")] = "1h",
    name: StreamName = None,
) -> None:
    """Raise no alert about some keys for a while."""
    length = seconds(duration)
    _post(state, name, "commands", Mute(pattern, length))
    warn(f"{pattern} is muted for {duration}" if length else f"{pattern} is no longer muted")


@command
def freeze(state: Folder, name: StreamName = None) -> None:
    """Keep scoring, but stop learning and forgetting."""
    _post(state, name, "commands", Freeze())
    warn("learning is frozen until `offbeat resume`")


@command
def resume(state: Folder, name: StreamName = None) -> None:
    """Learn again after a freeze."""
    _post(state, name, "commands", Resume())
    warn("learning again")


@command
def versions(state: Folder, name: StreamName = None) -> None:
    """List the earlier models that `rollback` can return to."""
    from offbeat.storage.versions import Versions

    found = Versions(StateFolder(state).existing_stream(name)).all()
    emit(found, lambda each: plain(f"{each.version:>5}  {moment(each.time)}  {each.events:>14,} events  {each.reason}"))
    if not found:
        warn("there are no versions yet: the first is saved when warm-up ends")


@command
def rollback(
    version: Annotated[int, typer.Argument(metavar="VERSION", help="One of those that `offbeat versions` lists.")],
    state: Folder,
    name: StreamName = None,
) -> None:
    """Return to an earlier model. Open sessions go on."""
    saved = _post(state, name, "rollback", {"version": version})["saved"]
    warn(f"back at version {version}; the model that it replaced is version {saved}")
