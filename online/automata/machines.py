"""This module holds the automata without probabilities: acceptors (DFA, NFA) and transducers (Moore, Mealy).

They may be partial. Where an edge is missing, an acceptor rejects and a transducer has no output.
"""

import random
from abc import abstractmethod
from collections.abc import Hashable, Iterable, Mapping, Sequence
from dataclasses import dataclass, replace
from functools import cached_property
from typing import Self

import numpy as np

from offbeat.online.arguments import Expecting, require_texts
from offbeat.online.automata.fields import Flags, Ints, require, require_range, require_rows
from offbeat.online.automata.graph import Automaton, Columns, check_edges, check_sampling, find_edge, rows, search
from offbeat.online.automata.minimal import Quotient, quotient, refine
from offbeat.online.automata.strings import Strings
from offbeat.online.errors import InputError
from offbeat.online.jit import Array, lean

MAX_SUBSETS = 100_000


@dataclass(frozen=True, eq=False)
class Machine(Automaton):
    """A machine is an automaton without probabilities. Acceptors and transducers share this base class."""

    @cached_property
    def moves(self) -> list[dict[str, list[int]]]:
        """Each state's edges, by the name of their symbol."""
        moves: list[dict[str, list[int]]] = [{} for _ in range(self.states)]
        for edge, (state, symbol) in enumerate(zip(self.source.tolist(), self.symbol.tolist(), strict=True)):
            moves[state].setdefault(self.alphabet[symbol], []).append(edge)
        return moves

    def check(self) -> None:
        require_rows(self.first, self.symbol, 0, len(self.alphabet) - 1, repeats=isinstance(self, Nfa))
        require_range("target", self.target, len(self.symbol), 0, self.states - 1)

    def taken(self, strings: Strings) -> Array:
        """The edge that each symbol takes in a deterministic machine. It is -1 once an edge was missing."""
        edges = np.full(len(strings.symbols), -1, np.int32)
        _take(self.first, self.symbol, self.target, self.translate(strings), strings.first, edges)
        return edges

    def _walks(self, goals: Array, count: int, seed: int, limit: int) -> list[list[str]]:
        """Random walks of random length, each of which then takes a shortest way to a goal."""
        count, seed, limit = check_sampling(count, seed, limit)
        distance = search(self.states, self.target, self.source, goals)[1]
        if count and distance[0] < 0:
            raise InputError("the automaton accepts no string")
        rng, strings = random.Random(seed), []
        for _ in range(count):
            state, wanted = 0, min(limit, int(rng.expovariate(0.1)))
            string: list[str] = []
            while True:
                ahead = distance[self.target[self.first[state] : self.first[state + 1]]]
                edges = np.flatnonzero((ahead >= 0) & ((ahead < distance[state]) | (len(string) < wanted)))
                if not len(edges):
                    break
                edge = self.first[state] + edges[rng.randrange(len(edges))]
                string.append(self.alphabet[self.symbol[edge]])
                state = self.target[edge]
            strings.append(string)
        return strings


@dataclass(frozen=True, eq=False)
class Acceptor(Machine):
    """An acceptor accepts a string if a path that reads it ends in an accepting state."""

    accepting: Flags

    @classmethod
    def of(cls, edges: Iterable[tuple[int, str, int]], accepting: Iterable[int]) -> Self:
        """From (source, symbol, target) triples and the accepting states.

        >>> Dfa.of([(0, "a", 1), (1, "a", 0)], [0]).accepts("aa")
        True
        """
        with Expecting("edges of a source, a symbol and a target, and a list of accepting states"):
            triples, finals = list(edges), list(accepting)
            check_edges([*finals, *(state for q, _, r in triples for state in (q, r))], [edge[1] for edge in triples])
        alphabet = sorted({name for _, name, _ in triples})
        ids = {name: symbol for symbol, name in enumerate(alphabet)}
        source, symbol, target = np.array([(q, ids[name], r) for q, name, r in triples], np.int32).reshape(-1, 3).T
        states = 1 + int(max([source.max(initial=0), target.max(initial=0), *finals]))
        first, order = rows(states, source, symbol)
        model = cls(alphabet, first, symbol[order], target[order], np.isin(np.arange(states), finals))
        model.check()
        return model

    def accepts(self, string: Iterable[object]) -> bool:
        states = frozenset([0])
        with Expecting("a sequence of symbols"):
            names = list(string)
        for name in names:
            states = self.step(states, str(name))
        return self.is_final(states)

    def is_final(self, states: frozenset[int]) -> bool:
        return any(self.accepting[state] for state in states)

    def step(self, states: frozenset[int], name: str) -> frozenset[int]:
        return frozenset(int(self.target[edge]) for state in states for edge in self.moves[state].get(name, ()))

    def sample(self, count: int, *, seed: int = 0, limit: int = 1000) -> Strings:
        """Accepted strings."""
        return Strings.of(self._walks(np.flatnonzero(self.accepting), count, seed, limit), labels=[True] * count)

    def notes(self) -> tuple[Columns, Columns]:
        return {"accept": self.accepting.tolist()}, {}

    def check(self) -> None:
        super().check()
        require_range("accepting", self.accepting, self.states, 0, 1)


