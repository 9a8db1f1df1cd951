"""A program that imports the gateway, or embeds its emulator, finds everything else as it was."""

import json
import subprocess
import sys

import pytest

IMPORT_ALL = """
import importlib, pkgutil, sys
import adapters, gateway
for package in (adapters, gateway):
    for module in pkgutil.walk_packages(package.__path__, f"{package.__name__}."):
        importlib.import_module(module.name)
gateway.emulator.create_app()
gateway.billing.pricing.PriceBook({}).rates("gemini-3.8-flash")
"""
# The libraries are imported first, so that what they do to each other is not laid at the gateway's door.
CHANGES = """
import asyncio, contextlib, gc, importlib, json, logging, mimetypes, os, signal, sys, threading, warnings
import genai_prices.data_snapshot, yaml

for name in json.load(sys.stdin):
    with contextlib.suppress(ImportError):
        importlib.import_module(name)
libraries = {name: module for name, module in sys.modules.items() if module and name != "__main__"}
mimetypes.init()  # Its first use does this, whoever the user is.
prices = genai_prices.data_snapshot.get_snapshot()

def state():
    found = {
        "gc": (gc.isenabled(), gc.get_threshold(), gc.get_freeze_count()),
        "environment": dict(os.environ),
        "warnings": list(warnings.filters),
        "signals": [signal.getsignal(number) for number in signal.valid_signals()],
        "threads": threading.active_count(),
        "interpreter": (sys.getrecursionlimit(), sys.getswitchinterval(), list(sys.path), list(sys.meta_path)),
        "mimetypes": dict(mimetypes.types_map),
        "yaml": repr([yaml.SafeLoader.yaml_implicit_resolvers, yaml.SafeLoader.yaml_constructors]),
        "prices": repr(prices.providers),
    }
    for name, logger in {"": logging.root, **logging.root.manager.loggerDict}.items():
        if isinstance(logger, logging.Logger):
            found[f"logger {name}"] = (logger.level, logger.propagate, list(logger.handlers), list(logger.filters))
    for name, module in libraries.items():
        for attribute, value in list(vars(module).items()):
            if callable(value):
                found[f"{name}.{attribute}"] = id(value)
            if isinstance(value, type):
                found |= {f"{name}.{attribute}.{each}": id(member) for each, member in vars(value).items()}
    return found

before = state()
exec(sys.argv[1], {})
after = state()
print(json.dumps([name for name in before if before[name] != after.get(name)]))
"""


def python(code, *arguments, stdin=None):
    command = [sys.executable, "-c", code, *arguments]
    result = subprocess.run(command, input=json.dumps(stdin), capture_output=True, text=True, timeout=120)
    assert result.returncode == 0, result.stderr
    return json.loads(result.stdout.splitlines()[-1])


@pytest.fixture(scope="module")
def modules():
    """Whether each module that the gateway brings in can be imported."""
    return python(f"{IMPORT_ALL}import json; print(json.dumps({{n: bool(m) for n, m in sys.modules.items()}}))")


def test_no_module_is_blocked(modules):
    assert [name for name, is_usable in modules.items() if not is_usable] == []
    assert modules["httpx._main"]


def test_no_library_is_changed(modules):
    libraries = [name for name in modules if name.partition(".")[0] not in ("adapters", "gateway")]
    assert python(CHANGES, IMPORT_ALL, stdin=libraries) == []


@pytest.mark.parametrize("workers", ["1", "2"])
def test_the_gateways_own_processes_skip_what_they_do_not_use(spawn, workers):
    imported = spawn("--workers", workers, env={"PYTHONPROFILEIMPORTTIME": "1"}).output.read_text()
    assert " httpx._client\n" in imported
    assert " genai_prices.types\n" in imported
    for unused in ("pygments.lexers", "httpx2._client", "pydantic.v1.main", "frozenlist._frozenlist"):
        assert f" {unused}\n" not in imported


def test_what_is_left_out_at_the_start_is_not_missed():
    code = """
import json, sys, warnings
warnings.simplefilter("error")
from gateway.server.imports import prepare_imports
prepare_imports()
import gateway.app, gateway.vertex.token_fetch, httpx2, requests
gateway.billing.pricing.PriceBook({})
loaded = [name for name in ("httpx2._client", "charset_normalizer.api", "genai_prices.data") if name in sys.modules]
reply = requests.Response()
reply._content = "é".encode()
print(json.dumps([loaded, reply.text, httpx2.URL("http://host/").host]))
"""
    assert python(code) == [[], "é", "host"]


def test_every_benchmark_can_be_imported():
    """They are not run in CI, so nothing else would notice one that a change has broken."""
    code = (
        "import bench, importlib, json, pkgutil\nnames = [each.name for each in pkgutil.iter_modules(bench.__path__)]\n"
    )
    code += "print(json.dumps([importlib.import_module(f'bench.{name}').__name__ for name in names]))"
    assert "bench.compare" in python(code)
