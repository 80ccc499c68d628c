"""Expectation-maximisation runs here on dense tables of counts, in batch or stepwise (Liang and Klein, 2009)."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace
from functools import cached_property, reduce
from itertools import chain, count, islice
from typing import NamedTuple

import numpy as np

from offbeat.online.automata.strings import Strings, offsets
from offbeat.online.jit import Array
from offbeat.online.learners.core.counts import some_events, tally
from offbeat.online.learners.core.held_out import parts, piece_length
from offbeat.online.learners.hidden.expect import PIECE, Tables, Trellis, aligned, expect
from offbeat.online.learners.hidden.lanes import LANES
from offbeat.online.learners.job import Job
from offbeat.online.symbols import END

MAX_STATES = 256
_FLOOR = 1e-9
"""The least probability of a move that the topology has, so that it can come back."""
_BATCH = 2000
_ROUND = 150_000
"""The most events between two looks at the held-out strings."""
_PATIENCE = 3
_GAIN = 0.001
"""In nats an event. Less is no progress."""
_CHUNK = 50_000
"""The most events that are added up in float32, and between two questions to the job."""


@dataclass(frozen=True, eq=False)
class EmSample:
    """EM trains on these strings, cut into pieces, over just the symbols in use. END counts as a symbol."""

    alphabet: Sequence[str]
    used: Array
    """The id in `alphabet`, or END, of each symbol here."""
    symbols: Array
    pieces: Array

    @classmethod
    def of(cls, strings: Strings, also: Sequence[int] = ()) -> "EmSample":
        """`also` are symbols to make room for, even if the strings lack them."""
        events = some_events(strings)
        used, symbols, _ = tally(np.concatenate([events.symbols, also, [END]]).astype(np.int64) - END)
        first = events.cut(min(PIECE, piece_length(events))).first
        pieces = np.stack([first[:-1], first[1:], np.isin(first[:-1], events.first)], axis=1)
        return cls(strings.alphabet, used + END, symbols[: first[-1]].astype(np.int32), pieces[np.diff(first) > 0])

    @cached_property
    def lengths(self) -> Array:
        return self.pieces[:, 1] - self.pieces[:, 0]

    @cached_property
    def events(self) -> int:
        return int(self.lengths.sum())

    def hold_out(self) -> tuple["EmSample", "EmSample"]:
        """The pieces to learn from, and those to judge by."""
        learned, judged = parts(len(self.pieces), self.events)
        return self.take(learned), self.take(judged)

    def strings(self) -> Strings:
        """The pieces, each as if it began a string, with END as a symbol."""
        first = offsets(self.lengths)
        events = np.arange(first[-1]) + np.repeat(self.pieces[:, 0] - first[:-1], self.lengths)
        symbols = self.used[self.symbols[events]].astype(np.int32)
        return Strings(self.alphabet, symbols, first, np.zeros(len(self.pieces), np.bool_))

    def take(self, chosen: Array) -> "EmSample":
        return replace(self, pieces=self.pieces[chosen])

    def batches(self, events: int, rng: np.random.Generator | None = None) -> Iterator["EmSample"]:
        """Parts of about that many events, shuffled if there is an `rng`."""
        order = np.arange(len(self.pieces)) if rng is None else rng.permutation(len(self.pieces))
        return map(self.take, np.array_split(order, max(1, min(len(order), round(self.events / events)))))


class ExpectedCounts(NamedTuple):
    """These tables say how often each move was made, as a share of the events, and so also define a model.

    A move at exactly 0 is not in the topology, and stays at 0.
    """

    moves: Array
    """By symbol, source and target. An HMM has one layer for all symbols."""
    emits: Array
    """By symbol and the state that it leads to. Only an HMM reads it."""

    @classmethod
    def random(cls, sample: EmSample, states: int, rng: np.random.Generator, *, hmm: bool) -> "ExpectedCounts":
        common = np.bincount(sample.symbols, minlength=len(sample.used)) + 1.0
        emits = common[:, None] / common.sum() * rng.exponential(size=(len(common), states)) / states
        moves = rng.exponential(size=(1 if hmm else len(common), states, states))
        moves *= 1 if hmm else emits[:, None]
        return cls((moves / moves.sum()).astype(np.float32), emits.astype(np.float32))

    @property
    def states(self) -> int:
        return int(self.moves.shape[1])

    @property
    def is_hmm(self) -> bool:
        return len(self.moves) == 1

    @property
    def visits(self) -> Array:
        return self.moves.sum(axis=0).sum(axis=1)  # type: ignore[no-any-return]

    def tables(self) -> Tables:
        """The M step."""
        states, width = self.states, -(-self.states // LANES) * LANES
        moves, emits = aligned((len(self.moves), states, width)), aligned((len(self.emits), width))
        moves[..., :states] = _floored(self.moves / (self.visits[:, None] + 1e-30), self.moves)
        emits[:, :states] = _floored(self.emits / (self.emits.sum(axis=0) + 1e-30), self.emits) if self.is_hmm else 1
        if width > LANES:
            return Tables(moves, emits, moves)
        back = aligned(moves.shape)
        back[..., :states] = moves[..., :states].transpose(0, 2, 1)
        return Tables(moves, emits, back)

    def toward(self, other: "ExpectedCounts", share: float) -> "ExpectedCounts":
        """The topology stays this one's."""
        return ExpectedCounts(
            *(_floored((1 - share) * old + share * new, old, 1e-15) for old, new in zip(self, other, strict=True))
        )

    def select(self, states: Array) -> "ExpectedCounts":
        """These states, in this order. One that is named several times is shared out evenly among its copies."""
        share = (1 / np.bincount(states)[states]).astype(np.float32)
        return ExpectedCounts(
            self.moves[:, states][:, :, states] * share * share[:, None], self.emits[:, states] * share
        )

    def widened(self, larger: "ExpectedCounts") -> "ExpectedCounts":
        """Laid over a faint copy of a model with as many states and symbols or more. Every move is then possible."""
        share = 0.01 if larger.states == self.states else 0.5
        wide = ExpectedCounts(share * larger.moves, share * larger.emits)
        for table, own in zip(wide, self, strict=True):
            table[tuple(map(slice, own.shape))] += (1 - share) * own
        return wide

    def shaken(self, rng: np.random.Generator) -> "ExpectedCounts":
        """Noise lets a state and its copy part."""
        return ExpectedCounts(*(table * np.exp(0.5 * rng.standard_normal(table.shape, np.float32)) for table in self))


