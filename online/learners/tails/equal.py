"""This learner is Biermann and Feldman's k-tails (Murphy 3.4.5)."""

from typing import Annotated

from msgspec import Meta

from offbeat.online.automata.machines import Nfa
from offbeat.online.automata.strings import Strings
from offbeat.online.learners.tails.classes import PrefixAcceptor


def k_tails(strings: Strings, *, k: Annotated[int, Meta(ge=0, le=1000)] = 2) -> Nfa:
    """Two prefixes are one state if the same strings of up to `k` symbols complete them.

    It accepts the whole sample. A small `k` accepts much more, and one as long as the strings accepts nothing more.
    """
    tree = PrefixAcceptor.of(strings)
    return tree.quotient(tree.classes(k))
