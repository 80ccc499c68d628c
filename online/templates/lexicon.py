"""The kinds of bytes and the few English words that masking knows, as tables for its kernels."""

from string import ascii_lowercase, ascii_uppercase, digits

import numpy as np

from offbeat.online.jit import Array, step

MARK = "<*>"
"""What stands for a value in a masked line."""

# Kinds of bytes.
LOWER, UPPER, DIGIT, NOT_HEX, DOT, SLASH, BACKSLASH, AT, JOINER, BLANK, OPENER, CLOSER, QUOTE, GLUE, WIDE = (
    1 << bit for bit in range(15)
)
LETTER = LOWER | UPPER
ATOM = LETTER | DIGIT | DOT | SLASH | BACKSLASH | AT | JOINER
"""A run of these is masked or kept as a whole."""

# Kinds of words.
(
    UNIT,
    MONTH,
    WEEKDAY,
    SUFFIX,
    ROOT,
    ENGLISH,
    IDENTITY,
    SECRET,
    MAYBE_SECRET,
    SPOKEN,
    HEADER,
    LINK,
    PROSE,
    LABEL,
    HOST,
    METHOD,
    ROUTE,
    PATH,
    PAGE,
    SOURCE_FILE,
    RESULT,
    LEVEL,
    STATUS,
    REPLY,
    REASON,
    CODE,
    ERROR_CODE,
    QUALIFIER,
    SIGNAL_VERB,
    PREPOSITION,
    CODE_PREFIX,
) = (1 << bit for bit in range(31))

_WORDS: dict[int, str] = {
    # Part of the value that it follows.
    UNIT: "b kb mb gb tb kib mib gib tib byte bytes ns us µs ms s sec secs second seconds msec millis millisecond "
    "milliseconds minute minutes mins hour hours day days hz khz mhz ghz kbps mbps gbps am pm utc gmt cet cest eet "
    "eest bst est edt cst cdt mst mdt pst pdt ist jst msk aest aedt",
    MONTH: "jan feb mar apr may jun jul aug sep sept oct nov dec january february march april june july august "
    "september october november december",
    WEEKDAY: "mon tue wed thu fri sat sun monday tuesday wednesday thursday friday saturday sunday",
    # The last part of a host's or a file's name.
    SUFFIX: "com net org edu gov mil io dev local localdomain lan internal arpa corp biz txt log csv json xml yaml yml "
    "conf cfg ini html htm php pdf png jpg jpeg gif zip gz tar jar exe dll so tmp dat doc docx xls xlsx py js sh",
    ROOT: "www com org",
    HOST: "localhost",
    # Words that only look like hexadecimal.
    ENGLISH: "aaaa added babe bead beef cafe ceded dead deaf decade deed deface defaced ebadf facade face faced fade "
    "faded feed",
    # Names whose value says who or where, and not what happened.
    IDENTITY: "user username ruser logname uid host hostname rhost email",
    SECRET: "password passwords passwd passphrase passcode secret token credential credentials apikey accesskey "
    "secretkey privatekey sessionid jsessionid jwt",
    # Also everyday words, so they name a secret only before `=`, in quotes, or at the end of a longer name.
    MAYBE_SECRET: "key pass pwd pw auth pin otp psk sig signature",
    # Those of them that name one before a colon too.
    LABEL: "key pwd",
    # A secret may follow these after a mere space.
    SPOKEN: "password passwd passphrase passcode bearer",
    HEADER: "authorization cookie",
    LINK: "is was to",
    # What follows `password` or `token` in a sentence.
    PROSE: "a accepted after an and are as at attempt attempts auth authentication be because but by cannot change "
    "changed check correct could created deleted denied did disabled do does empty enabled entered error expiration "
    "expired expires expiry failed failure field file for found from given granted has hash in incorrect invalid "
    "issued length login may mismatch missing must needed never no not of ok on or policy prompt provided received "
    "recovery refresh refreshed rejected removed request requested required reset revoked rotated saved sent set "
    "should stored successfully supplied that the token too unchanged update updated used valid validation "
    "verification verified weak when will with would wrong",
    METHOD: "get head post put patch delete options",
    # Names of a request's route, and names that may also be a file's.
    ROUTE: "route endpoint",
    PATH: "path uri url",
    # The endings of files that are programs, and so routes. Other files are too many to tell apart.
    PAGE: "php asp aspx jsp cgi do action",
    SOURCE_FILE: "go py java kt scala js mjs ts rb rs c cc cpp cxx h hpp cs php ex exs erl swift lua dart",
    RESULT: "aborted accepted canceled cancelled complete completed crashed created deleted denied done down expired "
    "fail failed failure finished invalid killed lost offline ok online passed refused rejected skipped started "
    "stopped succeeded success timeout unavailable up",
    LEVEL: "trace debug info notice warn warning err error severe crit critical fatal panic",
    STATUS: "status statuscode httpstatus http",
    # These precede a count as often as an HTTP status.
    REPLY: "returned responded replied response answered",
    # How the text that follows an HTTP status starts.
    REASON: "ok created accepted no moved found see not bad unauthorized forbidden conflict unprocessable too internal "
    "service gateway",
    # These name an error code only after a qualifier, as in `exit code` and `by signal`, or if it is short.
    CODE: "code signal error err",
    ERROR_CODE: "errno rc exit exited exitcode errcode errorcode retcode returncode sqlstate",
    # Oracle's codes name themselves. By shape alone, `ORA-00942` could be an order or a ticket.
    CODE_PREFIX: "ora pls tns rman",
    QUALIFIER: "exit error err status return response result reason http grpc with",
    SIGNAL_VERB: "with by received caught got on",
    PREPOSITION: "in for after from to on",
}
_MONTH_NAMES = (
    "jan janv jän ene gen",
    "feb févr fév fev",
    "mar mär mrz märz mars mrt",
    "apr avr avril abr",
    "may mai mag mei maj",
    "jun juni juin giu",
    "jul juli juil lug",
    "aug août aoû ago",
    "sep set",
    "oct okt ott out",
    "nov",
    "dec dez déc dic des",
)
MONTH_NUMBERS = {name: number for number, names in enumerate(_MONTH_NAMES, 1) for name in names.split()}
"""Each month in English, and as the locales of western Europe shorten it."""
_SLOTS = 4096