def _floored(values: Array, topology: Array, least: float = _FLOOR) -> Array:
    return np.maximum(values, (topology > 0) * np.float32(least))


def nats(model: ExpectedCounts, sample: EmSample, job: Job) -> float:
    """The mean surprise of an event."""
    return _pass(model.tables(), None, sample, job)


def iterate(model: ExpectedCounts, sample: EmSample, job: Job) -> ExpectedCounts:
    """One iteration of Baum-Welch."""
    tables = model.tables()
    sums: list[Array] = []
    for part in sample.batches(max(_CHUNK, model.moves.size)):
        seen = aligned(tables.moves.shape), aligned(tables.emits.shape)
        _pass(tables, Tables(*seen, tables.back), part, job)
        sums = [total + table for total, table in zip(sums, seen, strict=True)] if sums else list(seen)
    moves, emits = (table[..., : model.states] / max(sample.events, 1) for table in (sums[0] * tables.moves, sums[1]))
    return ExpectedCounts(moves, emits)


def batch_size(model: ExpectedCounts) -> int:
    """The events in one step of stepwise EM: enough that the M step costs no more than the E step."""
    return max(_BATCH, (model.moves.size + model.emits.size) // 32)


def train(
    model: ExpectedCounts,
    sample: EmSample,
    held_out: EmSample,
    rng: np.random.Generator,
    job: Job,
    *,
    stepwise: bool = True,
) -> ExpectedCounts:
    """EM until the held-out strings stop gaining.

    Stepwise, the counts move toward each small batch's own. Long steps escape the plateaus that hold up batch EM,
    and short ones at the end average out the noise.
    """
    batches = chain.from_iterable(sample.batches(batch_size(model), rng) for _ in count())
    updates = int(np.clip(min(sample.events, _ROUND) // batch_size(model), 8, 100))

    def advance(model: ExpectedCounts, step: float) -> ExpectedCounts:
        for part in islice(batches, updates) if stepwise else [sample] * 4:
            if not job.stopped:
                model = model.toward(iterate(model, part, job), step if stepwise else 1)
        return model

    least, stalled = np.inf, 0
    while stalled < _PATIENCE and not job.stopped:
        model = advance(model, 0.6)
        now = nats(model, held_out, job)
        stalled, least = (stalled + 1) * (now > least - _GAIN), min(least, now)
    return reduce(advance, (0.3, 0.15, 0.05) * stepwise, model)


def _pass(tables: Tables, seen: Tables | None, sample: EmSample, job: Job) -> float:
    width = tables.emits.shape[1]
    total, rows = expect(tables, seen or tables, Trellis.of(width), sample.symbols, sample.pieces, seen is not None)
    steps = sample.events * (10 + width) + rows * (1 + width / 16)
    job.spend(100_000 + (1 + (seen is not None)) * (steps + 1.5 * (tables.moves.size + tables.emits.size)))
    return total / max(sample.events, 1)