@dataclass(frozen=True, eq=False)
class Dfa(Acceptor):
    """A deterministic acceptor has at most one edge for each state and symbol."""

    def score(self, strings: Strings) -> Columns:
        strings = Strings.checked(strings)
        last = np.append(self.taken(strings), -1)[strings.first[1:] - 1]
        accepted = np.append(self.accepting[self.target], False)[last]
        return {"accept": np.where(strings.lengths > 0, accepted, self.accepting[0]).tolist()}

    def minimise(self) -> "Dfa":
        """The smallest DFA of the same language. It has no state from which nothing is accepted, but for the start."""
        useful = search(self.states, self.target, self.source, np.flatnonzero(self.accepting))[1] >= 0
        edges = useful[self.target]
        first = rows(self.states, self.source[edges], self.symbol[edges])[0]
        live = replace(self, first=first, symbol=self.symbol[edges], target=self.target[edges])
        small = _smallest(live, *live.colours())
        return Dfa(self.alphabet, *small[:3], self.accepting[small.states])

    def colours(self) -> tuple[list[Hashable], list[Hashable]]:
        return self.accepting.tolist(), [None] * len(self.symbol)


@dataclass(frozen=True, eq=False)
class Nfa(Acceptor):
    """In a non-deterministic acceptor a state may have several edges for one symbol."""

    def score(self, strings: Strings) -> Columns:
        strings = Strings.checked(strings)
        accepted, room = np.zeros(len(strings), np.bool_), np.zeros((3, self.states), np.int64)
        graph = self.first, self.symbol, self.target, self.accepting
        _accept(graph, self.translate(strings), strings.first, room, accepted)
        return {"accept": accepted.tolist()}

    def minimise(self) -> Dfa:
        """The smallest DFA of the same language, by the subset construction."""
        subsets, numbers, edges = [frozenset([0])], {frozenset([0]): 0}, []
        for source, subset in enumerate(subsets):
            for name in sorted({name for state in subset for name in self.moves[state]}):
                after = self.step(subset, name)
                if numbers.setdefault(after, len(subsets)) == len(subsets):
                    subsets.append(after)
                edges.append((source, name, numbers[after]))
            if len(subsets) > MAX_SUBSETS:
                raise InputError(f"the NFA needs over {MAX_SUBSETS:,} states as a DFA")
        return Dfa.of(edges, [i for i, subset in enumerate(subsets) if self.is_final(subset)]).minimise()


@dataclass(frozen=True, eq=False)
class Transducer(Machine):
    """A transducer is a deterministic machine that writes one output for each symbol that it reads."""

    outputs: Sequence[str]
    output: Ints
    """Indices into `outputs`, or -1 where the output is not known."""

    @abstractmethod
    def written(self) -> list[str | None]:
        """What comes out as each edge is taken."""

    @abstractmethod
    def minimise(self) -> "Transducer":
        """The smallest machine of this kind that gives the same outputs."""

    @abstractmethod
    def colours(self) -> tuple[list[Hashable], list[Hashable]]:
        """What can be seen of each state and of each edge."""

    def transduce(self, string: Iterable[object]) -> list[str | None]:
        """One output for each symbol."""
        outputs: list[str | None] = self.score(Strings.of([string]))["outputs"][0]
        return outputs

    def score(self, strings: Strings) -> Columns:
        strings, written = Strings.checked(strings), [*self.written(), None]
        return {"outputs": strings.split([written[edge] for edge in self.taken(strings).tolist()])}

    def sample(self, count: int, *, seed: int = 0, limit: int = 1000) -> Strings:
        """Random inputs, with their outputs."""
        walks = self._walks(np.arange(self.states), count, seed, limit)
        return Strings.of(walks, outputs=self.score(Strings.of(walks))["outputs"])

    def _names(self) -> list[str | None]:
        return [self.outputs[code] if code >= 0 else None for code in self.output.tolist()]

    def _check_output(self, size: int) -> None:
        require_range("output", self.output, size, -1, len(self.outputs) - 1)
        require(len(set(self.outputs)) == len(self.outputs), "an output is listed twice")


