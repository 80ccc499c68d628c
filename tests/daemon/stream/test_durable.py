"""Recovery, in one process. Leaving a Durable without a checkpoint is as good as a crash."""

import json
import random

import numpy as np
import pytest

from offbeat.daemon.pipeline import Pipeline, Recipe
from offbeat.daemon.read.options import InputOptions
from offbeat.daemon.read.reader import Message
from offbeat.daemon.stream.durable import Durable
from offbeat.daemon.stream.entries import Control, Messages, Refused, Rollback, Swap, Tick
from offbeat.online.commands import Accept, Freeze, Mute, Resume
from offbeat.online.settings import Settings
from offbeat.storage.packing import pack
from tests import rig

RECIPE = Recipe(Settings(window=2000), InputOptions())


def opened(folder, recipe=RECIPE):
    return Durable(folder, recipe, lambda rejection: None)


def record(durable, entry):
    durable.commit(entry)
    durable.apply(entry)


def messages(*payloads, time=0.0):
    return Messages([Message(rig.IN, payload, time, False) for payload in payloads])


def history():
    events = rig.orders(300)[0] + rig.fault("odd") + rig.orders(50, prefix="later")[0] + rig.fault("muted")
    for number, payload in enumerate(rig.payloads(events, 60)):
        yield messages(payload, time=float(number))
        yield Tick(1.0, live=number % 7 > 0)
        if command := {30: Freeze(), 33: Resume(), 35: Mute("mut*", 600)}.get(number):
            yield Control(command)


def leaves(value, path=""):
    """A state as a flat dict. Arrays go field by field, because the padding between fields holds anything."""
    if isinstance(value, np.ndarray):
        if not value.dtype.names:
            return {path: (value.shape, value.tobytes())}
        value = {name: value[name] for name in value.dtype.names}
    if isinstance(value, dict | list | tuple):
        items = value.items() if isinstance(value, dict) else enumerate(value)
        return {at: leaf for key, item in items for at, leaf in leaves(item, f"{path}/{key}").items()}
    return {path: value if value == value else "nan"}


def differences(one, other):
    return sorted(dict(leaves(one.pipeline.state()).items() ^ leaves(other.pipeline.state()).items()))


def waiting(durable):
    return {name: queue.peek(1 << 30)[1] for name, queue in durable.outbox.items()}


def live_through(durable, entry, memory):
    record(durable, entry)
    engine = durable.pipeline.engine
    if job := engine.compaction():
        record(durable, Swap(pack(job())))
    if isinstance(entry, Control):
        if entry.command == Resume():
            record(durable, Rollback(memory.pop()))
        memory.append(pack(engine.learned()))


@pytest.mark.parametrize("seed", range(3))
def test_crashes_and_checkpoints_anywhere_change_neither_state_nor_output(tmp_path, seed):
    rng, memory = random.Random(seed), []
    with opened(tmp_path / "calm") as calm:
        for entry in history():
            live_through(calm, entry, memory)
    durable = opened(tmp_path / "rough")
    for entry in history():
        live_through(durable, entry, memory)
        if rng.random() < 0.1:
            durable.checkpoint()()
        if rng.random() < 0.15:
            durable.close()
            durable = opened(tmp_path / "rough")
    with durable:
        assert differences(durable, calm) == []
        assert waiting(durable) == waiting(calm)
        assert "odd" in {json.loads(line)["key"] for line in waiting(calm)["alerts"].splitlines()}


def test_a_damaged_checkpoint_falls_back_and_loses_nothing(tmp_path, caplog):
    with opened(tmp_path) as durable:
        for number, entry in enumerate(history()):
            record(durable, entry)
            if number % 20 == 0:
                durable.checkpoint()()
        assert next(durable.journal.after(0))[0] > 40, "the journal is trimmed"
    max((tmp_path / "checkpoints").iterdir()).write_bytes(b"\0" * 100)
    with opened(tmp_path) as recovered:
        assert differences(recovered, durable) == []
        assert waiting(recovered) == waiting(durable)
    assert "using the checkpoint before it" in caplog.text


def test_the_journal_is_replayed_under_the_options_it_was_written_under(tmp_path):
    with opened(tmp_path) as durable:
        record(durable, messages(rig.lines(rig.fault("a"))))
    other = Recipe(Settings(window=3000, false_alarms=0.01), InputOptions(symbol=("name",)))
    for events in (6, 7):
        with opened(tmp_path, other) as durable:
            assert durable.pipeline.engine.status().events == events
            record(durable, messages(b'{"name": "login"}'))


def test_a_refused_command_does_no_harm_in_the_journal(tmp_path):
    with opened(tmp_path) as durable, pytest.raises(Refused):
        record(durable, Control(Accept("no-such-alert")))
    with opened(tmp_path) as durable:
        assert (durable.position, durable.quarantined) == (1, 0)


def test_only_the_messages_that_make_the_engine_fail_are_skipped(tmp_path, monkeypatch):
    sound = Pipeline.messages

    def fragile(pipeline, messages):
        output = sound(pipeline, messages)
        if any(b"poison" in message.payload for message in messages):
            raise MemoryError
        return output

    monkeypatch.setattr(Pipeline, "messages", fragile)
    with opened(tmp_path) as durable:
        record(durable, messages(*(rig.lines(rig.fault(key)) for key in ["a", "poison", "poison", "b"])))
        record(durable, messages(rig.lines(rig.fault("c"))))
        assert [json.loads(line)["key"] for line in waiting(durable)["scores"].splitlines()] == ["a", "b", "c"]
        assert durable.quarantined == 2
    assert all(b"poison" in path.read_bytes() for path in (tmp_path / "quarantine").iterdir())
    with opened(tmp_path) as durable:
        assert (durable.pipeline.engine.status().events, durable.quarantined) == (18, 0)
