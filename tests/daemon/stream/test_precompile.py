"""Once the daemon says that it is ready, no message has to wait for the compiler."""

import gc
import subprocess
import sys

import msgpack
from numba.core.dispatcher import Dispatcher

from offbeat.daemon.pipeline import Pipeline, Recipe
from offbeat.daemon.read.options import InputOptions
from offbeat.daemon.read.reader import Message
from offbeat.daemon.stream.precompile import precompile
from offbeat.online.settings import Settings
from tests import rig


def loaded():
    kernels = [each for each in gc.get_objects() if isinstance(each, Dispatcher)]
    return {f"{each.py_func.__module__}.{each.__name__}{types}" for each in kernels for types in each.signatures}


def traffic():
    events = rig.orders(1000)[0] + rig.fault("odd")
    events = [event | {"id": number, "time": 1.8e9 + number} for number, event in enumerate(events)]
    columns = {name: [event[name] for event in events] for name in events[0]}
    labelled = [{"symbols": ["a"] * length, "label": length % 2 == 0} for length in range(9)]
    text = [f"{event['key']} did {event['symbol']} in {event['id']} ms" for event in events[:-6]]
    text += [f"order1 of {one}{other}son has left" for one in "BKMRT" for other in "aeiouy"]
    yield InputOptions(), [*rig.payloads(events, 1000), rig.lines(events[:1]), rig.lines(labelled)]
    yield InputOptions(id="uid"), [rig.lines(events).replace(b'"id"', b'"uid"')]
    yield InputOptions(format="msgpack"), [msgpack.packb(each) for each in (columns, events, events[0])]
    yield InputOptions(format="strings"), [b"key,a b c\n" * 1000, b"a"]
    yield InputOptions(preset="journald"), [rig.lines({"UNIT": "a", "MESSAGE": line} for line in text)]
    yield InputOptions(format="text", key=(r"re:order\d+",)), ["\n".join(text).encode(), text[0].encode()]


def live_through(recipe, payloads):
    pipeline = Pipeline(recipe, print)
    engine = pipeline.engine
    for payload in payloads:
        pipeline.messages([Message(rig.IN, payload, 1.8e9, False)])
        engine.tick(1.0, live=True)
        if job := engine.compaction():
            engine.swap(job())
    engine.snapshot()()
    engine.roll_back(engine.learned())
    assert engine.status().events > 3000


def test_precompiling_is_silent_and_leaves_no_kernel_for_real_traffic_to_load():
    """In a process of its own, because other tests have loaded kernels into this one."""
    done = subprocess.run([sys.executable, "-m", "tests.daemon.stream.test_precompile"], capture_output=True, text=True)
    assert (done.returncode, done.stdout, done.stderr) == (0, "", "")


if __name__ == "__main__":
    for inputs, payloads in traffic():
        precompile(recipe := Recipe(Settings(), inputs))
        before = loaded()
        live_through(recipe, payloads)
        for late in loaded() - before:
            print(inputs.format, late)
