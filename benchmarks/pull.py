"""offbeat's JetStream pull consumer beside nats-py's, by the CPU time that a whole worker spends on an event.

    python -m benchmarks.pull [--runs N]

own       the worker as it is
callback  the same pulls, received through a public subscription instead of nats-py's overridden private method
fetch     nats-py's `pull_subscribe` and `fetch`, with none of the recovery from outages that a worker needs
"""

import argparse
import sys
from contextlib import suppress

import nats.errors
import numpy as np
from nats.aio.client import Client

from benchmarks import traffic, workers
from offbeat.daemon import cli
from offbeat.daemon.bus import jetstream, pull_consumer

WORKLOADS = (("JSON, 1 a message", 20_000, 1), ("JSON Lines, 1,000 a message", 300_000, 1000))


class CallbackConsumer(pull_consumer.PullConsumer):
    async def _on_status(self, message):
        if message.reply:
            self._deliver(message.subject.encode(), message.reply.encode().split(b".")[3:], message.data)
        else:
            await super()._on_status(message)


class FetchConsumer(pull_consumer.PullConsumer):
    async def _open(self):
        await super()._open()
        self._subscription = await self._js.client.jetstream().pull_subscribe_bind(self._name, self._stream)

    async def take(self):
        """`fetch` waits for a full batch, so on a quiet stream it is asked for one message."""
        taken = []
        with suppress(nats.errors.TimeoutError):
            for message in await self._subscription.fetch(max(1, min(self.pending, 10_000)), timeout=2):
                about = message.metadata
                found = about.sequence.stream, message.subject.encode(), message.data, about.timestamp.timestamp()
                taken.append(pull_consumer.PulledMessage(*found))
                self.pending = about.num_pending
        return taken


VARIANTS = {"own": None, "callback": CallbackConsumer, "fetch": FetchConsumer}


def be_worker(variant):
    if consumer := VARIANTS[variant]:
        jetstream._Client._process_msg, pull_consumer.PullConsumer = Client._process_msg, consumer
    cli.main()


def compare(runs):
    """The variants take turns, and the cheapest run of each counts: other work on the machine only ever adds."""
    programs = [[sys.executable, "-m", "benchmarks.pull", variant] for variant in VARIANTS]
    for name, events, size in WORKLOADS:
        tables = [(len(table["key"]), traffic.as_json(table, size)) for table in traffic.tables("orders", events)]
        rounds = [[workers.spend(1, tables * 12, (), program=each)[0] for each in programs] for _ in range(runs)]
        costs = (f"{variant} {cost:.2f} µs" for variant, cost in zip(VARIANTS, np.min(rounds, axis=0), strict=True))
        print(f"{name}: {', '.join(costs)}", flush=True)


if __name__ == "__main__":
    if sys.argv[2:3] == ["run"]:
        be_worker(sys.argv.pop(1))
    else:
        parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
        parser.add_argument("--runs", type=int, default=3)
        compare(parser.parse_args().runs)
