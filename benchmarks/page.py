"""This benchmark measures what an open page costs a daemon. It needs Linux, Mosquitto and Chromium.

    python -m benchmarks.page [--rounds 14] [--seconds 5]

One daemon is kept busy while the page is in turn open and closed. The browser shares the machine, so it shows in the
figure by the clock, and not in the one by CPU.

Those figures need a quiet machine. The last does not: the daemon's extra CPU time over a minute of light load, with
the model and the alerts that the heavy load has left.
"""

import argparse
import shutil
import time
from functools import partial
from itertools import cycle, islice

import numpy as np
from playwright.sync_api import sync_playwright

from benchmarks import traffic
from benchmarks.mqtt import daemon, encoded
from tests import rig

AHEAD = 200
"""Messages kept waiting, so that the daemon never runs dry."""


class Load:
    """A load keeps a daemon supplied with messages, and measures how fast it takes them."""

    def __init__(self, running, firehose, messages):
        self._running, self._firehose, self._messages = running, firehose, cycle(messages)
        self._sent = running.status()["messages"]

    def rates(self, seconds):
        """Events a CPU second of the daemon's, and a second of the clock's."""
        before = self._top_up(), self._running.cpu_seconds(), time.monotonic()
        while time.monotonic() < before[2] + seconds:
            time.sleep(0.05)
            events = self._top_up() - before[0]
        return events / (self._running.cpu_seconds() - before[1]), events / (time.monotonic() - before[2])

    def cores(self, begin):
        """The daemon's share of a core over one snapshot's period, at one message a second."""
        before = self._running.cpu_seconds()
        begin()
        for message in islice(self._messages, 60):
            self._firehose.send([message])
            time.sleep(1)
        return (self._running.cpu_seconds() - before) / 60

    def _top_up(self):
        status = self._running.status()
        self._firehose.send(list(islice(self._messages, status["messages"] + AHEAD - self._sent)))
        self._sent = status["messages"] + AHEAD
        return status["events"]


def measure(page, shape, rounds, seconds):
    warm_up, messages, _ = encoded(shape, 1_500_000, lambda table: traffic.as_json(table, 1000))
    with daemon(warm_up=warm_up) as (running, port), rig.Firehose(port) as firehose:
        load, url = Load(running, firehose, messages), f"http://{rig.HOST}:{running.port}/"
        load.rates(3 * seconds)
        closed, opened = [], []
        show, hide = (partial(page.goto, each, wait_until="commit") for each in (url, "about:blank"))
        for _ in range(rounds):
            for turn, rates in ((show, opened), (hide, closed)):
                turn()
                load.rates(1)  # While the browser settles.
                rates.append(load.rates(seconds))
                assert bool(page.locator("#canvas .node").count()) == (turn is show)
        alerts = running.status()["alerts"]
        time.sleep(10)  # For the backlog and its checkpoint.
        light = load.cores(show), load.cores(hide)
    costs = 1 - np.array(opened) / closed
    print(f"{shape}: {np.mean(closed, axis=0)[0]:,.0f} events a CPU second, {alerts:,} alerts")
    for name, cost in zip(("CPU", "the clock"), costs.T, strict=True):
        print(f"  by {name}, the page costs {cost.mean():.1%} ± {cost.std(ddof=1) / rounds**0.5:.1%}")
    print(f"  under a light load, {light[0]:.2%} of a core with the page and {light[1]:.2%} without", flush=True)


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("--rounds", type=int, default=14)
    parser.add_argument("--seconds", type=float, default=5)
    arguments = parser.parse_args()
    with sync_playwright() as playwright:
        browser = playwright.chromium.launch(executable_path=shutil.which("chromium"), args=["--disable-gpu"])
        for each in ("orders", "5,000 symbols"):
            measure(browser.new_page(), each, arguments.rounds, arguments.seconds)
