"""Batches, usage, requests, capacity, keys and the API reference, in Chromium."""

import csv
import io
import json
import re
import subprocess
import time
from concurrent.futures import ThreadPoolExecutor

import pytest

from tests.access.test_keys import rewrite
from tests.console.support import HTML, PHONE, TIME, assert_fits, box_of, expect, hold, press, refresh, saved, sign_in
from tests.spend.support import USER_HEADER, key, keys, usage, user
from tests.support.servers import CLAUDE, GEMINI, gateway_process, wait_until
from tests.support.tasks import start

FORMULA = "=1+1"


@pytest.fixture
def company(serve):
    callers = keys(webui={"team": "support", "user_header": USER_HEADER}, ann={"daily_budget_usd": 5})
    teams = {"support": {"monthly_budget_usd": 100}}
    return serve(keys=callers, teams=teams, models={"smart": {"model": CLAUDE, "fallbacks": [GEMINI]}})


def test_the_chart_shows_the_ledger(visit, serve):
    served = serve()
    for model in (GEMINI, CLAUDE, CLAUDE, "acme/unpriced"):
        assert served.chat(model, "[words=300]").is_success
    rows = {row["model"]: row for row in served.http.get("/v1/usage").json()["data"]}
    page = visit(served, "/ui#usage")
    expect(page.locator(".tiles dd").first).to_have_text("4")
    expect(page.locator("#report")).to_contain_text("whose price is unknown: 1")
    claude, gemini = (box_of(bar)["height"] for bar in page.locator(".chart").first.locator(".day > div").all())
    assert claude / gemini == pytest.approx(rows[CLAUDE]["cost"] / rows[GEMINI]["cost"], rel=0.02)
    assert page.locator(".chart").last.locator(".day > div").count() == 3
    expect(page.locator("tbody").first.locator("tr").last).to_contain_text("unknown")


def test_the_reference_shows_how_to_call_and_renders_every_operation(visit, gateway):
    paths = gateway.http.get("/openapi.json").json()["paths"]
    page = visit(gateway, "/docs")
    expect(page.locator(".pairs")).to_contain_text(re.compile(f"{gateway.url}/v1.*{GEMINI}"))
    row = page.locator(".operation").first
    assert row.locator("summary").evaluate("row => getComputedStyle(row, '::after').content") != "none"
    row.click()
    expect(row).to_contain_text("choices")
    run = subprocess.run(
        ["sh"], input="KEY=any\n" + row.locator("pre").first.inner_text() + "\n", capture_output=True, text=True
    )
    assert "You said: Hello" in run.stdout

    expect(page.locator(".operation")).to_have_count(sum(map(len, paths.values())))
    for _ in range(4):
        page.evaluate("document.querySelectorAll('details').forEach(details => details.open = true)")
        expect(page.locator("details[open]:not(:has(> div))")).to_have_count(0)
    expect(page.locator(".operation").first).to_contain_text('reasoning_effort "none" | "minimal"')
    expect(page.locator(".operation", has_text="Upload a file")).to_contain_text("BodyAs multipart/form-data.")
    assert_fits(page, ".operation")
    assert not re.search(r"undefined|\[object \w", page.locator("main").inner_text())


def test_usage_by_month_team_key_and_user_and_its_export(visit, company):
    company.parts.ledger.clock = lambda: time.time() - 40 * 86400
    company.chat(headers=key("ann")).raise_for_status()
    company.parts.ledger.clock = time.time
    for headers in (key("ann"), user("webui", HTML), user("webui", FORMULA), user("webui", FORMULA)):
        company.chat(headers=headers).raise_for_status()
    page = visit(company, "/ui#usage?period=months&by=caller", key="boss")
    names, requests = (page.locator(f"#report td:nth-child({place})") for place in (1, 2))
    expect(names).to_have_text(["webui", "ann"])
    expect(requests).to_have_text(["3", "2"])
    expect(page.locator("#each-day td:nth-child(2)")).to_have_text(["4", "1"])

    page.get_by_label("Period").select_option(time.strftime("%Y-%m", time.gmtime()))
    page.locator("[name=by]").select_option("Team")
    expect(names).to_have_text(["support", "No team"])
    expect(requests).to_have_text(["3", "1"])
    page.get_by_role("link", name="support").click()
    page.get_by_role("link", name="webui").click()
    expect(names).to_have_text([f"{FORMULA} on webui", f"{HTML} on webui"])
    assert_fits(page, "#report td:last-child", ".budget")

    rows = csv.DictReader(io.StringIO(saved(page, "Export totals").decode()))
    assert {row["user"]: row["requests"] for row in rows} == {f"'{FORMULA}": "2", f"'{HTML}": "1"}
    assert saved(page, "Export each day").startswith(b"day,caller,user,")


