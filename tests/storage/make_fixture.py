"""Writes the state folder that every later release must open: `python -m tests.storage.make_fixture`.

Run it once for each format, before the release that introduces it. Never rewrite the fixture of a released format.
"""

import tarfile
import tempfile
from pathlib import Path

from offbeat.daemon.pipeline import Recipe
from offbeat.daemon.read.options import InputOptions
from offbeat.daemon.read.reader import Message
from offbeat.daemon.stream.durable import Durable
from offbeat.daemon.stream.entries import Control, Messages, Swap, Tick
from offbeat.daemon.stream.published import Published
from offbeat.online.commands import Mute
from offbeat.online.settings import Settings
from offbeat.online.state import FORMAT
from offbeat.storage.folder import StateFolder
from offbeat.storage.journal import Receipts
from offbeat.storage.packing import pack
from tests import rig

FIXTURES = Path(__file__).with_name("fixtures")
RECIPES = {
    "names": Recipe(Settings(), InputOptions(id="id")),
    "text": Recipe(Settings(), InputOptions(id="id", text="message")),
}


def messages(events):
    records = [
        event | {"id": f"{event['symbol']}{number}", "message": f"{event['symbol']} took {number} ms"}
        for number, event in enumerate(events)
    ]
    return Messages([Message(rig.IN, rig.lines(records), 1.8e9, False)])


def record(durable, entry):
    durable.commit(entry, Receipts(1, b"\0\1abcd"))
    durable.apply(entry)
    if job := durable.pipeline.engine.compaction():
        record(durable, Swap(pack(job())))


def write(path):
    """As after a crash: 300 sessions in the checkpoint, and in the journal a mute and an alert. `open` has 3 events."""
    folder = StateFolder(path)
    with folder.locked():
        for name, recipe in RECIPES.items():
            with Durable(folder.stream(name), recipe, print) as durable:
                record(durable, messages(rig.orders(300)[0] + rig.fault("open")[:3]))
                durable.save_version("warm-up")()
                Published(folder.stream(name), name).update({"suffix": durable.pipeline.engine.snapshot()()}, 0)
                durable.rebase()
                for entry in (Control(Mute("muted-*", 1e7)), Tick(1.0, True), messages(rig.fault("odd"))):
                    record(durable, entry)


def anonymous(member):
    return member.replace(uid=0, gid=0, uname="", gname="", deep=False)


if __name__ == "__main__":
    with tempfile.TemporaryDirectory() as scratch:
        write(Path(scratch))
        FIXTURES.mkdir(exist_ok=True)
        with tarfile.open(target := FIXTURES / f"state-{FORMAT}.tar.xz", "w:xz") as archive:
            archive.add(scratch, ".", filter=anonymous)
    print(f"wrote {target}")
