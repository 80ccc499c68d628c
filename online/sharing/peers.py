"""What one worker's model holds of the others.

Its window holds its own keys' events. Its tree also counts each peer's latest *share*: all that the peer's own window
holds, under a version. A newer share takes the place of the one before, and any other is ignored. So a repeat cannot
count twice, a lost share is made good by the next, and what a peer forgets or withdraws goes here too.
"""

from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager
from typing import NamedTuple

import numpy as np

from offbeat.online.detect.detector import Detector
from offbeat.online.detect.judge import WARM_STRETCHES, derive_bits
from offbeat.online.errors import InputError
from offbeat.online.jit import Array
from offbeat.online.sharing import loans
from offbeat.online.sharing.grams import Graft, Grams, graft, grams_of, retract
from offbeat.online.sharing.loans import Loan
from offbeat.online.sharing.partitions import Place
from offbeat.online.sharing.repartition import WindowSlice, grams_for
from offbeat.online.state import State

_USUAL = ("length", "stretches", "lanes", "longest", "surprise")
"""The totals that a worker takes from a peer that has seen more, while it is warming up."""


class Peer(NamedTuple):
    """Another worker's latest share, as this one has taken it in."""

    version: int
    judged: int
    graft: Graft
    loan: Loan


class Peers:
    """Makes a worker's shares, and takes in those of the others."""

    def __init__(self, detector: Detector, present: Callable[[Array], Array]) -> None:
        """`present` says what symbols from before a fold have become."""
        self._detector, self._present = detector, present
        self.known: dict[int, Peer] = {}

    def is_news(self, worker: int, version: int) -> bool:
        return worker not in self.known or version > self.known[worker].version

    def share(self) -> State:
        detector, totals, nodes = self._detector, self._detector.totals, self._detector.counts.used()
        calibration = loans.own_part(detector.scores, (peer.loan for peer in self.known.values()))
        return {
            "depth": detector.counts.depth,
            "grams": grams_of(nodes, nodes["count"] - self.borrowed())[0]._asdict(),
            "calibration": loans.by_name(calibration, detector.score_names),
            "signals": {signal.name: signal.share(totals) for signal in detector.signals},
            "provisional": list(filter(detector.is_provisional, detector.provisional)),
            "usual": {name: totals[name].item() for name in _USUAL},
            "resolution": detector.table.arrays.pauses["resolution"].item(),
        }

    def merge(self, share: State, alphabet: int, *, same_symbols: bool) -> None:
        """Raises InputError, and then changes nothing. The signals' tables are of use only with the `same_symbols`."""
        detector, worker = self._detector, share["worker"]
        if share["depth"] != detector.counts.depth:
            raise InputError(f"worker {worker} has another --depth")
        (grams := Grams(**share["grams"])).check(alphabet)
        before, grafted = self.known.get(worker), self._graft(grams)
        if before:
            retract(detector.counts, before.graft)
        lent = loans.by_row(share["calibration"], detector.score_names)
        loan = loans.borrow(detector.scores, before.loan if before else None, **lent)
        self.known[worker] = Peer(share["version"], share["judged"], grafted, loan)
        pauses = detector.table.arrays.pauses
        pauses["resolution"] = np.minimum(pauses["resolution"], share["resolution"])
        detector.totals["symbols"] = max(detector.totals["symbols"], grams.symbols.max() + 1)
        if same_symbols:
            for symbol in set(share["provisional"]) - detector.provisional.keys():
                detector.make_provisional(symbol)
            for signal in detector.signals:
                if theirs := share["signals"].get(signal.name):
                    signal.merge(theirs, detector.totals, float(detector.table.clock["now"]))

    def warm_up(self, share: State) -> int:
        """End the warm-up if all workers together have seen enough. Returns how many sessions were added for that."""
        totals = self._detector.totals
        if (missing := WARM_STRETCHES - int(totals["judged"])) <= 0:
            return 0
        if share["judged"] > totals["judged"]:
            for name in _USUAL:
                totals[name] = share["usual"].get(name, 0)
        added = missing * (sum(peer.judged for peer in self.known.values()) >= missing)
        totals["judged"] += added
        derive_bits(self._detector.control, totals)
        return added

    def expect(self, slices: Sequence[WindowSlice], place: Place, becomes: Array) -> None:
        """Count the others' parts of some windows, until each sends a share. The calibration is taken to be even."""
        histograms = self._detector.scores["histogram"]
        loan = Loan(
            histograms["weights"] / place.workers, histograms["seen"] // place.workers, histograms["age"].copy()
        )
        self.known = {}
        for other in (other for other in range(place.workers) if other != place.worker):
            grams = grams_for(slices, other, depth=self._detector.counts.depth)
            self.known[other] = Peer(-1, 0, self._graft(grams._replace(symbols=becomes[grams.symbols])), loan)

    @contextmanager
    def set_aside(self) -> Iterator[None]:
        """Take the peers' counts out of the tree while symbols are folded, and put them back as those have become."""
        counts, nodes = self._detector.counts, self._detector.counts.used()
        lifted = {
            worker: grams_of(nodes, np.bincount(peer.graft.nodes, peer.graft.counts, len(nodes)))[0]
            for worker, peer in self.known.items()
        }
        for peer in self.known.values():
            retract(counts, peer.graft)
        yield
        for worker, grams in lifted.items():
            self.known[worker] = self.known[worker]._replace(graft=self._graft(grams))

    def borrowed(self) -> Array:
        """How much of each node's count is the peers'."""
        counts = np.zeros(len(self._detector.counts.used()), np.int64)
        for peer in self.known.values():
            counts += np.bincount(peer.graft.nodes, peer.graft.counts, len(counts)).astype(np.int64)
        return counts

    def _graft(self, grams: Grams) -> Graft:
        return graft(self._detector.counts, grams._replace(symbols=self._present(grams.symbols)))

    def dump(self) -> list[State]:
        return [
            {"worker": worker, "version": peer.version, "judged": peer.judged, "graft": peer.graft._asdict()}
            | {"loan": loans.by_name(peer.loan._asdict(), self._detector.score_names)}
            for worker, peer in self.known.items()
        ]

    def load(self, peers: list[State]) -> None:
        for peer in peers:
            loan = Loan(**loans.by_row(peer["loan"], self._detector.score_names))
            self.known[peer["worker"]] = Peer(peer["version"], peer["judged"], Graft(**peer["graft"]), loan)
