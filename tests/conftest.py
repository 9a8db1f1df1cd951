import os
from pathlib import Path

import pytest
from hypothesis import settings

# google-auth reads these when imported. They keep every test, and every child process, on loopback.
os.environ.update(NO_GCE_CHECK="true", CLOUDSDK_CONFIG=str(Path(__file__).with_name("no-such-folder")))
for name in list(os.environ):
    if name.startswith(("GOOGLE_", "GATEWAY_", "OTEL_")) or name.upper().endswith("_PROXY"):
        del os.environ[name]

pytest_plugins = ["tests.support.redis", "tests.support.servers"]

settings.register_profile("seeded", derandomize=True, deadline=None, database=None)
settings.load_profile("seeded")


@pytest.hookimpl(wrapper=True)
def pytest_runtest_makereport():
    """CI has everything that a test can need, so a skip there is a failure."""
    report = yield
    if report.skipped and os.environ.get("CI"):
        report.outcome, report.longrepr = "failed", f"Skipped in CI: {report.longrepr}"
    return report
