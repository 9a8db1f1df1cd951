"""A request must fit its team's limits too, and carries its labels to Google."""

import base64
import json
import time
from collections import Counter
from concurrent.futures import ThreadPoolExecutor
from dataclasses import replace

import pytest

from gateway.billing.budgets import KeysChanged
from tests.operations.watching import measure
from tests.spend.support import PRICES, USER_HEADER, Clock, code, grouped, key, keys, message, open_stream, usage, user
from tests.support.fronts import FRONTS, post
from tests.support.servers import CLAUDE, GEMINI, wait_until
from tests.support.tasks import QUICK, create, finished, start

MEMBERS = {"ann": {"team": "red"}, "bob": {"team": "red"}}
CONTENTS = {"contents": [{"role": "user", "parts": [{"text": "Hi"}]}]}
RAW_CLAUDE = f"/v1/projects/test-project/locations/global/publishers/anthropic/models/{CLAUDE}:rawPredict"
CLAUDE_BODY = {
    "anthropic_version": "vertex-2023-10-16",
    "max_tokens": 9,
    "messages": [{"role": "user", "content": "Hi"}],
}
ROUTES = {
    "/v1/chat/completions": {"model": GEMINI, "messages": [{"role": "user", "content": "Hi"}]},
    "/v1/responses": {"model": GEMINI, "input": "Hi"},
    "/v1/completions": {"model": GEMINI, "prompt": "Hi"},
    "/v1/messages": {"model": CLAUDE, "max_tokens": 9, "messages": [{"role": "user", "content": "Hi"}]},
    "/v1/embeddings": {"model": "gemini-embedding-2", "input": "Hi"},
    "/v1beta/interactions": {"model": GEMINI, "input": "Hi"},
    "/v1/interactions": {"model": GEMINI, "input": "Hi", "background": True},
    f"/v1beta/models/{GEMINI}:generateContent": CONTENTS,
    RAW_CLAUDE: CLAUDE_BODY,
}


