import json
import re
import subprocess
import sys
from pathlib import Path

from tests.support.servers import CLAUDE, GEMINI

PAGE = Path(__file__).parents[2] / "docs" / "models.md"


def test_the_manuals_tables_are_current(cli):
    _, marker, tables = PAGE.read_text(encoding="utf-8").partition("### Parameters by model")
    assert marker + tables == cli("models", "--markdown").stdout, (
        "Replace them with `vertex-gateway models --markdown`."
    )


def test_it_lists_what_the_gateway_lists(cli, gateway):
    listed = [model["id"] for model in json.loads(cli("models", "--json").stdout)["models"]]
    assert listed == [model["id"] for model in gateway.http.get("/v1/models").json()["data"]]


def test_treatments_come_from_the_translation(cli):
    models = {model["id"]: model["parameters"] for model in json.loads(cli("models", "--json").stdout)["models"]}
    found = [models[CLAUDE][name] for name in ("JSON schema", "forced tool", "seed", "logprobs")]
    assert found == ["honoured", "emulated", "adjusted", "refused"]


def test_the_operators_aliases_profiles_and_prices_are_shown(cli, config):
    file = config(
        models={"gpt-4o": GEMINI},
        profiles={"gemini-9": {"like": GEMINI, "max_output": 1234}, "gemini-10": {"like": GEMINI}},
        prices={"gemini-9": {"input": 7, "output": 11}},
    )
    shown = cli("models", "--config", file).stdout
    assert re.search(r"^gemini-9 +chat +1,048,576 +1,234 +7 +11 ", shown, re.MULTILINE)
    assert re.search(r"^gemini-10 +chat +\S+ +\S+ +\? +\? ", shown, re.MULTILINE)
    assert re.search(rf"^gpt-4o +{GEMINI}$", shown, re.MULTILINE)


def test_the_commands_import_nothing_heavy_until_they_run():
    code = "import sys, gateway.cli; print(*sys.modules)"
    loaded = set(subprocess.run([sys.executable, "-c", code], capture_output=True, text=True).stdout.split())
    assert "gateway.cli.doctor" in loaded
    assert not loaded & {
        "gateway.doctor",
        "gateway.emulator",
        "gateway.services",
        "adapters.providers",
        "rich",
        "httpx",
    }


def test_the_manuals_settings_work(cli, tmp_path):
    pages = [page.read_text(encoding="utf-8") for page in (PAGE.with_name("routing.md"), PAGE)]
    (tmp_path / "a.yaml").write_text("".join(re.search(r"```yaml\n(.*?)```", page, re.DOTALL)[1] for page in pages))
    listing = json.loads(cli("models", "--json", "--config", tmp_path / "a.yaml").stdout)
    assert listing["aliases"] == {"gpt-4o": GEMINI, "gpt-5*": CLAUDE}
    assert listing["models"][-1]["profile"]["max_output"] == 256000
