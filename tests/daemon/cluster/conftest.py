import pytest

from tests import nats_rig


@pytest.fixture
def start_server(stack, tmp_path):
    """Starts a NATS server, with any extra lines of configuration."""
    if nats_rig.NATS_SERVER is None:
        pytest.skip("nats-server is not installed")
    return lambda *settings: stack.enter_context(nats_rig.Server(tmp_path, *settings))


@pytest.fixture
def server(start_server):
    return start_server()


@pytest.fixture
def client(stack, server):
    return stack.enter_context(nats_rig.Client(server.url))


@pytest.fixture
def start_team(stack, tmp_path):
    """Starts some workers on a server, and waits until they are ready."""
    return lambda server, *how, **more: stack.enter_context(nats_rig.Team(tmp_path, server.url, *how, **more))
