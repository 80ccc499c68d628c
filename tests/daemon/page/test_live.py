"""The page in Chromium, against one real daemon. Each test plants a fault of its own."""

import json
import threading
from contextlib import ExitStack
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer

import pytest
from playwright.sync_api import expect

from offbeat.daemon.web.contact import call, unlocking_link
from offbeat.storage.folder import StateFolder
from tests import rig

MARKUP = "<img src=x onerror=\"document.title='run'\"></script>"


class Shop:
    def __init__(self, daemon, client):
        self.daemon, self.client, self.folder = daemon, client, StateFolder(daemon.state)
        self.url = f"http://{rig.HOST}:{daemon.port}/"

    def judge(self, key, steps):
        """Sends a session, and returns its alerts."""
        before = self.daemon.status()["events"]
        self.client.send(rig.lines(rig.session(key, steps)))
        self.daemon.reaches(before + len(steps))
        records = call(self.folder, "/api/streams/default/records")["records"]
        return [record for record in records if record.get("key") == key]

    def open(self, page, alert=None):
        page.goto(unlocking_link(self.folder))
        expect(page.get_by_role("button", name="Lock controls", exact=True)).to_be_visible()
        if alert:
            page.goto(f"{self.url}#/default/alerts/{alert['id']}")


@pytest.fixture(scope="module")
def cold(tmp_path_factory, browser):
    if rig.MOSQUITTO is None:
        pytest.skip("Mosquitto is not installed")
    folder = tmp_path_factory.mktemp("page")
    with ExitStack() as stack:
        broker = stack.enter_context(rig.Mosquitto(folder))
        daemon = stack.enter_context(rig.Daemon(folder, broker.url, "--snapshot-every", "1"))
        yield Shop(daemon, stack.enter_context(rig.Client(broker.port, "nothing")))


@pytest.fixture(scope="module")
def shop(cold):
    cold.client.send(rig.lines(rig.orders(60, prefix="early", most=9)[0]))
    rig.until(lambda: call(cold.folder, "/api/streams/default/versions"))
    events = rig.orders(2000, most=2)[0]
    cold.client.send(rig.lines(events))
    cold.daemon.reaches(len(events))
    return cold


def confirm(page, button, verb):
    page.get_by_role("button", name=button, exact=True).click()
    page.get_by_role("dialog").get_by_role("button", name=verb, exact=True).click()


def test_before_warm_up_it_says_what_is_missing(cold, page):
    """It comes first, while the daemon is still cold."""
    page.goto(cold.url)
    expect(page.locator("#headline")).to_contain_text("Publish to offbeat/in/#")
    cold.client.send(b'{"key": "k", "event": "login"}')
    expect(page.locator("h1")).to_have_text("Input arrives, but none can be read")
    expect(page.locator("#notes")).to_contain_text("1 record rejected (no usable symbol)")
    cold.client.send(rig.lines(rig.orders(10, prefix="first")[0]))
    expect(page.locator("h1")).to_have_text("Warming up: 20%")
    expect(page.locator("#canvas")).to_contain_text("It is drawn when warm-up ends")


def test_an_alert_appears_without_a_reload_and_accepting_it_silences_its_pattern(shop, page):
    steps, asked = ["login", "browse", "cart", "ship", "logout"], []
    page.on("request", lambda request: asked.append(request))
    shop.open(page)
    expect(page.locator("h1")).to_have_text("No open incidents")
    shop.judge("unpaid-1", steps)
    page.locator("#alerts a", has_text="unpaid-1").click()

    expect(page.locator("h1")).to_have_text("1 open incident")
    expect(page.locator(".timeline .symbol")).to_have_text(steps[:4])
    expect(page.locator(".timeline .hot .symbol")).to_have_text(["ship"])
    expect(page.locator(".versus .symbol")).to_have_text(["pay", "ship"])
    expect(page.locator("#canvas .node.culprit")).to_have_attribute("aria-label", "ship")
    expect(page.locator("#canvas .link.taken")).to_have_count(3)
    assert shop.judge("unpaid-2", steps)

    confirm(page, "Accept as normal", "Accept")
    expect(page.locator("#detail")).to_contain_text("accepted as normal")
    expect(page.locator("h1")).to_have_text("No open incidents")
    assert not shop.judge("unpaid-3", steps)
    assert [request.resource_type for request in asked].count("document") == 1
    assert all(request.url.startswith(shop.url) for request in asked)


def test_markup_in_a_key_a_symbol_or_a_topic_is_shown_as_text(shop, page):
    shop.client.send(b"nonsense", topic="offbeat/in/<b>topic")
    (alert,) = shop.judge(f"<i>{MARKUP}\u202e", ["login", MARKUP])
    page.goto(f"{shop.url}#/default/alerts/{alert['id']}")
    expect(page.locator("#detail h2")).to_have_text(f"<i>{MARKUP}\\u202e")
    expect(page.locator(".timeline .blamed .symbol")).to_have_text(MARKUP)
    expect(page.locator("#canvas .node.culprit")).to_contain_text("<img src=x")
    expect(page.locator("#notes")).to_contain_text("offbeat/in/<b>topic")
    assert page.locator("img, i, #notes b").count() == 0
    assert page.title().endswith("default · offbeat")


def test_muting_a_key_takes_its_wildcards_literally(shop, page):
    steps = ["login", "pay", "ship", "logout"]
    shop.open(page, shop.judge("pump[1]*", steps)[0])
    confirm(page, "Mute key", "Mute")
    expect(page.locator("#silenced")).to_contain_text("left")
    assert len(shop.judge("pump[1]*", steps)) == 1
    assert shop.judge("pump1-other", steps)
    confirm(page, "Unmute", "Unmute")
    expect(page.locator("#silenced")).to_be_empty()


