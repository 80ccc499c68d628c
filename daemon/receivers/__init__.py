"""Where incidents go besides the bus. Each receiver has a queue of its own in the outbox, and waits for no other."""

from offbeat.daemon.bus.address import secret
from offbeat.daemon.options import StreamOptions
from offbeat.daemon.receivers.alertmanager import Alertmanager
from offbeat.daemon.receivers.base import Endpoint, Origin, Receiver
from offbeat.daemon.receivers.webhook import Webhook


def receivers(options: StreamOptions, origin: Origin) -> list[Receiver]:
    found: list[Receiver] = []
    for number, url in enumerate(options.alertmanager, 1):
        token = secret(options.alertmanager_token_file, "OFFBEAT_ALERTMANAGER_TOKEN")
        name = "alertmanager" if number == 1 else f"alertmanager-{number}"
        found.append(Alertmanager(name, Endpoint.of(url, token, "--alertmanager"), origin))
    if hook := options.webhook or secret(options.webhook_file, "OFFBEAT_WEBHOOK"):
        token = secret(options.webhook_token_file, "OFFBEAT_WEBHOOK_TOKEN")
        found.append(Webhook("webhook", Endpoint.of(hook, token, "--webhook"), origin))
    return found