def test_a_budget_shows_what_is_held_and_stays_up_to_date(visit, company):
    page = visit(company, "/ui#usage", key="ann", now=time.time())
    expect(page.locator(".budget")).to_contain_text("$0.00 held")
    expect(page.locator("#own-usage")).to_be_visible()
    start(company, "[seconds=600]", headers=key("ann"))
    (row,) = usage(company, "ann")["budgets"]
    page.clock.fast_forward(60_000)
    expect(page.locator(".budget")).to_contain_text(f"${row['reserved']:.2f} held${row['remaining']:.2f} left")
    expect(page.locator(".budget")).to_contain_text(re.compile(rf"\$5.00 a day. It resets {TIME}"))


def test_a_large_company_all_day(visit, serve):
    callers = {f"app{number}": {"user_header": USER_HEADER} for number in range(21)}
    served = serve(keys=keys(**callers), profiles={"gemini-old": {"like": GEMINI, "retires": "2999-01-01"}})
    for number, caller in enumerate([*callers, *["app9"] * 30]):
        served.chat("gemini-old", headers=user(caller, f"user{number}")).raise_for_status()
    page = visit(served, "/ui#usage?by=caller", key="boss", now=time.time())
    expect(page.locator("#report .swatch")).to_have_count(21)

    held, groups = hold(page, "**/v1/usage?*"), []
    page.on("request", lambda request: groups.extend(re.findall(r"group_by=([^&]*)", request.url)))
    page.locator("[name=by]").select_option("User")
    expect(page.locator("#loading")).to_be_visible()
    expect(page.locator("#report")).to_be_empty()
    wait_until(lambda: page.evaluate("true") and held)[0].continue_()
    expect(page.locator("#report")).to_contain_text("These spent most, of 51.")
    expect(page.locator("#loading")).to_be_hidden()
    expect(page.locator("#each-day td:nth-child(2)")).to_have_text(["51"])
    expect(page.locator(".chart").last.locator(".day > div")).to_have_count(1)
    assert set(groups) == {"caller%2Cuser", "day"}

    held = hold(page, "**/v1/usage/retirements")
    page.get_by_role("link", name="Capacity").click()
    expect(page.locator("#targets tbody tr")).to_have_count(1)
    served.chat(headers=key("boss")).raise_for_status()
    page.clock.fast_forward(60_000)
    expect(page.locator("#targets tbody tr")).to_have_count(2)
    held[0].continue_()
    expect(page.locator(".retirement tbody tr")).to_have_count(20)
    expect(page.locator(".retirement")).to_contain_text(re.compile("Last usedapp931.*of 21 keys"))
    served.chat("gemini-old", headers=key("boss")).raise_for_status()
    page.clock.fast_forward(600_000)
    expect(page.locator(".retirement")).to_contain_text("of 22 keys")

    page.clock.set_system_time("2999-03-15")
    page.get_by_role("link", name="Keys", exact=True).click()
    page.locator("#keys a").first.click()
    expect(page.get_by_label("Period")).to_have_value("2999-03")


