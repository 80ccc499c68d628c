"""Incidents as JSON, with a `text` field that chat services show."""

import html

import msgspec
from yarl import URL

from offbeat.daemon.logs import plain
from offbeat.daemon.receivers.base import Notice, Receiver
from offbeat.online.records import Incident

_HEADINGS = {"open": "Incident", "update": "Incident grows", "resolved": "Resolved"}


class Webhook(Receiver):
    def request(self, notice: Notice) -> tuple[URL, object]:
        origin, link = self.origin, self.origin.link(notice)
        heading, stage = "Drift", "drift"
        if isinstance(notice, Incident):
            heading, stage = _HEADINGS[notice.state], f"{notice.state}/{notice.alerts}"
        # In a code span, and with <, > and & escaped, a symbol can make no link and call nobody.
        summary = html.escape(plain(notice.summary), quote=False).replace("`", "'")
        return self.endpoint.url, msgspec.to_builtins(notice) | {
            "stream": origin.stream,
            "url": link,
            "delivery": f"{origin.daemon}/{origin.stream}/{notice.id}/{stage}",
            "text": f"{heading} on {origin.stream}: `{summary}` {link}",
        }
