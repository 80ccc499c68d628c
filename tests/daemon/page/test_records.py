"""The page shows records of kinds that it does not know, and its modules also run without being linked."""

import json
import re
from importlib.resources import files

import pytest
from playwright.sync_api import expect

from offbeat.daemon.page.document import document
from tests import rig

MARKUP = "<img src=x onerror=alert(1)>"
SHIFT = {"kind": "shift", "cause": "shift-0badcafe", "summary": "retry came more often", "time": None}
INCIDENT = SHIFT | {"type": "incident", "id": "7-shift", "state": "open", "opened": None, "alerts": 0, "keys": []}
INCIDENT |= {"example": None, "sources": ["payments", MARKUP, "cart"], "key_count": 1234}
BARE = SHIFT | {"type": "alert", "id": "8-other", "kind": "not yet known", "seen": 2500.0, "usual": 12.5, "key": None}


@pytest.fixture(scope="module")
def answers(tmp_path_factory):
    folder = tmp_path_factory.mktemp("records")
    (folder / "events.jsonl").write_bytes(rig.lines([*rig.orders(300)[0], *rig.fault("odd")]))
    assert rig.offbeat("replay", folder / "events.jsonl", "--report", folder / "report.html").returncode == 0
    found = json.loads(re.search(r'type="application/json">(.*?)</script>', (folder / "report.html").read_text())[1])
    records = found["streams/report/records"]["records"]
    next(each for each in records if each.get("key") == "odd").update(source="checkout", detail=MARKUP)
    records += [INCIDENT, BARE]
    return found


@pytest.fixture(params=["linked", "as modules"])
def shown(request, page, answers, tmp_path):
    """Run as separate modules, a script fails if it uses a name that it has not imported."""
    html = document(answers)
    if request.param == "linked":
        (tmp_path / "report.html").write_text(html)
        page.goto((tmp_path / "report.html").as_uri())
        return page
    html = re.sub(r'<meta http-equiv="Content-Security-Policy".*', "", html)
    html = re.sub(r'<script type="module">.*', '<script type="module" src="app.js"></script>', html, flags=re.DOTALL)
    assets = files("offbeat.daemon.page") / "assets"
    page.route("**/*", lambda route: route.fulfill(body=html, content_type="text/html"))
    page.route("**/*.js", lambda route: route.fulfill(path=assets / route.request.url.rpartition("/")[2]))
    page.goto(f"http://{rig.HOST}/")
    return page


def test_sources_details_and_unknown_kinds_are_shown(shown):
    detail = shown.locator("#detail")
    shown.locator("#incidents a", has_text="payments").click()
    expect(detail.locator(".ranking li")).to_have_text(INCIDENT["sources"])
    expect(detail).to_contain_text("1,234")
    expect(shown.locator("#diagram-title")).to_have_text("What normally happens")

    shown.locator("#alerts a", has_text="odd").click()
    expect(detail.locator("dd").nth(0)).to_have_text("checkout")
    expect(detail.locator("dd").nth(1)).to_have_text(MARKUP)
    expect(shown.locator("#canvas .node.culprit")).to_be_visible()

    shown.locator("#kind").select_option("not yet known")
    expect(shown.locator("#alerts a")).to_have_count(1)
    shown.locator("#alerts a").click()
    expect(detail.locator(".versus .bits")).to_have_text(["12.5", "2.5K"])
    assert not re.search("undefined|NaN|null", detail.inner_text())

    shown.get_by_role("link", name="History").click()
    expect(detail).to_contain_text("Divergence")
    shown.get_by_role("link", name="Model").click()
    expect(shown.locator("#canvas .node").first).to_be_visible()