def test_a_request_is_found_and_its_attempts_are_on_a_timeline(visit, company, vertex):
    vertex.script({"model": "claude", "status": 529, "stall": 0.2}, {"stall": 0.1})
    found = company.chat("smart", headers=user("webui", HTML) | {"x-client-request-id": "<b>ticket"}).headers
    for _ in range(51):
        company.chat("absent", headers=key("ann"))
    page = visit(company, "/ui#requests", key="boss")
    expect(page.locator(".request")).to_have_count(50)
    company.chat(headers=key("ann"))
    refresh(page)
    expect(page.locator(".request").first).to_contain_text("Answered")
    press(page, "Show older")
    expect(page.locator(".request")).to_have_count(53)
    page.get_by_role("link", name="Requests").click()
    expect(page.locator(".request")).to_have_count(50)

    page.get_by_label("Outcome").select_option("Answered")
    expect(page.locator(".request .who")).to_have_text(["ann", f"webui {HTML}"])
    page.locator("#request-filters [name=team]").fill("support")
    page.keyboard.press("Enter")
    expect(page.locator(".request")).to_have_count(1)
    for known in ("<b>ticket", found["x-request-id"]):
        page.get_by_label("Find by id").fill(known)
        page.keyboard.press("Enter")
        page.wait_for_url(re.compile(f"id=.*{known[-6:]}"))
        expect(page.locator(".request[open] li")).to_contain_text(["Vertex overloaded", "a fallback"])
    page.reload()
    expect(page.locator(".calling")).to_have_count(2)
    failed, answered = (box_of(bar) for bar in page.locator(".calling").all())
    first, second = company.http.get(f"/v1/requests/{known}", headers=key("boss")).json()["attempt_details"]
    assert failed["width"] / answered["width"] == pytest.approx(first["duration_ms"] / second["duration_ms"], rel=0.05)
    assert answered["x"] >= failed["x"] + failed["width"] - 1
    assert_fits(page, ".request .cost", ".timeline")

    sign_in(page, "ann")
    expect(page.locator("#requests")).to_have_text("No request in the history matches.")


def test_capacity_is_live_and_names_who_calls_a_retiring_model(visit, serve, vertex):
    profiles = {"gemini-old": {"like": GEMINI, "retires": "2999-01-01"}}
    served = serve(
        keys=keys(ann={}),
        profiles=profiles,
        models={CLAUDE: {"fallbacks": [GEMINI]}},
        retries={"cool_down_seconds": 60},
    )
    served.http.headers.update(key("ann"))
    served.chat("gemini-old").raise_for_status()
    page = visit(served, "/ui#capacity", key="boss")
    expect(page.locator("#targets tbody tr")).to_contain_text(["Healthy"])
    expect(page.locator(".retirement")).to_contain_text(re.compile("gemini-old.*Jan 1, 2999.*ann"))

    vertex.script({"model": "claude", "status": 503, "times": None})
    for _ in range(3):
        served.chat(CLAUDE)
    vertex.capacity({"requests_per_second": 2})
    with ThreadPoolExecutor(16) as pool:
        for _ in range(16):
            pool.submit(served.chat)
        try:
            short = page.locator("#targets tr", has_text="Short of room")
            expect(short.locator(".queue")).to_have_text(re.compile("^[1-9]"))
            expect(short.locator(".rate")).to_contain_text("a second")
        finally:
            vertex.capacity()
            served.parts.lanes.is_closed = True
    expect(page.locator("#targets tbody tr").first).to_contain_text(re.compile(f"{CLAUDE}.*Resting3 failures in a row"))
    assert_fits(page, "#targets .queue:is(td)", ".retirement td:last-child")

    sign_in(page, "ann")
    expect(page.locator("#capacity-barred")).to_be_visible()
    expect(page.locator("#targets")).to_be_empty()
    expect(page.locator(".retirement")).to_be_visible()
    assert served.http.get("/v1/capacity").status_code == served.http.get("/v1/teams").status_code == 403


def test_a_team_is_made_limited_and_deleted(visit, company):
    page = visit(company, "/ui#keys", key="boss")
    form, row = page.locator("#key-settings"), page.locator("#teams tr", has_text="search")
    expect(page.locator("#teams tr", has_text="support")).to_contain_text("Set in the settings file")
    press(page, "New team")
    expect(form.locator(":is(input, select):visible")).to_have_count(7)
    form.get_by_label("Name", exact=True).fill("search")
    form.get_by_label("Dollars a month", exact=True).fill("50")
    form.get_by_label("Labels").fill("unit=7")
    press(page, "Make team")
    expect(row).to_contain_text("$50.00 a monthunit=7")
    assert_fits(page, "#teams .controls button:last-child")

    press(page, "New key")
    form.get_by_label("Name", exact=True).fill("app")
    form.locator("[name=team]").select_option("search")
    press(page, "Make key")
    expect(page.locator("#secret")).to_contain_text("sk-vg-")
    secret = key(page.locator("#secret").inner_text())
    press(page, "Done")
    press(page, "Edit the team search")
    form.get_by_label("Dollars a month", exact=True).fill("0")
    press(page, "Save")
    expect(page.locator("#key-changes")).to_contain_text("boss changed the team search$50.00 a month →")
    assert "the team search" in company.chat(headers=secret).json()["error"]["message"]
    page.get_by_role("link", name="Usage").click()
    expect(page.locator(".budget", has_text="search").locator(".meter .spent")).to_be_visible()
    page.get_by_role("link", name="Keys").click()

    press(page, "Delete the team search")
    press(page, "Delete team")
    expect(page.locator("#delete-team-dialog .error")).to_contain_text("still has keys: app")
    company.http.delete("/v1/keys/app", headers=key("boss"))
    press(page, "Delete team")
    expect(row).to_have_count(0)


