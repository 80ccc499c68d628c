"""Stack traces. The line that introduces one is the event, and the lines of the trace are part of it."""

import re

is_frame = re.compile(
    r"""\s+(?:at\s\S+(?:\s?\(.*|:\d+.*|\sas\s.*)|\.\.\.\s\d+\s(?:more|common\sframes).*|Suppressed:\s.*
    |File\s".*",\sline\s\d+.*|from\s\S+:\d+:in\s.*|[~^]+\s*)$
    |\s*Caused\sby:\s""",
    re.VERBOSE,
).match
"""Whether a line can only be part of a trace, even if a shipper has sent it on its own."""

FRAME_STARTS = ("at ", "...", "Caused by", "Suppressed", "File ", "from ", "^", "~")
"""How such a line starts once it is masked."""

OPENERS = (b"Caus", b"Duri", b"Trac", b"The ", b"goro")
"""How those lines of a trace start that are neither indented nor next to an indented one."""

_is_opener = re.compile(
    r"Traceback \(most recent call last\):|goroutine \d+ \[|During handling of the above|The above exception was"
).match
_is_thrown = re.compile(r"(?:[\w$]+\.)*[\w$]*(?:Error|Exception|Throwable)\b(?::|\s*$)").match
_is_trouble = re.compile(
    r"(?i)err|exception|fail|fatal|warn|crit|severe|panic|crash|abort|died|problem|caught|unhandled|unexpected|invalid"
    r"|refused|denied|time(?:d )?out|unable|cannot|can't|could ?n[o']t"
).search
_is_call = re.compile(r"[\w./*()\[\]-]+\(.*\)\s*$|created by ").match
_is_dated = re.compile(r"\s*\[?(?:\d{2,4}[-/:.]\d\d|[A-Z][a-z]{2} +\d\d? \d\d:)").match


class Tracer:
    """Follows the lines of one file or message."""

    def __init__(self) -> None:
        self._head, self._margin = "", 0
        self._inside = ""

    def starts_event(self, line: str, following: str) -> bool:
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
        if inside == "go" and _is_call(line) and following.startswith("\t"):
            self._inside = inside
            return True
        return bool(_is_thrown(line) and is_frame(following) and _is_trouble(self._head))


def awaits_next(line: str) -> bool:
    """Whether it may take the next line to say what this one is."""
    return bool(_is_thrown(line) or _is_call(line))
