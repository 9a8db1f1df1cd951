import pytest

from tests.support.servers import wait_until


@pytest.fixture
def accounted(gateway, monkeypatch):
    """Gives the context behind a response, once it has ended."""
    ended, account = [], gateway.parts.pipeline.account
    monkeypatch.setattr(gateway.parts.pipeline, "account", lambda context: (account(context), ended.append(context)))

    def context_of(response):
        request_id = response.headers["x-request-id"]
        return wait_until(lambda: next((each for each in ended if each.id == request_id), None))

    return context_of
