"""The docs' examples run, their commands exist, and their links lead somewhere."""

import csv
import json
import os
import re
import shlex
import subprocess
import sys
import time
from datetime import UTC, datetime
from importlib import import_module
from pathlib import Path

import pytest
import typer

from benchmarks.workloads import fleet, shop
from offbeat.daemon import cli
from offbeat.daemon.bus.embedded import free_port
from offbeat.daemon.config import configure
from tests import rig

ROOT = Path(__file__).parent.parent
PAGES = [ROOT / "README.md", *sorted((ROOT / "docs").glob("*.md"))]
each_page = pytest.mark.parametrize("page", PAGES, ids=lambda page: page.name)


def blocks(text, language):
    return re.findall(rf"^```{language}\n(.*?)^```", text, re.DOTALL | re.MULTILINE)


def commands(text):
    return [line for block in blocks(text, "sh") for line in block.replace("\\\n", " ").splitlines()]


@each_page
def test_links_lead_to_files_and_headings(page):
    for target, anchor in re.findall(r"\]\((?!http)([^)#]*)#?([^)]*)\)", page.read_text()):
        path = page.parent / target if target else page
        assert path.exists(), target
        if anchor:
            headings = re.findall(r"^#+ (.*)", path.read_text(), re.MULTILINE)
            assert anchor in [re.sub(r"[^\w -]", "", text.lower()).replace(" ", "-") for text in headings], target


@each_page
def test_commands_and_configurations_are_well_formed(page, tmp_path):
    for module in cli.MODULES:
        import_module(f"{cli.__name__}.{module}")
    known = typer.main.get_command(cli.app).commands
    for line in commands(page.read_text()):
        if call := re.search(r"(?:^|\| |bin/)offbeat ([a-z]+) ?((?:'[^']*'|[^#|>&'])*)", line):
            known[call[1]].make_context(call[1], shlex.split(call[2]))
    for block in blocks(page.read_text(), "toml"):
        (tmp_path / "offbeat.toml").write_text(block)
        assert configure(tmp_path / "offbeat.toml", {}, None).streams


@pytest.mark.parametrize("page", [page for page in PAGES if "```python" in page.read_text()], ids=lambda p: p.name)
def test_python_examples_print_what_they_say(page, tmp_path, monkeypatch, capsys):
    """Those that fetch from a broker are run by the daemon's own tests."""
    monkeypatch.chdir(tmp_path)
    code = "\n".join(block for block in blocks(page.read_text(), "python") if "://" not in block)
    exec(code, {})
    printed = capsys.readouterr().out.splitlines()
    for said in re.findall(r"^print\(.*\)  # (.*)", code, re.MULTILINE):
        assert said in printed


def write_journal(folder):
    """A stand-in for journalctl, which prints the same entries whatever it is asked, and a log with request ids."""
    events, now = shop(600, 0)[0], time.time()
    entries = [
        {
            "__REALTIME_TIMESTAMP": str(int((now + number) * 1e6)),
            "_HOSTNAME": "web",
            "_SYSTEMD_UNIT": "shop.service",
            "MESSAGE": f"{event.symbol} took {number % 90} ms",
        }
        for number, event in enumerate(sorted(events, key=lambda event: event.key))
    ]
    (folder / "journal").write_bytes(rig.lines(entries))
    (folder / "journalctl").write_text(f"#!/bin/sh\ncat {folder / 'journal'}\n")
    (folder / "journalctl").chmod(0o755)
    (folder / "app.log").write_text("".join(f"request={event.key[6:]} {event.symbol}\n" for event in events))


def write_fleet(folder):
    events = fleet(30, 60, 0)[0]
    lines = (f"{event.time:.3f} plant/{event.key}/state {json.dumps({'state': event.symbol})}\n" for event in events)
    (folder / "plant.rec").write_text("".join(lines))


def write_orders(folder):
    for name, (events, planted) in {"march": shop(2000, 0), "april": shop(1000, 0.05, seed=1)}.items():
        with (folder / f"{name}.csv").open("w") as file:
            rows = [(key, symbol, f"{datetime.fromtimestamp(at, UTC):%F %T}") for at, key, symbol, _ in events]
            csv.writer(file).writerows([("Order", "Step", "Time"), *rows])
        (folder / "known.csv").write_text("key,label\n" + "".join(f"{key},anomaly\n" for key in planted))


@pytest.mark.parametrize(
    ("title", "prepare", "outcome"),
    [
        ("A server's journal", write_journal, '"warm_up":1'),
        ("A fleet of devices", write_fleet, "pump-*"),
        ("A business workflow", write_orders, '"recall":1.0'),
    ],
)
def test_a_guide_can_be_followed(title, prepare, outcome, tmp_path, broker, stack):
    guide = (ROOT / "docs/guides.md").read_text().split(f"## {title}\n")[1].split("\n## ")[0]
    prepare(tmp_path)
    for block in blocks(guide, "toml"):
        (tmp_path / "shop.toml").write_text(block)
    path = os.pathsep.join([str(tmp_path), str(Path(sys.executable).parent), os.environ["PATH"]])
    how = {"cwd": tmp_path, "env": os.environ | {"PATH": path}, "text": True}
    said = ""
    for line in commands(guide):
        if re.search("offbeat (run|send)", line):
            line += f" --broker {broker.url}"
        if line.startswith("offbeat run"):
            port = free_port(rig.HOST)
            daemon = stack.enter_context(subprocess.Popen([*shlex.split(line), "--http", f"{rig.HOST}:{port}"], **how))
            stack.callback(daemon.kill)
            rig.until(lambda port=port: rig.request(port, "/readyz")[0] == 200, rig.COMPILING)
        else:
            done = subprocess.run(["bash", "-o", "pipefail", "-c", line], capture_output=True, timeout=300, **how)
            assert done.returncode == 0, (line, done.stderr)
            assert "skipped" not in done.stderr
            said += done.stdout + done.stderr
    assert outcome in said
