"""`learn`, `score`, `sample`, `show` and `diff`: automata as files."""

import sys
import time
from collections.abc import Callable
from functools import cache
from pathlib import Path
from typing import TYPE_CHECKING, Annotated, Any, Literal, get_args

import msgspec
import typer

from offbeat.daemon.cli import output
from offbeat.daemon.cli.options import Complete, File, Given, StreamName, command
from offbeat.daemon.config import configure
from offbeat.daemon.read.options import InputOptions
from offbeat.online.errors import InputError, SettingError
from offbeat.online.learners import LEARNERS, prepare
from offbeat.online.learners.job import Job
from offbeat.online.settings import SECONDS

if TYPE_CHECKING:
    from offbeat.online.automata.graph import Automaton
    from offbeat.online.automata.strings import Strings
    from offbeat.online.state import State

_MODEL_HELP = "A model file, a saved snapshot, or a state folder."
Model = Annotated[Path, typer.Argument(metavar="MODEL", help=_MODEL_HELP)]

_MAX_DRAWN = 2000
"""Transitions in an SVG. Graphviz takes minutes past this."""
_SAMPLES_AT_ONCE = 10_000


class SessionOptions(msgspec.Struct, frozen=True, kw_only=True):
    """The options that say where a session ends, for commands that run no detector."""

    idle: Annotated[
        float, msgspec.Meta(ge=0, extra=SECONDS, description="End a session after this long without an event.")
    ] = 0.0
    end: Annotated[tuple[str, ...], msgspec.Meta(description="A symbol that ends its session. May be repeated.")] = ()


class LearnerOptions(msgspec.Struct, frozen=True, kw_only=True):
    """The options that every learner takes."""

    time_limit: Annotated[
        float, msgspec.Meta(gt=0, extra=SECONDS, description="How long a learner that searches may take.")
    ] = 30.0


@command
def learn(
    file: File,
    to: Annotated[Path, typer.Option("--output", "-o", metavar="MODEL", help="The model file to write.")],
    inputs: InputOptions,
    sessions: SessionOptions,
    limit: LearnerOptions,
    algorithm: Annotated[str, typer.Option(metavar="NAME", help=f"One of {', '.join(LEARNERS)}.")] = "pdfa",
    settings: Annotated[
        list[str] | None, typer.Option("--set", metavar="NAME=VALUE", help="One of the algorithm's own options.")
    ] = None,
    start: Annotated[
        Path | None,
        typer.Option(metavar="MODEL", help="A model for baum-welch to go on from, or a topology for model-surgery."),
    ] = None,
    complete: Complete = False,
) -> None:
    """Learn an automaton from a file of strings or events."""
    from offbeat.online.automata.kinds import kind_of
    from offbeat.storage import models

    if to.exists() and file.exists() and to.samefile(file):
        raise SettingError("--output is the input file, which would be overwritten")
    if not to.parent.is_dir() or to.is_dir():
        raise SettingError(f"--output must name a file in a folder that exists, not {to}")
    output.announce_compilation()
    options = {name: value for name, _, value in (setting.partition("=") for setting in settings or [])}
    job = Job(_deadline(limit.time_limit), output.warn)
    first, templates = (None, None) if start is None else _open(start, None)
    learner = prepare(algorithm, options, job, first)
    strings, templates = _read(file, inputs, sessions, complete, templates, learning=True)
    if len(strings) > 1 and not strings.ended.any():
        output.warn("no session in the file ends, so none will in the model: see --complete, --end and --idle")
    model = learner(strings)
    models.save(model, to, templates)
    if job.stopped:
        output.warn(f"{algorithm} reached the time limit of {limit.time_limit:g} s; this is its best model so far")
    output.warn(f"wrote {to}: {kind_of(model)} of {model.states:,} states, from {len(strings):,} strings")


