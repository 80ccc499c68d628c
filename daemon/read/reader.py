"""Messages and files in, batches of events out."""

from collections import OrderedDict
from collections.abc import Callable, Collection, Generator, Iterator, Sequence
from concurrent.futures import ThreadPoolExecutor
from contextlib import closing
from pathlib import Path

from offbeat.daemon.read.advice import FileDiagnosis, Warnings
from offbeat.daemon.read.block import Decoder
from offbeat.daemon.read.block import Message as Message
from offbeat.daemon.read.block import Rejection as Rejection
from offbeat.daemon.read.files import Progress, Source
from offbeat.daemon.read.formats.devices import Devices
from offbeat.daemon.read.options import InputOptions
from offbeat.daemon.read.ordering import in_time_order
from offbeat.daemon.read.presets import decoder_for, resolved
from offbeat.daemon.read.select.events import Events
from offbeat.daemon.read.stream import Cutter, bus_block
from offbeat.online.batch import Batch
from offbeat.online.state import State
from offbeat.online.symbols import Alphabet, Vocabulary
from offbeat.online.templates.miner import Templates


class Reader:
    """Raises SettingError at once if the options make no sense. A bad record goes to `on_reject`, and is skipped."""

    def __init__(self, options: InputOptions, on_reject: Callable[[Rejection], None]) -> None:
        self._options, self._on_reject = options, on_reject
        self._warnings = Warnings()
        self._states: OrderedDict[tuple[str, str], str] = OrderedDict()
        self._vocabulary: Vocabulary | None = None
        _, self._events, self._decoder = self._parts(None)

    @property
    def remembers(self) -> bool:
        """Whether what a message gives depends on those before it."""
        return isinstance(self._decoder, Devices)

    def messages(self, messages: Sequence[Message], *, numbered: bool = False) -> Batch:
        """How messages are grouped into calls changes nothing. If `numbered`, `lines` says which each row is from."""
        self._check_alphabet(self._events)
        block = bus_block(messages, self._decoder, self._on_reject)
        block.numbered = numbered
        batch = self._events.batch(block, self._decoder.decode(block))
        self._events.keyless.check_stream()
        return batch

    def file(
        self, path: str | Path, on_progress: Progress | None = None, *, intolerable: Collection[str] = ()
    ) -> Iterator[Batch]:
        """`path` may be gzipped, or `-` for standard input.

        Raises InputError if it gives no event at all, or if most records are skipped for `intolerable` causes.
        """
        options, events, decoder = self._parts(path)
        with Source(path, None if decoder.binary else options.encoding, on_progress) as source:
            is_table = decoder.tabular and not options.recorded
            unsorted = self._batches(source, options, events, decoder, intolerable)
            batches = in_time_order(unsorted, is_table, options.timezone, lambda: source.paused)
            # A read from a pipe could not be given up on an interrupt, so only a file is read ahead.
            with closing(_ahead(batches) if source.is_file else batches) as ready:
                for batch in ready:
                    yield batch
                    self._check_alphabet(events)

    def _batches(
        self, source: Source, options: InputOptions, events: Events, decoder: Decoder, intolerable: Collection[str]
    ) -> Generator[Batch, None, None]:
        diagnosis = FileDiagnosis(source.name, options, self._warnings, self._on_reject)
        for block, table in Cutter(source, decoder, options.recorded, diagnosis.reject).tables():
            diagnosis.note(block, table, batch := events.batch(block, table))
            if batch:
                if not decoder.binary:
                    self._warnings.check_encoding(block, len(block.data) if table.rest is None else table.rest)
                yield batch
        diagnosis.check(intolerable)
        events.keyless.check_file(source.name)

    def vocabulary(self, path: str | Path | None = None) -> Vocabulary:
        """A fresh vocabulary for this file's symbols, or the bus's. The reader warns if it grows too large."""
        self._vocabulary = Templates(self._options.pin) if self._parts(path)[1].templated else Alphabet()
        return self._vocabulary

    def state(self) -> State:
        return {"devices": [[*place, value] for place, value in self._states.items()]}

    def restore(self, state: State) -> None:
        self._states.clear()
        self._states.update(((device, name), value) for device, name, value in state.get("devices", []))

    def _parts(self, path: str | Path | None) -> tuple[InputOptions, Events, Decoder]:
        options = resolved(self._options, path)
        events = Events(options, self._warnings)
        decoder = decoder_for(options, events.needs)
        if isinstance(decoder, Devices):
            decoder.states = self._states
        return options, events, decoder

    def _check_alphabet(self, events: Events) -> None:
        if self._vocabulary is not None:
            self._warnings.check_alphabet(len(self._vocabulary.names), events.symbol_spec, events.templated)


def _ahead(batches: Iterator[Batch]) -> Generator[Batch, None, None]:
    """Reads each batch on another core while the one before is in use."""
    with ThreadPoolExecutor(1) as pool:
        coming = pool.submit(next, batches, None)
        while (batch := coming.result()) is not None:
            coming = pool.submit(next, batches, None)
            yield batch
