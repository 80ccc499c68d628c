"""A tally says how often each symbol has come in a lane. Known tallies are kept in the same form."""

from offbeat.online.jit import Array, Record, hot, lean

KINDS = 32
"""A tally counts the first so many distinct symbols."""
RECENT = 16
"""How many of its last events a lane remembers. It is also the greatest --depth."""

TALLY = [
    ("events", "i8"),
    ("kinds", "u2"),
    ("symbols", "u2", KINDS),
    ("counts", "u2", KINDS),
    ("recent", "u2", RECENT),  # a ring of symbols, by the count of events
]


@hot
def count_of(tally: Record, symbol: int) -> tuple[int, int]:
    """A symbol's place in a tally, or the first free one, and its count."""
    for place in range(tally.kinds):
        if tally.symbols[place] == symbol:
            return place, tally.counts[place]
    return tally.kinds, 0


@hot
def add_to(tally: Record, symbol: int, amount: int) -> None:
    place, count = count_of(tally, symbol)
    if place < KINDS:
        tally.symbols[place], tally.counts[place] = symbol, min(count + amount, 0xFFFF)
        tally.kinds = max(tally.kinds, place + 1)


@hot
def last_symbol(tally: Record) -> int:
    return int(tally.recent[(tally.events - 1) % RECENT])


@lean
def fold_tallies(tallies: Array, becomes: Array) -> None:
    """Replace each symbol by what it has become, and add up the counts of those that are now one."""
    for tally in tallies:
        kinds, tally.kinds = tally.kinds, 0
        for place in range(kinds):
            add_to(tally, becomes[tally.symbols[place]], tally.counts[place])
        for place in range(min(tally.events, RECENT)):
            tally.recent[place] = becomes[tally.recent[place]]


def counts_in(tally: Record) -> dict[int, int]:
    """Each symbol's count."""
    kinds = tally["kinds"]
    return dict(zip(tally["symbols"][:kinds].tolist(), tally["counts"][:kinds].tolist(), strict=True))


def unrolled(tally: Record, field: str) -> list:  # type: ignore[type-arg]
    """One of a lane's rings, oldest first."""
    ring, events = list(tally[field].tolist()), int(tally["events"])
    return ring[:events] if events <= RECENT else ring[events % RECENT :] + ring[: events % RECENT]
