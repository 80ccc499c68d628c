"""`status`, `watch` and `page`: looking at a running daemon. They need read access to its state folder."""

import time
from collections.abc import Iterator
from itertools import count
from typing import Annotated, Any, Literal

import msgspec
import typer

from offbeat.daemon.cli.control import Folder
from offbeat.daemon.cli.layout import describe
from offbeat.daemon.cli.options import StreamName, command
from offbeat.daemon.cli.output import emit, is_terminal, plain, warn
from offbeat.daemon.web.contact import call, unlocking_link
from offbeat.online.errors import InputError, StateError
from offbeat.online.records import Alert, Drift, Incident
from offbeat.storage.folder import StateFolder

_POLL = 0.25
_CHOICES = {"alerts": ("alert",), "incidents": ("incident", "drift"), "all": ("alert", "incident", "drift")}


@command
def status(state: Folder, name: StreamName = None) -> None:
    """Show how each stream of a running daemon is doing."""
    folder = StateFolder(state)
    streams = _streams(folder, name)
    for stream in streams:
        records = call(folder, f"/api/streams/{stream['stream']}/records")["records"]
        stream["incidents"] = [each for each in records if each.get("state") in ("open", "update")]
    emit(streams, _layout)


@command
def watch(
    state: Folder,
    name: StreamName = None,
    emitted: Annotated[
        Literal["all", "alerts", "incidents"], typer.Option("--emit", help="The records to print.")
    ] = "all",
    last: Annotated[int, typer.Option(min=0, metavar="NUMBER", help="Begin with this many earlier ones.")] = 0,
) -> None:
    """Print a running daemon's alerts and incidents as they come."""
    folder = StateFolder(state)
    streams = _streams(folder, name)
    if worker := streams[0]["worker"]:
        raise InputError(f"this is worker {worker}: worker 0 has the alerts of all the workers")
    feeds = [_feed(folder, stream["stream"], _CHOICES[emitted], last) for stream in streams]

    def layout(record: dict[str, Any]) -> str:
        text = describe(msgspec.convert(record, Alert | Incident | Drift))
        return f"[{record['stream']}] {text}" if len(feeds) > 1 else text

    for turn in count():
        for feed in feeds:
            emit(next(feed), layout)
        if not turn and is_terminal():
            warn("watching; Ctrl-C stops")
        time.sleep(_POLL)


@command
def page(state: Folder) -> None:
    """Print a link that opens the daemon's page with its controls unlocked. It works once."""
    print(unlocking_link(StateFolder(state)))


def _streams(folder: StateFolder, name: str | None) -> list[dict[str, Any]]:
    streams: list[dict[str, Any]] = call(folder, "/api/streams")
    if not streams:
        raise StateError("the daemon is still starting")
    if chosen := [stream for stream in streams if name in (None, stream["stream"])]:
        return chosen
    raise InputError(f"the daemon runs no stream called {name!r}, only {', '.join(s['stream'] for s in streams)}")


def _feed(folder: StateFolder, name: str, kinds: tuple[str, ...], last: int) -> Iterator[list[dict[str, Any]]]:
    """Yield what is new at each look. This waits out a restart, after which the records have the same numbers."""
    after, alerts, away = None, 0, False
    while True:
        try:
            answer = call(folder, f"/api/streams/{name}/records?after={after or 0}")
        except (StateError, InputError, OSError):
            if not away:
                warn(f"{name}: the daemon is not answering; waiting for it")
            away = True
            yield []
            continue
        numbers = [int(each["id"].partition("-")[0]) for each in answer["records"] if each["type"] == "alert"]
        if alerts and numbers and "alert" in kinds and (missed := numbers[-1] - alerts - len(numbers)) > 0:
            warn(f"{name}: {missed:,} alerts came too fast to show; the bus has them all")
        records = [each | {"stream": name} for each in answer["records"] if each["type"] in kinds]
        yield records if after is not None else records[max(len(records) - last, 0) :]
        after, alerts, away = answer["last"], max(numbers, default=alerts), False


def _layout(stream: dict[str, Any]) -> str:
    stage = "learning" if stream["learning"] else "frozen"
    if stream["warm_up"] < 1:
        stage = f"warming up ({stream['warm_up']:.0%}), so nothing can alert yet"
    surprise = f", {stream['bits'] / stream['events']:.2f} bits of surprise each" if stream["events"] else ""
    rows = [
        ("events", f"{stream['events']:,} of {stream['symbols']:,} kinds{surprise}"),
        ("sessions", f"{stream['sessions']:,} judged, {stream['open_sessions']:,} open"),
        (
            "alerts",
            _alerts(stream),
        ),
        *(("incident", f"{each['id']}: {each['summary']}") for each in stream["incidents"]),
        ("rejected", _counts(stream["rejected"]) and f"{_counts(stream['rejected'])}; last {stream['last_rejection']}"),
        ("dropped", _counts(stream["dropped"])),
        *((name, each["problem"] or f"{each['delivered']:,} delivered") for name, each in stream["receivers"].items()),
        *(("muted", f"{pattern} for {left / 60:,.0f} more minutes") for pattern, left in stream["mutes"].items()),
        ("accepted", ", ".join(stream["accepted"])),
    ]
    heading = f"{stream['stream']}: {stream['state']}{', behind' * stream['behind']}, {stage}"
    return "\n".join([heading, *(plain(f"  {name:<13} {text}") for name, text in rows if text)])


def _alerts(stream: dict[str, Any]) -> str:
    if stream["workers"] > 1:
        return "see worker 0" if stream["worker"] else f"{stream['alerts']:,}, from all {stream['workers']} workers"
    share = stream["alerts"] / max(stream["sessions"] + stream["open_sessions"], 1)
    return f"{stream['alerts']:,}, in {share:.2%} of sessions; the budget is {100 * stream['false_alarms']:g}%"


def _counts(counts: dict[str, int]) -> str:
    return ", ".join(f"{name} {number:,}" for name, number in counts.items() if number)
