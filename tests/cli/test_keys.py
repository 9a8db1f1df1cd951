import json
import re
import shlex
import socket

import pytest
import yaml
from starlette.responses import HTMLResponse, RedirectResponse
from typer.testing import CliRunner

from gateway.auth.digests import digest
from gateway.cli import app
from gateway.settings import SetupError
from gateway.settings.keys import CallerSettings
from tests.spend.support import key, keys
from tests.support.servers import CLAUDE, serving

FLAGS = shlex.split(
    "--team search --model gemini-*,gpt-4o --model smart --label unit=7 --no-operator --expires 2090-01-31 --weight 2"
    " --requests-per-minute 60 --tokens-per-minute 9000 --concurrency 3 --daily-budget-usd 0.5 --max-users 500"
    " --monthly-budget-usd 200 --user-header x-user --per-user daily-budget-usd=0 --per-user concurrency=1"
    " --list-chat-only"
)
FIELDS = {
    "team": "search", "models": ["gemini-*", "gpt-4o", "smart"], "labels": {"unit": "7"}, "operator": False,
    "expires": "2090-01-31T00:00:00Z", "weight": 2, "requests_per_minute": 60, "tokens_per_minute": 9000,
    "concurrency": 3, "daily_budget_usd": 0.5, "monthly_budget_usd": 200, "user_header": "x-user",
    "per_user": {"daily_budget_usd": 0, "concurrency": 1}, "max_users": 500, "list_chat_only": True,
}  # fmt: skip


@pytest.fixture
def served(serve, monkeypatch):
    served = serve(keys=keys(ann={}), teams={"search": {}})
    monkeypatch.setenv("GATEWAY_OPERATOR_URL", served.url)
    monkeypatch.setenv("GATEWAY_OPERATOR_KEY", "boss")
    return served


@pytest.fixture
def ask(cli):
    def run(*words):
        result = cli("keys", *words, "--json")
        assert result.exit_code == 0, result.output
        return json.loads(result.stdout)

    return run


def settings_of(described):
    return CallerSettings.model_validate({name: described[name] for name in FIELDS})


def test_every_setting_has_a_flag_and_reaches_the_snippet(cli, ask, serve):
    assert FIELDS.keys() == CallerSettings.model_fields.keys()
    made = ask("new", "app", *FLAGS)
    assert yaml.safe_load(made["entry"]) == {"keys": {"app": {"digests": [digest(made["key"].encode())], **FIELDS}}}
    output = cli("keys", "new", "app", "--model", "gemini-*").stdout
    gateway, secret = serve(**yaml.safe_load(output[output.index("keys:") :])), re.search(r"sk-vg-\w+", output)[0]
    assert [gateway.chat(headers=key(secret)).status_code, gateway.chat(CLAUDE, headers=key(secret)).status_code] == [
        200,
        403,
    ]


def test_every_setting_reaches_a_running_gateway(ask, served):
    assert settings_of(ask("new", "app", *FLAGS)) == CallerSettings(**FIELDS)
    ask("new", "other", "--operator")
    assert settings_of(ask("set", "other", *FLAGS)) == CallerSettings(**FIELDS)
    unset = ["--unset", "monthly-budget-usd", "--unset", "per_user.concurrency", "--unset", "label.unit"]
    expected = FIELDS | {"monthly_budget_usd": None, "per_user": {"daily_budget_usd": 0}, "labels": {"a": "b"}}
    assert settings_of(ask("set", "app", "--label", "a=b", *unset)) == CallerSettings(**expected)


def test_the_life_of_a_key(cli, ask, served):
    def works(*secrets):
        return [served.chat(headers=key(secret)).status_code == 200 for secret in secrets]

    first = re.search(r"sk-vg-\w+", cli("keys", "new", "app").stdout)[0]
    second = ask("rotate", "app", "--grace-seconds", 600)["key"]
    assert works(first, second) == [True, True]
    third = ask("rotate", "app")["key"]
    assert works(first, second, third) == [False, False, True]
    assert cli("keys", "revoke", "app").stdout == "Revoked app.\n"
    assert works(third) == [False]
    assert "pass --reuse-name" in cli("keys", "new", "app").stderr
    assert ask("new", "app", "--reuse-name", "--digest", digest(b"sk-from-litellm"))["key"] is None
    assert works("sk-from-litellm") == [True]
    assert ask("set", "app", "--unset", "per_user.concurrency")["per_user"] is None
    leaked = [CliRunner().invoke(app, ["keys", "revoke", "--by-key"], "sk-from-litellm\n") for _ in range(2)]
    assert ([each.exit_code for each in leaked], works("sk-from-litellm")) == ([0, 1], [False])
    ask("new", "other")
    assert ask("revoke", "other", "--hidden")["deleted"]