@dataclass(frozen=True, eq=False)
class Mealy(Transducer):
    """A Mealy machine has an output on each edge."""

    @staticmethod
    def of(states: Sequence[Mapping[str, tuple[str, int]]]) -> "Mealy":
        """From each state's `{symbol: (output, target)}`."""
        with Expecting("a mapping for each state, from a symbol to its output and target"):
            edges = [(q, name, *moves[name]) for q, moves in enumerate(states) for name in sorted(moves)]
            graph = Dfa.of([(q, name, r) for q, name, _, r in edges], [len(states) - 1])
        require_texts("an output", [edge[2] for edge in edges])
        outputs, output = np.unique([edge[2] for edge in edges], return_inverse=True)
        return Mealy(graph.alphabet, graph.first, graph.symbol, graph.target, outputs.tolist(), output.astype(np.int32))

    def written(self) -> list[str | None]:
        return self._names()

    def colours(self) -> tuple[list[Hashable], list[Hashable]]:
        return [None] * self.states, self.output.tolist()

    def minimise(self) -> "Mealy":
        small = _smallest(self, *self.colours())
        return Mealy(self.alphabet, *small[:3], self.outputs, self.output[small.edges])

    def notes(self) -> tuple[Columns, Columns]:
        return {}, {"output": self._names()}

    def check(self) -> None:
        super().check()
        self._check_output(len(self.symbol))


@dataclass(frozen=True, eq=False)
class Moore(Transducer):
    """A Moore machine has an output on each state, which is written as the state is entered."""

    def written(self) -> list[str | None]:
        names = self._names()
        return [names[state] for state in self.target.tolist()]

    def colours(self) -> tuple[list[Hashable], list[Hashable]]:
        return self.output.tolist(), [None] * len(self.symbol)

    def minimise(self) -> "Moore":
        small = _smallest(self, *self.colours())
        return Moore(self.alphabet, *small[:3], self.outputs, self.output[small.states])

    def notes(self) -> tuple[Columns, Columns]:
        return {"output": self._names()}, {}

    def check(self) -> None:
        super().check()
        self._check_output(self.states)


def _smallest(machine: Machine, state_colours: list[Hashable], edge_colours: list[Hashable]) -> Quotient:
    reachable = search(machine.states, machine.source, machine.target)[0]
    return quotient(machine, refine(machine, state_colours, edge_colours)[0], reachable)


@lean
def _accept(graph: tuple[Array, ...], symbols: Array, starts: Array, room: Array, accepted: Array) -> None:
    first, symbol, target, accepting = graph
    now, later, reached_at = room[0], room[1], room[2]
    for string in range(len(accepted)):
        now[0], size = 0, 1
        for i in range(starts[string], starts[string + 1]):
            found = 0
            for state in now[:size]:
                edge = find_edge(first, symbol, state, symbols[i])
                while 0 <= edge < first[state + 1] and symbol[edge] == symbols[i]:
                    if reached_at[target[edge]] <= i:
                        reached_at[target[edge]], later[found] = i + 1, target[edge]
                        found += 1
                    edge += 1
            now, later, size = later, now, found
        for state in now[:size]:
            accepted[string] |= accepting[state]


@lean
def _take(first: Array, symbol: Array, target: Array, symbols: Array, starts: Array, edges: Array) -> None:
    for string in range(len(starts) - 1):
        state = 0
        for i in range(starts[string], starts[string + 1]):
            edges[i] = find_edge(first, symbol, state, symbols[i])
            if edges[i] < 0:
                break
            state = target[edges[i]]
