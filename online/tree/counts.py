"""The owner of a tree's arrays: it grows them, folds symbols, and stores and restores them."""

import numpy as np

from offbeat.online.jit import Array
from offbeat.online.state import State
from offbeat.online.symbols import END, UNSEEN
from offbeat.online.tables import columns_of, enlarged, from_columns
from offbeat.online.tree.trie import HEAD, NODE, NONE, ROOT, Tree, chances, empty_nodes, rehash
from offbeat.online.tree.window import EVENT, fold_holders, fold_nodes, trim

_FIRST_CAPACITY = 1024


class Counts:
    """A suffix tree with its sliding window and its memory of rare events."""

    def __init__(self, depth: int, window: int, memory: int = 0) -> None:
        head = np.zeros(1, HEAD)
        head["depth"], head["free"], head["used"], head["live"] = depth, NONE, 2, 2
        self._use(head, empty_nodes(_FIRST_CAPACITY), np.zeros(window, EVENT), np.full(memory, NONE, np.int32))

    def _use(self, head: Array, nodes: Array, window: Array, memory: Array) -> None:
        self.tree = Tree(head, nodes, np.zeros(2 * len(nodes), np.int64), window, memory)
        rehash(self.tree)

    @property
    def nodes(self) -> int:
        return int(self.tree.head["live"][0])

    @property
    def depth(self) -> int:
        return int(self.tree.head["depth"][0])

    def grow(self) -> None:
        head, nodes, _, window, memory = self.tree
        self._use(head, enlarged(nodes, 2 * len(nodes)), window, memory)

    def make_room(self) -> None:
        if len(self.tree.nodes) - self.nodes < 2 * (self.depth + 1):
            self.grow()

    def used(self) -> Array:
        """The nodes that have ever been in use. Free ones have no holders and no count."""
        return self.tree.nodes[: self.tree.head["used"][0]]

    def gram(self, at: int) -> list[int]:
        """A node's symbols, oldest first."""
        symbols = []
        while at != ROOT:
            node = self.tree.nodes[at]
            symbols.append(int(node["symbol"]))
            at = node["parent"]
        return symbols[::-1]

    def predict(self, context: int) -> dict[int, float]:
        """The probability of each known symbol, END and UNSEEN."""
        nodes = self.used()
        known = nodes["symbol"][(nodes["length"] == 1) & (nodes["count"] > 0) & (nodes["symbol"] != END)]
        symbols = np.array([*sorted(known), END, UNSEEN], np.int32)
        out = np.empty(len(symbols))
        self.make_room()
        chances(self.tree, context, symbols, out)
        return dict(zip(symbols.tolist(), out.tolist(), strict=True))

    def events(self, most: int) -> Array:
        """A copy of the window's last events, oldest first."""
        head, window = self.tree.head[0], self.tree.window
        count, stop = min(head["next"] - head["oldest"], most), head["next"] % len(window)
        pieces = window[len(window) - max(count - stop, 0) :], window[max(stop - count, 0) : stop]
        return np.concatenate([piece.view(np.uint8) for piece in pieces]).view(EVENT)

    def fold(self, becomes: Array, contexts: Array) -> Array:
        """Make it as if each symbol had always been `becomes[symbol]`. Returns the sessions' new `contexts`."""
        nodes = self.used()
        live = np.flatnonzero(nodes["holders"])[1:]
        order = live[np.argsort(nodes["length"][live], kind="stable")]
        image = np.arange(len(nodes), dtype=np.int32)
        while not fold_nodes(self.tree, order, becomes, image):
            self.grow()
        moved = np.array(contexts, np.int32)
        fold_holders(self.tree, moved, image)
        return moved

    def resize(self, window: int) -> None:
        """Give the window another size. If it shrinks, the oldest events go."""
        if window != len(self.tree.window):
            trim(self.tree, window)
            self.restore(self.state() | {"window": window})

    def state(self) -> State:
        nodes = self.used().copy()
        nodes["chain"][nodes["holders"] > 0] = NONE
        return {
            "head": columns_of(self.tree.head),
            "nodes": columns_of(nodes),
            "events": columns_of(self.events(len(self.tree.window))),
            "window": len(self.tree.window),
            "memory": self.tree.memory.copy(),
        }

    def restore(self, state: State) -> None:
        head, window = from_columns(state["head"], HEAD), np.zeros(state["window"], EVENT)
        window.put(np.arange(head["oldest"][0], head["next"][0]), from_columns(state["events"], EVENT), mode="wrap")
        nodes = from_columns(state["nodes"], NODE)
        capacity = max(_FIRST_CAPACITY, 1 << len(nodes).bit_length())
        self._use(head, enlarged(nodes, capacity), window, state["memory"].copy())
