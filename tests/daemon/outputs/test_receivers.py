import json

import msgspec
import pytest

from offbeat.daemon.config import StreamConfig
from offbeat.daemon.options import DaemonOptions, StreamOptions
from offbeat.daemon.outputs import create_outputs
from offbeat.daemon.pipeline import Recipe
from offbeat.daemon.read.options import InputOptions
from offbeat.daemon.read.reader import Message
from offbeat.daemon.stream.durable import Durable
from offbeat.daemon.stream.entries import Messages
from offbeat.daemon.stream.report import Troubles
from offbeat.daemon.stream.setup import StreamSetup
from offbeat.daemon.web.contact import call
from offbeat.online.errors import SettingError
from offbeat.online.records import Drift, Incident
from offbeat.online.settings import Settings
from offbeat.storage.archive import Archive
from offbeat.storage.folder import StateFolder
from tests import rig
from tests.daemon.outputs.hook import Hook
from tests.rig import until

INCIDENT = Incident(
    id="1-order-0",
    state="open",
    kind="order",
    cause="order-0",
    summary="",
    opened=0,
    time=0,
    alerts=1,
    keys=[],
    example=None,
)


def only(**options):
    config = StreamConfig("shop", StreamOptions(**options), InputOptions(), Settings())
    (receiver,) = create_outputs(
        StreamSetup(config, DaemonOptions(), "me", "https://offbeat.example", Troubles("shop"))
    )
    return receiver


def test_a_dead_receiver_holds_up_nothing_and_loses_nothing(broker, client, start_daemon, stack):
    hook, second = stack.enter_context(Hook()), stack.enter_context(Hook())
    hook.status, second.statuses = None, [400]
    secrets = {"OFFBEAT_WEBHOOK": f"{hook.url}/secret-path", "OFFBEAT_WEBHOOK_TOKEN": "secret-token"}
    daemon = start_daemon(broker, "--alertmanager", second.url, "--page-url", "https://offbeat.example/", env=secrets)
    client.send(rig.lines([*rig.orders(2000)[0], *rig.fault("odd")]))
    until(lambda: hook.tried)

    events, lengths = rig.orders(500, seed=1, prefix="later")
    client.send(rig.lines(events))
    until(lambda: client.ended() >= set(lengths.items()))
    (incident,) = client.records("incidents")
    call(StateFolder(daemon.state), "/api/streams/default/commands", {"type": "accept", "alert": incident["cause"]})
    # The other receiver refused the first record for good, and is given the next.
    until(lambda: any(alert["endsAt"] == alert["startsAt"] for (alert,) in second.taken))
    assert daemon.status()["dropped"] == {"receiver": 1}
    assert not hook.taken

    daemon.kill()
    hook.statuses, hook.status = [503, 307], 200
    daemon.start()
    until(lambda: daemon.status()["receivers"]["webhook"]["delivered"] == 2)
    assert [(each["id"], each["state"]) for each in hook.taken] == [
        (incident["id"], "open"),
        (incident["id"], "resolved"),
    ]
    assert hook.taken[0]["url"] == f"https://offbeat.example/#/default/incidents/{incident['id']}"
    assert set(hook.tried) == {("/secret-path", "Bearer secret-token")}
    assert "answered 503" in daemon.log
    assert "secret-" not in daemon.log + daemon.request("/metrics")[1] + json.dumps(daemon.status())


def test_a_queue_outlasts_training_but_not_its_receiver(tmp_path):
    def size(names, records=None):
        with Durable(tmp_path, Recipe(Settings(), InputOptions()), print, receivers=names) as durable:
            if records:
                durable.outbox["webhook"].put(records)
                durable.settle()
            return durable.outbox["webhook"].size if "webhook" in durable.outbox else None

    waiting = size(["webhook"], b"{}\n")
    assert [size(None), size(["webhook"]), size([]), size(["webhook"])] == [waiting, waiting, None, 0]


def test_alertmanager_is_reminded_of_open_incidents_and_of_fresh_resolutions():
    receiver, archive = only(alertmanager=("https://am.example/prefix/",)), Archive()
    resolved = msgspec.structs.replace(INCIDENT, id="2-order-0", state="resolved")
    archive.put(msgspec.json.Encoder().encode_lines([INCIDENT, resolved]))
    url, first = receiver.request(resolved)
    assert str(url) == "https://am.example/prefix/api/v2/alerts"
    assert receiver.reminders(archive) == [INCIDENT, resolved]
    assert receiver.request(resolved)[1] == first


def test_a_publisher_s_words_reach_no_label_and_call_nobody():
    notice = msgspec.structs.replace(INCIDENT, summary="`<!channel> @all\n[x](http://y)", keys=["<!here>"])
    assert "!" not in str(only(alertmanager=("http://am",)).request(notice)[1][0]["labels"])
    text = only(webhook="http://chat").request(notice)[1]["text"]
    assert text.split("`")[1:-1] == ["'&lt;!channel&gt; @all\\n[x](http://y)"]


def test_drift_is_news_not_a_warning():
    drift = Drift(id="1-drift", summary="changed", time=0, share=0.5)
    assert only(alertmanager=("http://am",)).request(drift)[1][0]["labels"]["severity"] == "info"
    assert only(webhook="http://chat").request(drift)[1]["text"].startswith("Drift on shop")


@pytest.mark.parametrize("url", ["am:9093", "ftp://am", "http://", "http://[", "http://am:x", "http://me:horse@am"])
def test_a_wrong_address_is_refused_without_being_quoted(url):
    with pytest.raises(SettingError, match="--webhook must") as refusal:
        only(webhook=url)
    assert "horse" not in str(refusal.value)


def test_with_a_user_the_token_is_a_password(tmp_path):
    (tmp_path / "token").write_text("\ufeffhorse\r\n")
    endpoint = only(webhook="https://me@chat/x", webhook_token_file=str(tmp_path / "token")).endpoint
    assert (str(endpoint.url), endpoint.headers["Authorization"]) == ("https://chat/x", "Basic bWU6aG9yc2U=")


def test_an_incident_that_ends_during_training_is_told_to_have_ended(tmp_path):
    def opened():
        return Durable(
            StateFolder(tmp_path).stream("default"), Recipe(Settings(), InputOptions()), print, receivers=["hook"]
        )

    def timed(events, start):
        return rig.lines(event | {"time": start + at / 10} for at, event in enumerate(events))

    with StateFolder(tmp_path).locked(), opened() as durable:
        entry = Messages([Message("in", timed([*rig.orders(1000)[0], *rig.fault("odd")], 1.7e9), 1.7e9, False)])
        durable.commit(entry)
        durable.apply(entry)
        assert len(durable.archive.open_incidents()) == 1
    later = timed(rig.orders(3000, seed=1, prefix="later")[0], 1.7e9 + 1000)
    assert rig.offbeat("train", "-", "--state", tmp_path, input=later.decode()).returncode == 0
    with opened() as durable:
        assert (durable.status.open_incidents, durable.archive.open_incidents()) == (0, [])
        assert json.loads(durable.outbox["hook"].peek(1 << 20)[1].splitlines()[-1])["state"] == "resolved"
