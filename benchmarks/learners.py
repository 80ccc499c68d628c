"""This benchmark runs the automaton learners beside AALpy and hmmlearn, and beside each other.

python -m benchmarks.learners [--quick]      each beside its peer, on small, large and ten-times inputs
python -m benchmarks.learners --table [FILE...]     quality, size and time, on generated targets and PAutomaC files
python -m benchmarks.learners --compaction

Times are CPU seconds from Python lists to a model. Excess is the bits a string above the target's own.
"""

import argparse
import gzip
import random
import resource
from pathlib import Path

import numpy as np
from aalpy.learning_algs import run_Alergia, run_EDSM
from hmmlearn.hmm import CategoricalHMM

from benchmarks.timing import cpu_seconds
from offbeat.online import Strings, learn
from offbeat.online.automata.drawing import outline
from offbeat.online.automata.hidden.hmm import Hmm
from offbeat.online.automata.hidden.npfa import Npfa
from offbeat.online.automata.machines import Dfa
from offbeat.online.automata.pdfa import Pdfa
from offbeat.online.learners import LEARNERS
from offbeat.online.learners.core.counts import EdgeCounts, frequencies
from offbeat.online.learners.hidden.em import EmSample, ExpectedCounts, iterate, nats
from offbeat.online.learners.job import Job
from offbeat.online.learners.live import compact

ITERATIONS = 5


