"""TLS and passwords against Mosquitto, and who may do what over HTTP."""

import base64
import json
import shutil
import subprocess

import pytest
from aiohttp.test_utils import TestClient, TestServer

from offbeat.daemon.config import configure
from offbeat.daemon.web.access import Access
from offbeat.daemon.web.app import application, choose_token
from offbeat.storage.folder import StateFolder
from tests import rig

PASSWORD = "correct horse"


def run(folder, command):
    subprocess.run(command, cwd=folder, check=True, capture_output=True)


def certify(folder, name, *extra):
    key = ["-newkey", "ec", "-pkeyopt", "ec_paramgen_curve:prime256v1", "-nodes", "-keyout", f"{name}.key"]
    run(folder, ["openssl", "req", "-x509", *key, "-subj", f"/CN={name}", "-days", "2", "-out", f"{name}.pem", *extra])


@pytest.fixture
def guarded(start_broker, tmp_path):
    """A broker whose second listener wants TLS, a client certificate and a password."""
    if not (shutil.which("openssl") and shutil.which("mosquitto_passwd")):
        pytest.skip("openssl or mosquitto_passwd is not installed")
    certify(tmp_path, "ca", "-addext", "keyUsage=keyCertSign")
    for name in ("server", "client"):
        certify(tmp_path, name, "-CA", "ca.pem", "-CAkey", "ca.key", "-addext", f"subjectAltName=IP:{rig.HOST}")
    run(tmp_path, ["mosquitto_passwd", "-b", "-c", "passwords", "offbeat", PASSWORD])
    port = rig.free_port(rig.HOST)
    files = {"password_file": "passwords", "cafile": "ca.pem", "certfile": "server.pem", "keyfile": "server.key"}
    settings = [f"{setting} {tmp_path / name}" for setting, name in files.items()]
    broker = start_broker(f"listener {port} {rig.HOST}", "require_certificate true", *settings)
    broker.url = f"mqtts://offbeat@{rig.HOST}:{port}"
    return broker


def credentials(folder):
    return ["--cert-file", folder / "client.pem", "--key-file", folder / "client.key", "--ca-file", folder / "ca.pem"]


def test_tls_with_a_client_certificate_and_a_password(guarded, start_daemon, stack, tmp_path):
    (tmp_path / "secret").write_text(PASSWORD + "\r\n")
    client = stack.enter_context(rig.Client(guarded.port))
    daemon = start_daemon(guarded, *credentials(tmp_path), "--password-file", tmp_path / "secret")
    events, lengths = rig.orders(3000)
    client.send(*rig.payloads(events[:500], 1), rig.lines(events[500:]))
    assert rig.until(lambda: client.ended() == set(lengths.items()))
    said = daemon.log + daemon.request("/metrics")[1] + str(client.records("status"))
    assert PASSWORD not in said
    assert not any(PASSWORD.encode() in path.read_bytes() for path in daemon.state.rglob("*") if path.is_file())


@pytest.mark.parametrize("wrong", ["password", "authority", "host name"])
def test_what_is_wrong_is_refused_and_named(guarded, stack, tmp_path, wrong):
    url = guarded.url.replace(rig.HOST, "localhost") if wrong == "host name" else guarded.url
    options = credentials(tmp_path)[: 4 if wrong == "authority" else 6]
    password = "wrong horse" if wrong == "password" else PASSWORD
    daemon = rig.Daemon(tmp_path, url, *options, env={"OFFBEAT_PASSWORD": password}).spawn()
    stack.callback(daemon.kill)
    assert daemon.process.wait(rig.COMPILING) == 1
    assert ("check the user name and password" if wrong == "password" else "CERTIFICATE_VERIFY_FAILED") in daemon.log
    assert "horse" not in daemon.log
    assert "Traceback" not in daemon.log


def basic(password):
    return "Basic " + base64.b64encode(f"anyone:{password}".encode()).decode()


COMMANDS = "/api/streams/default/commands"
LET_IN = 503
"""What the API says once past the guard, since these servers have no stream yet."""


@pytest.mark.parametrize(
    ("token", "method", "path", "headers", "status"),
    [
        (None, "GET", "/metrics", {}, 200),
        (None, "GET", "/metrics", {"Host": "localhost:1"}, 200),
        (None, "GET", "/metrics", {"Host": "[::1]:1"}, 200),
        (None, "GET", "/metrics", {"Host": "rebound.example"}, 403),
        (None, "GET", "/api/streams", {"Host": "127.0.0.1.rebound.example"}, 403),
        (None, "GET", "/healthz", {"Host": "pod.example"}, 200),
        (None, "POST", COMMANDS, {"Origin": "http://other.example", "Content-Type": "text/plain"}, 403),
        (None, "OPTIONS", COMMANDS, {"Origin": "http://other.example"}, 403),
        (None, "POST", COMMANDS, {"Authorization": "Bearer "}, 403),
        (None, "POST", COMMANDS, {"Authorization": basic("control")}, 403),
        (None, "POST", COMMANDS, {"Authorization": "Bearer control"}, LET_IN),
        ("token", "GET", "/metrics", {}, 401),
        ("token", "GET", "/metrics", {"Authorization": "Bearer tökén"}, 401),
        ("token", "GET", "/metrics", {"Authorization": "Basic !"}, 401),
        ("token", "GET", "/metrics", {"Authorization": "Bearer token", "Host": "offbeat.example"}, 200),
        ("token", "GET", "/api/streams", {"Authorization": basic("token")}, 200),
        ("token", "GET", "/readyz", {}, 503),
        ("token", "POST", COMMANDS, {"Authorization": "Bearer token"}, 403),
    ],
)
async def test_access(token, method, path, headers, status):
    async with TestClient(TestServer(application({}, Access(token, "control")))) as http:
        response = await http.request(method, path, headers=headers, data=json.dumps({"type": "freeze"}))
        assert response.status == status


def test_beyond_loopback_there_is_always_a_token(tmp_path):
    config, folder = configure(None, {}), StateFolder(tmp_path)
    assert choose_token(config, folder, "127.0.0.1") is None
    assert choose_token(config, folder, "0.0.0.0") == (tmp_path / "http-token").read_text() != ""
