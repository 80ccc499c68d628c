"""Stack traces. The line that introduces one is the event, and the lines of the trace are part of it.

A reader keeps one `Tracer` for each producer, and gives it that producer's lines without any wrapper's prefix. Each
line for which `starts_event` is false is joined to the producer's last event with a newline, if `takes_more` is true,
and is otherwise dropped. An event for which `takes_more` is true is complete only when the next one starts.
`summary` then reads the joined text, as it reads any text of several lines.
"""

import re
from typing import NamedTuple

is_frame = re.compile(
    r"""\s+(?:at\s\S+(?:\s?\(.*|:\d+.*|\sas\s.*)|\.\.\.\s\d+\s(?:more|common\sframes).*|Suppressed:\s.*
    |File\s".*",\sline\s\d+.*|from\s\S+:\d+:in\s.*|[~^]+\s*|\S+\.go:\d+(?:\s\+0x\w+)?\s*)$
    |\s*Caused\sby:\s""",
    re.VERBOSE,
).match
"""Whether a line can only be part of a trace, even if a shipper has sent it on its own."""

FRAME_STARTS = ("at ", "...", "Caused by", "Suppressed", "File ", "from ", "^", "~")
"""How such a line starts once it is masked."""

OPENERS = (b"Caus", b"Duri", b"Trac", b"The ", b"goro")
"""How those lines of a trace start that are neither indented nor next to an indented one."""

_TRACEBACK = "Traceback (most recent call last):"
_is_opener = re.compile(
    rf"{re.escape(_TRACEBACK)}|goroutine \d+ \[|During handling of the above|The above exception was"
).match
_is_thrown = re.compile(r"(?:[\w$]+\.)*[\w$]*(?:Error|Exception|Throwable)\b(?::|\s*$| \(0x| \[)").match
_THROWN = re.compile(r"\s*(?P<cause>Caused by: |---> )?(?P<type>[A-Za-z_][\w$.]{0,150}+)(?::|\s*$| \(0x| \[)")
_is_trouble = re.compile(
    r"(?i)err|exception|fail|fatal|warn|crit|severe|panic|crash|abort|died|problem|caught|unhandled|unexpected|invalid"
    r"|refused|denied|time(?:d )?out|unable|cannot|can't|could ?n[o']t|^[EFW]\d{4} "
).search
_is_call = re.compile(r"(?!.{500})[\w./*()\[\]-]+\(.*\)\s*$|created by |[\w/-]++\.[\w/.(*)\[\]-]++\s*$").match
_is_dated = re.compile(r"\s*\[?(?:\d{2,4}[-/:.]\d\d|[A-Z][a-z]{2} +\d\d? \d\d:)").match
_is_dotnet_header = re.compile(r"(?:^|\s)(?:trce|dbug|info|warn|fail|crit): \S+\[\d+\]\s*$").search


class Tracer:
    """Follows the lines of one producer, and tells which of them start events."""

    def __init__(self) -> None:
        self._head, self._margin = "", 0
        self._inside = ""

    @property
    def takes_more(self) -> bool:
        """Whether later lines may add to what the last event says."""
        return bool(_is_trouble(self._head) or _is_opener(self._head) or _is_dotnet_header(self._head))

    def starts_event(self, line: str, following: str) -> bool:
        """`following` is the producer's next line, or empty. It matters only where `awaits_next(line)`."""
        if not line.strip("\0").strip():
            return False
        wide = line.expandtabs() if line[0].isspace() else ""
        indent = len(wide) - len(wide.lstrip())
        if is_frame(line) or (self._head and indent >= self._margin + 2 and not _is_dated(line)):
            return False
        if self._continues(line, following):
            return False
        self._head, self._margin = line, indent
        return True

    def _continues(self, line: str, following: str) -> bool:
        """For a line that is not indented. A trace after an untroubled line is an uncaught error, and an event."""
        inside, self._inside = self._inside, ""
        if _is_opener(line):
            self._inside = {"Tr": "python", "go": "go"}.get(line[:2], "chained")
            return "chained" in (inside, self._inside) or bool(_is_trouble(self._head))
        if inside == "python":
            return not _is_dated(line)  # The exception's own line ends it.
        if _is_call(line) and following.startswith("\t") and (inside == "go" or _is_go_frame(following)):
            self._inside = inside
            return True
        # An exception that was never raised has no frames. Two of those in a row are two events.
        return bool(
            _is_thrown(line) and _is_trouble(self._head) and (is_frame(following) or not _is_thrown(self._head))
        )


def awaits_next(line: str) -> bool:
    """Whether it may take the next line to say what this one is."""
    return bool(_is_thrown(line) or _is_call(line))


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
    lines, is_python = [first, *rest], _TRACEBACK in text
    candidates = zip(["", *lines[:-1]], lines, [*rest, ""], strict=True)
    thrown = [found for around in candidates if (found := _thrown(*around, is_python=is_python))]
    if not thrown:
        return Summary(first, any(map(is_frame, rest)), "", "")
    main = thrown[-1 if is_python else 0]
    is_named = main["type"] in first or (main["cause"] and not is_python)
    return Summary(first, True, "" if is_named else main["type"], thrown[-1].string[thrown[-1].start("type") :])


def _thrown(before: str, line: str, after: str, *, is_python: bool) -> re.Match[str] | None:
    """The match, if this line names an exception. Its type may have any name where its place leaves no doubt."""
    if not (found := _THROWN.match(line)) or found["type"] == "Suppressed":
        return None
    if is_python:
        return found if not line[0].isspace() and (before[:1].isspace() or _is_thrown(line)) else None
    has_frames = "." in found["type"] and after.lstrip().startswith("at ")
    return found if found["cause"] or has_frames or _is_thrown(line.lstrip()) else None


def _is_go_frame(line: str) -> bool:
    return ".go:" in line and bool(is_frame(line))