def test_list_reads_every_page(cli, ask, served, monkeypatch):
    monkeypatch.setattr("gateway.cli.keys.PAGE", 2)
    for name in ("c", "d", "e"):
        ask("new", name, "--team", "search", "--daily-budget-usd", 0, "--expires", "2020-01-01")
    assert [each["name"] for each in ask("list")["data"]] == ["ann", "boss", "c", "d", "e"]
    assert [each["name"] for each in ask("list", "--team", "search")["data"]] == ["c", "d", "e"]
    rows = [re.split(r"  +", line) for line in cli("keys", "list", "--url", f"{served.url}/v1/").stdout.splitlines()]
    assert rows[2:4] == [
        ["boss", "file", "-", "-", "operator"],
        ["c", "api", "search", "2020-01-01 00:00 UTC (expired)", "daily_budget_usd=0"],
    ]


def test_list_reads_a_file(ask, config, monkeypatch):
    monkeypatch.setenv("GATEWAY_OPERATOR_URL", "http://127.0.0.1")
    listed = ask("list", "--config", config(keys=keys(ann={"concurrency": 2}), api_keys=["sk-plain"]))
    assert [(each["name"][:4], each["concurrency"]) for each in listed["data"]] == [
        ("ann", 2),
        ("boss", None),
        ("key-", None),
    ]
    assert "sk-plain" not in str(listed)


def test_a_refusal_is_plain_and_exits_with_1(cli, served, monkeypatch):
    for operator, words, message in [
        ("boss", ["revoke", "nobody"], "There is no key named 'nobody'."),
        ("boss", ["revoke", "ann"], "comes from the gateway's settings"),
        ("boss", ["new", "app", "--team", "none"], "There is no team named"),
        ("ann", ["list"], "Only an operator"),
        ("wrong", ["list"], "The gateway refused GATEWAY_OPERATOR_KEY: This API key is not valid."),
    ]:
        monkeypatch.setenv("GATEWAY_OPERATOR_KEY", operator)
        result = cli("keys", *words, "--json")
        assert (result.exit_code, result.stdout) == (1, "")
        assert message in result.stderr


def test_what_is_not_a_gateway_exits_with_3(cli, served):
    with socket.socket() as unused:
        unused.bind(("127.0.0.1", 0))
        result = cli("keys", "list", "--url", f"http://127.0.0.1:{unused.getsockname()[1]}")
    assert (result.exit_code, result.stderr[:14]) == (3, "No answer from")
    for other in (HTMLResponse("Sign in"), RedirectResponse(f"{served.url}/v1/keys")):
        with serving(other, lifespan="off", interface="asgi3") as url:
            result = cli("keys", "list", "--url", url)
        assert (result.exit_code, result.stdout) == (3, "")
        assert "not as a gateway does" in result.stderr


@pytest.mark.parametrize(
    ("words", "message"),
    [
        ("new a --concurrency 0", "--concurrency: Input should be greater than 0"),
        ("new a --daily-budget-usd nan", "--daily-budget-usd: "),
        ("new a --expires 2030", "--expires: give a date"),
        ("new a --label Team=x", "--label Team: use up to 63 lowercase"),
        ("new a --label team", "--label: give NAME=VALUE"),
        ("new a --team a/b", "--team: a name has"),
        ("new a --per-user daily_budget=1", "Did you mean daily_budget_usd"),
        ("new a --digest sk-a-key", "--digest: give sha256:"),
        ("set a --model=,", "--model: give a name"),
        ("revoke sk-vg-123", "^That is a key, not a name[^1]*$"),
        ("list --url http://127.0.0.1 --config a", "not both"),
        ("set a", "Give a setting to change"),
        ("set a --unset budget", "no such setting"),
        ("set a --unset concurrency --concurrency 1", "also given a value"),
        ("revoke a", "Name a running gateway"),
        ("list", "Name a running gateway"),
        ("list --url 127.0.0.1:8080", "Give the gateway's URL"),
        ("list --url http://me:pw@127.0.0.1", "with no password"),
        ("new a --url=", "Give the gateway's URL"),
        ("list --url http://127.0.0.1", "Put an operator's key in GATEWAY_OPERATOR_KEY"),
    ],
)
def test_a_mistake_is_named_before_anything_is_sent(cli, words, message):
    with pytest.raises(SetupError, match=message):
        cli("keys", *words.split())
