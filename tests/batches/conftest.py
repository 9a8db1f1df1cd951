import pytest

from tests.support.batches import client_for
from tests.support.servers import gateway_in_thread, settings_file
from tests.support.tasks import QUICK


@pytest.fixture
def serve(serve):
    """Gateways that poll quickly."""
    return lambda **settings: serve(**{"tasks": QUICK} | settings)


@pytest.fixture(scope="module")
def quick_gateway(emulator_url, tmp_path_factory):
    with gateway_in_thread(settings_file(tmp_path_factory.mktemp("gateway"), emulator_url, {"tasks": QUICK})) as served:
        yield served


@pytest.fixture
def gateway(quick_gateway, vertex):
    return quick_gateway


@pytest.fixture
def client(gateway):
    return client_for(gateway)