def test_members_share_their_teams_rate_on_two_gateways(serve, store_url):
    settings = {"store": store_url, "keys": keys(**MEMBERS), "teams": {"red": {"requests_per_minute": 10}}}
    gateways = [serve(**settings), serve(**settings)]
    with ThreadPoolExecutor(8) as pool:
        replies = list(pool.map(lambda n: gateways[n % 2].chat(headers=key(["ann", "bob"][n // 2 % 2])), range(30)))
    assert Counter(reply.status_code for reply in replies) == {200: 10, 429: 20}
    assert "for the team red: 10 requests per minute" in message(gateways[0].chat(headers=key("bob")))


@pytest.mark.parametrize("limit", [{"requests_per_minute": 1}, {"tokens_per_minute": 1}, {"daily_budget_usd": 1e-9}])
def test_every_route_counts_against_the_team_and_the_user(serve, limit):
    teams = {f"t{number}": limit for number in range(len(ROUTES))}
    members = {name: {"team": name} for name in teams}
    served = serve(keys=keys(**members, web={"user_header": USER_HEADER, "per_user": limit}), teams=teams, tasks=QUICK)
    for name, (path, body) in zip(teams, ROUTES.items(), strict=True):
        for headers, whose in ((key(name), f"the team {name}"), (user("web", name), f'the user \\"{name}\\" of web')):
            served.http.headers.update(headers)
            first = served.http.post(path, json=body)
            assert first.status_code == 200, first.text
            if body.get("background"):
                finished(served, first.json()["id"])
            second = served.http.post(path, json=body)
            assert (second.status_code, whose in second.text) == (429, True), path
    expected = {(name, None): 1 for name in teams} | {(None, name): 1 for name in teams}
    assert grouped(served, "team,user") == expected


def test_headers_give_the_tightest_limit_and_a_refusal_uses_up_no_other(serve, store_url):
    web = {"team": "red", "user_header": USER_HEADER, "requests_per_minute": 9, "per_user": {"requests_per_minute": 2}}
    served = serve(store=store_url, keys=keys(web=web), teams={"red": {"requests_per_minute": 3}})
    clock = Clock(served)

    def ask(name):
        reply = served.chat(headers=user("web", name))
        return reply.status_code, *(
            int(reply.headers[f"x-ratelimit-{what}-requests"]) for what in ("limit", "remaining")
        )

    assert [ask("ann") for _ in range(4)] == [(200, 2, 1), (200, 2, 0), (429, 2, 0), (429, 2, 0)]
    clock.now += 30
    assert [ask("bob") for _ in range(3)] == [(200, 3, 0), (429, 3, 0), (429, 3, 0)]
    usage(served)  # Writes what is waiting, as a real second would.
    clock.now += 30
    assert [ask("bob") for _ in range(2)] == [(200, 2, 0), (429, 2, 0)]


def test_a_teams_slots_and_money_are_held_by_its_members_streams(serve, store_url, vertex):
    teams = {"red": {"concurrency": 1}, "blue": {"daily_budget_usd": 1}}
    callers = keys(**MEMBERS, cat={"team": "blue"}, dan={"team": "blue"})
    served = serve(store=store_url, keys=callers, teams=teams, prices=PRICES, limits={"budget_wait_seconds": 0.1})
    vertex.script({"contains": "Hold on", "stall_after": 1, "times": None})
    with open_stream(served, "ann"), open_stream(served, "cat"):
        assert "the team red: 1 at a time" in message(served.chat(headers=key("bob")))
        held = served.chat(headers=key("dan"))
        assert (code(held), "the team blue" in message(held)) == ("budget_held", True)
        assert measure_as_boss(served, "gateway_team_budget_held_usd", team="blue") > 1
    wait_until(lambda: served.chat(headers=key("bob")).is_success)


def measure_as_boss(served, name, **labels):
    served.http.headers.update(key("boss"))
    return measure(served, name, **labels)


def test_a_task_holds_and_charges_the_team_that_it_began_with(serve, store_url):
    teams = {"red": {"daily_budget_usd": 0.1, "concurrency": 2}}
    settings = {"store": store_url, "teams": teams, "tasks": QUICK, "limits": {"budget_wait_seconds": 0.1}}
    served = serve(keys=keys(**MEMBERS), **settings)
    served.http.headers.update(key("ann"))
    task_id = start(served, "[seconds=60]", model=GEMINI)
    assert code(create(served, "Mine", key("bob"), model=GEMINI)) == "budget_held"
    later = serve(keys=keys(ann={}, bob={"team": "red"}), **settings)
    assert later.http.post(f"/v1/tasks/{task_id}/cancel", headers=key("ann")).json()["status"] == "cancelled"
    assert usage(later)["team_budgets"][0]["reserved"] == 0
    assert later.chat(headers=key("ann")).is_success
    assert grouped(later, "team,caller") == {("red", "ann"): 1, (None, "ann"): 1}


def test_a_task_whose_key_changes_team_while_it_waits_takes_its_slot_along(serve, monkeypatch):
    teams = {"red": {"concurrency": 1}, "blue": {"concurrency": 1}}
    callers = keys(ann={"team": "red", "daily_budget_usd": 99}, bob={"team": "red"}, cy={"team": "blue"})
    served = serve(keys=callers, teams=teams, tasks=QUICK)
    limiter, keyring = served.parts.limiter, served.parts.keyring

    async def changed_meanwhile(*_):
        monkeypatch.undo()
        monkeypatch.setattr(keyring, "renew", lambda caller, _: replace(caller, settings=moved))
        raise KeysChanged

    moved = keyring.find("ann").settings.model_copy(update={"team": "blue"})
    monkeypatch.setattr(limiter, "hold", changed_meanwhile)
    task_id = start(served, "[seconds=60]", headers=key("ann"))
    assert [served.chat(headers=key(name)).status_code for name in ("bob", "cy")] == [200, 429]
    assert served.http.post(f"/v1/tasks/{task_id}/cancel", headers=key("ann")).json()["status"] == "cancelled"
    assert [served.chat(headers=key(name)).status_code for name in ("bob", "cy")] == [200, 200]


def test_only_operators_see_a_teams_budget(serve):
    served = serve(keys=keys(**MEMBERS), teams={"red": {"monthly_budget_usd": 5}}, prices=PRICES)
    Clock(served)
    spent = sum(float(served.chat(headers=key(name)).headers["x-gateway-cost"]) for name in MEMBERS)
    assert usage(served)["team_budgets"] == [
        {"team": "red", "period": "month", "limit": 5, "spent": pytest.approx(spent), "reserved": 0,
         "remaining": pytest.approx(5 - spent), "resets_at": "2031-01-01T00:00:00Z"}
    ]  # fmt: skip
    assert measure_as_boss(served, "gateway_team_budget_spent_usd", team="red") == pytest.approx(spent)
    own = usage(served, "ann", team="red")
    assert ([row["caller"] for row in own["data"]], list(own)) == (["ann"], ["object", "data", "budgets"])


def test_a_caller_whose_team_is_missing_is_refused(serve, vertex):
    served = serve(keys=keys(**MEMBERS), teams={"red": {}})
    keyring = served.parts.keyring
    callers = {digest: replace(caller, team=None) for digest, caller in keyring.keys.callers.items()}
    keyring.keys = replace(keyring.keys, callers=callers, teams={})
    for path, body in ROUTES.items():
        refusal = served.http.post(path, json=body, headers=key("ann"))
        assert (refusal.status_code, "team, red, does not exist" in refusal.text) == (403, True), path
    assert vertex.requests() == []


def test_a_dead_process_is_charged_to_its_teams_and_users(spawn, serve, store_url, vertex):
    web = {"team": "red", "user_header": USER_HEADER}
    settings = {"store": store_url, "keys": keys(web=web), "teams": {"red": {"daily_budget_usd": 9}}}
    doomed, survivor = spawn(**settings), serve(**settings, limits={"lease_seconds": 0.2})
    vertex.script({"stall_after": 1})
    doomed.http.headers[USER_HEADER] = "ann"
    with open_stream(doomed, "web"):
        doomed.process.kill()
        doomed.process.wait()
    Clock(survivor, now=time.time() + 30)
    costs = wait_until(lambda: grouped(survivor, "team,user", "cost"))
    (budget,) = usage(survivor)["team_budgets"]
    assert (costs, budget["reserved"]) == ({("red", "ann"): budget["spent"]}, 0)


def test_labels_of_keys_and_teams_reach_google_and_beat_the_clients(serve, vertex):
    served = serve(
        keys=keys(ann={"team": "red", "labels": {"app": "wiki"}}),
        teams={"red": {"labels": {"unit": "sales", "app": "any"}}},
        labels={"env": "prod", "unit": "none"},
    )
    served.http.headers.update(key("ann"))
    asked = {"labels": {"app": "free", "unit": "free", "env": "free", "own": "kept"}}

    def sent(reply):
        assert reply.status_code == 200, reply.text
        request = vertex.last()
        header = request["headers"].get("x-vertex-ai-labels")
        return json.loads(base64.b64decode(header)) if header else request["body"]["labels"]

    found = [sent(post(served, front, model, **asked)) for front in FRONTS for model in (GEMINI, CLAUDE)]
    found.append(sent(served.http.post(f"/v1beta/models/{GEMINI}:generateContent", json=CONTENTS | asked)))
    found.append(sent(served.http.post(RAW_CLAUDE, json=CLAUDE_BODY | asked)))
    assert found == [{"app": "wiki", "unit": "sales", "env": "prod", "own": "kept"}] * 8
    assert sent(served.chat(headers=key("boss"))) == {"env": "prod", "unit": "none"}


def test_claude_is_spared_the_global_labels_first(serve, vertex):
    own, teams = ({f"{whose}{number}": whose for number in range(16)} for whose in ("key", "team"))
    callers = keys(ann={"team": "red", "labels": own})
    served = serve(keys=callers, teams={"red": {"labels": teams}}, labels={"env": "prod", "key3": "global"})
    assert served.chat(CLAUDE, headers=key("ann")).headers["x-gateway-adjusted"] == "labels"
    assert json.loads(base64.b64decode(vertex.last()["headers"]["x-vertex-ai-labels"])) == own | teams


def test_of_very_many_callers_the_metrics_show_those_nearest_their_budgets(serve, monkeypatch):
    monkeypatch.setattr("gateway.apis.health.budgets.MAX_CALLERS", 1)
    limits = {"ann": 1e-6, "bob": 1e-5, "cat": 1000, "dan": 1000}
    served = serve(keys=keys(**{name: {"daily_budget_usd": most} for name, most in limits.items()}), prices=PRICES)
    for name in ("ann", "bob", "cat"):
        served.chat(headers=key(name))
    assert [measure_as_boss(served, "gateway_budget_usd", caller=name) for name in limits] == [1e-6, 1e-5, 0, 0]
