"""Finds the value that directly follows the name of a credential, a user or a host.

It knows the usual forms. Masking those in the kernel makes such lines alike, so that `credentials` has few to read.
"""

from offbeat.online.jit import Array, step
from offbeat.online.templates.lexicon import (
    ATOM,
    BACKSLASH,
    BLANK,
    CLOSER,
    HEADER,
    IDENTITY,
    JOINER,
    KINDS,
    LABEL,
    LETTER,
    LINK,
    LOWER,
    MAYBE_SECRET,
    OPENER,
    PROSE,
    QUOTE,
    SECRET,
    SPOKEN,
    UPPER,
    run_end,
    word_kinds,
)

_NEWLINE, _SPACE, _EQUALS, _COLON, _GREATER, _DASH, _COMMA, _SEMICOLON, _AMPERSAND, _LESS = b"\n =:>-,;&<"
_LONG = 16
"""After `token` or `key` and a space, a word of this length is no English."""


@step
def named_value(data: Array, start: int, end: int, word: int) -> tuple[int, int]:
    """The stretch to mask because of the name at `start:end`, whose kinds are `word`. (0, 0) if there is none."""
    at = run_end(data, end, QUOTE | BACKSLASH)
    quoted = at > end
    at = run_end(data, at, BLANK)
    sign = data[at]
    if sign == _GREATER and at == end and word & SECRET:
        return at + 1, _quoted_end(data, at + 1, _LESS)
    if sign != _EQUALS and sign != _COLON:
        if at == end or quoted or not (word & (SECRET | MAYBE_SECRET | SPOKEN) or end - start > 5):
            return 0, 0
        return _spoken(data, at, word | _name_kinds(data, start, end, False), data[start] == _DASH)
    sure = sign == _EQUALS or quoted
    name = word | _name_kinds(data, start, end, sure)
    if not name & (SECRET | HEADER | LABEL) and not (sure and name & (IDENTITY | MAYBE_SECRET)):
        return 0, 0
    at += 1 + (data[at + 1] == _GREATER or data[at + 1] == _EQUALS)
    value = run_end(data, at, BLANK)
    if sign == _EQUALS and data[run_end(data, value, ATOM)] == _EQUALS and value > at and data[at - 2] != _SPACE:
        return at, at  # Empty, and the next name follows.
    if not sure and not name & HEADER and word_kinds(data, value, run_end(data, value, ATOM)) & PROSE:
        return 0, 0
    return _value(data, value, name)


@step
def _name_kinds(data: Array, start: int, end: int, sure: bool) -> int:
    """The kinds of a name such as `db_password`, `X-Api-Key` or `PGPASSWORD`, which are those of its last part."""
    kinds, last, part = 0, 0, start
    for at in range(start + 1, end + 1):
        before = KINDS[data[at - 1]]
        if not before & LETTER:
            part = at
        elif at == end or not KINDS[data[at]] & LETTER or (before & LOWER and KINDS[data[at]] & UPPER):
            last = word_kinds(data, part, at)
            if last & MAYBE_SECRET and part > start and KINDS[data[part - 1]] & (JOINER | LETTER):
                last |= SECRET
            kinds |= last & SECRET
            part = at
    for size in range(5, min(9, end - start)):
        last |= word_kinds(data, end - size, end) & SECRET
    return (last | kinds) if sure else last


@step
def _spoken(data: Array, at: int, name: int, is_option: bool) -> tuple[int, int]:
    """`password hunter`, `the password is hunter` and `--token abc`, but not `password expired`."""
    if not name & (SECRET | MAYBE_SECRET | SPOKEN):
        return 0, 0
    end = run_end(data, at, ATOM)
    if word_kinds(data, at, end) & LINK:
        at = run_end(data, end + (data[end] == _COLON), BLANK)
        end = run_end(data, at, ATOM)
    if KINDS[data[at]] & QUOTE or (is_option and data[at] != _DASH):
        return _value(data, at, SECRET)
    if end == at or word_kinds(data, at, run_end(data, at, LETTER)) & PROSE:
        return 0, 0
    if name & SPOKEN or end - at >= _LONG:
        return _value(data, at, SECRET)
    return 0, 0


@step
def _value(data: Array, at: int, name: int) -> tuple[int, int]:
    opening = at + (KINDS[data[at]] & BACKSLASH != 0 or data[at] == ord("b") or data[at] == ord("u"))
    if KINDS[data[opening]] & QUOTE:
        if KINDS[data[at]] & BACKSLASH:
            return opening + 1, _quoted_end(data, opening + 1, data[at])
        return opening + 1, _quoted_end(data, opening + 1, data[opening])
    if not name & (SECRET | MAYBE_SECRET | HEADER):
        end = run_end(data, at, ATOM)
        return (at, end) if end > at or data[at] == _NEWLINE else (0, 0)
    if KINDS[data[at]] & OPENER:
        return at + 1, _quoted_end(data, at + 1, data[at] + 1 + (data[at] != ord("(")))
    end = at
    while data[end] != _NEWLINE and not _ends_secret(data, end, name):
        end += 1
    while end > at and (KINDS[data[end - 1]] & (CLOSER | QUOTE) or data[end - 1] in (_COMMA, _SEMICOLON)):
        end -= 1
    return at, end


@step
def _ends_secret(data: Array, at: int, name: int) -> bool:
    """A password can hold any punctuation, so it runs to a space or the next name. A header runs to a quote."""
    if name & HEADER:
        return bool(KINDS[data[at]] & QUOTE and data[at - 1] != _EQUALS and not KINDS[data[at + 1]] & ATOM)
    if data[at] in (_COMMA, _SEMICOLON, _AMPERSAND):
        return bool(KINDS[data[at + 1]] & QUOTE or data[run_end(data, at + 1, LETTER)] == _EQUALS)
    return bool(KINDS[data[at]] & BLANK)


@step
def _quoted_end(data: Array, at: int, closing: int) -> int:
    while data[at] != closing and data[at] != _NEWLINE:
        at += 2 if KINDS[data[at]] & BACKSLASH and data[at + 1] != _NEWLINE else 1
    return at