def test_the_keyboard_filters_opens_explores_and_closes(shop, page):
    (alert,) = shop.judge("typed-1", ["login", "browse", "logout"])
    shop.judge("other-1", ["login", "ship", "logout"])
    page.goto(shop.url)
    expect(page.locator("#alerts")).to_contain_text("other-1")
    page.keyboard.press("/")
    page.keyboard.type("typed-")
    expect(page.locator("#alerts a")).to_have_count(1)
    page.locator("#alerts a").press("Enter")
    expect(page).to_have_url(f"{shop.url}#/default/alerts/{alert['id']}")
    expect(page.locator("#canvas .node.culprit")).to_be_attached()
    page.locator("#canvas").press("Enter")
    page.keyboard.press("ArrowDown")
    expect(page.locator("#inspector")).to_contain_text("100%browse")
    page.keyboard.press("Escape")
    page.keyboard.press("Escape")
    expect(page.locator("#detail")).to_be_hidden()

    def background():
        return page.evaluate("() => getComputedStyle(document.body).backgroundColor")

    light = background()
    page.locator("#theme").press("Enter")
    page.reload()
    assert background() != light


def test_another_site_cannot_command_or_frame_the_page(shop, page):
    """Even in a browser where the controls are unlocked."""
    commands = f"{shop.url}api/streams/default/commands"
    lure = f"""<iframe src="{shop.url}"></iframe><script>
        const sending = {{method: "POST", body: '{{"type": "freeze"}}', credentials: "include"}};
        const headers = {{Authorization: "Bearer " + localStorage["offbeat-control"]}};
        Promise.allSettled([
            fetch("{commands}", {{...sending, mode: "no-cors"}}),
            fetch("{commands}", {{...sending, headers}}),
            fetch("{shop.url}api/streams"),
        ]).then((all) => (document.title = all.map((each) => each.status).join()));
    </script>"""

    class Site(BaseHTTPRequestHandler):
        def do_GET(self):
            self.wfile.write(f"HTTP/1.0 200 OK\r\nContent-Type: text/html\r\n\r\n{lure}".encode())

    shop.open(page)
    with ThreadingHTTPServer((rig.HOST, 0), Site) as site:
        threading.Thread(target=site.serve_forever, args=[0.02], daemon=True).start()
        other = page.context.new_page()
        other.goto(f"http://{rig.HOST}:{site.server_port}/")
        expect(other).to_have_title("fulfilled,rejected,rejected")
        site.shutdown()
    assert other.frames[1].locator("#health").count() == 0
    assert shop.daemon.status()["learning"]
    for place, status in (("image", 403), ("document", 200)):
        assert shop.daemon.request("/", **{"Sec-Fetch-Site": "cross-site", "Sec-Fetch-Dest": place})[0] == status


def test_a_link_unlocks_once_and_a_locked_page_says_how_to_get_one(shop, page):
    link = shop.daemon.control("page").stdout.strip()
    assert shop.daemon.request("/api/unlock", "", Authorization=f"Bearer {link.partition('=')[2]}")[0] == 200
    page.goto(link)
    expect(page.locator("#toast")).to_contain_text("has been used")
    page.get_by_role("link", name="History").click()
    confirm(page, "Freeze learning", "Freeze")
    expect(page.get_by_role("dialog")).to_contain_text("offbeat page --state")
    assert shop.daemon.status()["learning"]
    page.get_by_role("textbox").fill(unlocking_link(shop.folder))
    page.keyboard.press("Enter")
    confirm(page, "Resume learning", "Resume")
    expect(page.get_by_role("button", name="Freeze learning")).to_be_visible()


@pytest.mark.parametrize(
    ("path", "status"),
    [("records?after=x", 400), ("history?span=1y", 400), ("changes", 400), ("changes?from=99", 400), ("alerts/0", 404)],
)
def test_the_api_refuses_what_it_cannot_answer(shop, path, status):
    assert shop.daemon.request(f"/api/streams/default/{path}")[0] == status


def test_history_shows_what_changed_and_rolls_back(shop, page):
    shop.open(page)
    page.get_by_role("link", name="History").click()
    expect(page.locator(".shifts li", has_text="after browsebrowse")).to_contain_text("changed")
    expect(page.locator("#canvas .link.shifted").first).to_be_attached()
    confirm(page, "Roll back to this", "Roll back")
    expect(page.locator("#versions")).to_contain_text("Before rollback to 1")
    page.locator("#versions a", has_text="Version 1").click()
    expect(page.locator("#detail")).to_contain_text("Both models expect much the same")
    call(shop.folder, "/api/streams/default/rollback", {"version": 2})


def test_the_page_outlasts_a_crash_and_its_alerts_do_too(shop, page):
    (alert,) = shop.judge("lasting", ["login", "browse", "pay", "logout"])
    page.goto(shop.url)
    expect(page.locator("#alerts")).to_contain_text("lasting")
    shop.daemon.kill()
    expect(page.locator("h1")).to_have_text("The daemon is not answering")
    shop.daemon.start()
    assert json.loads(shop.daemon.request(f"/api/streams/default/alerts/{alert['id']}")[1]) == alert
    shop.judge("afterwards", ["cart", "pay", "ship", "logout"])
    expect(page.locator("#alerts")).to_contain_text("afterwards")
    expect(page.locator("#alerts a", has_text="lasting")).to_have_count(1)