@command
def score(
    model: Model,
    file: File,
    given: Annotated[Given, InputOptions],
    sessions: SessionOptions,
    name: StreamName = None,
    complete: Complete = False,
) -> None:
    """Give each string's bits, verdict or outputs under a model."""
    from offbeat.online.automata.drawing import records

    automaton, templates = _open(model, name)
    chosen = configure(None, given).only_stream
    if model.is_dir():
        from offbeat.daemon.pipeline import remembering

        chosen = remembering(chosen, model, name, file)
    strings = _read(file, chosen.inputs, sessions, complete, templates)[0]
    assert strings.keys is not None
    keys = [strings.keys.values[code] for code in strings.keys.codes.tolist()]
    about = {"key": keys, "events": strings.lengths.tolist(), "ended": strings.ended.tolist()}
    output.emit(records(about | automaton.score(strings)))


@command
def sample(
    model: Model,
    count: Annotated[int, typer.Option("--count", "-n", min=0, help="How many strings.")] = 10,
    seed: Annotated[int, typer.Option(min=0, max=2**31, help="The same seed gives the same strings.")] = 0,
    max_length: Annotated[int, typer.Option(min=1, max=10_000_000, help="Cut off a string at this length.")] = 1000,
    name: StreamName = None,
) -> None:
    """Draw random strings from a model, as records that `learn` and `score` read."""
    from offbeat.online.automata.drawing import records

    automaton = _open(model, name)[0]
    part = max(1, min(_SAMPLES_AT_ONCE, 10_000_000 // max_length))
    for done in range(0, count, part):
        strings = automaton.sample(min(part, count - done), seed=(seed + done * 2654435761) % 2**32, limit=max_length)
        output.emit(records(strings.columns()), _sampled)


@command
def show(
    model: Model,
    form: Annotated[
        Literal["text", "json", "dot", "svg"] | None,
        typer.Option("--as", help="The default is text on a terminal, and json into a pipe."),
    ] = None,
    least: Annotated[float, typer.Option(min=0, max=1, help="Leave out transitions less likely than this.")] = 0.0,
    name: StreamName = None,
) -> None:
    """Print a model's states and transitions."""
    from offbeat.online.automata import drawing
    from offbeat.online.automata.kinds import kind_of

    automaton = _open(model, name)[0]
    form = form or ("text" if output.is_terminal() else "json")
    drawn = drawing.describe(automaton) if form == "json" and not least else drawing.outline(automaton, least=least)
    if form == "json":
        record = {"kind": kind_of(automaton), "alphabet": list(automaton.alphabet), **drawn._asdict()}
        output.emit([record], lambda record: msgspec.json.encode(record).decode().translate(_JSON_CONTROLS))
    elif form == "text":
        title = f"{kind_of(automaton)}: {len(drawn.states):,} states, {len(drawn.transitions):,} transitions"
        print("\n".join(map(output.plain, [title, *drawing.as_text(drawn)])))
    elif form == "dot":
        sys.stdout.buffer.write(drawing.as_dot(automaton, drawn).encode())
    elif len(drawn.transitions) > _MAX_DRAWN:
        raise InputError(f"over {_MAX_DRAWN:,} transitions are too many to draw: leave some out with --least 0.05")
    else:
        sys.stdout.buffer.write(_svg(drawing.as_dot(automaton, drawn)))


@command
def diff(
    old: Annotated[Path, typer.Argument(metavar="OLD", help=_MODEL_HELP)],
    new: Annotated[Path, typer.Argument(metavar="NEW", help=_MODEL_HELP)],
    name: StreamName = None,
) -> None:
    """Say what changed from one model to another."""
    from offbeat.online.automata.compare import compare

    output.emit([compare(_open(old, name)[0], _open(new, name)[0])], _changed)


_JSON_CONTROLS = {code: f"\\u{code:04x}" for code in range(0x7F, 0xA0)}
"""JSON leaves these as they are, but a terminal acts on them."""


def _deadline(seconds: float) -> Callable[[], bool]:
    """A `should_stop` whose time runs from the first time that it is asked."""
    started = cache(time.monotonic)
    return lambda: started() + seconds < time.monotonic()


def _open(path: Path, name: str | None) -> tuple["Automaton", "State | None"]:
    """A model, and the templates that its symbols stand for, if it was learned from free text."""
    from offbeat.storage import models

    output.announce_compilation()
    if not path.is_dir():
        return models.load_with_templates(path)

    from offbeat.daemon.pipeline import Pipeline, Recipe
    from offbeat.online.templates.miner import Templates
    from offbeat.storage.checkpoints import Checkpoints
    from offbeat.storage.folder import StateFolder

    if (checkpoint := Checkpoints(StateFolder(path).existing_stream(name)).newest()) is None:
        raise InputError(f"{path} has learned nothing yet")
    pipeline = Pipeline(Recipe.of(checkpoint.state), output.Rejections())
    pipeline.restore(checkpoint.state)
    templates = pipeline.vocabulary.state() if isinstance(pipeline.vocabulary, Templates) else None
    return pipeline.engine.automaton or pipeline.engine.snapshot()(), templates


def _read(
    file: Path,
    inputs: InputOptions,
    sessions: SessionOptions,
    complete: bool,
    templates: "State | None",
    *,
    learning: bool = False,
) -> tuple["Strings", "State | None"]:
    """The file's strings, and its templates if it is free text. Those that a model knows keep their names."""
    from dataclasses import replace

    from offbeat.daemon.read.block import Cause
    from offbeat.daemon.read.reader import Reader
    from offbeat.online.batch import KEYLESS
    from offbeat.online.learners.gather import gather
    from offbeat.online.repeats import Repeats
    from offbeat.online.templates.miner import Templates

    with output.Rejections() as on_reject, output.progress(f"reading {file.name}") as report:
        reader = Reader(inputs, on_reject)
        vocabulary = reader.vocabulary(file)
        if templates is not None and isinstance(vocabulary, Templates):
            try:
                vocabulary.restore(templates)
            except (LookupError, TypeError, ValueError) as error:
                raise InputError("the model is damaged: its templates cannot be read") from error
        known = list(vocabulary.names)
        repeats = Repeats()
        events = reader.file(file, report, intolerable=get_args(Cause) if learning else ())
        batches = (repeats.filter(batch[batch.flags & KEYLESS == 0]) for batch in events)
        strings = gather(batches, vocabulary, complete=complete, end=sessions.end, idle=sessions.idle)
    strings = replace(strings, alphabet=[*known, *strings.alphabet[len(known) :]])
    return strings, vocabulary.state() if isinstance(vocabulary, Templates) else None


def _svg(dot: str) -> bytes:
    try:
        import pygraphviz
    except ImportError as error:
        raise SettingError("--as svg needs Graphviz: install offbeat with the extra `viz`, or use --as dot") from error
    svg: bytes = pygraphviz.AGraph(string=dot).draw(format="svg", prog="dot")
    return svg


def _sampled(record: dict[str, Any]) -> str:
    symbols = record["symbols"]
    if "outputs" in record:
        symbols = [f"{symbol}/{written}" for symbol, written in zip(symbols, record["outputs"], strict=True)]
    return output.plain(" ".join(symbols) + ("" if record["ended"] else " ..."))


def _changed(change: Any) -> str:
    tallies = {"states": change.states, "transitions": change.transitions}
    lines = [f"{what:<12} {t.before:,} -> {t.after:,}  (+{t.added:,} -{t.removed:,})" for what, t in tallies.items()]
    if change.divergence is not None:
        lines.append(f"divergence   {change.divergence:.4g} bits an event")
    if change.counterexample is not None:
        lines.append(f"differ on    {output.plain(' '.join(change.counterexample)) or 'the empty string'}")
    return "\n".join(lines)
