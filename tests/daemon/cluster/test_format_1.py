"""Two workers go on from the JetStream store that format 1 left, with their folders and without them."""

import shutil
from contextlib import ExitStack
from types import SimpleNamespace

import pytest

from tests import format_1, nats_rig
from tests.rig import until


@pytest.fixture(scope="module", params=["with their folders", "with empty disks"])
def site(request, tmp_path_factory):
    if nats_rig.NATS_SERVER is None:
        pytest.skip("nats-server is not installed")
    expected = format_1.extract("nats", folder := tmp_path_factory.mktemp("format-1"))
    if request.param == "with empty disks":
        for worker in list(folder.glob("worker*")):
            shutil.rmtree(worker)
        del expected["versions"][1:]  # The others were saved after the last checkpoint that went to JetStream.
    with ExitStack() as stack:
        server = stack.enter_context(nats_rig.Server(folder))
        client = stack.enter_context(nats_rig.Client(server.url))
        team = stack.enter_context(nats_rig.Team(folder, server.url, 2, "--config", folder / "offbeat.toml"))
        stream = format_1.Stream(team.workers, "default", client.send, client.records)
        # A worker is ready before it has read all of its log.
        until(lambda: all(stream.status()[name] >= expected["status"][name] for name in ("events", "alerts")))
        traffic = format_1.probes(folder, "default")
        yield SimpleNamespace(expected=expected, stream=stream, traffic=traffic, seen=stream.probe(traffic))


def test_the_counts_are_kept(site):
    format_1.assert_counts_are_kept(site.seen.status, site.expected)


@pytest.mark.parametrize("check", format_1.CHECKS, ids=lambda check: check.__name__)
def test_the_stream_goes_on(site, check):
    check(site.seen, site.expected)


def test_every_version_can_be_rolled_back_to(site):
    assert {each["version"] for each in site.seen.versions} >= {each["version"] for each in site.expected["versions"]}
    format_1.assert_versions_can_be_restored(site.stream, site.traffic, site.expected["versions"])
