"""Stack traces. The line that introduces one is the event, and the lines of the trace are part of it."""

import re

is_frame = re.compile(
    r"""(?:\s|\#011)+(?:at\s\S+(?:\s?\(.*|:\d+.*|\sas\s.*)|\.\.\.\s\d+\s(?:more|common\sframes).*|Suppressed:\s.*
    |File\s".*",\sline\s\d+.*|from\s\S+:\d+:in\s.*|[~^]+\s*)$
    |\s*Caused\sby:\s""",
    re.VERBOSE,
).match
"""Whether a line can only be part of a trace, even if a shipper has sent it on its own."""

FRAME_STARTS = ("at ", "...", "Caused by", "Suppressed", "File ", "from ", "^", "~", "<*> ")
"""How such a line starts once it is masked."""

OPENERS = b"CDTg"
"""The first bytes of those lines in a trace that are not indented and can come first."""

_is_opener = re.compile(
    r"Traceback \(most recent call last\):|goroutine \d+ \[|During handling of the above|The above exception was"
).match
_is_thrown = re.compile(r"(?:[\w$]+\.)*[\w$]*(?:Error|Exception|Throwable)\b(?::|\s*$)").match
_is_trouble = re.compile(r"(?i)err|exception|fail|fatal|warn|crit|severe|panic|crash|unable|cannot|could not").search
_is_call = re.compile(r"[\w./*()\[\]-]+\(.*\)\s*$|created by ").match
_is_dated = re.compile(r"\s*\[?(?:\d{2,4}[-/:.]\d\d|[A-Z][a-z]{2} +\d\d? \d\d:)").match


def continuations(lines: list[str]) -> list[int]:
    """Which of one message's or file's lines belong to the event before them. Blank lines are not listed."""
    found, head, margin, inside = [], "", 0, ""
    for number, line in enumerate(lines):
        if not line.strip():
            continue
        indent = len(line.expandtabs()) - len(line.expandtabs().lstrip()) if line[0].isspace() else 0
        following = lines[number + 1] if number + 1 < len(lines) else ""
        if is_frame(line) or (head and indent >= margin + 2 and not _is_dated(line)):
            belongs = True
        elif _is_opener(line):
            # A trace that follows an ordinary line is an uncaught error, and an event of its own.
            belongs = line[0] not in "Tg" or bool(_is_trouble(head)) or inside == "chained"
            inside = {"T": "python", "g": "go"}.get(line[0], "chained")
        elif inside == "python":
            belongs, inside = not _is_dated(line), ""  # The exception's own line ends it.
        elif inside == "go" and _is_call(line):
            belongs = True
        else:
            belongs, inside = bool(_is_thrown(line) and is_frame(following) and _is_trouble(head)), ""
        if belongs:
            found.append(number)
        else:
            head, margin = line, indent
    return found
