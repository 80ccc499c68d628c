"""Opens the archives that format 1 wrote, and judges what a later release makes of them. See fixtures/README.md."""

import json
import tarfile
import time
from contextlib import suppress
from pathlib import Path
from types import SimpleNamespace

from tests.rig import until

FIXTURES = Path(__file__).with_name("storage") / "fixtures"
COUNTS = ("warm_up", "learning", "events", "sessions", "open_sessions", "alerts", "open_incidents", "accepted")
_WITH_FAULTS = 8
"""So many of the probes' messages hold the first four faults."""


def extract(name, folder):
    """Unpacks an archive, and returns what the release that wrote it said on opening it."""
    with tarfile.open(FIXTURES / f"{name}-1.tar.xz") as archive:
        archive.extractall(folder, filter="data")
    return json.loads((FIXTURES / f"{name}-1.json").read_text())


def probes(folder, name):
    """The traffic that follows the stored state: `messages`, and the `lengths` of the sessions that they end."""
    return json.loads((folder / "probes" / f"{name}.json").read_text())


class Stream:
    """One stream of running daemons. `send` takes messages, and `heard` gives the records of an output channel."""

    def __init__(self, daemons, name, send, heard):
        self.daemons, self.name, self.send, self.heard = daemons, name, send, heard

    def statuses(self):
        every = [each for daemon in self.daemons for each in json.loads(daemon.request("/api/streams")[1])]
        return [each for each in every if each["stream"] == self.name]

    def status(self):
        """The first worker's status, with the counts of all."""
        every = self.statuses()
        return every[0] | {name: sum(each[name] for each in every) for name in ("events", "sessions", "open_sessions")}

    def ask(self, path, body=None):
        daemon, headers = self.daemons[0], {}
        if body is not None:
            headers["Authorization"] = f"Bearer {json.loads((daemon.state / 'control.json').read_text())['secret']}"
        code, answer = daemon.request(f"/api/streams/{self.name}/{path}", body and json.dumps(body), **headers)
        assert code == 200, answer
        return json.loads(answer)

    def records(self, kind):
        return [each for each in self.ask("records")["records"] if each["type"] == kind]

    def probe(self, traffic):
        """Sends the probes, and returns what was there before them and after them."""
        seen = SimpleNamespace(status=self.status(), versions=self.ask("versions"), lengths=traffic["lengths"])
        seen.old_alerts, seen.old_incidents = self.records("alert"), self.records("incident")
        messages = [message.encode() for message in traffic["messages"]]
        self.send(*messages[:_WITH_FAULTS])
        # An alert that reaches worker 0 late would keep an incident open. A missing one is for a test to report.
        with suppress(TimeoutError):
            until(lambda: sum(each["key"].startswith("faulty") for each in self.records("alert")) >= 4, 10)
        if len(self.daemons) > 1:
            time.sleep(2.5)  # Workers say only once a second which silent keys have spoken again.
        self.send(*messages[_WITH_FAULTS:])
        until(lambda: {each["key"] for each in self.heard("scores") if each.get("ended")} >= set(seen.lengths))
        seen.scores = self.heard("scores")
        # Other workers' alerts go by way of worker 0, so they can come after the scores.
        odd = {each["key"] for each in seen.scores if each["anomalous"] and each["key"].startswith("faulty")}
        until(lambda: {each["key"] for each in self.records("alert")} >= odd)
        seen.alerts = [each for each in self.records("alert") if each not in seen.old_alerts]
        seen.incidents = lambda: self.records("incident")
        return seen


def number(record):
    return int(str(record["id"]).partition("-")[0])


def assert_counts_are_kept(status, expected):
    wanted = expected["status"]
    counted = [name for name in COUNTS if name != "accepted"]
    assert {name: status[name] for name in counted} == {name: wanted[name] for name in counted}
    assert set(status["mutes"]) == set(wanted["mutes"])
    assert len(status["accepted"]) == len(wanted["accepted"])


def assert_open_sessions_go_on(seen, _expected):
    """Each ends once, with the events from before the upgrade counted in."""
    ended = {(each["key"], each["events"]) for each in seen.scores if each.get("ended")}
    assert {each for each in ended if each[0] in seen.lengths} == set(seen.lengths.items())


def assert_the_suspect_session_stays_suspect(seen, _expected):
    assert {each["anomalous"] for each in seen.scores if each["key"] == "suspect" and each["ended"]} == {True}
    assert "suspect" not in {each["key"] for each in seen.alerts}


def assert_faulty_probes_alert(seen, expected):
    kinds = {each["key"]: each["kind"] for each in reversed(seen.alerts) if each["key"].startswith("faulty")}
    assert kinds == {key: cause.partition("-")[0] for key, cause in expected["probe_alerts"].items()}


def assert_other_probes_stay_quiet(seen, _expected):
    """Their keys say what they are. At the very end the endless session is closed, and the traffic stops."""
    end = max(each["time"] for each in seen.scores if each["key"] == "endless" and each["ended"])
    alerts = [each for each in seen.alerts if each["time"] < end - 10]
    assert [(each["key"], each["summary"]) for each in alerts if not each["key"].startswith("faulty")] == []


def assert_incidents_resolve_under_their_ids(seen, expected):
    wanted = set(expected["open_incidents"])
    assert {each["id"] for each in seen.old_incidents if each["state"] != "resolved"} == wanted
    until(lambda: {each["id"] for each in seen.incidents() if each["state"] == "resolved"} >= wanted)


def assert_no_id_is_used_twice(seen, expected):
    assert {each["id"]: each["key"] for each in seen.old_alerts} == expected["alerts"]
    assert len({each["id"] for each in seen.alerts} - set(expected["alerts"])) == len(seen.alerts)
    fresh = [each for each in seen.incidents() if any(key.startswith("faulty") for key in each["keys"])]
    assert {each["id"] for each in fresh} - set(expected["incidents"])
    assert not {each["id"] for each in fresh} & (set(expected["incidents"]) - set(expected["open_incidents"]))
    sessions = {(each["id"], each["key"]) for each in seen.scores if each["type"] == "session"}
    assert len(dict(sessions)) == len(sessions)
    used = {each for first, last in expected["session_ids"] for each in range(first, last + 1)}
    assert not {each["id"] for each in seen.scores if each["key"] in seen.lengths and each["ended"]} & used


CHECKS = [
    assert_open_sessions_go_on,
    assert_the_suspect_session_stays_suspect,
    assert_faulty_probes_alert,
    assert_other_probes_stay_quiet,
    assert_incidents_resolve_under_their_ids,
    assert_no_id_is_used_twice,
]


def assert_versions_can_be_restored(stream, traffic, versions):
    """After each rollback, a healthy session is quiet and a faulty one alerts."""
    for version, messages in zip(versions, traffic["after_rollbacks"], strict=False):
        before = [each["nodes"] for each in stream.statuses()]
        stream.ask("rollback", {"version": version["version"]})
        until(lambda old=before: all(now["nodes"] != then for now, then in zip(stream.statuses(), old, strict=True)))
        stream.send(*(message.encode() for message in messages))
        keys = {f"healthy-v{version['version']}": False, f"faulty-v{version['version']}": True}

        def verdicts(keys=keys):
            found = {each["key"]: each["anomalous"] for each in stream.heard("scores") if each["key"] in keys}
            return found if len(found) == len(keys) else None

        assert until(verdicts) == keys
