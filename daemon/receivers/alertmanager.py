"""Incidents as alerts of Prometheus Alertmanager's API, version 2."""

from datetime import UTC, datetime, timedelta

from yarl import URL

from offbeat.daemon.logs import plain
from offbeat.daemon.receivers.base import REMIND_EVERY, Notice, Receiver
from offbeat.online.records import Incident

_LIFE = timedelta(seconds=15 * REMIND_EVERY)
"""An alert that is not renewed ends after this long, which is enough for a restart."""


class Alertmanager(Receiver):
    reminds = True

    def request(self, notice: Notice) -> tuple[URL, object]:
        """Labels name an alert and route it, so they hold nothing that a publisher wrote, and never change.

        Times are the wall clock's, because the stream's may lie in the past. Alertmanager keeps the earliest start.
        """
        now, life = datetime.now(UTC), _LIFE
        labels = {"stream": self.origin.stream, "daemon": self.origin.daemon, "incident": notice.id}
        annotations = {"summary": plain(notice.summary)}
        if isinstance(notice, Incident):
            labels |= {"alertname": "OffbeatIncident", "severity": "warning", "kind": notice.kind}
            annotations |= {"alerts": str(notice.alerts), "keys": plain(", ".join(notice.keys))}
            life *= notice.state != "resolved"
        else:
            labels |= {"alertname": "OffbeatDrift", "severity": "info"}
        alert = {
            "labels": labels,
            "annotations": annotations,
            "startsAt": now,
            "endsAt": now + life,
            "generatorURL": self.origin.link(notice),
        }
        url = self.endpoint.url
        return url.with_path(url.path.rstrip("/").removesuffix("/api/v2/alerts") + "/api/v2/alerts"), [alert]
