"""Runs a test where there is no network but loopback, for third-party programs that might call home."""

import functools
import inspect
import os
import subprocess
import sys
from pathlib import Path

import pytest

ROOT = Path(__file__).parents[2]
INSIDE = "TESTS_IN_NETWORK_NAMESPACE"
_ENTER = ["unshare", "--map-root-user", "--net", "sh", "-c", 'ip link set lo up && exec "$@"', "sh"]


def loopback_only(test):
    """Runs the test, with its fixtures, in a pytest of its own in a new namespace. Put it above `parametrize`."""
    if os.environ.get(INSIDE):
        assert not Path("/proc/net/route").read_text().splitlines()[1:], "the namespace has a route out"
        return test

    @functools.wraps(test)
    def outside(request, **_):
        if not _can_enter():
            pytest.skip("`unshare --net` is not available")
        command = [*_ENTER, sys.executable, "-m", "pytest", "-q", "-p", "no:cacheprovider", request.node.nodeid]
        inner = subprocess.run(command, cwd=ROOT, env=os.environ | {INSIDE: "1"}, capture_output=True, text=True)
        assert inner.returncode == 0, inner.stdout + inner.stderr
        assert "1 passed" in inner.stdout, inner.stdout

    # Only the parameters are asked for out here: fixtures would start their servers on the wrong side.
    marks = [mark for mark in getattr(test, "pytestmark", ()) if mark.name == "parametrize"]
    names = ["request", *(name.strip() for mark in marks for name in _names(mark.args[0]))]
    outside.__signature__ = inspect.Signature([inspect.Parameter(n, inspect.Parameter.KEYWORD_ONLY) for n in names])
    return outside


def _names(given):
    return given.split(",") if isinstance(given, str) else given


@functools.cache
def _can_enter():
    try:
        return subprocess.run([*_ENTER, "true"], capture_output=True).returncode == 0
    except FileNotFoundError:
        return False
