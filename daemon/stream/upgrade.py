"""Replays the entries that follow a checkpoint of format 1, and squares the result with what was published.

The old detector has already spoken on those entries, and today's may find other things in them. So their records are
held back. Afterwards open incidents take the ids that people know, records that may be news get ids that the old
release cannot have used, and later ids follow those.
"""

from collections import Counter
from collections.abc import Iterable
from typing import Any

import msgspec

from offbeat.daemon.pipeline import Pipeline
from offbeat.daemon.stream.entries import AnyPipeline, Applicable, Messages
from offbeat.online.alerts.alerting import Ledger
from offbeat.online.alerts.finding import SILENCE
from offbeat.online.batch import KEYLESS
from offbeat.online.engine import Engine
from offbeat.online.records import Alert, Drift, Incident, Output, SessionScore
from offbeat.online.state import State
from offbeat.online.templates.format_1 import masked_as_in_format_1
from offbeat.online.templates.miner import Templates

_decode_record = msgspec.json.Decoder(Alert | Incident | Drift).decode


class Upgrade:
    """Applies the tail of an old journal. It stores nothing, so after a crash it is simply done again."""

    def __init__(self, section: State, pipeline: AnyPipeline) -> None:
        """`section` is what the migration has left in the checkpoint that `pipeline` was restored from."""
        self.section, engine = section, _engine(pipeline)
        ledger = engine.alerting.ledger
        self._before = Ledger(ledger.alerts, ledger.incidents, ledger.drifts)
        self._first = self._settled = _load(engine)
        self._entries = self._unsettled = 0
        self._held = Output()

    def apply(self, entry: Applicable[Any], pipeline: AnyPipeline, *, settled: bool) -> None:
        """An entry is `settled` if its records are known to be out. Those of any other may be out, or lost."""
        self._entries, self._unsettled = self._entries + 1, self._unsettled + (not settled)
        if isinstance(entry, Messages) and isinstance(pipeline, Pipeline):
            output = _read_as_before(entry, pipeline)
        else:
            output = entry.apply(pipeline)
        if settled:
            self._settled = _load(_engine(pipeline))
        else:
            self._held.scores += output.scores
            self._held.alerts += output.alerts
            self._held.incidents += output.incidents

    def finish(self, pipeline: AnyPipeline, published: Iterable[bytes]) -> Output:
        """Bring the engine into line with the latest records that were published, and return those to add."""
        engine, records = _engine(pipeline), list(map(_decode_record, published))
        # The old detector gave at most two records of a kind for each event, and for each session that was open.
        most, unknown = (2 * (_load(engine)[0] - events + keys + 1) for events, keys in (self._first, self._settled))
        unknown *= self._unsettled > 0
        if self._entries:
            self._skip_session_ids(pipeline, _rounded(most))
        alerts, drifts, ids = self._number_alerts(engine.alerting.ledger, records, unknown)
        known = {each.id: each for each in records if isinstance(each, Incident)}
        incidents = self._match_incidents(engine, known, ids)
        engine.alerting.ledger.incidents = _past(engine.alerting.ledger.incidents, unknown)
        for alert in alerts:
            alert.incident = ids.get(f"incident {alert.incident}", alert.incident if alert.incident in known else None)
        engine.rulings.set_wake()
        return Output(scores=self._held.scores, alerts=alerts, incidents=[*drifts, *incidents])

    def _skip_session_ids(self, pipeline: AnyPipeline, skip: int) -> None:
        driver = _engine(pipeline).driver
        driver.load(driver.dump() | {"records": driver.dump()["records"] + skip})
        stride = 1 if isinstance(pipeline.engine, Engine) else pipeline.engine.place.workers
        for score in self._held.scores:
            if isinstance(score, SessionScore):
                score.id += skip * stride

    def _number_alerts(
        self, ledger: Ledger, records: list[Any], unknown: int
    ) -> tuple[list[Alert], list[Drift], dict[str, str]]:
        """Return the held alerts and drift notices that were not published, and what the alerts' ids have become."""
        told = [each for each in records if isinstance(each, Alert) and _number(each) > self._before.alerts]
        adopted = [each for each in records if isinstance(each, Drift) and _number(each) > self._before.drifts]
        left, alerts = Counter((each.key, each.kind) for each in told), []
        for alert in self._held.alerts:
            left[alert.key, alert.kind] -= 1
            alerts += [alert] * (left[alert.key, alert.kind] < 0)
        drifts = [each for each in self._held.incidents if isinstance(each, Drift) and not adopted]
        ledger.alerts = max(ledger.alerts, self._before.alerts + len(told) + len(alerts))
        last_alert = _past(max(map(_number, told), default=self._before.alerts), unknown) + len(alerts)
        last_drift = max(map(_number, adopted), default=self._before.drifts) + unknown + len(drifts)
        ledger.skipped_ids = max(last_alert - ledger.alerts, last_drift - ledger.drifts, 0)
        ids = {}
        for number, alert in enumerate(alerts, ledger.alerts + ledger.skipped_ids - len(alerts) + 1):
            ids[f"alert {alert.id}"] = alert.id = f"{number}-{alert.cause}"
        for number, drift in enumerate(drifts, ledger.drifts + ledger.skipped_ids - len(drifts) + 1):
            drift.id = f"{number}-drift"
        return alerts, drifts, ids

    def _match_incidents(self, engine: Engine, known: dict[str, Incident], ids: dict[str, str]) -> list[Incident]:
        """Return the news that makes the published incidents agree with the engine's, whose ids go into `ids`."""
        ledger, moment = engine.alerting.ledger, engine.rulings.moment()
        highest, news = max([self._before.incidents, *map(_number, known.values())]), []
        free = {id: each for id, each in known.items() if _number(each) > self._before.incidents}
        ended = [each for each in self._held.incidents if isinstance(each, Incident) and each.state == "resolved"]
        still_open = {incident.record.id: incident for incident in ledger.open}
        for record in [*(incident.record for incident in ledger.open), *ended]:
            incident, is_old = still_open.get(record.id), _number(record) <= self._before.incidents
            twin = known.get(record.id) if is_old else _take_twin(record, free)
            if twin:
                ids[f"incident {record.id}"] = record.id = twin.id
                record.opened, record.example, record.alerts = (
                    twin.opened,
                    twin.example,
                    max(twin.alerts, record.alerts),
                )
                if twin.state == "resolved":
                    ledger.open = [other for other in ledger.open if other is not incident]
            elif not is_old:
                # The old release would have given it this id too, if it opened it in its last, unsettled moments.
                highest += 1
                ids[f"incident {record.id}"] = record.id = f"{highest}-{record.cause}"
                record.example = ids.get(f"alert {record.example}")
                news.append(incident.news("open", moment) if incident else record)
        ledger.incidents, going_on = max(highest, ledger.incidents), {each.record.id for each in ledger.open}
        over = [each for id, each in known.items() if each.state != "resolved" and id not in going_on]
        return news + [msgspec.structs.replace(each, state="resolved", time=moment.time) for each in over]


