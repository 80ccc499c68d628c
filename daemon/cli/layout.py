"""The engine's records in words, for a terminal."""

import time
from collections.abc import Iterable
from typing import Any

from offbeat.daemon.cli.output import pairs, plain
from offbeat.online.records import Alert, Drift, EventScore, Incident, SessionScore


def moment(seconds: float | None) -> str:
    try:
        return "" if seconds is None else time.strftime("%Y-%m-%d %H:%M:%S", time.localtime(seconds))
    except (OverflowError, OSError):
        return str(seconds)


def describe(record: Any) -> str:
    match record:
        case Alert():
            return _alert(record)
        case Incident():
            sources = f"; sources {', '.join(record.sources)}" if record.sources else ""
            return plain(f"INCIDENT {record.id} {record.state} (keys {record.key_count:,}{sources}): {record.summary}")
        case Drift():
            return plain(f"DRIFT {record.summary}")
        case SessionScore():
            p = "warming up" if record.p is None else f"p={record.p:.2g}"
            verdict = "  ANOMALOUS" * record.anomalous + "  (still open)" * (not record.ended)
            return plain(f"{record.key:<28} {record.events:>6} events {record.bits:>9.1f} bits  {p}{verdict}")
        case EventScore():
            return plain(f"{record.bits:>6.2f} bits  {record.key:<28} {record.symbol}")
    return pairs(record)


def _alert(alert: Alert) -> str:
    where = alert.where
    seen = (f"[{step.symbol}]" if at == alert.culprit else step.symbol for at, step in enumerate(alert.recent))
    rows = [
        f"ALERT {alert.key}: {alert.summary}",
        f"    seen    {_path(seen)}",
        f"    normal  {_path(alert.normal)}",
        f"    where   {where.source}{f':{where.line}' if where.line else ''} {moment(where.time)} {where.text or ''}",
        f"    id      {alert.id} ({alert.kind}, p={alert.p:.2g})",
    ]
    return "\n".join(plain(row.rstrip()) for row in rows)


def _path(symbols: Iterable[str]) -> str:
    return " > ".join(symbols)
