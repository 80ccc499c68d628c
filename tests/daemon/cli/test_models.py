import json
from xml.etree import ElementTree

import pytest

from tests import rig
from tests.online.learners.targets import FOUR_ONES, SHOP, words


@pytest.fixture
def offbeat(tmp_path):
    def run(*arguments, fails=False):
        done = rig.offbeat(*arguments, cwd=tmp_path)
        assert bool(done.returncode) == fails, done.stderr
        assert "Traceback" not in done.stderr
        return done.stderr if fails else done.stdout

    return run


def rows(text):
    return [json.loads(line) for line in text.splitlines()]


def write(path, records):
    path.write_bytes(rig.lines(records))


def test_learn_sample_score_and_diff(offbeat, tmp_path):
    write(tmp_path / "shop.jsonl", [{"symbols": string} for string in SHOP.sample(2000)])
    offbeat("learn", "shop.jsonl", "--output", "model")
    (tmp_path / "drawn.jsonl").write_text(offbeat("sample", "model", "--count", "500"))
    drawn = [row["symbols"] for row in rows((tmp_path / "drawn.jsonl").read_text())]
    scores = rows(offbeat("score", "model", "drawn.jsonl"))
    assert len(scores) == len(drawn) == 500
    assert [row["bits"] for row in scores[:20]] == pytest.approx(list(map(SHOP.bits, drawn[:20])), rel=0.1)
    offbeat("learn", "drawn.jsonl", "--algorithm", "alergia", "--set", "epsilon=0.01", "--output", "again")
    assert 0 < rows(offbeat("diff", "model", "again"))[0]["divergence"] < 0.1


def test_a_search_warns_at_its_time_limit_and_can_be_resumed(offbeat, tmp_path):
    write(tmp_path / "in.jsonl", [{"symbols": string} for string in SHOP.sample(500)])
    common = "learn", "in.jsonl", "--algorithm", "baum-welch", "--output"
    done = rig.offbeat(*common, "first", "--time-limit", "0.001", cwd=tmp_path)
    assert (done.returncode, "reached the time limit" in done.stderr) == (0, True)
    offbeat(*common, "second", "--start", "first", "--set", "states=12")
    assert rows(offbeat("diff", "first", "second"))[0]["states"]["after"] == 13


def test_labelled_strings_give_verdicts(offbeat, tmp_path):
    write(tmp_path / "in.jsonl", [{"symbols": word, "label": FOUR_ONES.accepts(word)} for word in words(7)])
    offbeat("learn", "in.jsonl", "--algorithm", "edsm", "--output", "model")
    assert [row["accept"] for row in rows(offbeat("score", "model", "in.jsonl"))] == list(
        map(FOUR_ONES.accepts, words(7))
    )
    (shown,) = rows(offbeat("show", "model"))
    assert (shown["kind"], len(shown["states"]), len(shown["transitions"])) == ("dfa", 4, 8)


def test_symbols_stay_text_in_every_picture(offbeat, tmp_path):
    names = ['say "hi"]; x -> y [', "back\\N\\", "<b>&amp;</b>", "\x1b[2Jclear"]
    write(tmp_path / "in.jsonl", [{"key": key, "symbol": name} for name in names for key in range(30)])
    offbeat("learn", "in.jsonl", "--complete", "--output", "model")
    assert "\x1b" not in offbeat("show", "model", "--as", "text")
    svg = ElementTree.fromstring(offbeat("show", "model", "--as", "svg"))
    texts = [element.text for element in svg.iter("{http://www.w3.org/2000/svg}text")]
    assert all(any(text.startswith(name) for text in texts) for name in names[:3])


def test_a_state_folder_is_a_model(offbeat, tmp_path):
    write(tmp_path / "in.jsonl", [{"symbols": string} for string in SHOP.sample(300)])
    offbeat("train", "in.jsonl", "--state", "state")
    assert "login" in offbeat("show", "state", "--as", "text")


def test_mistakes_get_one_clear_line_and_cost_no_file(offbeat, tmp_path):
    write(tmp_path / "in.jsonl", [{"symbols": ["a"]}])
    assert "overwritten" in offbeat("learn", "in.jsonl", "--output", "in.jsonl", fails=True)
    assert "choose from" in offbeat("learn", "in.jsonl", "--algorithm", "x", "--output", "model", fails=True)
    assert "offbeat" in offbeat("show", "in.jsonl", fails=True)
    assert [path.name for path in tmp_path.iterdir()] == ["in.jsonl"]
