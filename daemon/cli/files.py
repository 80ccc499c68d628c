"""`train` and `replay`: the engine, driven from a file."""

import os
from pathlib import Path
from typing import TYPE_CHECKING, Annotated, Literal, TypeAlias

import typer

from offbeat.daemon.cli import output
from offbeat.daemon.cli.layout import describe
from offbeat.daemon.cli.options import Complete, ConfigPath, File, Given, StatePath, StreamName, command
from offbeat.daemon.config import configure
from offbeat.daemon.read.options import InputOptions
from offbeat.online.commands import Freeze
from offbeat.online.errors import SettingError
from offbeat.online.records import EventScore, Incident, Status
from offbeat.online.settings import Settings
from offbeat.storage.files import write_private

if TYPE_CHECKING:
    from offbeat.daemon.pipeline import Pipeline, Recipe

Frozen: TypeAlias = Annotated[bool, typer.Option("--frozen", help="Score the file without learning from it.")]


@command
def train(
    file: File,
    given: Annotated[Given, InputOptions, Settings],
    state: Annotated[Path | None, typer.Option(metavar="DIR", help="The state folder to make, or to add to.")] = None,
    config: ConfigPath = None,
    name: Annotated[str | None, typer.Option(metavar="TEXT", help="The stream that learns.")] = None,
    complete: Complete = False,
) -> None:
    """Learn from history that is known to be good."""
    from offbeat.daemon.pipeline import Pipeline, Recipe, remembering
    from offbeat.daemon.stream.durable import Durable
    from offbeat.storage.folder import StateFolder

    output.announce_compilation()
    configured = configure(config, given | ({"state": str(state)} if state else {}), name)
    chosen, folder = configured.only_stream, StateFolder(configured.state)
    folder.warn_of_others([chosen.name])
    recipe = Recipe(chosen.settings, remembering(chosen, folder.path, chosen.name, file).inputs, "none")
    with (
        folder.locked(),
        output.Rejections() as on_reject,
        Durable[Pipeline](folder.stream(chosen.name), recipe, on_reject, path=file) as stream,
    ):
        before = stream.pipeline.engine.status()
        with output.progress(f"learning {file.name}") as report:
            for result in stream.pipeline.file(file, report, complete=complete, trusted=True):
                stream.tell(result)
        stream.rebase()
        stream.save_version("train")()
        after = stream.pipeline.engine.status()
    warm = "" if after.warm_up >= 1 else f"; warm-up is only {after.warm_up:.0%} done"
    output.warn(
        f"learned {after.events - before.events:,} events in {after.sessions - before.sessions:,} sessions; "
        f"{folder.path} knows {after.symbols:,} kinds of event{warm}"
    )


@command
def replay(
    file: File,
    given: Annotated[Given, InputOptions, Settings],
    state: StatePath = None,
    config: ConfigPath = None,
    name: StreamName = None,
    frozen: Frozen = False,
    emit: Annotated[
        Literal["alerts", "incidents", "sessions", "events"], typer.Option(help="The records to print.")
    ] = "alerts",
    complete: Complete = False,
    report: Annotated[
        Path | None, typer.Option(metavar="FILE", help="Also write what was found as a web page, in one file.")
    ] = None,
) -> None:
    """Find what is unlikely in a file."""
    from offbeat.daemon.pipeline import Recipe, remembering

    chosen = configure(config, given, name).only_stream
    chosen = remembering(chosen, state, chosen.name if config else name, file)
    if report:
        _check_report(report, file)
    with output.Rejections() as on_reject, output.progress(f"replaying {file.name}") as on_progress:
        recipe = Recipe(chosen.settings, chosen.inputs, emit if emit in ("sessions", "events") else "none")
        pipeline = replayer(file, recipe, on_reject, state, chosen.name if config else name, frozen=frozen)
        before = pipeline.engine.status()
        recorder, opened = None, set[str]()
        if report:
            from offbeat.daemon.page.report import Recorder

            recorder = Recorder(pipeline, on_reject.counts)
        for result in (recorder or pipeline).file(file, on_progress, complete=complete):
            opened |= {record.id for record in result.incidents if isinstance(record, Incident)}
            records = getattr(result, emit, result.scores)
            if emit == "events":
                records = [record for record in records if isinstance(record, EventScore)]
            output.emit(records, describe)
    if report and recorder:
        write_private(report, recorder.html(file, on_reject.last).encode())
    after = pipeline.engine.status()
    if after.warm_up < 1:
        output.warn(f"warm-up is only {after.warm_up:.0%} done, so nothing could alert: `train` on more input first")
        return
    if output.is_terminal():
        output.warn(
            f"{after.events - before.events:,} events, {after.sessions - before.sessions:,} sessions, "
            f"{after.alerts - before.alerts:,} alerts, {len(opened):,} incidents"
            + " (see them with --emit incidents)"
            * (bool(opened) and emit != "incidents")
        )
    if unjudged := _unjudged(before, after):
        output.warn(unjudged)


def _unjudged(before: Status, after: Status) -> str:
    """What a replay could not judge, and why."""
    parts = []
    if events := after.warm_up_events - before.warm_up_events:
        parts.append(f"the first {events:,} events, which were the warm-up (`train` on history avoids that)")
    if evicted := after.evicted_sessions - before.evicted_sessions:
        parts.append(f"the end of each session that was closed to make room ({evicted:,}; raise --max-sessions)")
    if cut := after.cut_sessions - before.cut_sessions - evicted:
        parts.append(f"the end of each session that was cut off ({cut:,}; if they are whole, add --complete)")
    return f"not judged: {'; '.join(parts)}" if parts else ""


def replayer(
    file: Path, recipe: "Recipe", on_reject: output.Rejections, state: Path | None, stream: str | None, *, frozen: bool
) -> "Pipeline":
    """A pipeline for a file, which starts from what a stream in `state` has learned."""
    from offbeat.daemon.pipeline import Pipeline

    if frozen and state is None:
        raise SettingError("--frozen needs a model to judge by: give --state, with a folder that `offbeat train` made")
    output.announce_compilation()
    pipeline = Pipeline(recipe, on_reject, path=file)
    if state is not None:
        pipeline.borrow(state, stream)
    if frozen:
        pipeline.engine.command(Freeze())
    return pipeline


def _check_report(report: Path, file: Path) -> None:
    """Before the work, not after it. The ending keeps a slip of the hand from replacing a log."""
    if report.suffix.lower() not in (".html", ".htm") or report.resolve() == file.resolve():
        raise SettingError(f"--report takes the web page to write, such as report.html, not {report}")
    if report.is_dir() or not os.access(report.parent, os.W_OK):
        raise SettingError(f"--report: cannot write {report}")
