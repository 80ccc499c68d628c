"""Reads which keys are faulty, for `evaluate`. A label is read as if it were an event's symbol."""

from collections.abc import Iterator
from pathlib import Path

from offbeat.daemon.read.options import InputOptions
from offbeat.daemon.read.reader import Reader
from offbeat.online.batch import KEYLESS, NOTHING, Batch
from offbeat.online.errors import InputError

_FAULTY = ("anomaly", "anomalous", "abnormal", "fault", "faulty", "bad", "true", "yes", "y", "1", "1.0")
_NORMAL = ("normal", "ok", "good", "false", "no", "n", "0", "0.0", "-")
_WORDS = dict.fromkeys(_FAULTY, True) | dict.fromkeys(_NORMAL, False)


def read_truth(path: Path, options: InputOptions, key_option: str) -> dict[str, bool]:
    """`options.symbol` says where the label is. A key is faulty if any of its records says so."""
    faulty: dict[str, bool] = {}
    for batch in _batches(path, options, key_option):
        keyed = batch.flags & KEYLESS == 0
        pairs = zip(batch.keys.codes[keyed].tolist(), batch.symbols.codes[keyed].tolist(), strict=True)
        for key, label in dict.fromkeys(pair for pair in pairs if pair[1] != NOTHING):
            name, word = batch.keys.values[key], batch.symbols.values[label]
            if (verdict := _WORDS.get(word.strip().casefold())) is None:
                raise InputError(f"{path}: the label of {name!r} is {word!r}; write anomaly or normal, or 1 or 0")
            faulty[name] = verdict or faulty.get(name, False)
    return faulty


def _batches(path: Path, options: InputOptions, key_option: str) -> Iterator[Batch]:
    """A record with no label is no error: its key is reported as unlabelled."""
    try:
        yield from Reader(options, lambda _: None).file(path)
    except InputError as error:
        cause = str(error).replace("--symbol", "--truth").replace("--key", key_option)
        raise InputError(f"found no labels (see --truth and --labels): {cause}") from error
