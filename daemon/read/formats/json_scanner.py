"""The kernels that delimit JSON objects and find their fields.

An object that is plain JSON on one line takes a single pass, which checks its syntax and notes its fields. Anything
else is first delimited by its brackets and its layout, so that a broken record costs only itself.
"""

import numpy as np
from numba.cpython.unsafe.numbers import trailing_zeros

from offbeat.daemon.read.limits import MAX_NESTING
from offbeat.online.jit import Array, hot, lean, step

OBJECT, ODD, OTHER, CUT_OFF, TOO_DEEP = range(5)
"""What a piece of the input is. An odd one is delimited like an object, but is not plain JSON."""
_NEWLINE, _SPACE, _QUOTE, _COMMA, _COLON, _BACKSLASH, _OPEN, _CLOSE, _OPEN_LIST, _CLOSE_LIST = b'\n ",:\\{}[]'
_WORDY = np.array([chr(byte).isalnum() for byte in range(256)])
_NUMERIC = np.array([byte in b"0123456789+-.eE" for byte in range(256)])
_TRUE, _NULL, _FALSE = (int.from_bytes(word, "little") for word in (b"true", b"null", b"false"))
_EACH = 0x0101010101010101
_HIGH = 0x8080808080808080 - (1 << 64)
BUCKETS, SPREAD = 1024, 31
"""A name's length and first letter choose its bucket, so that most unwanted names are compared with none."""
# What may come next.
_NAME, _ITS_COLON, _VALUE, _MORE = range(4)


@lean
def join(data: Array, starts: Array, ends: Array, out: Array) -> int:
    """Write the values into `out` as a JSON array, and return its length."""
    out[0], at = _OPEN_LIST, 1
    for row in range(len(starts)):
        size = ends[row] - starts[row]
        for place in range(size):
            out[np.uint64(at + place)] = data[np.uint64(starts[row] + place)]
        for place in range(0 if size else 4):
            out[at + place] = _NULL >> 8 * place
        at += (size or 4) + 1
        out[at - 1] = _COMMA
    at = max(at, 2)
    out[at - 1] = _CLOSE_LIST
    return at


@lean
def frame(
    text: tuple[Array, Array], bounds: Array, final: bool, sought: tuple[Array, ...], found: Array, fields: Array
) -> tuple[int, int]:
    """Put each piece's start, end and kind into `found`. Returns their count, and where the unread rest starts."""
    data, count, row = text[0], 0, np.int64(0)  # For a plain constant, Numba would compile `_scan` once more.
    for message in range(len(bounds) - 1):
        at, stop = bounds[message], bounds[message + 1] - 1
        line, listed = at, False
        while at < stop:
            byte = data[at]
            if byte <= _SPACE or byte in (_COMMA, _OPEN_LIST, _CLOSE_LIST):
                at += 1
                if byte == _NEWLINE:
                    line = at
                listed = byte in (_COMMA, _OPEN_LIST) or (listed and byte == _SPACE)
                continue
            if byte != _OPEN:
                end, kind = _other_end(data, at, stop, listed), OTHER
            else:
                end, kind = _scan(text, at, stop, np.bool_(True), sought, fields, row), OBJECT
            if not end:
                end, kind = _object_end(data, at, stop, at - line)
                if kind == OBJECT and not _scan(text, at, end, np.bool_(False), sought, fields, row):
                    kind = ODD
            if end == stop and kind > ODD and not final:
                return count, at
            found[count, 0], found[count, 1], found[count, 2] = at, end, kind
            count, row = count + 1, row + int(kind <= ODD)
            at, listed = end, False
    return count, len(data)


@step
def _scan(
    text: tuple[Array, Array],
    at: int,
    stop: int,
    one_line: np.bool_,
    sought: tuple[Array, ...],
    fields: Array,
    row: np.int64,
) -> int:
    """Where the object ends, or 0 if it is not plain JSON, or not on `one_line` where that is asked."""
    data, words = text
    due, slot, empty = _VALUE, -1, False
    stack = 1  # Under a leading 1, a bit for each open bracket: 1 for an object's.
    while at < stop and stack < 1 << 61:
        byte, start, top = data[np.uint64(at)], at, stack == 3
        at += 1
        if byte <= _SPACE:
            if one_line and byte == _NEWLINE:
                break
            continue
        if top and due == _VALUE and slot >= 0:
            fields[slot, 0, row] = start
        if byte == _QUOTE and due in (_NAME, _VALUE):
            at, escaped = _string_end(data, words, at, stop)
            if at > stop or (escaped and top and due == _NAME):
                break
            if top and due == _NAME:
                slot = _slot(data, start + 1, at - start - 2, sought)
            due += 1
        elif byte == _COLON and due == _ITS_COLON:
            due = _VALUE
        elif byte == _COMMA and due == _MORE:
            due = _NAME if stack & 1 else _VALUE
        elif byte in (_OPEN, _OPEN_LIST) and due == _VALUE:
            stack, due = stack << 1 | (byte == _OPEN), _NAME if byte == _OPEN else _VALUE
        elif byte == (_CLOSE if stack & 1 else _CLOSE_LIST) and (due == _MORE or empty):
            stack, due = stack >> 1, _MORE
            if top:
                return at
        else:
            at = _word_end(data, words, start, stop)
            if due != _VALUE or not at:
                break
            due = _MORE
        empty = byte in (_OPEN, _OPEN_LIST)
        if stack == 3 and due == _MORE and slot >= 0:
            fields[slot, 1, row] = at
    for slot in range(len(fields)):
        fields[slot, 0, row] = fields[slot, 1, row] = 0
    return 0