def _take_twin(record: Incident, free: dict[str, Incident]) -> Incident | None:
    """Remove and return the latest published incident that is about the same fault."""
    for id, other in reversed(free.items()):
        if other.cause in (record.cause, *record.causes) or other.kind == record.kind == SILENCE:
            return free.pop(id)
    return None


def _read_as_before(entry: Messages, pipeline: Pipeline) -> Output:
    """New names must get the ids that they had, which later automata and model versions use.

    So lines without a key are left out, as they were, and templates are learned by the old rules.
    """
    if not entry.messages:
        return Output()
    batch = pipeline.reader.messages(entry.messages)
    batch = pipeline.repeats.filter(batch[batch.flags & KEYLESS == 0])
    if isinstance(templates := pipeline.vocabulary, Templates):
        lines = [batch.symbols.values[code] for code in dict.fromkeys(batch.symbols.codes.tolist()) if code >= 0]
        new = [line for line in lines if not templates.fits_format_1(line)]
        for source, target in templates.learn_as_format_1(masked_as_in_format_1(new, pipeline.recipe.inputs.pin)):
            pipeline.engine.driver.fold([source], target)
    return pipeline.engine.feed(batch)


def _engine(pipeline: AnyPipeline) -> Engine:
    return pipeline.engine if isinstance(pipeline.engine, Engine) else pipeline.engine.engine


def _load(engine: Engine) -> tuple[int, int]:
    """Return how many events there have been, and how many sessions are open."""
    return int(engine.detector.totals["events"]), int(engine.detector.totals["open"])


def _number(record: Alert | Incident | Drift) -> int:
    return int(record.id.partition("-")[0])


def _past(highest: int, unknown: int) -> int:
    """Return a number that no id has passed, if up to `unknown` more than the `highest` were given out."""
    return _rounded(highest + unknown) if unknown else highest


def _rounded(number: int) -> int:
    """Round up to a multiple of the number's own power of ten, so that the gap in the ids looks deliberate."""
    step: int = 10 ** max(len(str(number)) - 1, 2)
    return -(-number // step) * step
