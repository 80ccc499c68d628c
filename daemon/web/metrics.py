"""Prometheus metrics. They are read from the streams at each scrape, so that events pay nothing for them."""

from collections.abc import Callable, Iterator, Mapping
from typing import Any, get_args

from prometheus_client import CollectorRegistry, ProcessCollector
from prometheus_client.core import CounterMetricFamily, GaugeMetricFamily, HistogramMetricFamily, Metric
from prometheus_client.registry import Collector

from offbeat.daemon.read.block import Cause
from offbeat.daemon.stream.report import Loss, Report
from offbeat.daemon.stream.runner import Stream

_Read = Callable[[Report], Any]

# A name that ends in _total is a counter, and any other a gauge.
_PLAIN: dict[str, tuple[str, _Read]] = {
    "events_total": ("Events applied.", lambda report: report.events),
    "surprise_total": ("The surprise of all events, in bits of information.", lambda report: report.bits),
    "sessions_total": ("Sessions and stretches judged.", lambda report: report.sessions),
    "alerts_total": ("Alerts raised.", lambda report: report.alerts),
    "alert_budget_ratio": ("The share of normal sessions that may alert.", lambda report: report.false_alarms),
    "messages_total": ("Messages journalled.", lambda report: report.messages),
    "repeats_total": ("Redelivered messages and repeated ids.", lambda report: report.repeats),
    "evicted_sessions_total": ("Sessions closed to stay under the limit.", lambda report: report.evicted_sessions),
    "overflowed_events_total": ("Events whose symbol did not fit the alphabet.", lambda report: report.overflowed),
    "connections_total": ("Connections made to the broker.", lambda report: report.connections),
    "connected": ("1 while the subscription stands.", lambda report: report.connected),
    "stalled": ("1 while the journal cannot be written.", lambda report: report.state == "stalled"),
    "behind": ("1 while input waits in a backlog.", lambda report: report.behind),
    "backlog_seconds": ("How long input waits, at the broker or in the inbox.", lambda report: report.backlog_seconds),
    "learning": ("0 while learning is frozen.", lambda report: report.learning),
    "warm_up_ratio": ("How far warm-up is. Nothing alerts below 1.", lambda report: report.warm_up),
    "open_sessions": ("Sessions that have not ended.", lambda report: report.open_sessions),
    "open_incidents": ("Incidents that are not resolved.", lambda report: report.open_incidents),
    "symbols": ("Kinds of event known.", lambda report: report.symbols),
    "model_nodes": ("Nodes in the suffix tree.", lambda report: report.nodes),
    "inbox_bytes": ("Input that is not yet journalled.", lambda report: report.inbox_bytes),
}

_LABELLED: dict[str, tuple[str, str, Callable[[Stream], Mapping[Any, float]]]] = {
    "rejected_records_total": (
        "Records that could not be read.",
        "cause",
        lambda stream: dict.fromkeys(get_args(Cause), 0) | stream.troubles.rejected,
    ),
    "dropped_total": (
        "Losses: at the broker, of a session there, from the outbox, of poisonous input, and at a receiver.",
        "where",
        lambda stream: dict.fromkeys(get_args(Loss), 0) | stream.troubles.dropped,
    ),
    "chore_seconds": (
        "How long the last checkpoint, compaction, snapshot or model version took.",
        "chore",
        lambda stream: stream.maintenance.seconds,
    ),
    "outbox_bytes": (
        "Output that is not yet delivered.",
        "queue",
        lambda stream: {name: queue.size for name, queue in stream.thread.durable.outbox.items()},
    ),
    "model_bytes": (
        "The size of each published model.",
        "model",
        lambda stream: {name: len(packed) for name, packed in stream.maintenance.published.edition.packed.items()},
    ),
    "receiver_deliveries_total": (
        "Requests that a receiver of incidents took.",
        "receiver",
        lambda stream: {name: each.delivered for name, each in stream.feed.deliveries.items()},
    ),
    "receiver_failures_total": (
        "Requests to a receiver that failed.",
        "receiver",
        lambda stream: {name: each.failures for name, each in stream.feed.deliveries.items()},
    ),
    "receiver_up": (
        "0 while the last request to a receiver has failed.",
        "receiver",
        lambda stream: {name: each.problem is None for name, each in stream.feed.deliveries.items()},
    ),
}


class _StreamCollector(Collector):
    def __init__(self, streams: Mapping[str, Stream]) -> None:
        self._streams = streams

    def collect(self) -> Iterator[Metric]:
        reports = [stream.report() for stream in self._streams.values()]
        for name, (description, read) in _PLAIN.items():
            family = _family(name, description)
            for report in reports:
                family.add_metric([report.stream], read(report))
            yield family
        for name, (description, label, counts) in _LABELLED.items():
            family = _family(name, description, label)
            for stream in self._streams.values():
                for value, count in counts(stream).items():
                    family.add_metric([stream.name, value], count)
            yield family
        yield self._latency()

    def _latency(self) -> Metric:
        description = "From a message's arrival to its verdicts, for the first message of each commit."
        family = HistogramMetricFamily("offbeat_latency_seconds", description, labels=["stream"])
        for stream in self._streams.values():
            buckets = [
                (str(bound).replace("inf", "+Inf"), count) for bound, count in stream.thread.latency.cumulative()
            ]
            family.add_metric([stream.name], buckets, stream.thread.latency.total)
        return family


def _family(name: str, description: str, *labels: str) -> CounterMetricFamily | GaugeMetricFamily:
    kind = CounterMetricFamily if name.endswith("_total") else GaugeMetricFamily
    return kind(f"offbeat_{name}", description, labels=["stream", *labels])


def registry(streams: Mapping[str, Stream]) -> CollectorRegistry:
    made = CollectorRegistry()
    made.register(_StreamCollector(streams))
    ProcessCollector(registry=made)
    return made
