"""The automaton learners on generated targets, beside AALpy.

python -m benchmarks.learners [--large]

Times are from Python lists to a model. Excess is the bits a string above the target's own. `--large` adds the
512-state DFA, which AALpy is spared.
"""

import argparse
import random
import resource

import numpy as np
from aalpy.learning_algs import run_Alergia, run_EDSM

from benchmarks.timing import cpu_seconds
from offbeat.online import Strings, learn
from offbeat.online.automata.drawing import outline
from offbeat.online.automata.machines import Dfa
from offbeat.online.automata.pdfa import Pdfa
from offbeat.online.learners import LEARNERS
from offbeat.online.learners.core.counts import Counts, frequencies
from offbeat.online.learners.live import compact


def random_pdfa(states: int, symbols: int, seed: int = 0) -> Pdfa:
    """Each state uses a third of the symbols, and ends one string in ten."""
    rng, ways = np.random.default_rng([seed, states]), max(2, symbols // 3)

    def moves() -> dict[str, tuple[float, int]]:
        chosen, shares = rng.permutation(symbols)[:ways], 0.9 * rng.dirichlet([2] * ways)
        return {str(name): (share, rng.integers(states)) for name, share in zip(chosen, shares, strict=True)}

    return Pdfa.of([moves() for _ in range(states)])


def random_dfa(states: int, count: int, seed: int = 0) -> tuple[list[str], list[bool]]:
    """Distinct labelled strings of up to 2 log2(states) + 3 bits. About four in five states are reachable."""
    rng, size = random.Random(seed), states * 5 // 4
    edges = [(state, bit, rng.randrange(size)) for state in range(size) for bit in "01"]
    target = Dfa.of(edges, [state for state in range(size) if rng.random() < 0.5])
    strings = [bin(number)[3:] for number in rng.sample(range(1, 16 * states**2), count)]
    return strings, target.score(Strings.of(strings))["accept"]


def timed(call, repeats: int = 3):
    results = []
    return cpu_seconds(lambda: results.append(call()), repeats), results[-1]


def from_aalpy(chain, strings: list[list[str]]) -> Pdfa:
    """AALpy's structure with offbeat's smoothing, since one unseen step would make its own bits infinite."""
    states = [chain.initial_state, *(state for state in chain.states if state is not chain.initial_state)]
    number = {id(state): i for i, state in enumerate(states)}
    moves = [{to.output: (p, number[id(to)]) for to, p in state.transitions if to.output != "$"} for state in states]
    events = Strings.of(strings).with_ends()
    return Counts.traced(Pdfa.of(moves), events).smoothed(events.alphabet, frequencies(events))


def stochastic(states: int, symbols: int) -> None:
    target = random_pdfa(states, symbols)
    strings, fresh = list(target.sample(20_000, seed=1)), target.sample(5000, seed=2)
    floor = np.mean(target.score(fresh)["bits"])

    def report(name: str, seconds: float, model: Pdfa, note: str = "") -> None:
        excess = np.mean(model.score(fresh)["bits"]) - floor
        print(f"  {name:16}{seconds:8.3f} s {len(outline(model).states):6} states  excess {excess:7.3f}  {note}")

    print(f"PDFA of {states} states and {symbols} symbols, 20,000 strings")
    marked = [["^", *string, "$"] for string in strings]
    theirs, chain = timed(lambda: run_Alergia(marked, "mc"), 2)
    report("AALpy alergia", theirs, from_aalpy(chain, strings))
    for name in (name for name, learner in LEARNERS.items() if learner.takes == "strings" and learner.gives == "bits"):
        seconds, model = timed(lambda name=name: learn(strings, name), 2)
        report(name, seconds, model, f"{theirs / seconds:.0f}x" if name == "alergia" else "")


def labelled(states: int, count: int, *, peer: bool) -> None:
    strings, labels = random_dfa(states, count + 2000)
    seconds, model = timed(lambda: learn(Strings.of(strings[:count], labels=labels[:count]), "edsm"), 3 if peer else 1)
    accuracy = np.mean(np.equal(model.score(Strings.of(strings[count:]))["accept"], labels[count:]))
    print(f"DFA of about {states} states, {count:,} strings")
    print(f"  {'edsm':16}{seconds:8.3f} s {model.states:6} states  accuracy {accuracy:.3f}")
    if peer:
        data = list(zip(map(tuple, strings[:count]), labels[:count], strict=True))
        theirs, dfa = timed(lambda: run_EDSM(data, "dfa", "sink_state", print_info=False), 1)
        guesses = [bool(dfa.execute_sequence(dfa.initial_state, string)[-1]) for string in strings[count:]]
        accuracy = np.mean(np.equal(guesses, labels[count:]))
        print(
            f"  {'AALpy edsm':16}{theirs:8.3f} s {dfa.size:6} states  accuracy {accuracy:.3f}  {theirs / seconds:.0f}x"
        )


def compaction() -> None:
    print("compaction")
    for symbols, events in [(30, 100_000), (30, 1_000_000), (5000, 100_000)]:
        strings = random_pdfa(60, symbols).sample(events // 9)
        seconds, model = timed(lambda strings=strings: compact(strings), 2)
        print(f"  {events:9,} events, {symbols:5,} symbols{seconds:8.3f} s {len(outline(model).states):6} states")


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--large", action="store_true")
    large = parser.parse_args().large
    labelled(64, 4456, peer=True)
    if large:
        labelled(512, 115_000, peer=False)
        print(f"  peak memory {resource.getrusage(resource.RUSAGE_SELF).ru_maxrss // 1024} MB")
    for states, symbols in [(12, 6), (30, 12), (60, 9)]:
        stochastic(states, symbols)
    compaction()


if __name__ == "__main__":
    main()
