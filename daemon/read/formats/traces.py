"""Stack traces. The line that introduces one is the event, and the lines of the trace are part of it.

A reader keeps one `Tracer` for each producer, and gives it that producer's lines without any wrapper's prefix. Each
line for which `starts_event` is false is joined to the producer's last event with a newline, if `takes_more` is true,
and is otherwise dropped.
`summary` then reads the joined text, as it reads any text of several lines.
"""

import re
from collections.abc import Sequence
from itertools import takewhile
from typing import NamedTuple

from offbeat.online.templates.levels import written_level

REACH = 4
"""How many lines that are not indented may stand between two parts of a trace, as the rest of an error's message."""

is_frame = re.compile(
    r"""\s+(?:at\s\S+(?:\s?\(.*|:\d+.*|\sas\s.*)|\.\.\.\s\d+\s(?:more|common\sframes).*|Suppressed:\s.*
    |File\s".*",\sline\s\d+.*|from\s\S+:\d+:in\s.*|[~^]+\s*|\S+\.go:\d+(?:\s\+0x\w+)?\s*)$
    |\s*Caused\sby:(?:\s|$)|\s*--->\s[\w.]+Exception\b|\s*---\sEnd\sof\s(?:inner|stack)\s
    |(?:\[[^]]*+\]\s)*+\s*+(?:\S++\s\([\w.]++\)\s)?[^\s:]++:\d++:in\s[`'][^']*+'\s*$
    |\#\d+\s(?:\{main\}|\[internal\sfunction\]:|\S+\.php\(\d+\):)""",
    re.VERBOSE,
).match
"""Whether a line can only be part of a trace, even if a shipper has sent it on its own."""

FRAME_STARTS = ("at ", "...", "Caused by", "Suppressed", "File ", "from ", "^", "~")
"""How the usual ones start once they are masked."""

OPENERS = (b"Caus", b"Duri", b"Trac", b"The ", b"goro", b"thre")
"""How those lines of a trace start that are neither indented nor next to an indented one."""

_TRACEBACK = "Traceback (most recent call last):"
_CHAINS = ("During handling of the above", "The above exception was")
_is_opener = re.compile("|".join([re.escape(_TRACEBACK), r"goroutine \d+ \[", *_CHAINS])).match
_HEADER_SIZE = 100
"""A line's time and level lie within this many characters."""
_starts_with_word = re.compile(r"\w").match
_is_thrown = re.compile(r"(?:[\w$]+\.)*[\w$]*(?:Error|Exception|Throwable)\b(?::|\s*$| \(0x| \[)").match
_THROWN = re.compile(r"\s*(?P<cause>Caused by: |---> )?(?P<type>[A-Za-z_][\w$.]{0,150}+)(?::|\s*$| \(\d| \[)")
_RAILS_ERROR = re.compile(
    r"(?P<cause>)(?:\[[^]]*+\] )*+(?P<type>(?:[A-Z]\w*+::)++[A-Z]\w*+|[A-Z]\w*(?:Error|Exception)) \(.*\):?\s*$"
)
_is_rails_filler = re.compile(r"(?:\[[^]]*+\] *+)*+(?:Causes:|Information for(?: cause)?: .*)?\s*$").match
"""Whether a line has only the tags that Rails puts before each line of a trace, or is one of its headings."""
_is_panic = re.compile(r"thread '.* panicked at \S+:\s*$").match
"""Whether this is the first line of a Rust panic, whose message is on the next."""
_ends_panic = re.compile(r"stack backtrace:|note: .*RUST_BACKTRACE").match
_is_trouble = re.compile(
    r"(?i)err|exception|fail|fatal|warn|crit|severe|panic|crash|abort|died|problem|caught|unhandled|unexpected|invalid"
    r"|refused|denied|time(?:d )?out|unable|cannot|can't|could ?n[o']t|^[EFW]\d{4} "
).search
_is_call = re.compile(r"(?!.{500})[\w./*()\[\]-]+\(.*\)\s*$|created by |[\w/-]++\.[\w/.(*)\[\]-]++\s*$").match
_is_dated = re.compile(r"\s*\[?(?:\d{2,4}[-/:.]\d\d|[A-Z][a-z]{2} +\d\d? \d\d:)").match
_is_title = re.compile(r"(?:[Ss]tack (?:back)?trace:|\[stacktrace\]|\[signal SIG.*)\s*$").match
_is_closing = re.compile(
    r"""[\]}"]+\s*$|\[(?:SQL|parameters): |\(Background on this|(?:DETAIL|HINT|LINE \d+|note): """
).match
"""Whether a line is one that Node, Monolog, Rust or a database's driver writes after a trace."""
_is_qualified = re.compile(r"(?:[a-z][\w$]*+\.)++[A-Z][\w$]*+(?::|\s*$)").match
_has_clock = re.compile(r"\d:\d\d:\d\d").search
_is_dotnet_header = re.compile(r"(?:^|\s)(?:trce|dbug|info|warn|fail|crit): \S+\[\d+\]\s*$").search


