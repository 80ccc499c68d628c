import random

import pytest

from offbeat.online.templates.names import LONGEST, short_names


@pytest.mark.parametrize(
    ("name", "short"),
    [
        ("pay", "pay"),
        ("user logged in", "user logged in"),
        ("", ""),
        ("<*>", "<*>"),
        ("<*> INFO [shop.web] request=<*> order <*> created total=<*>", "order created"),
        ("<*> WARN s.Cart#31 TraceID: <*> [find][Cart not found][id: <*>]", "Cart not found"),
        ("<*> web sshd[<*>]: session opened for <*>", "session opened"),
        ('<*> "GET /cart/<*>" 503 <*>', "GET /cart/<*> 503"),
        ('ts=<*> level=info msg="job ended" status=500 took=<*>', "job ended status=500"),
        ("<*> ERROR not saved (raised java.io.IOException)", "not saved (IOException)"),
        (f"<*> INFO {'very ' * 20}long: Permission denied", f"{'very ' * 7}very… Permission denied"),
    ],
)
def test_a_short_name_is_the_message(name, short):
    assert short_names([name]) == [short]


def test_what_differs_is_added():
    names = ["<*> INFO s.Cart#31 cart read", "<*> INFO s.Cart#34 cart read", "cart read"]
    assert short_names(names) == ["cart read (Cart#31)", "cart read (Cart#34)", "cart read"]


def test_different_templates_get_different_names():
    rng = random.Random(1)
    pieces = ["<*>", "INFO", "a", "a=<*>", "(1)", "(a)", "[a][b]", ":", "long " * 14, "a.go:1", "(raised A)"]
    names = [" ".join(rng.choices(pieces, k=rng.randrange(6))) for _ in range(5000)]
    shorts = short_names(names)
    assert len(set(shorts)) == len(set(names)) == len(set(zip(names, shorts, strict=True)))
    assert max(map(len, shorts)) <= LONGEST
