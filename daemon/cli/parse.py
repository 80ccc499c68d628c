"""`parse`: how each record is read."""

from typing import TYPE_CHECKING, Annotated

from msgspec import Struct

from offbeat.daemon.cli import output
from offbeat.daemon.cli.layout import moment
from offbeat.daemon.cli.options import ConfigPath, File, Given, StatePath, StreamName, command
from offbeat.daemon.config import configure
from offbeat.daemon.logs import plain
from offbeat.daemon.read.options import InputOptions
from offbeat.online.errors import StateError

if TYPE_CHECKING:
    from offbeat.online.batch import Batch, Column
    from offbeat.online.symbols import Vocabulary


class Parsed(Struct, omit_defaults=True, gc=False):
    """One event, as `parse` prints it."""

    key: str
    symbol: str
    """Empty for an empty string, or a bare end of session."""
    time: float | None
    line: int = 0
    end: bool = False
    label: bool | None = None
    id: str | None = None
    output: str | None = None
    text: str | None = None
    source: str | None = None
    keyless: bool = False
    level: str | None = None


@command
def parse(
    file: File,
    given: Annotated[Given, InputOptions],
    state: StatePath = None,
    config: ConfigPath = None,
    name: StreamName = None,
) -> None:
    """Show how each record of a file is read."""
    from offbeat.daemon.read.reader import Reader
    from offbeat.storage.checkpoints import Checkpoints
    from offbeat.storage.folder import StateFolder

    chosen = configure(config, given, name).only_stream
    if state is not None:
        from offbeat.daemon.pipeline import remembering

        chosen = remembering(chosen, state, chosen.name if config else name, file)
    output.announce_compilation()
    with output.Rejections() as on_reject, output.progress(f"reading {file.name}") as report:
        reader = Reader(chosen.inputs, on_reject)
        vocabulary = reader.vocabulary(file)
        if state is not None:
            checkpoint = Checkpoints(StateFolder(state).existing_stream(chosen.name if config else name)).newest()
            if checkpoint is None:
                raise StateError(f"{state} has learned nothing yet")
            vocabulary.restore(checkpoint.state["engine"]["vocabulary"])
        for batch in reader.file(file, report):
            output.emit(_parsed(batch, vocabulary), _layout)


def _parsed(batch: "Batch", vocabulary: "Vocabulary") -> list[Parsed]:
    from offbeat.daemon.read.columns import as_list
    from offbeat.online.batch import ACCEPT, ERROR, FINE, KEYLESS, LAST, REJECT, WARNING

    flags, levels = batch.flags.tolist(), {FINE: "fine", WARNING: "warning", ERROR: "error"}
    return list(
        map(
            Parsed,
            as_list(batch.keys, len(batch)),
            _names(batch.symbols, vocabulary),
            [None if time != time else time for time in batch.times.tolist()],
            batch.lines.tolist(),
            [bool(flag & LAST) for flag in flags],
            [bool(flag & ACCEPT) if flag & (ACCEPT | REJECT) else None for flag in flags],
            *(as_list(column, len(batch)) for column in (batch.ids, batch.outputs, batch.raw, batch.sources)),
            [bool(flag & KEYLESS) for flag in flags],
            [None] * len(batch) if batch.levels is None else map(levels.get, batch.levels.tolist()),
        )
    )


def _names(symbols: "Column", vocabulary: "Vocabulary") -> list[str]:
    """Templates as they stand after the whole batch, since a row that came before a merge counts towards it too."""
    ids: list[int] = []
    folds: list[tuple[int, int]] = []
    while len(ids) < len(symbols.codes):
        run = vocabulary.encode(symbols[len(ids) :])
        ids += run.ids.tolist()
        folds += run.folds
    names = [*vocabulary.names, ""]
    for source, target in reversed(folds):
        names[source] = names[target]
    return [names[symbol] for symbol in ids]


def _layout(row: Parsed) -> str:
    notes = {"end": row.end, "accept": row.label, "reject": row.label is False}
    notes |= {f"id {row.id}": bool(row.id), f"output {row.output}": bool(row.output)}
    notes |= {f"source {row.source}": bool(row.source), "no key": row.keyless}
    notes |= {str(row.level): row.level in ("warning", "error")}
    said = "".join(f"  [{note}]" for note, holds in notes.items() if holds)
    time = "" if row.time is None else f"{moment(row.time)}  "
    return plain(f"{row.line:>6}  {time}{row.key:<24}  {row.symbol}{said}")