def test_the_search_finds_teams_as_it_does_keys(visit, company):
    for number in range(101):
        company.http.post("/v1/teams", json={"name": f"unit-{number:03}"}, headers=key("boss"))
    page = visit(company, "/ui#keys", key="boss")
    expect(page.locator("#teams")).to_contain_text("These are the first of 102.")
    page.get_by_placeholder("Find a key or team").fill("UNIT-100")
    expect(page.locator("#teams b")).to_have_text(["unit-100"])
    page.get_by_placeholder("Find a key or team").fill("ann")
    expect(page.locator("#teams")).to_have_text("No team matches.")


def test_a_keys_row_says_what_its_team_means_for_it(visit, serve):
    served = serve(keys=keys(), teams={"kept": {"requests_per_minute": 1}, "gone": {}})
    for name, team in (("ann", "kept"), ("bob", "gone")):
        served.http.post("/v1/keys", json={"name": name, "team": team}, headers=key("boss"))
    rewrite(served.file, teams={"kept": {"requests_per_minute": 1}})
    wait_until(lambda: "gone" not in served.parts.keyring.teams)
    page = visit(served, "/ui#keys", key="boss")
    expect(page.locator("#keys tr", has_text="ann")).to_contain_text("annin keptNo limits of its own")
    expect(page.locator("#keys tr", has_text="bob").locator(".badge")).to_have_text("refused: no such team")
    expect(page.locator("#teams")).to_contain_text("1 request a minute")


def test_the_form_for_a_key_fits_a_phone_after_that_for_a_team(visit, company):
    page = visit(company, "/ui#keys", key="boss")
    page.set_viewport_size(PHONE)
    press(page, "New team")
    press(page, "Cancel")
    press(page, "New key")
    expect(page.locator("#key-settings .primary")).to_be_in_viewport(ratio=1)
    expires = page.get_by_label("Expires")
    width = box_of(expires)["width"]
    expires.evaluate("field => field.style.width = 'max-content'")
    assert width >= box_of(expires)["width"]


def test_a_key_is_made_limited_rotated_and_revoked(visit, company):
    page = visit(company, "/ui#keys", key="boss")
    form, row = page.locator("#key-settings"), page.locator("#keys tr", has_text="shop")

    def take_secret():
        expect(page.locator("#secret")).to_contain_text("sk-vg-")
        press(page, "Copy")
        expect(page.locator("#copy-secret")).to_have_text("Copied")
        press(page, "Done")
        expect(page.locator("#secret")).to_be_empty()
        return key(page.evaluate("navigator.clipboard.readText()"))

    expect(page.locator("#teams")).to_contain_text("support$100.00 a month")
    press(page, "New key")
    form.get_by_label("Name", exact=True).fill(HTML[:60])
    press(page, "Make key")
    expect(form.locator(".error")).to_contain_text("a name has up to 64 letters")
    form.get_by_label("Name", exact=True).fill("shop")
    form.locator("[name=team]").select_option("support")
    form.get_by_label("Dollars a month", exact=True).fill("20")
    form.get_by_label("Models").fill(f"gemini-*, {HTML}")
    form.get_by_label("Expires").fill("2999-01-01T12:30")
    form.get_by_text("End users and weight").click()
    form.get_by_label("Labels").fill("app=shop, stage=test")
    assert_fits(page, "#key-settings .primary")
    press(page, "Make key")
    first = take_secret()
    assert [company.chat(model, headers=first).status_code for model in (GEMINI, CLAUDE)] == [200, 403]
    expect(row).to_contain_text(f"$20.00 a monthonly gemini-*, {HTML}")
    assert_fits(page, "#keys .controls button:last-child")

    press(page, "Edit shop")
    company.http.patch("/v1/keys/shop", json={"concurrency": 3}, headers=key("boss"))
    form.get_by_label("Dollars a month", exact=True).fill("")
    form.get_by_label("Each user's dollars a day").fill("0.5")
    form.get_by_label("Labels").fill("app=shop")
    press(page, "Save")
    expect(row).to_contain_text("3 at onceeach user: $0.50 a day")
    now = company.http.get("/v1/keys/shop", headers=key("boss")).json()
    assert (now["monthly_budget_usd"], now["labels"], now["expires"][:4]) == (None, {"app": "shop"}, "2999")
    expect(page.locator("#key-changes")).to_contain_text("$20.00 a month → none")

    press(page, "Rotate shop")
    press(page, "Rotate key")
    second = take_secret()
    assert [company.chat(headers=each).status_code for each in (first, second)] == [401, 200]
    press(page, "Revoke shop")
    press(page, "Revoke key")
    expect(row).to_have_count(0)
    assert company.chat(headers=second).status_code == 401

    press(page, "New key")
    form.get_by_label("Name", exact=True).fill("shop")
    form.get_by_label("Operator").check()
    press(page, "Make key")
    form.get_by_label("Take over").check()
    press(page, "Make key")
    page.get_by_label("API key").fill(take_secret()["authorization"].split()[1])
    page.keyboard.press("Enter")
    expect(page.locator("#who")).to_have_text("shop")
    press(page, "Rotate shop")
    press(page, "Rotate key")
    take_secret()
    expect(page.locator("#key-changes")).to_contain_text("shop rotated shop")

    sign_in(page, "ann")
    expect(page.locator("#keys-barred")).to_be_visible()
    assert "webui" not in page.locator("#keys-view").text_content()