def random_pdfa(states: int, symbols: int, seed: int = 0) -> Pdfa:
    """Each state uses a third of the symbols, and ends one string in ten."""
    rng, ways = np.random.default_rng([seed, states]), max(2, symbols // 3)

    def moves() -> dict[str, tuple[float, int]]:
        chosen, shares = rng.permutation(symbols)[:ways], 0.9 * rng.dirichlet([2] * ways)
        return {str(name): (share, rng.integers(states)) for name, share in zip(chosen, shares, strict=True)}

    return Pdfa.of([moves() for _ in range(states)])


def random_npfa(states: int, symbols: int) -> Npfa:
    """The same, but each symbol leads to one of two states."""
    base, rng = random_pdfa(states, symbols), np.random.default_rng(states)
    edges = zip(base.source, base.symbol, base.target, base.weight, strict=True)
    return Npfa.of(
        (source, base.alphabet[symbol], to, weight * share)
        for source, symbol, target, weight in edges
        if symbol >= 0
        for to, share in zip((target, rng.integers(states)), rng.dirichlet([2, 2]), strict=True)
    )


def random_hmm(states: int, symbols: int) -> Hmm:
    """Each state moves to three others, and emits a third of the symbols."""
    rng = np.random.default_rng(states)

    def rows(count: int, width: int, used: int) -> np.ndarray:
        return rng.permuted(np.pad(rng.dirichlet([2] * used, count), [(0, 0), (0, width - used)]), axis=1)

    names, moves = list(map(str, range(symbols))), 0.9 * rows(states, states, 3)
    return Hmm.from_matrices(names, rows(1, states, 3)[0], moves, rows(states, symbols, symbols // 3), 0.1)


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


def report(job: str, ours: float, theirs: float | None, quality: str) -> None:
    beside = f"{theirs:9.3f} s {theirs / ours:6.0f}x" if theirs else f"{'not run':>11}{'':8}"
    print(f"  {job:42}{ours:9.4f} s {beside}  {quality}", flush=True)


def from_aalpy(chain, strings: list[list[str]]) -> Pdfa:
    """AALpy's structure with offbeat's smoothing, since one unseen step would make its own bits infinite."""
    states = [chain.initial_state, *(state for state in chain.states if state is not chain.initial_state)]
    number = {id(state): i for i, state in enumerate(states)}
    moves = [{to.output: (p, number[id(to)]) for to, p in state.transitions if to.output != "$"} for state in states]
    events = Strings.of(strings).with_ends()
    return EdgeCounts.traced(Pdfa.of(moves), events).smoothed(events.alphabet, frequencies(events))


def bits(model, strings: Strings) -> float:
    return float(np.mean(model.score(strings)["bits"]))


def alergia(states: int, symbols: int, count: int) -> None:
    target = random_pdfa(states, symbols)
    strings, fresh = list(target.sample(count, seed=1)), target.sample(5000, seed=2)
    marked = [["^", *string, "$"] for string in strings]
    theirs, chain = timed(lambda: run_Alergia(marked, "mc"), 2 if count < 100_000 else 1)
    ours, model = timed(lambda: learn(strings, "alergia"), 5)
    excess = [bits(each, fresh) - bits(target, fresh) for each in (model, from_aalpy(chain, strings))]
    report(f"{states} states, {count:,} strings", ours, theirs, "excess {:.3f} against {:.3f}".format(*excess))


def edsm(states: int, count: int, *, peer: bool = True) -> None:
    strings, labels = random_dfa(states, count + 1000)
    ours, model = timed(lambda: learn(Strings.of(strings[:count], labels=labels[:count]), "edsm"), 3 if peer else 1)
    quality = f"accuracy {np.mean(np.equal(model.score(Strings.of(strings[count:]))['accept'], labels[count:])):.3f}"
    if peer:
        data = list(zip(map(tuple, strings[:count]), labels[:count], strict=True))
        theirs, dfa = timed(lambda: run_EDSM(data, "dfa", "sink_state", print_info=False), 1)
        guesses = [dfa.execute_sequence(dfa.initial_state, [*string, "0"])[-2:-1] for string in strings[count:]]
        quality += f" against {np.mean(np.equal([any(guess) for guess in guesses], labels[count:])):.3f}"
    else:
        theirs, quality = None, f"{quality}, peak {resource.getrusage(resource.RUSAGE_SELF).ru_maxrss // 1024} MB"
    report(f"{states} states, {count:,} strings", ours, theirs, quality)


def baum_welch(states: int, events: int, length: int) -> None:
    """Batch iterations of one HMM, from the same dense random start and with the symbols already in arrays."""
    symbols = random_hmm(states, 12).sample(events // 9, seed=1)
    lengths = np.full(len(symbols.symbols) // length, length)
    flat = symbols.symbols[: lengths.sum()]
    strings = Strings(symbols.alphabet, flat, np.arange(len(lengths) + 1) * length, lengths < 0)
    sample = EmSample.of(strings)
    first = ExpectedCounts.random(sample, states, np.random.default_rng(0), hmm=True)
    moves, emits = (table[..., :states].astype(np.float64) for table in first.tables()[:2])

    def ours() -> ExpectedCounts:
        model, prepared = first, EmSample.of(strings)
        for _ in range(ITERATIONS):
            model = iterate(model, prepared, Job())
        return model

    def theirs() -> CategoricalHMM:
        model = CategoricalHMM(states, n_iter=ITERATIONS, tol=-np.inf, init_params="", implementation="scaling")
        model.transmat_ = moves[0] / moves[0].sum(axis=1, keepdims=True)
        model.startprob_, model.emissionprob_ = model.transmat_[0], emits.T / emits.sum(axis=0)[:, None]
        return model.fit(sample.symbols[:, None], lengths)

    (fast, model), (slow, peer) = timed(ours), timed(theirs, 1 if events > 100_000 else 2)
    scores = nats(model, sample, Job()), -peer.score(sample.symbols[:, None], lengths) / len(flat)
    job = f"{states} states, {len(flat):,} events in {length}s"
    report(job, fast / ITERATIONS, slow / ITERATIONS, "nats an event {:.4f} against {:.4f}".format(*scores))


def peers(*, quick: bool) -> None:
    print(f"{'EDSM':44}{'offbeat':>11} {'AALpy':>11}")
    edsm(16, 500)
    if not quick:
        edsm(64, 4456)
        edsm(256, 44_560, peer=False)
        edsm(512, 115_000, peer=False)
    print(f"{'ALERGIA':44}{'offbeat':>11} {'AALpy':>11}")
    for count in (2000, 20_000, 200_000)[: 3 - quick]:
        for states, symbols in [(12, 6), (60, 9)]:
            alergia(states, symbols, count)
    print(f"{'An iteration of Baum-Welch':44}{'offbeat':>11} {'hmmlearn':>11}")
    for events, length in [(10_000, 10), (100_000, 10), (100_000, 250), (1_000_000, 250)][: 4 - quick]:
        for states in (10, 60):
            baum_welch(states, events, length)


def table(files: list[Path]) -> None:
    """In Markdown. A cell is the excess, or for a file the bits a held-out string; the states; and the seconds."""
    targets = {"PDFA": random_pdfa(30, 12), "NPFA": random_npfa(30, 12), "HMM": random_hmm(30, 12)}
    problems = {}
    for name, target in targets.items():
        fresh = target.sample(5000, seed=2)
        problems[name] = list(target.sample(20_000, seed=1)), fresh, bits(target, fresh)
    for file in files:
        with (gzip.open if file.suffix == ".gz" else open)(file, "rt") as lines:
            strings = [line.split()[1:] for line in lines][1:]
        random.Random(0).shuffle(strings)
        problems[file.name] = strings[len(strings) // 10 :], Strings.of(strings[: len(strings) // 10]), 0.0
    print("| Learner |", " | ".join(problems), "|\n" + "|---" * (len(problems) + 1) + "|")
    for name in (name for name, learner in LEARNERS.items() if learner[1:3] == ("strings", "bits")):
        learn(problems["PDFA"][0][:100], name, should_stop=lambda: True)  # Loads its kernels.
        cells = []
        for strings, fresh, floor in problems.values():
            seconds, model = timed(lambda name=name, strings=strings: learn(strings, name), 1)
            gap = bits(model, fresh) - floor
            cells.append(f"{gap:.{3 if gap < 0.1 else 2 if gap < 10 else 1}f}, {model.states}, {seconds:.2g}")
        print(f"| `{name}` |", " | ".join(cells), "|", flush=True)


def compaction() -> None:
    for symbols, events in [(30, 100_000), (30, 1_000_000), (5000, 100_000)]:
        strings = random_pdfa(60, symbols).sample(events // 9)
        seconds, model = timed(lambda strings=strings: compact(strings), 2)
        print(f"  {events:9,} events, {symbols:5,} symbols{seconds:8.3f} s {len(outline(model).states):6} states")


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawTextHelpFormatter)
    parser.add_argument("--quick", action="store_true")
    parser.add_argument("--table", nargs="*", type=Path, metavar="FILE")
    parser.add_argument("--compaction", action="store_true")
    arguments = parser.parse_args()
    if arguments.table is not None:
        table(arguments.table)
    elif arguments.compaction:
        compaction()
    else:
        peers(quick=arguments.quick)


if __name__ == "__main__":
    main()
