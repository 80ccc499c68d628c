"""The files in deploy/monitoring, with real Prometheus and Alertmanager on loopback."""

import json
import re
import shutil
import subprocess
from contextlib import ExitStack
from http.client import HTTPConnection
from pathlib import Path
from types import SimpleNamespace
from urllib.parse import urlencode

import pytest
import yaml

from offbeat.daemon.web.contact import call
from offbeat.storage.folder import StateFolder
from tests import rig
from tests.daemon.outputs.hook import Hook
from tests.rig import until

DEPLOY = Path(__file__).parents[3] / "deploy"
FILES = DEPLOY / "monitoring"
RULES = yaml.safe_load((FILES / "rules.yml").read_text())["groups"][0]["rules"]
PANELS = json.loads((FILES / "grafana/offbeat.json").read_text())["panels"]
ALERTMANAGER = shutil.which("prometheus-alertmanager") or shutil.which("alertmanager")

pytestmark = pytest.mark.skipif(
    not (ALERTMANAGER and rig.MOSQUITTO and shutil.which("prometheus") and shutil.which("promtool")),
    reason="Prometheus, promtool, Alertmanager or Mosquitto is not installed",
)


class Server(rig.Process):
    def __init__(self, program, folder, config, *options):
        self.port, path = rig.free_port(rig.HOST), folder / f"{Path(program).name}.yml"
        self.address = f"{rig.HOST}:{self.port}"
        path.write_text(yaml.safe_dump(config))
        self.command = [
            program,
            f"--config.file={path}",
            f"--web.listen-address={self.address}",
            "--log.level=warn",
            *options,
        ]

    def start(self):
        self.process = subprocess.Popen(self.command)
        return self

    def get(self, path, **query):
        connection = HTTPConnection(self.address, timeout=30)
        connection.request("GET", f"{path}?{urlencode(query)}")
        with connection.getresponse() as response:
            return None if response.status == 503 else json.load(response)

    def query(self, expression):
        answer = self.get("/api/v1/query", query=expression)
        assert answer is None or answer["status"] == "success", answer
        return answer and answer["data"]["result"]


def alertmanager(folder, hook):
    config = yaml.safe_load((FILES / "alertmanager.yml").read_text())
    config["route"] |= {"group_wait": "0s", "group_interval": "200ms"}
    config["receivers"][0]["webhook_configs"] = [{"url": hook.url}]
    return Server(ALERTMANAGER, folder, config, f"--storage.path={folder}/alerts", "--cluster.listen-address=")


def prometheus(folder, daemon, manager):
    (folder / "token").write_text("horse")
    text = (FILES / "prometheus.yml").read_text().replace("15s", "200ms").replace("/run/token", str(folder))
    text = text.replace("offbeat:9470", f"{rig.HOST}:{daemon.port}").replace("alertmanager:9093", manager.address)
    config = yaml.safe_load(text) | {"rule_files": [str(FILES / "rules.yml")]}
    return Server("prometheus", folder, config, f"--storage.tsdb.path={folder}/series")


@pytest.fixture(scope="module")
def site(tmp_path_factory):
    folder = tmp_path_factory.mktemp("monitoring")
    with ExitStack() as stack:
        hook, broker = stack.enter_context(Hook()), stack.enter_context(rig.Mosquitto(folder))
        manager = stack.enter_context(alertmanager(folder, hook))
        options = ["--alertmanager", f"http://{manager.address}", "--http-token-file", folder / "token"]
        daemon = rig.Daemon(folder, broker.url, *options)
        scraper = stack.enter_context(prometheus(folder, daemon, manager))
        stack.enter_context(daemon)
        client = stack.enter_context(rig.Client(broker.port))
        client.send(rig.lines(rig.orders(2000)[0]))
        yield SimpleNamespace(hook=hook, manager=manager, scraper=scraper, daemon=daemon, client=client)


def promtool(*arguments, text=None):
    done = subprocess.run(["promtool", *map(str, arguments)], input=text, capture_output=True, text=True)
    assert done.returncode == 0, done.stdout + done.stderr


def test_alertmanager_tells_of_an_incident_and_of_its_resolution(site):
    site.client.send(rig.lines(rig.fault("odd")))
    (incident,) = until(lambda: site.client.records("incidents"))
    (firing,) = until(lambda: site.hook.taken)[0]["alerts"]
    assert (firing["status"], firing["annotations"]["summary"]) == ("firing", incident["summary"])
    assert firing["labels"].items() >= {"alertname": "OffbeatIncident", "incident": incident["id"]}.items()
    assert firing["generatorURL"].endswith(f":{site.daemon.port}/#/default/incidents/{incident['id']}")

    accept = {"type": "accept", "alert": incident["cause"]}
    call(StateFolder(site.daemon.state), "/api/streams/default/commands", accept)
    (resolved,) = until(lambda: site.hook.taken[1:])[0]["alerts"]
    assert (resolved["status"], resolved["fingerprint"]) == ("resolved", firing["fingerprint"])
    assert site.manager.get("/api/v2/alerts") == []


