import random

import msgspec
import pytest

from offbeat.daemon.snapshots import Assembler
from offbeat.daemon.stream.published import Published
from offbeat.online import Batch, Engine
from offbeat.online.errors import InputError
from offbeat.storage.models import dumps


def model(symbols):
    engine = Engine()
    engine.feed(Batch.of(["key"] * 300, list(symbols) * (300 // len(symbols))), trusted=True)
    engine.finish(complete=True, trusted=True)
    return engine.snapshot()()


def messages(edition):
    packed, manifest = edition.packed["suffix"], msgspec.to_builtins(edition.manifest)
    chunks = [(f"out/model/suffix/{at // 100}", packed[at : at + 100]) for at in range(0, len(packed), 100)]
    manifest["snapshots"]["suffix"]["chunks"] = len(chunks)
    return [("out/model", msgspec.json.encode(manifest)), *chunks]


def test_each_edition_is_assembled_once_from_messages_in_any_order(tmp_path):
    assembler = Assembler()
    for version, symbols in enumerate(["abc", "ab", "abcd"], 1):
        published = Published(tmp_path, "shop")
        for _ in range(2):
            published.update({"suffix": model(symbols)}, 300)
        manifest = published.edition.manifest
        assert (manifest.version, manifest.snapshots["suffix"].change is None) == (version, version == 1)
        arriving = messages(published.edition) * 2
        random.Random(version).shuffle(arriving)
        found = [assembler.add(*message) for message in arriving]
        assert [dumps(each) for each in found if each is not None] == [dumps(model(symbols))]


@pytest.mark.parametrize(
    "manifest", [b"\xff", b"[]", b'{"format": 2, "stream": "s", "version": 1, "time": 0, "snapshots": {}}']
)
def test_a_foreign_manifest_is_refused(manifest):
    with pytest.raises(InputError):
        Assembler().add("out/model", manifest)
