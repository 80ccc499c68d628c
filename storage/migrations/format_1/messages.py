"""Converts what workers wrote into their logs and journals, and into the stream of notes."""

from collections.abc import Iterator
from typing import Any

from offbeat.online.state import State

_NUMBERS = 1 << 12
"""A note held many pieces of news, and now holds one. So each old number stands for this many new ones."""
_EVIDENCE = ("context", "symbol", "expected", "seen", "usual", "recent", "culprit", "normal", "where")
_ADOPTED = "and this is now normal: "


def converted(old: Any) -> Any:
    """Convert a journal's entry, one of a log, or a list of notes. Anything else is as it was."""
    if isinstance(old, list):
        return notes(old)
    if "step" in old:
        return old | {"step": converted(old["step"])}
    if old["type"] == "notes":
        return old | {"notes": notes(old["notes"])}
    if old["type"] == "lessons":
        return {"type": "vocabulary", "updates": [[revision, values, 1] for revision, values in old["lessons"]]}
    return old


def last_number(number: int) -> int:
    """Return the highest number that can have been made of an old note's."""
    return (number + 1) * _NUMBERS - 1


def notes(olds: list[State]) -> list[State]:
    return [note for old in olds for note in _notes(old)]


def _notes(old: State) -> Iterator[State]:
    """The first says how far its sender has come, and whether its keys have all fallen silent."""
    first, same = old["number"] * _NUMBERS, {"sender": old["sender"], "time": old["time"]}
    progress = {name: old[name] for name in ("seconds", "begun", "position")}
    yield same | progress | {"number": first, "notice": {"type": "lull", "seconds": old["quiet"]}}
    for number, notice in enumerate(_notices(old), first + 1):
        yield same | dict.fromkeys(progress, 0) | {"number": number, "notice": notice}


def _notices(old: State) -> Iterator[State]:
    for key in old.get("woken", []):
        yield {"type": "silence-over", "key": key}
    if sighting := old.get("sighting"):
        alert, key, cause = sighting["alert"], sighting["key"], sighting["cause"]
        words = alert["summary"] if alert else "many sessions have changed at once"
        finding = _finding(cause, words, (alert or old)["time"]) | {"key": key, "born": sighting["born"]}
        if alert and sighting["alone"]:
            finding |= {"p": alert["p"], "evidence": {name: alert[name] for name in _EVIDENCE}}
        yield {"type": "found", "finding": finding}
        if finding["kind"] == "silence" and not sighting["watched"]:  # Its sender will never say that it is over.
            yield {"type": "silence-over", "key": key}
    if drift := old.get("drift"):
        finding = _finding("", drift["summary"].partition(_ADOPTED)[2], drift["time"])
        yield {"type": "adopted", "finding": finding, "share": drift["share"]}
    for cause in old.get("resolved", []):
        yield {"type": "accepted", "cause": cause}


def _finding(cause: str, words: str, time: float | None) -> State:
    sentence = {"what": "{words}", "usually": "", "values": {"words": words}}
    return {"kind": cause.partition("-")[0], "cause": cause, "severity": "extra", "sentence": sentence, "time": time}
