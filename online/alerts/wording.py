"""All sentences are made here, from the fields of findings. Nothing parses them again."""

from string import Formatter
from typing import Any

from offbeat.online.alerts.finding import Finding

_LONGEST_NAME = 100


class _Words(Formatter):
    """Adds the formats `duration`, `percent`, `name`, `names` and `either`."""

    def format_field(self, value: Any, format_spec: str) -> str:
        match format_spec:
            case "duration":
                return duration(value)
            case "percent":
                return _percent(value)
            case "name":
                return _quoted(value)
            case "names":
                return ", ".join(map(_quoted, value))
            case "either":
                *firsts, last = map(_quoted, value)
                return f"{', '.join(firsts)} or {last}" if firsts else last
        return format(value, format_spec)


_format = _Words().vformat


def what_happened(finding: Finding) -> str:
    """The first half of the summary, with no word of what is usual."""
    words = _format(finding.sentence.what, (), finding.sentence.values)
    return f"in {finding.sources[0]}, {words}" if finding.sources and finding.sources[0] != finding.key else words


def summary(finding: Finding) -> str:
    """The sentence of an alert or an incident."""
    usually = _format(finding.sentence.usually, (), finding.sentence.values)
    words = f"{what_happened(finding)}; {usually}" if usually else what_happened(finding)
    return f"{words}. {finding.detail}" if finding.detail else words


def adoption(finding: Finding, share: float) -> str:
    """The sentence of a drift notice."""
    if finding.shift:
        return f"this has lasted, and is now normal: {what_happened(finding)}"
    return f"{_percent(share)} of sessions show this, and it is now normal: {what_happened(finding)}"


def various(example: str) -> str:
    return f"more alerts than chance explains, such as: {example}"


def lull(seconds: float) -> str:
    return f"the whole stream has been silent for {duration(seconds)}"


def duration(seconds: float) -> str:
    for unit, size in (("days", 86400), ("h", 3600), ("min", 60)):
        if seconds >= 2 * size:
            return f"{seconds / size:.3g} {unit}"
    return f"{seconds:.3g} s" if seconds >= 1 else f"{1000 * seconds:.0f} ms"


def _percent(share: float) -> str:
    return "100%" if share > 1 - 1e-9 else f"{min(100 * share, 99.9):.1f}%"


def _quoted(name: str) -> str:
    if name == "<end>":
        return "the end"
    if len(name) > _LONGEST_NAME:
        name = f"{name[: _LONGEST_NAME // 4]}…{name[-3 * _LONGEST_NAME // 4 :]}"
    return name if name[:1].isalpha() and name.isprintable() and " " not in name else repr(name)
