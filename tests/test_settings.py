"""Settings, and the ways in which start-up refuses."""

import subprocess
import sys
from pathlib import Path

import pytest
import yaml

from gateway.server.demo import emulated
from gateway.services import Services
from gateway.settings.root import Settings
from gateway.settings.source import SetupError, Source

EXAMPLE = Path(__file__).parents[1] / "config" / "gateway.example.yaml"


@pytest.fixture
def file(tmp_path):
    return tmp_path / "gateway.yaml"


def test_a_flag_beats_the_environment_which_beats_the_file(file, monkeypatch):
    file.write_text("port: 1\nproject: file\nlocations: [eu]\nworkers: 3")
    monkeypatch.setenv("GOOGLE_CLOUD_LOCATION", " US-East5 , global,")
    monkeypatch.setenv("GOOGLE_CLOUD_PROJECT", "")
    settings = Source(file, {"port": 2, "workers": None}).load()
    assert (settings.port, settings.workers, settings.project) == (2, 3, "file")
    assert settings.locations == ["us-east5", "global"]


@pytest.mark.parametrize("encoding", ["utf-8-sig", "utf-16"])
@pytest.mark.parametrize("line_end", ["\r\n", "  \n"])
def test_the_example_reads_the_same_however_it_is_saved(file, encoding, line_end):
    file.write_bytes(EXAMPLE.read_text().replace("\n", line_end).encode(encoding))
    assert Source(file).load() == Source(EXAMPLE).load()


def test_anchors_and_merges_mean_what_they_do_in_yaml(file):
    text = """
models:
  a: &a {model: gemini-x, defaults: &defaults {seed: 1, top_k: 2, logit_bias: {7: 1}}}
  b: &b {<<: *a, model: gemini-y}
  c: {<<: [*b, *a], defaults: {<<: *defaults, seed: 3}}
"""
    file.write_text(text)
    assert Source(file).load() == Settings.model_validate(yaml.safe_load(text))


def test_a_source_reads_its_file_once(file):
    file.write_text("locations: [eu]")
    source = Source(file)
    source.load()
    file.write_text("")
    with emulated(source) as demo:
        assert Services(demo).settings.locations == source.load().locations == ["eu"]


def test_the_example_starts_a_gateway():
    assert Services(Source(EXAMPLE, {"access_token": "test"})).router.route("gpt-4o").model.upstream == "gemini"


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ("port: 1\nProject: a", ":2: Project: no such setting. Did you mean project?"),
        (
            "models:\n  a:\n    model: gemini-x\n    fallback: []",
            ":4: models.a.fallback: no such setting. Did you mean fallbacks?",
        ),
        (
            "models:\n  a:\n    targets:\n      - zone: b",
            "models.a.targets.0.zone: no such setting. Here you can set: location,",
        ),
        ("port: eighty", ":1: port: Input should be a valid integer"),
        ("port: 1\nport: 2", ":2: port: it is given twice"),
        ("limits:\n\tbody_mb: 1", ":2: this is not valid YAML"),
        ("- port", "expected settings of the form"),
        (
            "keys:\n  a:\n    digests: [my-secret-key]",
            "keys.a.digests.0: give the line that `vertex-gateway keys new` prints",
        ),
        ("vertex_base_url: https://a.example/v1", "give a scheme and a host with no path"),
        ("models: {a: gpt-4}", "models.a: The model gpt-4 is not a Vertex AI model"),
        ("locations: eu\nmodels: {gemini-x: {targets: [{location: us}]}}", "us is not among the locations (eu)"),
        ("models: {a: {model: gemini-embedding-2, fallbacks: [gemini-embedding-001]}}", "only chat models"),
        (
            "profiles: {gemini-x: {max_outptu: 1}}",
            ":1: profiles.gemini-x.max_outptu: no such setting. Did you mean max_output?",
        ),
        ("profiles: {gemini-x: {like: nothing}}", "like nothing, which is not in the catalogue"),
        (f"labels: {{team: {'x' * 64}}}", ":1: labels.team: use up to 63 lowercase"),
        ("labels: {team: Search Infra}", ":1: labels.team: use up to 63 lowercase"),
        ("models: {a: {model: gemini-x, defaults: {reasoning_effort: lo}}}", "models.a: Invalid 'reasoning_effort'"),
        ("models: {claude-*: {fallbacks: [gemni-x]}}", "models.claude-*: The model gemni-x is not"),
        ("models: {smart: {fallbacks: [gemini-x]}}", "Say which model it stands for with `model`"),
        ("keys:\n  a:\n    expires: 2030-13-45", ":3: keys.a.expires: YAML cannot read this"),
        ("port: 1\napi_keys: [!my-secret-key ]", ":2: api_keys.0: YAML cannot read this"),
        ("api_keys: !ENV [MASTER, my-secret-key]", ":1: api_keys: YAML cannot read this"),
        ("api_keys: [!!int my-secret-key]", ":1: api_keys.0: YAML cannot read this"),
        ("api_keys: [*my-secret-key]", ":1: this is not valid YAML: found undefined alias."),
        ("api_keys:\n  - {{ .Values.key }}", ":2: api_keys.0: this looks like a template"),
        ("port: 1\napi_keys: [${MASTER}]", ":2: this is not valid YAML: between brackets, put a variable in quotes"),
        (
            f"keys:\n  a: {{digests: [sha256:{'a' * 64}]}}\n  b: {{digests: [SHA256:{'A' * 64}]}}",
            ":3: keys.b.digests: it shares a digest with a.",
        ),
        ("store: postgres://user:my-secret-key@db", "must start with sqlite:///"),
    ],
)
def test_a_mistake_is_named_with_its_place(file, text, message):
    file.write_text(text)
    with pytest.raises(SetupError) as mistake:
        Services(Source(file, {"project": "test", "access_token": "test"}))
    assert message in str(mistake.value)
    assert "my-secret-key" not in str(mistake.value)


@pytest.mark.parametrize(
    ("flags", "env", "words"),
    [
        ([], {}, "gcloud auth application-default login"),
        ([], {"GOOGLE_APPLICATION_CREDENTIALS": "absent.json"}, "absent.json"),
        ([], {"GOOGLE_APPLICATION_CREDENTIALS": '{"private_key": "my-secret-key"}'}, "not its contents"),
        ([], {"GATEWAY_ACCESS_TOKEN": "test"}, "GOOGLE_CLOUD_PROJECT"),
        (["--demo", "--host", "0.0.0.0"], {}, "GATEWAY_API_KEYS"),
    ],
)
def test_start_up_refuses_in_two_lines(monkeypatch, flags, env, words):
    for name, value in env.items():
        monkeypatch.setenv(name, value)
    result = subprocess.run(
        [sys.executable, "-m", "gateway", "serve", *flags], capture_output=True, text=True, timeout=60
    )
    assert (result.returncode, len(result.stderr.splitlines())) == (2, 2), result.stderr
    assert words in result.stderr
    assert "my-secret-key" not in result.stderr
