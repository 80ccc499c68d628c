"""Putting the job in hand into words, with its evidence."""

import math
from functools import cached_property
from hashlib import blake2b

import numpy as np

from offbeat.online.detect import layout
from offbeat.online.detect.composition import RECENT, is_backbone
from offbeat.online.detect.detector import Detector
from offbeat.online.detect.order import Expectation
from offbeat.online.detect.policy import Gravity
from offbeat.online.detect.timing import place_of
from offbeat.online.jit import Record
from offbeat.online.records import Alert, Expected, Kind, Step, Where
from offbeat.online.symbols import END, MARKS, START

_KINDS: dict[int, Kind] = {
    layout.ORDER: "order",
    layout.PAIR: "order",
    layout.RUN: "order",
    layout.AUTOMATON: "order",
    layout.NOVELTY: "novelty",
    layout.BURST: "novelty",
    layout.OMEN: "novelty",
    layout.EXCESS: "composition",
    layout.ENDING: "composition",
    layout.COMPOSITION: "composition",
    layout.TIMING: "timing",
    layout.SILENCE: "silence",
}
_LONGEST_NAME = 100
_RULE = 0.9
_LOOSE = 1.5
"""A stream whose steps take more bits than this on average has no strict rules."""


class Finding:
    """What the loop has stopped for. Its cause is cheap to know; the alert is only built if it is to go out."""

    def __init__(self, detector: Detector, names: list[str]) -> None:
        self._detector, self._names, self._head = detector, names, detector.head
        self.session = detector.watch.sessions[self._head["row"]]
        self.key = detector.slots.keys_by_row[self._head["row"]]
        self.born = int(self.session["born"])
        self.p = 2.0 ** -float(self._head["evidence"])
        self._signal = int(self._head["signal"])
        self.kind = _KINDS[self._signal]
        self._past: list[int] = _unroll(self.session, "recent")
        self._before = self._past[-1] if self._past else START
        self._symbol = self._before if self.kind == "silence" else int(self._head["symbol"])

    @cached_property
    def cause(self) -> str:
        pattern: tuple[object, ...] = (self._name(self._before), self._name(self._symbol))
        if self._signal in (layout.NOVELTY, layout.BURST, layout.OMEN, layout.EXCESS):
            pattern = pattern[1:]
        elif self._signal == layout.COMPOSITION:
            symbol, count, usual = self._mismatch
            pattern = (self._name(symbol), count > usual)
        elif self._signal == layout.TIMING:
            pattern = (*pattern, self._head["gap"].item() > self._usual_gap)
        return f"{self.kind}-{blake2b(ascii(pattern).encode(), digest_size=4).hexdigest()}"

    @property
    def is_ominous(self) -> bool:
        return self.kind == "novelty" and bool(self._head["ominous"])

    @cached_property
    def gravity(self) -> Gravity:
        usage = self._detector.norms.usage
        if self.is_ominous:
            return Gravity.BREACH
        if self._signal in (layout.COMPOSITION, layout.EXCESS):
            broken = is_backbone(usage[self._mismatch[0] if self._signal == layout.COMPOSITION else self._symbol])
        elif self._signal in (layout.PAIR, layout.ORDER, layout.RUN, layout.ENDING):
            usual = self._expectation.usual
            broken = len(usual) == 1 or any(symbol >= 0 and is_backbone(usage[symbol]) for symbol, _ in usual)
        else:
            broken = self._signal == layout.AUTOMATON
        whole = self._signal == layout.ENDING and self._head["scores"][layout.COMPOSITION] == 0
        if whole or self._head["oddity"] > _LOOSE:
            return Gravity.LOOSE
        return Gravity.BREACH if broken else Gravity.ADDITION

    @cached_property
    def _expectation(self) -> Expectation:
        history = self._past if self.session["partial"] or self.session["events"] > RECENT else [START, *self._past]
        return Expectation(self._detector.counts.tree, history, self._symbol, len(self._names))

    def alert(self, number: int, where: Where) -> Alert:
        expectation = self._expectation
        shares = [(symbol, count / expectation.total) for symbol, count in expectation.usual]
        if self._signal == layout.AUTOMATON:
            shares = self._automaton_shares()
            expectation.path = [symbol for symbol, _ in shares[:1]]
        subject, normal = self._symbol, self._past + expectation.path
        if self._signal == layout.COMPOSITION:
            subject, shares = self._mismatch[0], []
            normal = [*_unroll(self._prototype, "recent"), END]
        elif self._signal == layout.TIMING:
            normal = [*self._past, self._symbol]
        recent, (seen, usual) = self._recent(), self._amounts
        return Alert(
            id=f"{number}-{self.cause}",
            key=self.key,
            kind=self.kind,
            p=self.p,
            summary=self._summary(expectation, shares),
            time=known(self._head["moment"]),
            cause=self.cause,
            context=[self._name(symbol) for symbol in expectation.context],
            symbol=self._name(subject),
            expected=[Expected(self._name(symbol), round(share, 4)) for symbol, share in shares],
            seen=seen,
            usual=usual,
            recent=recent,
            culprit=None if self._signal in (layout.COMPOSITION, layout.SILENCE) else len(recent) - 1,
            normal=[self._name(symbol) for symbol in normal],
            where=where,
        )

    @cached_property
    def _amounts(self) -> tuple[float, float] | tuple[None, None]:
        """What was seen, and what is usual, where the finding is about a count or a time."""
        match self._signal:
            case layout.COMPOSITION:
                return self._mismatch[1:]
            case layout.EXCESS:
                most = self._detector.norms.usage["count"]["high"][self._symbol]
                return _tally(self.session).get(self._symbol, 0) + 1, round(most)
            case layout.TIMING | layout.SILENCE:
                return round(float(self._head["gap"]), 3), round(self._usual_gap, 3)
        return None, None

    def _summary(self, expectation: Expectation, shares: list[tuple[int, float]]) -> str:
        came, before = self._word(self._symbol), self._word(self._before)
        seen, usual = (amount or 0 for amount in self._amounts)
        match self._signal:
            case layout.COMPOSITION:
                return f"ended with {seen} of {self._word(self._mismatch[0])}; expected {usual}"
            case layout.EXCESS:
                return f"has {seen} of {came}; expected at most {usual}"
            case layout.TIMING:
                return f"{came} came {duration(seen)} after {before}; expected about {duration(usual)}"
            case layout.SILENCE:
                return f"silent for {duration(seen)} after {before}; expected more in about {duration(usual)}"

        context = ", ".join(self._word(symbol) for symbol in expectation.context[-3:] if symbol != START)
        if self._symbol == END:
            said = f"ended after {context or before}" if self._past else "ended with no events"
        else:
            said = f"after {context or before} came {came}" if self._past else f"began with {came}"
        if self._signal == layout.NOVELTY:
            said += ", which is new"
        elif self._signal in (layout.BURST, layout.OMEN):
            said += f", which was rare and is now in {self._detector.norms.bursts['sessions'][self._symbol]} sessions"
        elif self._signal == layout.RUN:
            said = f"a run of unlikely steps: {said}"
        others = [(symbol, share) for symbol, share in shares if symbol != self._symbol]
        if not others:
            return said
        # Where no one way on is the rule, it takes several to show that this was none of them.
        others = others[: next((i for i in (1, 2) if sum(share for _, share in others[:i]) >= _RULE), 3)]
        *firsts, last = (self._word(symbol) for symbol, _ in others)
        wanted = f"{', '.join(firsts)} or {last}" if firsts else last
        if firsts and len(wanted) > _LONGEST_NAME:
            wanted, others = firsts[0], others[:1]
        basis = "after a start like this" if self._signal == layout.AUTOMATON else f"of {expectation.total:,} times"
        return f"{said}; expected {wanted} ({_percent(sum(share for _, share in others))} {basis})"

    def _recent(self) -> list[Step]:
        bits = [quarters / 4 for quarters in _unroll(self.session, "recent_bits")]
        symbols, gaps = list(self._past), _unroll(self.session, "recent_gaps")
        time = float(self._head["moment"])
        if self.kind == "silence":
            time -= self._head["gap"].item()
        else:
            symbols.append(self._symbol)
            bits.append(round(self._head["surprise"].item(), 2))
            gaps.append(self._head["gap"].item())
        steps = []
        for symbol, surprise, gap in zip(symbols[::-1], bits[::-1], gaps[::-1], strict=True):
            steps.append(Step(self._name(symbol), surprise, known(round(time, 3))))
            time -= gap
        return steps[::-1]

    @property
    def _prototype(self) -> Record:
        return self._detector.norms.prototypes[self._head["prototype"]]

    @cached_property
    def _mismatch(self) -> tuple[int, int, int]:
        """The symbol that sets the session furthest from its prototype, with its count in each."""
        ours, theirs, weights = _tally(self.session), _tally(self._prototype), self._detector.norms.usage["weight"]
        rows = [(symbol, ours.get(symbol, 0), theirs.get(symbol, 0)) for symbol in sorted(ours | theirs)]
        return max(rows, key=lambda row: weights[row[0]] * math.sqrt(abs(row[1] - row[2])))

    @property
    def _usual_gap(self) -> float:
        norms = self._detector.norms
        if self.kind == "silence":
            usual = norms.waits[self._before]["gap"]
        else:
            # Only kernels can call the compiled form.
            usual = norms.steps[place_of.py_func(self._before, self._symbol)[0]]["gap"]  # type: ignore[attr-defined]
        resolution = self._head["resolution"]
        return max(math.exp(usual["mean"]) - float(resolution), 0.0)

    def _automaton_shares(self) -> list[tuple[int, float]]:
        automaton, state = self._detector.automaton, self.session["state"]
        assert automaton is not None
        edges = np.arange(automaton.first[state], automaton.first[state + 1])
        edges = edges[np.argsort(-automaton.weight[edges], kind="stable")[:3]]
        return list(zip(automaton.symbol[edges].tolist(), automaton.weight[edges].tolist(), strict=True))

    def _name(self, symbol: int) -> str:
        return MARKS.get(symbol) or self._names[symbol]

    def _word(self, symbol: int) -> str:
        if symbol == END:
            return "the end"
        name = self._name(symbol)
        if len(name) > _LONGEST_NAME:
            name = f"{name[: _LONGEST_NAME // 4]}…{name[-3 * _LONGEST_NAME // 4 :]}"
        return name if name[:1].isalpha() and name.isprintable() and " " not in name else repr(name)


def _unroll(record: Record, field: str) -> list:  # type: ignore[type-arg]
    """One of a session's rings, oldest first."""
    ring, events = record[field].tolist(), int(record["events"])
    unrolled: list = ring[:events] if events <= RECENT else ring[events % RECENT :] + ring[: events % RECENT]  # type: ignore[type-arg]
    return unrolled


def _tally(record: Record) -> dict[int, int]:
    kinds = record["kinds"]
    return dict(zip(record["symbols"][:kinds].tolist(), record["counts"][:kinds].tolist(), strict=True))


def _percent(share: float) -> str:
    return "100%" if share > 1 - 1e-9 else f"{min(100 * share, 99.9):.1f}%"


def known(number: float) -> float | None:
    return None if math.isnan(number) else float(number)


def duration(seconds: float) -> str:
    for unit, size in (("days", 86400), ("h", 3600), ("min", 60)):
        if seconds >= 2 * size:
            return f"{seconds / size:.3g} {unit}"
    return f"{seconds:.3g} s" if seconds >= 1 else f"{1000 * seconds:.0f} ms"