class Tracer:
    """Follows the lines of one producer, and tells which of them start events."""

    def __init__(self) -> None:
        self._head, self._margin = "", 0
        self._inside = ""
        """The kind of trace that the last line left open: `python`, `go`, `rust`, `chained`, or none."""
        self._has_trace = False

    @property
    def takes_more(self) -> bool:
        """Whether later lines may add to what the last event says."""
        return bool(_is_trouble(self._head) or _is_opener(self._head) or _is_dotnet_header(self._head))

    def takes_frame(self, line: str) -> bool:
        """Whether the line is a frame, which continues the last event whatever lines follow."""
        found = bool(is_frame(line))
        self._has_trace |= found
        return found

    def starts_event(self, line: str, later: Sequence[str]) -> bool:
        """`later` holds the producer's next lines, up to REACH of them."""
        if not line.strip("\0").strip():
            return False
        if self.takes_frame(line):
            return False
        wide = line.expandtabs() if line[0].isspace() else ""
        indent = len(wide) - len(wide.lstrip())
        if self._head and indent >= self._margin + 2 and not _is_dated(line):
            return False
        if self._continues(line, later):
            self._has_trace = True
            return False
        self._head, self._margin, self._has_trace = line, indent, bool(_is_thrown(line) or _RAILS_ERROR.match(line))
        if _is_panic(line):
            self._inside = "rust"
        return True

    def _continues(self, line: str, later: Sequence[str]) -> bool:
        """For a line that is not indented. A trace after an untroubled line is an uncaught error, and an event."""
        inside, self._inside, following = self._inside, "", later[0] if later else ""
        if _is_opener(line):
            self._inside = {"Tr": "python", "go": "go"}.get(line[:2], "chained")
            return "chained" in (inside, self._inside) or bool(_is_trouble(self._head))
        if inside == "rust" and not _is_panic(line) and not _is_dated(line):
            # The message has one line, or else goes on to where the backtrace or the note about it starts.
            self._inside = inside if any(map(_ends_panic, takewhile(_is_message, later))) else ""
            return True
        if _RAILS_ERROR.match(line):
            is_raised = any(is_frame(other) or _is_rails_filler(other) for other in later[:1])
            return is_raised and bool(_is_trouble(self._head))
        if inside == "python":
            return not _is_dated(line)  # The exception's own line ends it.
        if _is_call(line) and following.startswith("\t") and (inside == "go" or _is_go_frame(following)):
            self._inside = inside
            return True
        if _is_thrown(line):
            # An exception that was never raised has no frames. Two of those in a row are two events.
            return bool(_is_trouble(self._head) and (_leads_to_trace(later) or not _is_thrown(self._head)))
        if _is_title(line) or (_is_qualified(line) and _leads_to_trace(later)):
            return bool(_is_trouble(self._head))
        return self._has_trace and bool(_is_closing(line) or _is_rails_filler(line) or _leads_to_trace([line, *later]))


def _is_message(line: str) -> bool:
    return not _is_panic(line) and not _has_clock(line[:_HEADER_SIZE])


def _leads_to_trace(lines: Sequence[str]) -> bool:
    """Whether a trace goes on in these lines, before any of them could be an event of its own."""
    for line in lines:
        if is_frame(line) or line.startswith(_CHAINS):
            return True
        if _is_opener(line) or _is_thrown(line) or _is_qualified(line) or _is_call(line) or _is_title(line):
            return False
        start = line[:_HEADER_SIZE]
        if _has_clock(start) or written_level(start) or (_is_trouble(start) and _starts_with_word(start)):
            return False
    return False


class Summary(NamedTuple):
    """What an event of several lines says."""

    message: str
    is_trace: bool
    exception: str
    """The type of the exception, unless the message names it already."""
    last_line: str
    """The trace's last line that names an exception, which is the root cause in Java and the final error in Python."""


def summary(text: str) -> Summary:
    """
    >>> summary("could not save\\njava.io.IOException: closed\\n\\tat a.B.run(B.java:1)")[1:]
    (True, 'java.io.IOException', 'java.io.IOException: closed')
    """
    first, *rest = text.strip().replace("\r", "").split("\n")
    if _is_dotnet_header(first):
        rest = [line for line in rest if not line.lstrip().startswith("=> ")]  # These list the logging scopes.
        first = f"{first.rstrip()} {rest.pop(0).strip()}" if rest else first
    if _is_panic(first) and rest:
        return Summary(first, True, "", rest[0])
    lines, is_python = [first, *rest], _TRACEBACK in text
    candidates = ((lines[at - 1] if at else "", line, rest[at : at + REACH]) for at, line in enumerate(lines))
    thrown = [found for around in candidates if (found := _thrown(*around, is_python=is_python))]
    if not thrown:
        return Summary(first, any(map(is_frame, rest)), "", "")
    main = thrown[-1 if is_python else 0]
    is_named = main["type"] in first or (main["cause"] and not is_python)
    return Summary(first, True, "" if is_named else main["type"], thrown[-1].string[thrown[-1].start("type") :])


def _thrown(before: str, line: str, later: list[str], *, is_python: bool) -> re.Match[str] | None:
    """The match, if this line names an exception. Its type may have any name where its place leaves no doubt."""
    if rails := _RAILS_ERROR.match(line):
        return rails
    if not (found := _THROWN.match(line)) or found["type"] == "Suppressed":
        return None
    if is_python:
        return found if not line[0].isspace() and (before[:1].isspace() or _is_thrown(line)) else None
    has_frames = "." in found["type"] and (
        (before and _is_qualified(line) and _leads_to_trace(later)) or (later and later[0].lstrip().startswith("at "))
    )
    return found if found["cause"] or has_frames or _is_thrown(line.lstrip()) else None


def _is_go_frame(line: str) -> bool:
    return ".go:" in line and bool(is_frame(line))