def words_of(kinds: int) -> frozenset[str]:
    """The words that have any of these kinds, in lower case."""
    return frozenset(word for kind, words in _WORDS.items() if kind & kinds for word in words.split())


def _byte_kinds() -> Array:
    kinds = np.zeros(256, np.int32)
    members = {
        LOWER: ascii_lowercase,
        UPPER: ascii_uppercase,
        DIGIT: digits,
        DOT: ".",
        SLASH: "/",
        BACKSLASH: "\\",
        AT: "@",
        JOINER: "_-+~$%#*&?!^",
        OPENER: "([{",
        CLOSER: ")]}",
        QUOTE: "\"'`",
        GLUE: " ,;:|/-+.#>",  # Values with only these between them are one list.
    }
    for kind, characters in members.items():
        kinds[list(characters.encode())] |= kind
    kinds[[*range(33), 127]] |= BLANK
    # Accented letters belong to their word. Scripts that write no spaces must not be masked along with a number.
    kinds[0x80:0xE2] = LOWER
    kinds[0xE2:0xF8] = WIDE
    kinds[[byte for byte in range(256) if chr(byte) not in "0123456789abcdefABCDEF"]] |= NOT_HEX
    return kinds


def _word_kinds() -> Array:
    """An open hash table whose rows are a word's hash and its kinds."""
    table = np.zeros((_SLOTS, 2), np.int64)
    for kind, words in _WORDS.items():
        for word in words.split():
            spelling = word.encode()
            code = _code.py_func(spelling, 0, len(spelling))  # type: ignore[attr-defined]
            slot = code % _SLOTS
            while table[slot, 0] not in (0, code):
                slot = (slot + 1) % _SLOTS
            table[slot] = code, table[slot, 1] | kind
    return table


@step
def _code(data: Array, start: int, end: int) -> int:
    code = 0
    for at in range(start, end):
        code = (code * 131 + (data[at] | 32)) & 0xFFFFFFFFFFFFF
    return code


KINDS = _byte_kinds()
_TABLE = _word_kinds()


@step
def word_kinds(data: Array, start: int, end: int) -> int:
    """What `data[start:end]` is known as, in any letter case."""
    if end - start > 14:
        return 0
    code = _code(data, start, end)
    slot = code & (_SLOTS - 1)
    while _TABLE[slot, 0] and _TABLE[slot, 0] != code:
        slot = (slot + 1) & (_SLOTS - 1)
    return int(_TABLE[slot, 1])


@step
def run_end(data: Array, at: int, kinds: int) -> int:
    """Where the run of bytes of these kinds ends. No run passes the end of a line."""
    while KINDS[data[at]] & kinds and data[at] != 10:
        at += 1
    return at


@step
def run_start(data: Array, end: int, kinds: int) -> int:
    """Where the run of bytes of these kinds that stops at `end` starts. `data` must end with a newline."""
    while KINDS[data[end - 1]] & kinds and data[end - 1] != 10:
        end -= 1
    return end
