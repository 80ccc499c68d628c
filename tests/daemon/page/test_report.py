import itertools
import json
import random
import re

import pytest
from playwright.sync_api import expect

from tests import rig

MARKUP = "</script><script>document.title='run'</script><!--$style"
OVERLAPS = """() => {
    const boxes = [...document.querySelectorAll("#canvas .node > rect")].map((box) => box.getBoundingClientRect());
    const meet = (a, b) => a.left < b.right && b.left < a.right && a.top < b.bottom && b.top < a.bottom;
    const spills = [...document.querySelectorAll("#canvas .node > text")].filter(
        (text) => text.getBBox().width > text.parentNode.firstChild.getBBox().width);
    return boxes.flatMap((a, at) => boxes.slice(0, at).filter((b) => meet(a, b))).length + spills.length;
}"""


def report(page, folder, records, *options):
    (folder / "events.jsonl").write_bytes(records)
    done = rig.offbeat("replay", folder / "events.jsonl", "--report", folder / "report.html", *options)
    assert done.returncode == 0, done.stderr
    page.goto((folder / "report.html").as_uri())
    return done


def test_a_report_is_one_file_with_the_same_views_and_changes_no_result(page, tmp_path):
    asked = []
    page.on("request", lambda request: asked.append(request.url))
    records = rig.lines([*rig.orders(1000)[0], *rig.fault("odd"), *rig.session(MARKUP, ["login", MARKUP])]) + b"{\n"
    done = report(page, tmp_path, records)
    assert done.stdout == rig.offbeat("replay", tmp_path / "events.jsonl").stdout
    alerts = list(map(json.loads, done.stdout.splitlines()))

    expect(page.locator("h1")).to_contain_text(f"{len(alerts)} alerts")
    expect(page.locator("#notes")).to_contain_text("1 record rejected")
    page.locator("#alerts a", has_text="</script>").click()
    expect(page.locator(".timeline .blamed .symbol")).to_have_text(MARKUP)
    expect(page.locator("#canvas .node.culprit")).to_be_visible()
    assert page.get_by_role("button", name="Accept as normal").count() == 0
    page.get_by_role("link", name="History").click()
    expect(page.locator("#detail")).to_contain_text("Divergence")
    assert page.title() == "events.jsonl · offbeat"
    assert len(asked) == 1


@pytest.mark.parametrize("tangled", [False, True])
def test_two_hundred_states_with_long_names_are_drawn_apart_at_every_level(page, tmp_path, tangled):
    rng = random.Random(0)
    names = [f"INFO shop.Worker: step {number} of <*> took " + "a long time " * (number % 9) for number in range(200)]
    jumps = [[(at + 1) % 200, rng.randrange(200) if tangled else (at + 2) % 200] for at in range(200)]

    def walk():
        at = 20 * rng.randrange(10)
        while at % 20 < 18:
            yield names[at]
            at = jumps[at][rng.random() < 0.2]
        yield from names[at : at // 20 * 20 + 20]

    report(page, tmp_path, rig.lines({"key": key, "symbols": list(walk())} for key in range(3000)))
    page.get_by_role("link", name="Model").click()
    for mode, level in itertools.product(["States", "Events"], "024"):
        page.get_by_role("button", name=mode).click()
        page.locator("#level").fill(level)
        assert page.evaluate(OVERLAPS) == 0
        assert page.locator("#canvas .node > rect").first.bounding_box()["height"] >= 24
    expect(page.locator("#folded")).to_have_text("200 of 200 kinds")

    page.locator("#level").fill("0")
    page.locator("#find").fill("step 137 ")
    expect(page.locator("#canvas .found")).to_be_in_viewport()
    before = page.locator("#canvas .link").count()
    page.locator("#canvas .found").click()
    assert page.locator("#canvas .link").count() > before


def test_a_delay_is_shown_against_what_is_usual(page, tmp_path):
    def order(number, steps, pause=2):
        events = rig.session(f"order-{number}", steps)
        return [
            event | {"time": 1.7e9 + 10 * number + at * (pause if at == 3 else 2)} for at, event in enumerate(events)
        ]

    usual = ["login", "cart", "pay", "ship"]
    events = [event for number in range(1000) for event in order(number, usual, 100 if number == 900 else 2)]
    report(page, tmp_path, rig.lines(sorted(events, key=lambda event: event["time"])))
    page.locator("#alerts a", has_text="order-900").click()
    expect(page.locator(".versus .calm .bits")).to_have_text("2 s")
    expect(page.locator(".versus .hot .bits")).to_have_text(re.compile(r"[\d.]+ (s|min)"))


def test_labelled_strings_give_a_drawing_of_what_is_accepted(page, tmp_path):
    report(page, tmp_path, rig.lines({"symbols": ["a"] * (n % 13), "label": n % 13 % 3 == 0} for n in range(300)))
    expect(page.locator("#diagram-title")).to_have_text("What it accepts")
    expect(page.locator("#folded")).to_have_text("3 of 3 states")


def test_a_file_too_short_to_judge_says_so(page, tmp_path):
    report(page, tmp_path, rig.lines(rig.orders(5)[0]))
    expect(page.locator("h1")).to_have_text("Too little to judge")


@pytest.mark.parametrize("target", ["events.jsonl", "missing/report.html"])
def test_a_report_that_would_replace_a_log_or_fail_is_refused_at_once(tmp_path, target):
    (tmp_path / "events.jsonl").write_text("{}")
    done = rig.offbeat("replay", tmp_path / "events.jsonl", "--report", tmp_path / target)
    assert (done.returncode, done.stderr.count("\n"), "--report" in done.stderr) == (1, 1, True)
    assert (tmp_path / "events.jsonl").read_text() == "{}"
