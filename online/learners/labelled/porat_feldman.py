"""Porat and Feldman's online learner, as Murphy describes it (3.3.1), is exact and stores no examples.

Strings come complete and in order: shorter first, and then alphabetically. Each state is named by the first string
that reaches it. The link along that string is *permanent*. Every other link is *mutable*: it points at an earlier
state that no example has ruled out for it.

When the guess is wrong about a string, the first mutable link on its path is to blame, since going straight to that
link's target gives an earlier string, on which the guess is right. The link moves to another state that fits. If
none does, it gets a state of its own, and the later links are placed again. To see what fits, one needs the labels of
earlier strings, and the previous guess gives them all. So memory is the guess, and one search over its pairs of states.
"""

from collections.abc import Iterable
from typing import TypeAlias

from offbeat.online.automata.machines import Dfa
from offbeat.online.automata.strings import UNKNOWN, Strings, spell
from offbeat.online.errors import InputError
from offbeat.online.state import State

Word: TypeAlias = tuple[int, ...]

MAX_STATES = 1000


def porat_feldman(strings: Strings) -> Dfa:
    """The smallest DFA for a complete, ordered sample. Strings without a label are passed over."""
    if strings.labels is None or (strings.labels == UNKNOWN).all():
        raise InputError("this learner needs strings with a label, and these have none")
    learner = PoratFeldman()
    for string, label in zip(strings, strings.labels.tolist(), strict=True):
        if label != UNKNOWN:
            learner.add(string, bool(label))
    return learner.guess()


class PoratFeldman:
    """This learns a DFA from all strings in order. Those of length 1 give the alphabet and its order.

    >>> learner = PoratFeldman()
    >>> for string in ["", "a", "b", "aa", "ab"]:
    ...     changed = learner.add(string, string.count("a") % 2 == 0)
    >>> learner.guess().accepts("abab")
    True
    """

    def __init__(self) -> None:
        self._ids: dict[str, int] = {}
        self._last: Word | None = None
        self._names: list[Word] = [()]
        self._links: list[list[int]] = [[]]
        self._accepting = [False]

    def add(self, string: Iterable[str], label: bool) -> bool:
        """Returns whether the guess changed. Any string but the next one raises InputError and changes nothing."""
        names = list(string)
        word = tuple(self._ids.get(name, len(self._ids)) for name in names)
        widens = self._last is not None and len(self._last) <= 1 and word == (len(self._ids),)
        if not widens and word != self._expected():
            raise InputError(f"porat-feldman expected {self._spell_expected()} next, but got {spell(names)}")
        if widens:
            self._ids[names[0]] = word[0]
            for links in self._links:
                links.append(0)
        wrong = self._accepting[self._walk(word)] != label
        if wrong and word:
            self._repair(word, label)
        elif wrong:
            self._accepting[0] = label
        self._last = word
        return wrong or widens

    def has_seen(self, string: Iterable[str]) -> bool:
        word = tuple(self._ids.get(name, -1) for name in string)
        return self._last is not None and -1 not in word and (len(word), word) <= (len(self._last), self._last)

    def guess(self) -> Dfa:
        edges = [(q, name, links[symbol]) for q, links in enumerate(self._links) for name, symbol in self._ids.items()]
        return Dfa.of(edges, [state for state, accepts in enumerate(self._accepting) if accepts])

    def state(self) -> State:
        return {
            "alphabet": list(self._ids),
            "last": None if self._last is None else list(self._last),
            "names": list(map(list, self._names)),
            "links": list(map(list, self._links)),
            "accepting": list(self._accepting),
        }

    def restore(self, state: State) -> None:
        self._ids = {name: symbol for symbol, name in enumerate(state["alphabet"])}
        self._last = None if state["last"] is None else tuple(state["last"])
        self._names = list(map(tuple, state["names"]))
        self._links = list(map(list, state["links"]))
        self._accepting = list(state["accepting"])

    def _expected(self) -> Word | None:
        """None where only a new symbol will do."""
        if self._last is None:
            return ()
        for place in reversed(range(len(self._last))):
            if self._last[place] + 1 < len(self._ids):
                return (*self._last[:place], self._last[place] + 1) + (0,) * (len(self._last) - place - 1)
        return (0,) * (len(self._last) + 1) if self._ids else None

    def _spell_expected(self) -> str:
        word, alphabet = self._expected(), list(self._ids)
        if word is None:
            return "a string of one symbol"
        return spell(alphabet[symbol] for symbol in word) + (" or a new symbol alone" if word == (0, 0) else "")

    def _walk(self, word: Word, state: int = 0) -> int:
        for symbol in word:
            state = self._links[state][symbol]
        return state

    def _repair(self, word: Word, label: bool) -> None:
        state, link = 0, word[:1]
        while self._names[after := self._links[state][link[-1]]] == link:
            state, link = after, word[: len(link) + 1]
        symbol = link[-1]
        earlier = [q for q, name in enumerate(self._names) if (len(name), name) < (len(link), link)]
        for target in earlier:
            if self._fits(link, after, target, word, label):
                self._links[state][symbol] = target
                return
        self._rebuild(word, label, len(earlier), state, symbol)

    def _rebuild(self, word: Word, label: bool, kept: int, state: int, symbol: int) -> None:
        """Places every link from the blamed one on. The old guess stays whole until the end, to label strings."""
        names, accepting, olds = self._names[:kept], self._accepting[:kept], list(range(kept))
        links = [list(row) for row in self._links[: state + 1]]
        del links[state][symbol:]
        # An old state that is still a state, by its old number.
        survivors = {old: old for old in olds}
        newcomers: list[int] = []
        while state < len(names):
            for symbol in range(len(links[state]), len(self._ids)):
                link, old = (*names[state], symbol), self._links[olds[state]][symbol]
                if old in survivors and link != word[: len(link)]:
                    links[state].append(survivors[old])
                    continue
                # Two states of the old guess are known to differ.
                rivals = newcomers if self._names[old] == link else range(len(names))
                target = next((q for q in rivals if self._fits(link, old, olds[q], word, label)), len(names))
                if target == len(names):
                    if self._names[old] == link:
                        survivors[old] = target
                    else:
                        newcomers.append(target)
                    names.append(link)
                    olds.append(old)
                    accepting.append(label if link == word else self._accepting[old])
                links[state].append(target)
            state += 1
            links.append([])
        if len(names) > MAX_STATES:
            raise InputError(f"no DFA of up to {MAX_STATES:,} states fits these labels")
        self._names, self._links, self._accepting = names, links[: len(names)], accepting

    def _fits(self, link: Word, here: int, there: int, word: Word, label: bool) -> bool:
        """Whether no string up to `word` tells `link`, which the old guess takes `here`, from an earlier string."""
        if link == word[: len(link)] and self._accepting[self._walk(word[len(link) :], there)] != label:
            return False
        queue, seen = [(link, here, there)], {(here, there)}
        for string, one, other in queue:
            if (len(string), string) >= (len(word), word):
                break
            if self._accepting[one] != self._accepting[other]:
                return False
            for symbol, pair in enumerate(zip(self._links[one], self._links[other], strict=True)):
                if pair[0] != pair[1] and pair not in seen:
                    seen.add(pair)
                    queue.append(((*string, symbol), *pair))
        return True
