"""The sliding window: a ring of the leaves that were counted, so that each count can be taken back exactly.

Events are numbered as they arrive. Each points back to the one before it in its session, and a cursor (any record
with `context` and `last`) knows its session's newest. An event that is not `learned` only keeps its place.

Beside the window is a longer, bounded memory. A rare event that slides out moves there and stays counted.
"""

import numpy as np

from offbeat.online.jit import Array, Record, hot, lean, prefetch, step
from offbeat.online.symbols import END
from offbeat.online.tree.trie import (
    NONE,
    ROOT,
    Tree,
    add,
    after,
    child,
    count,
    fetch_bucket,
    has_room,
    is_large,
    node_at,
    release,
    stand,
)

EVENT = np.dtype([("leaf", "i4"), ("back", "i4"), ("time", "f8"), ("learned", "?")], align=True)
CURSOR = [("last", "i8"), ("context", "i4")]

RARE = 8
"""The memory keeps up to this many of a gram that is rare in its context, and four times as many of a rare symbol."""


@hot
def _place(tree: Tree, number: int) -> int:
    return np.uint32(np.uint64(number) % np.uint64(len(tree.window)))  # type: ignore[return-value]


@hot
def _event(tree: Tree, number: int) -> Record:
    return tree.window[_place(tree, number)]


@hot
def advance(tree: Tree, cursor: Record, leaf: int, time: float, learned: bool) -> None:
    """Put an event into the window, and move its session on."""
    head = tree.head[0]
    node_at(tree, leaf).holders += 1
    if head.next - head.oldest == len(tree.window):
        _forget_oldest(tree)
    event = _event(tree, head.next)
    event.leaf, event.time, event.learned = leaf, time, learned
    event.back = head.next - cursor.last if cursor.last >= head.oldest else 0
    cursor.last = head.next
    head.next += 1
    if learned:
        count(tree, leaf, 1)
    stand(tree, cursor, after(tree, leaf))


@hot
def skip(tree: Tree, cursor: Record, leaf: int) -> None:
    """Move a session on, and leave the window as it is."""
    node_at(tree, leaf).holders += 1
    stand(tree, cursor, after(tree, leaf))
    release(tree, leaf)


@hot
def expire(tree: Tree, before: float) -> None:
    head = tree.head[0]
    while head.oldest < head.next and _event(tree, head.oldest).time < before:
        _forget_oldest(tree)


@lean
def trim(tree: Tree, events: int) -> None:
    while tree.head[0].next - tree.head[0].oldest > events:
        _forget_oldest(tree)


@lean
def release_all(tree: Tree, contexts: Array) -> None:
    for context in contexts:
        release(tree, context)


@hot
def _forget_oldest(tree: Tree) -> None:
    head = tree.head[0]
    event = _event(tree, head.oldest)
    if is_large(tree):
        _look_ahead(tree)
    head.oldest += 1
    leaf = event.leaf
    if event.learned:
        if len(tree.memory) and _is_rare(tree, leaf):
            place = head.kept % len(tree.memory)
            head.kept += 1
            leaf, tree.memory[place] = tree.memory[place], leaf
            if leaf == NONE:
                return
        count(tree, leaf, -1)
    release(tree, leaf)


@hot
def _look_ahead(tree: Tree) -> None:
    """Fetch what the next events to go will need: the nearer an event, the further down its links."""
    place = _place(tree, tree.head[0].oldest)
    if place + 16 < len(tree.window):
        prefetch(tree.nodes, tree.window[place + 16].leaf)
        for links in range(3):
            node = node_at(tree, tree.window[place + 12 - 4 * links].leaf)
            for _ in range(links):
                node = node_at(tree, node.link)
            prefetch(tree.nodes, node.link)
            prefetch(tree.nodes, node.parent)
            fetch_bucket(tree, node.parent, node.symbol)


@hot
def _is_rare(tree: Tree, leaf: int) -> bool:
    """Whether the event would come as a shock, were it forgotten."""
    while leaf != ROOT and node_at(tree, leaf).count <= 4 * RARE:
        node = node_at(tree, leaf)
        if node.link == ROOT or (node.count <= RARE and node_at(tree, node.parent).total >= 256 * node.count):
            return True
        leaf = node.link
    return False


@lean
def relearn(tree: Tree, last: int, since: int, learned: bool) -> int:
    """Withdraw a session's events from number `last` back to `since`, or learn them late. Returns how many changed."""
    changed = 0
    while last >= max(since, tree.head[0].oldest):
        event = _event(tree, last)
        if event.learned != learned:
            event.learned = learned
            count(tree, event.leaf, 1 if learned else -1)
            changed += 1
        if event.back == 0:
            break
        last -= event.back
    return changed


@hot
def take_back_end(tree: Tree, number: int, symbol: int) -> int:
    """Unlearn event `number` if it is an end after `symbol`. Returns the context in which it came, or NONE."""
    if not tree.head[0].oldest <= number < tree.head[0].next:
        return NONE
    event = _event(tree, number)
    context: int = node_at(tree, event.leaf).parent
    if node_at(tree, event.leaf).symbol != END or node_at(tree, context).symbol != symbol:
        return NONE
    if event.learned:
        event.learned = False
        count(tree, event.leaf, -1)
    return context


@lean
def fold_nodes(tree: Tree, order: Array, becomes: Array, image: Array) -> bool:
    """Move the counts of the grams whose symbols change to their twins, and note each twin in `image`.

    `order` lists the nodes, shortest first. Each twin gets a holder, for `fold_holders` to drop. False means that
    the tree must grow, after which the same call goes on.
    """
    for at in order:
        node = node_at(tree, at)
        if image[at] == at and (becomes[node.symbol] != node.symbol or image[node.parent] != node.parent):
            if not has_room(tree):
                return False
            twin = child(tree, image[node.parent], becomes[node.symbol])
            node_at(tree, twin).holders += 1
            image[at] = twin
            if node.count:
                add(tree, twin, node.count)
                add(tree, at, -node.count)
    return True


@lean
def fold_holders(tree: Tree, contexts: Array, image: Array) -> None:
    """Move the window, the memory and the sessions to the twins, which frees the old grams."""
    for number in range(tree.head[0].oldest, tree.head[0].next):
        event = _event(tree, number)
        event.leaf = _move(tree, event.leaf, image)
    for i in range(len(tree.memory)):
        tree.memory[i] = _move(tree, tree.memory[i], image)
    for i in range(len(contexts)):
        contexts[i] = _move(tree, contexts[i], image)
    for at in range(len(image)):
        if image[at] != at:
            release(tree, image[at])


@step
def _move(tree: Tree, at: int, image: Array) -> int:
    if at == NONE or image[at] == at:
        return at
    tree.nodes[image[at]].holders += 1
    release(tree, at)
    return int(image[at])
