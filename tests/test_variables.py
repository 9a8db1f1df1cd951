"""Variables in the settings file, and placeholders that must not become keys."""

import pytest

from gateway.settings.source import SetupError, Source
from tests.spend.support import key
from tests.support.servers import GEMINI

PLACEHOLDERS = [
    "$MASTER", "$master_key", "sk-$MASTER", "$(MASTER)", "sk-$(MASTER)", "$(cat /run/key)", "`cat key`",
    "${MASTER:-my-secret}", "${MASTER:-my-secret,b}", "${env:MASTER}", "${{ secrets.KEY }}", "{{ .Values.key }}",
    '{{ .Values.keys | join "," }}', "%MASTER%", "$env:MASTER", "#{MASTER}#", "{MASTER}", "__MASTER__",
    "<your-key>", "<%= @key %>", 'os.environ["MASTER"]', "os.environ/", "os.environ/my-secret", "${my_secret}",
]  # fmt: skip


@pytest.fixture
def load(tmp_path, monkeypatch):
    monkeypatch.setenv("MASTER", "the-key\n")

    def load(text, encoding="utf-8", **flags):
        (tmp_path / "settings.yaml").write_bytes(text.encode(encoding))
        return Source(tmp_path / "settings.yaml", flags).load()

    return load


@pytest.mark.parametrize("written", ["os.environ/MASTER", "${MASTER}"])
def test_the_variables_value_is_the_key_and_its_name_is_not(serve, monkeypatch, written):
    monkeypatch.setenv("MASTER", "the-key")
    served = serve(api_keys=[written])
    assert [served.chat(headers=key(each)).status_code for each in ("the-key", written)] == [200, 401]


@pytest.mark.parametrize(("encoding", "line_end"), [("utf-8", "\n"), ("utf-8-sig", " \r\n"), ("utf-16", "\r\n")])
def test_any_value_can_name_a_variable(load, monkeypatch, encoding, line_end):
    for name, value in {"PORT": "81", "PLACES": "us, eu", "PLACE": "eu", "TOKEN": "a${PORT}\\1"}.items():
        monkeypatch.setenv(name, value)
    lines = [
        "port: ${PORT}",
        "project: ' os.environ/MASTER '",
        "locations: ${PLACES}",
        "access_token: os.environ/TOKEN",
        "store: redis://:${MASTER}@cache:${PORT}",
        "models: {a: {targets: [{location: os.environ/PLACE}]}}",
    ]
    settings = load(line_end.join(lines), encoding)
    assert (settings.port, settings.project, settings.locations) == (81, "the-key", ["us", "eu"])
    assert settings.access_token.get_secret_value() == "a${PORT}\\1"
    assert (settings.store, settings.models["a"].targets[0].location) == ("redis://:the-key@cache:81", "eu")


def test_an_aliases_defaults_stay_as_they_are(serve, vertex, monkeypatch):
    monkeypatch.setenv("MASTER", "the-key")
    stops = ["${MASTER}", "${no such thing}", "os.environ/MASTER"]
    assert serve(models={"a": {"model": GEMINI, "defaults": {"stop": stops}}}).chat("a").status_code == 200
    assert vertex.last()["body"]["generationConfig"]["stopSequences"] == stops


@pytest.mark.parametrize("value", [None, "", " \n"])
@pytest.mark.parametrize("written", ["os.environ/OTHER", "my-secret-${OTHER}"])
def test_a_variable_with_no_value_stops_the_start(load, monkeypatch, value, written):
    if value is not None:
        monkeypatch.setenv("OTHER", value)
    with pytest.raises(SetupError, match=r"^\S+:3: api_keys.1: the variable OTHER is not set, or is empty.$"):
        load(f"api_keys:\n  - ${{MASTER}}\n  - {written}\n")


def test_a_value_that_is_overridden_needs_no_variable(load):
    assert load("store: ${NO_SUCH_VARIABLE}", store="sqlite:///a").store == "sqlite:///a"


@pytest.mark.parametrize("text", PLACEHOLDERS)
def test_a_placeholder_in_the_file_is_refused(load, text):
    with pytest.raises(SetupError, match=r"settings.yaml:3: api_keys.1: ") as refusal:
        load(f"api_keys:\n  - real\n  - '{text}'\n")
    assert "secret" not in str(refusal.value).partition("api_keys.1")[2]


@pytest.mark.parametrize("text", [*PLACEHOLDERS, "${MASTER}", "os.environ/MASTER"])
def test_a_placeholder_in_a_variable_is_refused(load, monkeypatch, text):
    monkeypatch.setenv("OTHER", text)
    with pytest.raises(SetupError, match=r":1: api_keys.0: this is a placeholder"):
        load("api_keys: [os.environ/OTHER]")
    monkeypatch.setenv("GATEWAY_API_KEYS", f"real, {text} ,other")
    with pytest.raises(SetupError, match=r"^GATEWAY_API_KEYS: this is a placeholder"):
        load("")


@pytest.mark.parametrize("through", ["file", "variable"])
def test_a_real_key_may_have_a_dollar_in_it(serve, monkeypatch, through):
    real = ["pa$$word", "$2b$12$abc", "x$MASTER", "$uperSecret9", "a${b", "ends$", "q$(7!z)", "50%off%"]
    if through == "variable":
        monkeypatch.setenv("GATEWAY_API_KEYS", ",".join(real))
    served = serve(api_keys=real if through == "file" else None)
    assert [each for each in [*real, "wrong"] if served.chat(headers=key(each)).status_code != 200] == ["wrong"]
