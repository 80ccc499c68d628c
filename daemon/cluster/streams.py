"""The JetStream streams behind one offbeat stream. One that exists is left as its operator has set it."""

import logging
from collections.abc import Sequence
from contextlib import suppress
from typing import Any

from offbeat.daemon.bus.jetstream import NO_STREAM, JetStream, JetStreamError
from offbeat.daemon.bus.subjects import WORK, covers, overlap, subject_of
from offbeat.daemon.options import DaemonOptions
from offbeat.online.errors import SettingError

log = logging.getLogger(__name__)

_INPUT, _INPUT_STREAM = "offbeat.in.>", "offbeat-in"
_WEEK = 7 * 86400 * 10**9
_LEAST = 1 << 20
_NO_ROOM, _NO_PEERS, _IN_USE, _OVERLAP, _NOT_CLUSTERED = 10047, 10005, 10058, 10065, 10074
_NEVER = (10002, 10027, 10039, 10052, 10076, 10113)
"""These errors come from the account's limits, or from a server without JetStream."""


class ClusterStreams:
    """Names the JetStream streams and subjects of one offbeat stream, and creates those that are missing."""

    def __init__(self, js: JetStream, name: str, topics: Sequence[str], options: DaemonOptions) -> None:
        self.js, self.name, self._options = js, name, options
        self.filters = [subject_of(topic, "--topic", wild=True) for topic in topics]
        self.out, self.work = f"{subject_of(options.out, '--out')}.{name}", f"{WORK}.{name}"
        parts = ("log", "notes", "keys", "history")
        self.log, self.notes, self.keys, self.history = (f"offbeat-{name}-{part}" for part in parts)
        self.input = ""
        if clash := [each for each in self.filters if overlap(each, f"{self.out.removesuffix(name)}>")]:
            raise SettingError(f"--topic: {clash[0]} would include offbeat's own output, which JetStream keeps apart")

    async def create(self) -> None:
        room, work, out = int(self._options.retain * 1e9), self.work, self.out
        await self._create_input(room)
        await self._create(self.log, [f"{work}.log.>"], max_age=_WEEK, max_bytes=room // 2)
        await self._create(self.notes, [f"{work}.notes.>"], max_age=_WEEK, max_bytes=room // 10)
        await self._create(self.keys, [f"{work}.key.>", f"{work}.blob.>"], max_msgs_per_subject=1)
        await self._create(self.history, [f"{work}.history.>"])
        outputs: dict[str, tuple[list[str], dict[str, int]]] = {
            "scores": (["scores"], {"max_age": _WEEK, "max_bytes": room // 10}),
            "alerts": (["alerts", "incidents"], {"max_age": _WEEK, "max_bytes": room // 10}),
            "latest": (["status", "status.>", "model", "model.>"], {"max_msgs_per_subject": 1}),
        }
        for part, (channels, limits) in outputs.items():
            subjects = [f"{out}.{channel}" for channel in channels]
            if free := [subject for subject in subjects if not await self.capturing(subject)]:
                await self._create(f"offbeat-{self.name}-{part}", free, (), **limits)

    async def bounds(self, stream: str) -> tuple[int, int]:
        """Return the sequence number before the stream's first message, and that of its last."""
        state = (await self.js.api(f"STREAM.INFO.{stream}"))["state"]
        return max(state["first_seq"] - 1, 0), state["last_seq"]

    async def _create_input(self, room: int) -> None:
        """One stream's sequence numbers are what puts events back in order, so all topics must be in one."""
        usual = [each for each in self.filters if covers(_INPUT, each)]
        wanted = [_INPUT] * bool(usual) + [each for each in self.filters if each not in usual]
        found = {name for each in self.filters for name in await self.capturing(each)}
        if len(found) > 1:
            raise SettingError(f"the topics of {self.name} must be in one JetStream stream, not {sorted(found)}")
        self.input = found.pop() if found else _INPUT_STREAM if usual else f"offbeat-{self.name}-in"
        config = await self._create(self.input, wanted, covering=self.filters, max_age=_WEEK, max_bytes=room)
        if config["retention"] != "limits":
            raise SettingError(f"the stream {self.input} must have the retention `limits`, so that it can be replayed")

    async def capturing(self, subject: str) -> list[str]:
        """Return the names of the streams that store a subject."""
        try:
            return list((await self.js.api("STREAM.NAMES", _NEVER, subject=subject))["streams"] or [])
        except JetStreamError as refusal:
            raise SettingError(f"{self.js.address}: {refusal}") from None

    async def _create(self, name: str, subjects: list[str], covering: Sequence[str] = (), **limits: int) -> Any:
        config: dict[str, Any] = {"name": name, "subjects": subjects, "num_replicas": self._options.replicas or 3}
        config |= limits
        while not (found := await self._find(name)):
            try:
                final = (*_NEVER, _NO_ROOM, _IN_USE, _OVERLAP, _NOT_CLUSTERED, _NO_PEERS)
                await self.js.api(f"STREAM.CREATE.{name}", final, **config)
            except JetStreamError as refusal:
                await self._adapt(config, refusal)
        if lacking := [each for each in covering or subjects if not any(covers(s, each) for s in found["subjects"])]:
            raise SettingError(f"the JetStream stream {name} does not capture {lacking[0]}: add it to its subjects")
        if found["max_bytes"] == config.get("max_bytes") != limits.get("max_bytes"):
            log.warning("JetStream has little room, so %s keeps only %.0f MB", name, found["max_bytes"] / 1e6)
        return found

    async def _adapt(self, config: dict[str, Any], refusal: JetStreamError) -> None:
        cramped = refusal.code == _NO_ROOM or "insufficient storage" in str(refusal)
        if refusal.code == _NOT_CLUSTERED and not self._options.replicas:
            config["num_replicas"] = 1
        elif cramped and config.get("max_bytes", 0) >= 4 * _LEAST:
            config["max_bytes"] //= 4
        elif refusal.code == _NO_PEERS:
            await self.js.wait_out(f"{config['name']} needs {config['num_replicas']} servers (--replicas): {refusal}")
        elif refusal.code != _IN_USE and not await self._find(config["name"]):
            raise SettingError(f"cannot create the JetStream stream {config['name']}: {refusal}")

    async def _find(self, name: str) -> Any:
        with suppress(JetStreamError):
            return {"subjects": []} | (await self.js.api(f"STREAM.INFO.{name}", [NO_STREAM]))["config"]
        return None
