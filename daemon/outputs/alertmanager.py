"""The Alertmanager output, which posts incidents as alerts of Prometheus Alertmanager's API, version 2."""

from datetime import UTC, datetime, timedelta

import msgspec
from yarl import URL

from offbeat.daemon.bus.address import secret
from offbeat.daemon.logs import plain
from offbeat.daemon.outputs.receiver import REMIND_EVERY, Endpoint, Notice, Receiver
from offbeat.daemon.stream.setup import StreamSetup
from offbeat.online.records import Incident
from offbeat.storage.archive import Archive

_LIFE = timedelta(seconds=15 * REMIND_EVERY)
"""An alert that is not renewed ends after this long, which is enough for a restart."""
_REPEAT_RESOLVED = timedelta(minutes=5)
"""Alertmanager keeps no alert over its own restart, so it asks for a resolution to be repeated this long."""


class Alertmanager(Receiver):
    """Tells one Alertmanager of incidents, and renews those that are open."""

    def __init__(self, name: str, endpoint: Endpoint, setup: StreamSetup) -> None:
        super().__init__(name, endpoint, setup)
        self._resolved: dict[str, tuple[Incident, datetime]] = {}

    def reminders(self, archive: Archive) -> list[Notice]:
        since = datetime.now(UTC) - _REPEAT_RESOLVED
        self._resolved = {name: each for name, each in self._resolved.items() if each[1] > since}
        still_open = [msgspec.json.decode(record, type=Incident) for record in archive.open_incidents()]
        return [*still_open, *(incident for incident, _ in self._resolved.values())]

    def request(self, notice: Notice) -> tuple[URL, object]:
        """Labels name an alert and route it, so they hold nothing that a publisher wrote, and never change.

        Times are the wall clock's, because the stream's may lie in the past. Alertmanager keeps the earliest start.
        """
        start = datetime.now(UTC)
        end = start + _LIFE
        labels = {"stream": self.origin.stream, "daemon": self.origin.daemon, "incident": notice.id}
        annotations = {"summary": plain(notice.summary)}
        if isinstance(notice, Incident):
            labels |= {"alertname": "OffbeatIncident", "severity": "warning", "kind": notice.kind}
            annotations |= {"alerts": str(notice.alerts), "keys": plain(", ".join(notice.keys))}
            annotations |= {"key_count": str(notice.key_count), "sources": plain(", ".join(notice.sources))}
            if notice.state == "resolved":
                start = end = self._resolved.setdefault(notice.id, (notice, start))[1]
        else:
            labels |= {"alertname": "OffbeatDrift", "severity": "info"}
        alert = {
            "labels": labels,
            "annotations": annotations,
            "startsAt": start,
            "endsAt": end,
            "generatorURL": self.origin.link(notice),
        }
        url = self.endpoint.url
        return url.with_path(url.path.rstrip("/").removesuffix("/api/v2/alerts") + "/api/v2/alerts"), [alert]


def create(setup: StreamSetup) -> list[Alertmanager]:
    """Create an output for each --alertmanager. Their names are stored, as those of their queues."""
    options, found = setup.config.options, []
    token = secret(options.alertmanager_token_file, "OFFBEAT_ALERTMANAGER_TOKEN")
    for number, url in enumerate(options.alertmanager, 1):
        name = "alertmanager" if number == 1 else f"alertmanager-{number}"
        found.append(Alertmanager(name, Endpoint.of(url, token, "--alertmanager"), setup))
    return found
