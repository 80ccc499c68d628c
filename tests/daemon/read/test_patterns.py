import random
import re

from offbeat.daemon.read.columns import as_list
from offbeat.daemon.read.select.patterns import Pattern
from offbeat.online.spans import Spans

ATOMS = [*"aab1 =-.é", r"\d", r"\w", r"\S", r"\.", "[ab]", "[^ ]", "[]a-]", r"\b", "^", "$", "|", "(?:a)", r"\x61"]
COUNTS = ["", "", "", "", "+", "+", "*", "?", "{2}", "{1,2}", "{2,}", "+?", "*+"]


def expected(regex, text):
    match = regex.search(text)
    return (match and (match[regex.groups] or "").strip()) or None


def test_searching_agrees_with_re():
    rng = random.Random(0)
    texts = ["".join(rng.choices("aaab11 =-.é\n", k=rng.randrange(12))) for _ in range(60)]
    spans, by_kernel = Spans.of(texts), 0
    for _ in range(3000):
        pieces = [rng.choice(ATOMS) + rng.choice(COUNTS) for _ in range(rng.randint(1, 4))]
        if rng.random() < 0.5:
            first, last = sorted(rng.choices(range(len(pieces) + 1), k=2))
            pieces[first:last] = ["(", *pieces[first:last], rng.choice([")", ")", ")?"])]
        try:
            regex = re.compile("".join(pieces))
        except re.error:
            continue
        pattern = Pattern("--key", regex.pattern)
        by_kernel += pattern._plan is not None
        assert as_list(pattern.search(spans), len(texts)) == [expected(regex, text) for text in texts], regex
    assert by_kernel > 500
