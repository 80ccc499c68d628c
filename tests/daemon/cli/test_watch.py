import json
import os
import pty
import select
import subprocess

from tests import rig
from tests.rig import until


class Terminal(rig.Process):
    """A command that believes it is on one."""

    def __init__(self, *arguments):
        self.arguments, self.text = arguments, b""

    def start(self):
        self.screen, self.device = pty.openpty()
        self.process = subprocess.Popen(
            [*rig.OFFBEAT, *map(str, self.arguments)], stdout=self.device, stderr=self.device
        )
        return self

    def shows(self, words):
        def read():
            while select.select([self.screen], [], [], 0)[0]:
                self.text += os.read(self.screen, 1 << 16)
            return words.encode() in self.text

        return until(read)

    def __exit__(self, *_):
        self.kill()
        os.close(self.screen)
        os.close(self.device)


def test_status_and_watch_follow_a_daemon_through_a_restart(broker, client, start_daemon, stack):
    daemon = start_daemon(broker)
    client.send(rig.lines([*rig.orders(2000)[0], *rig.fault("earlier")]), b"nonsense")
    until(lambda: client.records("incidents") and daemon.status()["rejected"])
    status = stack.enter_context(Terminal("status", "--state", daemon.state))
    watch = stack.enter_context(Terminal("watch", "--state", daemon.state))
    (piped,) = map(json.loads, daemon.control("status").stdout.splitlines())
    assert (piped["state"], piped["incidents"]) == ("online", client.records("incidents"))
    assert status.shows("default: online, learning")
    assert status.shows("after cart came ship")
    assert status.shows("syntax 1")

    watch.shows("Ctrl-C stops")
    client.send(rig.lines(rig.session("live\x1b[2J", ["login", "logout"])))
    watch.shows("ALERT live\\x1b[2J: after login came logout")
    daemon.kill()
    watch.shows("waiting for it")
    assert "no daemon is running" in daemon.control("status").stderr
    daemon.start()
    client.send(rig.lines(rig.session("afterwards", ["cart", "logout"])))
    watch.shows("ALERT afterwards")
    assert (watch.text.count(b"ALERT"), b"\x1b" in watch.text) == (2, False)
    assert stack.enter_context(Terminal("watch", "--last", 3, "--emit", "alerts", "--state", daemon.state)).shows(
        "earlier"
    )
