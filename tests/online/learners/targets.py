"""Sources with a known answer."""

from itertools import product

import numpy as np

from offbeat.online.automata.hidden.npfa import Npfa
from offbeat.online.automata.machines import Dfa
from offbeat.online.automata.pdfa import Pdfa

SHOP = Pdfa.of(
    [
        {"login": (1.0, 1)},
        {"view": (0.6, 1), "add": (0.3, 2)},
        {"pay": (0.8, 3), "back": (0.2, 1)},
        {"ship": (0.9, 4)},
        {},
    ]
)

FOUR_ONES = Dfa.of([edge for q in range(4) for edge in [(q, "0", q), (q, "1", (q + 1) % 4)]], [0])
"""Murphy's Figure 5: the number of ones is a multiple of 4."""


def words(longest, alphabet="01"):
    """Every string up to a length, in order."""
    return [word for length in range(longest + 1) for word in product(alphabet, repeat=length)]


def random_dfa(rng, states, alphabet="01"):
    edges = [(q, symbol, rng.randrange(states)) for q in range(states) for symbol in alphabet]
    return Dfa.of(edges, [q for q in range(states) if rng.random() < 0.5])


def workflow(rng, *, kinds=2, branch_every=1, crossed=False):
    """Thirty steps with branches and retries, between a first step and a last one that must match it."""
    kind = rng.randrange(kinds)
    steps = [f"start{kind}"]
    for step in range(30):
        steps.append(f"step{step}" + (rng.choice("abc") if branch_every and step % branch_every == 0 else ""))
        while branch_every and step % 7 == 3 and rng.random() < 0.3:
            steps += [f"retry{step}", f"wait{step}"]
    return [*steps, f"finish{(kind + crossed) % kinds}"]


TWO_COINS = Npfa.of(
    [(0, "go", 1, 0.5), (0, "go", 2, 0.5), (1, "h", 1, 0.75), (1, "t", 1, 0.15), (2, "h", 2, 0.15), (2, "t", 2, 0.75)]
)
"""One of two biased coins is picked in secret. No PDFA of any size makes these strings."""


def excess(model, target):
    """Bits a string above the target's own."""
    fresh = target.sample(5000, seed=2)
    return np.mean(model.score(fresh)["bits"]) - np.mean(target.score(fresh)["bits"])
