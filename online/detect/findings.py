"""Makes a finding from a signal's explanation of the step in hand."""

import math
from hashlib import blake2b

from offbeat.online.alerts.finding import SILENCE, Evidence, Finding, Sentence, Severity
from offbeat.online.batch import WARNING
from offbeat.online.detect.detector import Detector
from offbeat.online.records import Expected, Step, Where
from offbeat.online.sessions.tally import unrolled
from offbeat.online.signals.base import Explanation, Situation
from offbeat.online.signals.step import EVENT_JOB, FAILURE, TROUBLE, WAIT_JOB
from offbeat.online.symbols import START

KEYLESS_MARK = "\0"
"""Begins the key under which a line with no key is held, so that it cannot meet a session of the same name."""
_LOOSE_BITS = 1.5
"""A stream whose events take more bits than this on average has no strict rules."""


def situation(detector: Detector, names: list[str]) -> Situation:
    step, arrays = detector.step, detector.table.arrays
    return Situation(
        step,
        detector.totals,
        arrays.sessions[step["row"]],
        arrays.lanes[step["lane"]],
        detector.counts.tree,
        names,
        dict(zip(detector.score_names, detector.scores["value"].tolist(), strict=True)),
        detector.source_names,
        detector.is_provisional,
    )


def explain(detector: Detector, at: Situation) -> Explanation:
    """The account of the signal whose score is the strongest."""
    signal, score = detector.owners[int(detector.control["strongest"])]
    found = signal.explain(score, at)
    found.kind = found.kind or signal.scores[score].kind
    return found


def finding_of(found: Explanation, at: Situation, detector: Detector, detail: str | None) -> Finding:
    """It has no evidence yet, as that is of use only to an alert."""

    def short(symbol: int) -> str:
        return detector.symbols.short_name(symbol, at.names, int(at.totals["symbols"]))

    named = {
        name: list(map(short, ids)) if isinstance(ids, list) else short(ids) for name, ids in found.symbols.items()
    }
    sources = tuple(dict.fromkeys(filter(None, map(at.source_name, found.sources or (at.step["source"],)))))
    places = [f"after {at.name(at.before)}"] if at.before != START else []
    places += [f"slow {source}" for source in sources[:1] if found.severity == Severity.SLOW]
    return Finding(
        kind=str(found.kind),
        cause=cause_of(found),
        severity=_severity(found, at),
        sentence=Sentence(found.what, found.usually, named | found.figures),
        time=known(at.step["time"]),
        p=1.0 if found.shift else 2.0 ** -float(detector.control["evidence"]),
        key=detector.table.slots.keys_by_row[at.step["row"]].removeprefix(KEYLESS_MARK),
        born=int(at.session["born"]),
        place=int(at.session["events"] if at.step["job"] == EVENT_JOB else at.lane["place"]),
        delay=0.0 if at.step["job"] == EVENT_JOB else float(at.step["now"] - at.session["seen"]),
        sources=sources,
        places=tuple(_digest(place) for place in places),
        detail=detail,
        adds=found.adds,
        shift=found.shift,
    )


def cause_of(found: Explanation) -> str:
    return f"{found.kind}-{_digest(found.pattern)}"


def _digest(value: object) -> str:
    return blake2b(ascii(value).encode(), digest_size=4).hexdigest()


def _severity(found: Explanation, at: Situation) -> Severity:
    """The signal's view, unless the event's level or the stream's looseness says more."""
    level = at.step["level"]
    if (found.kind == SILENCE and at.step["long_lived"]) or (level == FAILURE and found.severity != Severity.SLOW):
        return Severity.ERROR
    if level >= WARNING and found.adds:
        return Severity.TROUBLE if level == TROUBLE else Severity.WARNING
    loose = at.totals["surprise"] > _LOOSE_BITS and not (found.shift or found.certain)
    return Severity.LOOSE if loose else found.severity


def evidence_of(found: Explanation, at: Situation, where: Where) -> Evidence:
    expectation, recent = at.expectation, _recent(at)
    usual = [(symbol, count / expectation.total) for symbol, count in expectation.usual]
    shares = usual if found.expected is None else found.expected
    seen, expected = (found.figures.get(name) for name in ("seen", "usual"))
    return Evidence(
        context=list(map(at.name, expectation.context)),
        symbol=at.name(at.symbol if found.subject is None else found.subject),
        expected=[Expected(at.name(symbol), round(share, 4)) for symbol, share in shares],
        seen=None if seen is None else float(seen),
        usual=None if expected is None else float(expected),
        recent=recent,
        culprit=len(recent) - 1 if found.has_culprit else None,
        normal=list(map(at.name, found.normal or at.past + expectation.path)),
        where=where,
    )


def _recent(at: Situation) -> list[Step]:
    """The lane's last events and, unless the step is a wait, this one."""
    symbols, gaps = list(at.past), unrolled(at.lane, "recent_gaps")
    bits = [quarters / 4 for quarters in unrolled(at.lane, "recent_bits")]
    time, gap = float(at.step["time"]), float(at.step["gap"] + at.session["elapsed"] - at.lane["elapsed"])
    if at.step["job"] == WAIT_JOB:
        time -= gap
    else:
        symbols, bits, gaps = [*symbols, at.symbol], [*bits, round(float(at.step["surprise"]), 2)], [*gaps, gap]
    steps = []
    for symbol, surprise, gap in zip(symbols[::-1], bits[::-1], gaps[::-1], strict=True):
        steps.append(Step(at.name(symbol), surprise, known(round(time, 3))))
        time -= gap
    return steps[::-1]


def known(number: float) -> float | None:
    return None if math.isnan(number) else float(number)
