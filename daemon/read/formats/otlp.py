"""OpenTelemetry logs and spans, in OTLP's JSON encoding."""

from collections.abc import Iterable
from typing import Any

from offbeat.daemon.read.formats.json import Envelopes

# The three levels of each signal, and the fields that can give its time.
_SIGNALS = [
    ("resourceLogs", "scopeLogs", "logRecords", ("timeUnixNano", "observedTimeUnixNano")),
    ("resourceSpans", "scopeSpans", "spans", ("endTimeUnixNano", "startTimeUnixNano")),
]


class Otlp(Envelopes):
    """Reads each log record and each span as a record, with its resource and scope."""

    shape = "OTLP JSON with resourceLogs or resourceSpans"

    def unwrap(self, envelope: dict[str, Any]) -> Iterable[dict[str, Any]]:
        if envelope and not any(signal[0] in envelope for signal in _SIGNALS):
            raise LookupError
        for resources, scopes, items, clocks in _SIGNALS:
            for resource in envelope.get(resources) or []:
                about = _attributes((resource.get("resource") or {}).get("attributes"))
                for scope in resource.get(scopes) or []:
                    for item in scope.get(items) or []:
                        yield _record(item, clocks) | {"resource": about, "scope": scope.get("scope")}


def _record(item: dict[str, Any], clocks: tuple[str, ...]) -> dict[str, Any]:
    """In OTLP a time of 0 is unknown, and an id of all zeros is none."""
    return item | {
        "time": next((item[clock] for clock in clocks if item.get(clock) not in (None, 0, "0")), None),
        "traceId": trace if (trace := item.get("traceId")) and trace.strip("0") else None,
        "body": _value(item.get("body")),
        "attributes": _attributes(item.get("attributes")),
    }


def _attributes(pairs: Any) -> dict[str, Any]:
    return {str(pair["key"]): _value(pair.get("value")) for pair in pairs or []}


def _value(wrapped: Any) -> Any:
    if not wrapped:
        return None
    if "kvlistValue" in wrapped:
        return _attributes(wrapped["kvlistValue"].get("values"))
    if "arrayValue" in wrapped:
        return [_value(value) for value in wrapped["arrayValue"].get("values") or []]
    return next(iter(wrapped.values()))
