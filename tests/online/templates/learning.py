"""Feeds lines to a vocabulary of templates, as the engine does."""

from offbeat.online.batch import Column
from offbeat.online.templates.mask import Masker
from offbeat.online.templates.miner import Templates
from offbeat.storage.packing import pack, unpack


def history(templates, lines):
    """Each masked line's id and name when it came, and the folds before it."""
    column, rows = Column.of(lines), []
    while len(rows) < len(lines):
        ids, folds = templates.encode(column[len(rows) :])
        rows += [(symbol, templates.names[symbol], [] if row else folds) for row, symbol in enumerate(ids.tolist())]
    return rows


def masked(lines):
    return list(map(Masker()(lines).text, range(len(lines))))


def ids_of(templates, lines):
    return [symbol for symbol, _, _ in history(templates, masked(lines))]


def names_of(lines, **options):
    """The templates of raw lines, once all have been seen."""
    templates = Templates(**options)
    ids_of(templates, lines)
    return [templates.names[symbol] for symbol in ids_of(templates, lines)]


def restarted(templates):
    fresh = Templates()
    fresh.restore(unpack(pack(templates.state())))
    return fresh
