"""`evaluate`: replay a file, and hold the verdicts against labels."""

from pathlib import Path
from typing import TYPE_CHECKING, Annotated

import typer
from msgspec.structs import replace

from offbeat.daemon.cli import output
from offbeat.daemon.cli.files import Frozen, replayer
from offbeat.daemon.cli.options import Complete, ConfigPath, File, Given, StatePath, StreamName, command
from offbeat.daemon.config import configure
from offbeat.daemon.read.options import InputOptions
from offbeat.online.errors import InputError, SettingError
from offbeat.online.settings import Settings

if TYPE_CHECKING:
    from offbeat.online.evaluation import Evaluation

_ABSENT = "no such field?"


@command
def evaluate(
    file: File,
    given: Annotated[Given, InputOptions, Settings],
    truth: Annotated[
        str, typer.Option(metavar="TEXT", help="Where the label is: anomaly or normal, 1 or 0, and the like.")
    ] = "label",
    labels: Annotated[
        Path | None, typer.Option(metavar="FILE", help="A CSV or JSON file of keys and labels, if FILE has no labels.")
    ] = None,
    labels_key: Annotated[str, typer.Option(metavar="TEXT", help="Where the key is in that file.")] = "key",
    state: StatePath = None,
    config: ConfigPath = None,
    name: StreamName = None,
    frozen: Frozen = False,
    complete: Complete = False,
) -> None:
    """Measure precision, recall, AUC and false alarms on a labelled file."""
    from offbeat.daemon.pipeline import Recipe, remembering
    from offbeat.daemon.read.presets import resolved
    from offbeat.daemon.read.truth import read_truth
    from offbeat.online import evaluation
    from offbeat.online.records import SessionScore

    if labels is None and (str(file) == "-" or file.is_fifo()):
        raise SettingError(f"{file} is read twice, so it must be a file. For a pipe, give the labels with --labels")
    chosen = configure(config, given, name).only_stream
    chosen = remembering(chosen, state, chosen.name if config else name, file)
    # Here a label says that a string is faulty, and not that a DFA should accept it.
    inputs = replace(chosen.inputs, label=_ABSENT)
    if labels:
        labelled = InputOptions(key=(labels_key,), symbol=(truth,), label=_ABSENT, encoding=inputs.encoding)
    else:
        labelled = replace(resolved(inputs, file), symbol=(truth,), text=None)
    with output.Rejections() as on_reject, output.progress(f"replaying {file.name}") as on_progress:
        recipe = Recipe(chosen.settings, inputs)
        pipeline = replayer(file, recipe, on_reject, state, chosen.name if config else name, frozen=frozen)
        faulty = read_truth(labels or file, labelled, "--labels-key" if labels else "--key")
        outputs = pipeline.file(file, on_progress, complete=complete)
        scores = (score for result in outputs for score in result.scores if isinstance(score, SessionScore))
        # Labels that name only faults leave the rest to be normal.
        only_faults = all(faulty.values())
        result = evaluation.evaluate(scores, faulty, others=False if only_faults else None)
    if not (result.faults if only_faults else result.faults + result.normal):
        raise InputError(
            f"no labelled key, such as {next(iter(faulty), '')!r}, is in {file}: see --key and --labels-key"
        )
    output.emit([result], _describe)


def _describe(result: "Evaluation") -> str:
    rows = [
        ("precision", result.precision, f"{result.found:,} of {result.found + result.false_alarms:,} flagged keys"),
        ("recall", result.recall, f"{result.found:,} of {result.faults:,} faulty keys"),
        ("F1", result.f1, ""),
        ("AUC", result.auc, ""),
        ("false alarms", result.false_alarm_rate, f"{result.false_alarms:,} of {result.normal:,} normal keys"),
    ]
    lines = [f"{name:13} {'-' if ratio is None else f'{ratio:.4f}':6}  {note}".rstrip() for name, ratio, note in rows]
    lines += [f"{result.in_warm_up:,} keys were judged during warm-up, when nothing alerts"] * bool(result.in_warm_up)
    lines += [f"{result.unlabelled:,} keys have no label, and were left out"] * bool(result.unlabelled)
    return "\n".join(lines)
