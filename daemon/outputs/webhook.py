"""The webhook output, which posts incidents as JSON."""

import html

import msgspec
from yarl import URL

from offbeat.daemon.bus.address import secret
from offbeat.daemon.logs import plain
from offbeat.daemon.outputs.receiver import Endpoint, Notice, Receiver
from offbeat.daemon.stream.setup import StreamSetup
from offbeat.online.records import Incident

_HEADINGS = {"open": "Incident", "update": "Incident grows", "resolved": "Resolved"}


class Webhook(Receiver):
    """Posts each incident to one URL, with a `text` field that chat services show."""

    def request(self, notice: Notice) -> tuple[URL, object]:
        origin, link = self.origin, self.origin.link(notice)
        heading, stage = "Drift", "drift"
        if isinstance(notice, Incident):
            heading, stage = _HEADINGS[notice.state], f"{notice.state}/{notice.alerts}/{notice.key_count}"
        # In a code span, and with <, > and & escaped, a symbol can make no link and call nobody.
        summary = html.escape(plain(notice.summary), quote=False).replace("`", "'")
        return self.endpoint.url, msgspec.to_builtins(notice) | {
            "stream": origin.stream,
            "url": link,
            "delivery": f"{origin.daemon}/{origin.stream}/{notice.id}/{stage}",
            "text": f"{heading} on {origin.stream}: `{summary}` {link}",
        }


def create(setup: StreamSetup) -> list[Webhook]:
    options = setup.config.options
    if not (url := options.webhook or secret(options.webhook_file, "OFFBEAT_WEBHOOK")):
        return []
    token = secret(options.webhook_token_file, "OFFBEAT_WEBHOOK_TOKEN")
    return [Webhook("webhook", Endpoint.of(url, token, "--webhook"), setup)]