@hot
def _string_end(data: Array, words: Array, at: int, stop: int) -> tuple[int, bool]:
    """Past the closing quote, or past `stop` if a control character comes first. Also whether there were escapes."""
    escaped = False
    while at < stop:
        word = words[np.uint64(at)]
        special = _below(word ^ _QUOTE * _EACH, 1) | _below(word ^ _BACKSLASH * _EACH, 1) | _below(word, _SPACE)
        if not special:
            at += 8
            continue
        at += trailing_zeros(special) >> 3
        if at < stop and data[np.uint64(at)] == _QUOTE:
            return at + 1, escaped
        if at + 1 >= stop or data[at] != _BACKSLASH or data[at + 1] < _SPACE:
            break
        at, escaped = at + 2, True
    return stop + 1, escaped


@hot
def _below(word: int, limit: int) -> int:
    """Its lowest set bit is in the first of the eight bytes that is less than `limit`."""
    return (word - limit * _EACH) & ~word & _HIGH


@hot
def _word_end(data: Array, words: Array, start: int, stop: int) -> int:
    """Where true, false, null or something like a number ends, or else 0."""
    word = words[np.uint64(start)]
    if word & 0xFFFFFFFF in (_TRUE, _NULL):
        return start + 4
    if word & 0xFFFFFFFFFF == _FALSE:
        return start + 5
    at = start
    while at < stop and _NUMERIC[data[np.uint64(at)]]:
        at += 1
    return at if at > start else 0


@hot
def _slot(data: Array, start: int, size: int, sought: tuple[Array, ...]) -> int:
    """Which of the wanted names this is, or -1."""
    letters, starts, ends, nexts, firsts, present = sought
    slot = int(firsts[np.uint64(size * SPREAD + data[np.uint64(start)]) % np.uint64(BUCKETS)])
    while slot >= 0:
        if ends[slot] - starts[slot] == size:
            same = 0
            while same < size and letters[np.uint64(starts[slot] + same)] == data[np.uint64(start + same)]:
                same += 1
            if same == size:
                present[slot] = True
                return slot
        slot = nexts[slot]
    return -1


@hot
def _other_end(data: Array, at: int, stop: int, listed: bool) -> int:
    """What is not an object takes the rest of its line, or in an array the rest of its element."""
    while at < stop and data[at] != _NEWLINE and not (listed and data[at] == _COMMA):
        at += 1
    return at


@hot
def _awaits_value(byte: int) -> bool:
    return byte in (_COMMA, _COLON, _OPEN_LIST)


@hot
def _object_end(data: Array, start: int, stop: int, indent: int) -> tuple[int, int]:
    at, depth, deepest, last = start, 0, 0, start
    line = -1
    packed = False
    while at < stop:
        byte = data[np.uint64(at)]
        if byte == _QUOTE:
            at += 1
            while at < stop and data[np.uint64(at)] != _QUOTE:
                if data[np.uint64(at)] == _NEWLINE:
                    return at, CUT_OFF
                at += 2 if data[np.uint64(at)] == _BACKSLASH and at + 1 < stop and data[at + 1] != _NEWLINE else 1
        elif byte in (_OPEN, _OPEN_LIST):
            # A brace that begins a line, no further in than this object's own, starts the next record. Only in
            # an object that is laid out over many lines can it be a value instead.
            if byte == _OPEN and last < line and at - line <= indent and (packed or not _awaits_value(data[last])):
                return line - 1, CUT_OFF
            depth += 1
            deepest = max(deepest, depth)
        elif byte in (_CLOSE, _CLOSE_LIST):
            depth -= 1
            if depth == 0:
                return at + 1, TOO_DEEP if deepest > MAX_NESTING else OBJECT
        elif byte == _NEWLINE:
            if at + 1 < stop and _WORDY[data[at + 1]] and not _awaits_value(data[last]):
                return at, CUT_OFF
            packed = packed or (line < 0 and last > start)
            line = at + 1
        if byte > _SPACE:
            last = at
        at += 1
    return stop, TOO_DEEP if deepest > MAX_NESTING else CUT_OFF
