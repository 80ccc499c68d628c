"""State folders written by this release and by each earlier one. A format gets its archive once it is released."""

import json
import tarfile

import pytest

from offbeat.daemon.stream.durable import Durable
from offbeat.daemon.stream.entries import Rollback
from offbeat.daemon.stream.published import Published
from offbeat.online.state import FORMAT
from offbeat.storage.folder import StateFolder
from offbeat.storage.models import loads
from offbeat.storage.packing import pack
from tests import rig
from tests.storage.make_fixture import FIXTURES, RECIPES, messages, record, write


def waiting(durable, name):
    return {each["key"]: each for each in map(json.loads, durable.outbox[name].peek(1 << 30)[1].splitlines())}


@pytest.mark.parametrize("version", [None, *range(1, FORMAT)], ids=lambda version: f"format-{version or 'fresh'}")
def test_a_stored_state_opens_and_goes_on(tmp_path, version):
    if version is None:
        write(tmp_path)
    else:
        with tarfile.open(FIXTURES / f"state-{version}.tar.xz") as archive:
            archive.extractall(tmp_path, filter="data")
    folder = StateFolder(tmp_path)
    for name, recipe in RECIPES.items():
        with folder.locked(), Durable(folder.existing_stream(name), recipe, print) as durable:
            status = durable.pipeline.engine.status()
            assert (status.warm_up, status.open_sessions, list(status.mutes)) == (1, 1, ["muted-*"])
            assert status.events == len(rig.orders(300)[0]) + 9
            assert len(waiting(durable, "scores")) == 301
            assert durable.journal.receipts().total == 1
            assert loads(Published(folder.stream(name), name).edition.packed["suffix"]).states > 5

            record(durable, messages(rig.fault("odd")))
            assert durable.pipeline.repeats.dropped == 6
            record(durable, Rollback(pack(durable.versions.load(1))))
            record(durable, messages(rig.session("open", ["pay", "ship", "logout"]) + rig.fault("new")))
            assert waiting(durable, "scores")["open"]["events"] == 6
            assert {"odd", "new"} <= waiting(durable, "alerts").keys()
            assert durable.quarantined == 0