def test_promtool_accepts_the_metrics_and_they_are_all_that_is_used_and_documented(site):
    until(lambda: site.client.records("model"))
    metrics = site.daemon.request("/metrics", Authorization="Bearer horse")[1]
    promtool("check", "metrics", text=metrics)
    promtool("check", "rules", FILES / "rules.yml")
    assert set(re.findall(r"offbeat_\w+", json.dumps([RULES, PANELS]))) <= set(re.findall(r"^\w+", metrics, re.M))
    manual = (DEPLOY.parent / "docs/alerting.md").read_text()
    assert [name for name in re.findall(r"# TYPE offbeat_(\w+)", metrics) if f"`{name}" not in manual] == []
    assert "order1" not in metrics


def test_every_query_of_the_dashboard_finds_data(site):
    until(lambda: site.scraper.query('up{job="offbeat"} == 1'))
    site.client.send(rig.lines(rig.orders(100, prefix="later")[0]))
    for target in (target for panel in PANELS for target in panel["targets"]):
        expression = re.sub(r"\$__\w+", "1m", target["expr"]).replace("$stream", ".+").removesuffix(" > 0")
        until(lambda: any(each["value"][1] != "NaN" for each in site.scraper.query(expression)))  # noqa: B023
    rules = site.scraper.get("/api/v1/rules")["data"]["groups"][0]["rules"]
    assert [rule["health"] for rule in rules] == ["ok"] * len(RULES)


HEALTHY = {
    'up{job="offbeat"}': "1+0",
    "connected": "1+0",
    "stalled": "0+0",
    "behind": "0+0",
    "learning": "1+0",
    "warm_up_ratio": "1+0",
    "messages_total": "0+100",
    "events_total": "0+1000",
    "sessions_total": "0+1000",
    "alerts_total": "0+1",
    "alert_budget_ratio": "0.001+0",
    'rejected_records_total{cause="key"}': "0+1",
    'dropped_total{where="broker"}': "0+0",
    "evicted_sessions_total": "0+0",
    "overflowed_events_total": "0+0",
    "receiver_up": "1+0",
    "receiver_failures_total": "0+0",
}
FAULTS = {
    "Down": {'up{job="offbeat"}': "0+0"},
    "Disconnected": {"connected": "0+0", "messages_total": "0+0", "behind": "1+0"},
    "Stalled": {"stalled": "1+0"},
    "AllRejected": {"events_total": "0+0"},
    "ManyRejected": {'rejected_records_total{cause="key"}': "0+200"},
    "NoInput": {"messages_total": "7+0", "events_total": "7+0", 'rejected_records_total{cause="key"}': "0+0"},
    "StillWarmingUp": {"warm_up_ratio": "0.4+0"},
    "Drops": {'dropped_total{where="broker"}': "0+1"},
    "Behind": {"behind": "1+0"},
    "ReceiverFailing": {"receiver_up": "0+0", "receiver_failures_total": "0+2"},
    "Full": {"overflowed_events_total": "0+5"},
    "OverBudget": {"alerts_total": "0+20"},
    "LeftFrozen": {"learning": "0+0"},
}


def test_each_rule_fires_alone_on_its_fault_and_none_on_health(tmp_path):
    def case(changes, firing):
        named = {
            name if name.startswith("up") else f"offbeat_{name}": each for name, each in (HEALTHY | changes).items()
        }
        samples = [{"labels": f'{{alertname="Offbeat{name}"}}', "value": 1} for name in firing]
        query = 'count by (alertname) (ALERTS{alertstate="firing"})'
        return {
            "interval": "2m",
            "input_series": [{"series": name, "values": f"{values}x750"} for name, values in named.items()],
            "promql_expr_test": [{"expr": query, "eval_time": "25h", "exp_samples": samples}],
        }

    assert {f"Offbeat{name}" for name in FAULTS} == {rule["alert"] for rule in RULES}
    cases = [case({}, []), *(case(changes, [name]) for name, changes in FAULTS.items())]
    suite = {"rule_files": [str(FILES / "rules.yml")], "evaluation_interval": "30m", "tests": cases}
    (tmp_path / "cases.yml").write_text(yaml.safe_dump(suite))
    promtool("test", "rules", tmp_path / "cases.yml")


def test_compose_mounts_every_file_and_offers_ports_only_on_loopback():
    services = yaml.safe_load((DEPLOY / "compose.yaml").read_text())["services"].values()
    sources = [volume.partition(":")[0] for service in services for volume in service["volumes"]]
    mounted = {DEPLOY / source for source in sources if source.startswith(".")}
    assert mounted == {DEPLOY / "mosquitto.conf", *(path for path in FILES.rglob("*") if path.is_file())}
    assert all(port.startswith("127.0.0.1:") for service in services for port in service.get("ports", []))