def test_a_batch_is_started_followed_downloaded_and_cancelled(visit, company, vertex):
    page = visit(company, "/ui#batches", key="ann")
    card = page.locator(".batch").first

    def start_batch(name, content):
        page.locator("#batch-order [name=file]").set_input_files(
            {"name": name, "mimeType": "text/plain", "buffer": content}
        )
        press(page, "Start batch")

    expect(page.locator("#batches")).to_contain_text("no batches yet")
    example = saved(page, "Download an example")
    start_batch("notes.txt", b"Not JSON")
    expect(page.locator("#batch-order .error")).to_contain_text("must be a JSON object")
    start_batch("broken.jsonl", example + b"{nope\n")
    expect(card).to_contain_text(re.compile("Failed.*Line 4: "))

    vertex.script({"contains": "Lima", "status": 400, "times": None})
    start_batch("<b id=hit>.jsonl", example)
    expect(card).to_contain_text(
        re.compile(r"<b id=hit>.jsonlCompleted2 of 3 answered1 failed<?\$0.0+\d, at the flex price")
    )
    for button, cities in (("Download results", {"Oslo", "Accra"}), ("Download errors", {"Lima"})):
        assert {json.loads(line)["custom_id"] for line in saved(page, button, card).splitlines()} == cities

    vertex.script({"contains": "Accra", "status": 429, "times": None})
    start_batch("slow.jsonl", example.replace(GEMINI.encode(), CLAUDE.encode()))
    expect(card).to_contain_text(re.compile("In progress1 of 3 answered.* so far, at full price"))
    expect(card.locator(".note")).to_contain_text("full price")
    assert_fits(page, ".batch .meter", ".batch button")
    page.on("dialog", lambda dialog: dialog.accept())
    press(card, "Cancel")
    expect(card.locator(".badge")).to_have_text("Cancelled")

    sign_in(page, "webui")
    expect(page.locator("#batches")).to_contain_text("no batches yet")


def test_the_demo_has_a_past_that_is_marked_and_that_no_real_store_gets(visit, gateway, tmp_path):
    file, real = tmp_path / "settings.yaml", tmp_path / "real.db"
    file.write_text(f"store: sqlite:///{real}")
    with gateway_process(file, "--demo") as demo:
        rows = demo.http.get("/v1/usage?group_by=team,caller").json()["data"]
        assert len(rows) == 4
        assert all(row[name].startswith("sample-") for row in rows for name in ("team", "caller"))
        page = visit(demo, "/ui#requests")
        expect(page.locator("#made-up")).to_be_visible()
        expect(page.locator(".request", has_text="fallback")).to_contain_text("sample-agent")
        page.get_by_role("link", name="Keys").click()
        expect(page.locator("#keys-off")).to_be_visible()
        page.goto("about:blank")
    assert not real.exists()
    assert gateway.http.get("/v1/me").json()["demo"] is False
