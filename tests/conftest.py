import os
from contextlib import ExitStack

import pytest
from hypothesis import settings

from tests import rig

settings.register_profile("offbeat", derandomize=True, deadline=None, database=None)
settings.load_profile("offbeat")


@pytest.hookimpl(wrapper=True)
def pytest_runtest_makereport():
    """Where everything is meant to be installed, a skipped test is a failed one."""
    report = yield
    if report.skipped and os.environ.get("OFFBEAT_NO_SKIPS"):
        report.outcome, report.longrepr = "failed", f"skipped, although OFFBEAT_NO_SKIPS is set: {report.longrepr}"
    return report


@pytest.hookimpl(wrapper=True)
def pytest_make_collect_report():
    return (yield from pytest_runtest_makereport())


@pytest.fixture
def stack():
    with ExitStack() as stack:
        yield stack


@pytest.fixture
def start_broker(stack, tmp_path):
    """Starts a Mosquitto, with any extra lines of configuration."""
    if rig.MOSQUITTO is None:
        pytest.skip("Mosquitto is not installed")
    return lambda *settings: stack.enter_context(rig.Mosquitto(tmp_path, *settings))


@pytest.fixture
def broker(start_broker):
    return start_broker()


@pytest.fixture
def client(stack, broker):
    return stack.enter_context(rig.Client(broker.port))


@pytest.fixture
def start_daemon(stack, tmp_path):
    """Starts `offbeat run` on a broker, with any extra options, and waits until it is ready."""
    return lambda broker, *options, **how: stack.enter_context(rig.Daemon(tmp_path, broker.url, *options, **how))
