"""The playground's chat, in Chromium."""

import os
import re
import subprocess

from tests.console.support import HTML, PHONE, TIME, assert_fits, expect, press, sign_in, use_key
from tests.spend.support import PRICES, key, keys
from tests.support.servers import CLAUDE, GEMINI, wait_until

KEY = "sk-console-test"
FOOTER = ".assistant > .facts"


def say(page, words):
    expect(page.locator("#explanation")).to_contain_text("POST")
    page.get_by_label("Message", exact=True).fill(words)
    page.keyboard.press("Enter")


def choose(page, model, other_fields=None):
    page.locator("#options [name=model]").select_option(model)
    if other_fields:
        page.locator("#options details").evaluate("details => details.open = true")
        page.get_by_label("Other fields").fill(other_fields)


def test_a_chat_with_reasoning_a_tool_call_cost_and_the_explain_view(visit, gateway, vertex):
    page = visit(gateway, "/")
    page.locator("#options [name=model]").select_option(CLAUDE)
    page.locator("#options [name=effort]").select_option("high")
    page.get_by_label("Temperature").fill("0.2")
    page.get_by_label("Weather tool").check()
    expect(page.locator("#explanation")).to_contain_text("adjusted temperature: this model does not take it")
    assert not vertex.requests()

    vertex.script(
        {"reply": {"thought": "Look it up.", "calls": [{"name": "get_weather", "arguments": {"city": "Oslo"}}]}}
    )
    say(page, "Weather in Oslo?")
    expect(page.locator(".reasoning")).to_contain_text("Look it up.")
    expect(page.locator(".call pre")).to_have_text(re.compile(r'get_weather {"city": ?"Oslo"}'))
    expect(page.locator(FOOTER)).to_have_text(re.compile(rf"{CLAUDE} in global.*\$0\.0+[1-9].*adjusted: temperature"))
    page.get_by_label("Result of get_weather").fill("Snow")
    page.keyboard.press("Enter")
    expect(page.locator(".assistant").last).to_contain_text("The tools returned: Snow")
    expect(page.locator("#prompt:focus")).to_have_value("")
    assert vertex.stats()["signatures_verified"] == 1
    assert_fits(page, "#send", "#copy")
    page.set_viewport_size(PHONE)
    expect(page.locator("#send")).to_be_in_viewport(ratio=1)


def test_text_shows_as_it_arrives_and_stop_cancels_the_call(visit, gateway, vertex):
    page = visit(gateway)
    vertex.script({"stall_after": 3})
    say(page, "Go on [words=200]")
    expect(page.locator(".assistant")).to_contain_text("[emulated]")
    page.locator("#prompt").fill("And then")
    page.get_by_role("button", name="Stop").click()
    expect(page.locator(".assistant")).to_contain_text("You stopped this reply.")
    wait_until(lambda: vertex.stats()["disconnects"] == 1)
    expect(page.locator("#prompt")).to_have_value("Go on [words=200]\n\nAnd then")

    vertex.script({"stall_after": 3})
    page.locator("#send").dblclick()
    expect(page.locator(".assistant[aria-busy=true]")).to_contain_text("[emulated]")
    expect(page.locator("#stop")).to_be_visible()
    page.reload()
    expect(page.locator("#prompt")).to_have_value("Go on [words=200]\n\nAnd then")


def test_a_reply_that_fails_says_so_and_can_be_sent_again(visit, gateway, vertex):
    page = visit(gateway)
    vertex.script({"error_after": 3, "message": "It broke"})
    say(page, "Once [words=200]")
    expect(page.locator(".assistant .error")).to_contain_text("It broke")
    expect(page.locator("#prompt")).to_have_value("Once [words=200]")
    page.keyboard.press("Enter")
    expect(page.locator(FOOTER)).to_be_visible()
    assert len(vertex.last()["body"]["contents"]) == 1


def test_other_fields_are_checked_as_they_are_typed(visit, gateway):
    page = visit(gateway)
    page.get_by_text("System prompt and other fields").click()
    page.get_by_label("Other fields").fill('{"max_tokens": ')
    expect(page.locator("#explanation")).to_contain_text("not valid JSON")
    expect(page.get_by_role("button", name="Copy as curl")).to_be_disabled()
    page.get_by_label("Other fields").fill('{"logprobs": true}')
    expect(page.locator("#explanation")).to_contain_text("gives no logprobs")
    page.get_by_label("Other fields").fill('{"max_tokens": 77}')
    expect(page.locator("#explanation")).to_contain_text('"maxOutputTokens": 77')


def test_html_stays_text(visit, gateway, vertex):
    page = visit(gateway)
    page.locator("#options [name=effort]").select_option("high")
    page.get_by_label("Weather tool").check()
    call = {"name": "get_weather", "arguments": {"city": "<b id=hit>"}}
    vertex.script({"reply": {"text": HTML, "thought": HTML, "calls": [call]}}, {"status": 400, "message": HTML})
    say(page, HTML)
    expect(page.locator(FOOTER)).to_be_visible()
    assert page.locator("#transcript .text").all_text_contents() == [HTML] * 3
    expect(page.locator(".call")).to_contain_text("<b id=hit>")
    expect(page.locator("#explanation")).to_contain_text("<script>")
    page.get_by_role("button", name="Send results").click()
    expect(page.locator(".assistant .error")).to_have_text(HTML)
    assert page.locator("#hit, main img, main script").count() == 0
    assert page.title() == "vertex-gateway"


def test_the_copied_curl_works_in_a_shell_and_has_no_key(visit, serve, vertex):
    page = visit(serve(api_keys=[KEY]), key=KEY)
    words = "it's \"$HOME\" `pwd` $(echo x) \\n ! '' 小狗\nJSON\n" + "long " * 30_000 + "[words=3]"
    say(page, words)
    expect(page.locator(FOOTER)).to_be_visible()
    from_the_page = vertex.last()["body"]
    page.get_by_role("button", name="Copy as curl").click()
    expect(page.locator("#copied")).to_have_text("Copied. Set KEY to your API key before you run it.")
    command = page.evaluate("navigator.clipboard.readText()")
    assert KEY not in command

    vertex.reset()

    def run(secret):
        return subprocess.run(["sh"], input=command, env=os.environ | {"KEY": secret}, capture_output=True, text=True)

    assert "Set KEY to your API key" in run("").stderr
    assert run(KEY).stdout.endswith("data: [DONE]\n\n")
    assert vertex.last()["body"] == from_the_page
    assert from_the_page["contents"][0]["parts"][0]["text"] == words


def test_the_key_lasts_as_long_as_the_tab(visit, serve):
    page = visit(serve(api_keys=[KEY]))
    expect(page.locator("#notice")).to_contain_text("needs an API key")
    use_key(page, "wrong")
    expect(page.locator("#notice")).to_have_text("This API key is not valid.")
    use_key(page, f" {KEY} ")
    expect(page.locator("#notice")).to_be_hidden()
    page.reload()
    expect(page.locator("#options [name=model]")).to_have_value(GEMINI)
    assert KEY not in page.url + str(page.context.storage_state())
    other_tab = page.context.new_page()
    other_tab.goto(page.url)
    expect(other_tab.locator("#notice")).to_contain_text("needs an API key")


def test_a_chat_by_keyboard_alone(visit, gateway):
    page = visit(gateway)
    expect(page.locator("#explanation")).to_contain_text("POST")
    for _ in range(30):
        page.keyboard.press("Tab")
        if page.evaluate("document.activeElement.id") == "prompt":
            break
    height = page.locator("#prompt").bounding_box()["height"]
    page.keyboard.type("one")
    page.keyboard.press("Shift+Enter")
    page.keyboard.type("two")
    assert page.locator("#prompt").bounding_box()["height"] > height
    page.keyboard.press("Enter")
    expect(page.locator(".assistant")).to_contain_text("You said: one\ntwo")


def test_work_outlasts_a_spent_key_another_page_and_a_reload(visit, serve, vertex):
    served = serve(keys=keys(ann={"daily_budget_usd": 0.001}, bob={}), prices=PRICES)
    page = visit(served, key="ann")
    say(page, "First [words=200]")
    expect(page.locator(FOOTER)).to_be_visible()
    choose(page, CLAUDE)
    say(page, "Second")
    expect(page.locator(".assistant .error")).to_have_text(re.compile(rf"budget of \$0.001 a day. It resets at {TIME}"))

    sign_in(page, "bob")
    page.get_by_role("link", name="API", exact=True).click()
    page.get_by_role("link", name="Playground").click()
    expect(page.locator("#options [name=model]")).to_have_value(CLAUDE)
    page.reload()
    expect(page.locator("#options [name=model]")).to_have_value(CLAUDE)
    expect(page.locator("#prompt")).to_have_value("Second")
    expect(page.locator(FOOTER)).to_contain_text(GEMINI)
    press(page, "Send")
    expect(page.locator(FOOTER)).to_have_count(2)
    assert [each["role"] for each in vertex.last()["body"]["messages"]] == ["user", "assistant", "user"]


def test_enter_goes_to_the_next_call_that_has_no_result(visit, gateway):
    page = visit(gateway)
    page.get_by_label("Weather tool").check()
    say(page, "Weather [parallel=3]")
    expect(page.locator(FOOTER)).to_be_visible()
    page.locator(".call input").nth(1).fill("Rain")
    page.reload()
    expect(page.locator("#explanation")).to_contain_text("Rain")
    page.locator(".call input").nth(1).focus()
    page.keyboard.type("\nSun\nSnow\n")
    expect(page.locator(".assistant").last).to_contain_text(re.compile("Sun.*Rain.*Snow"))


def test_a_fallback_after_a_slow_start_names_the_model_that_answered(visit, serve, vertex):
    page = visit(serve(models={CLAUDE: {"fallbacks": [GEMINI]}}, limits={"keep_alive_seconds": 0.05}))
    choose(page, CLAUDE)
    vertex.script({"model": "claude", "stall": 0.3, "status": 529})
    say(page, "Hi")
    expect(page.locator(FOOTER)).to_contain_text(f"{GEMINI} in global2 calls")
    attempts = [f"{CLAUDE} in globalVertex overloaded", f"{GEMINI} in globalAnswereda fallback"]
    expect(page.locator("#explanation .timeline li")).to_contain_text(attempts)
    expect(page.locator(".address")).to_contain_text([":streamRawPredict", ":streamGenerateContent"])

    page.get_by_label("Temperature").fill("0.5")
    expect(page.locator("#inspector-title")).to_have_text("The last message, with these options")
    press(page, "Copy as curl")
    expect(page.locator("#copied")).to_have_text("Copied.")
    assert re.findall(r'"content": "(.*)"', page.evaluate("navigator.clipboard.readText()")) == ["Hi"]

    page.route("**/v1/requests/*", lambda route: route.abort())
    vertex.script({"model": "claude", "stall": 0.3, "status": 529})
    say(page, "With no record")
    expect(page.locator("#explanation")).to_contain_text("The history has no record of it")
    expect(page.locator(FOOTER).nth(1)).not_to_contain_text(CLAUDE)


def test_all_that_was_paid_for_is_shown_and_an_image_goes_back(visit, gateway, vertex):
    page = visit(gateway)
    choose(page, GEMINI, '{"n": 2, "web_search_options": {}}')
    say(page, "News")
    expect(page.locator(".answer")).to_contain_text(["You said: News"] * 2)
    expect(page.locator(".sources a")).to_have_count(2)

    press(page, "New chat")
    choose(page, "gemini-3.8-flash-tts", '{"modalities": ["audio"]}')
    say(page, "Speak")
    wait_until(lambda: page.locator(".answer audio").evaluate("audio => audio.duration > 0"))

    press(page, "New chat")
    choose(page, "gemini-3.1-flash-image", "{}")
    say(page, "A cat")
    expect(page.locator(FOOTER)).to_be_visible()
    page.reload()
    say(page, "Make it blue")
    expect(page.locator(".answer img")).to_have_count(2)
    sent_back = [
        part["inlineData"]["data"] for part in vertex.last()["body"]["contents"][1]["parts"] if "inlineData" in part
    ]
    assert sent_back == [page.locator(".answer img").first.get_attribute("src").partition(",")[2]]


def test_failures_and_money_are_in_plain_words(visit, serve, vertex):
    served = serve(keys=keys(ann={"requests_per_minute": 1}, bob={"models": ["text-*"]}))
    page = visit(served, key="ann")
    vertex.script({"cut_after": 3})
    say(page, "Go [words=200]")
    expect(page.locator(".assistant .error")).to_have_text(
        "The connection to Vertex AI in global broke: its reply was cut short."
    )
    wait_until(lambda: served.chat(headers=key("ann")).status_code == 429)
    press(page, "Send")
    expect(page.locator(".assistant .error")).to_contain_text(re.compile(r"again in \d+ ?s"))
    page.route("**/v1/chat/completions", lambda route: route.abort())
    press(page, "Send")
    expect(page.locator(".assistant .error")).to_have_text("The gateway did not answer. Is it still running?")

    sign_in(page, "bob")
    expect(page.locator("#send")).to_be_disabled()
    purposes = ["chat", "pictures", "speech", "transcription", "video"]
    expect(page.locator(".no-models")).to_contain_text([f"This key has no model for {each}." for each in purposes])

    words = {
        "$0.9": "$0.90",
        "$0.278016": "$0.28",
        "$0.0471": "$0.047",
        "$0.00062": "$0.0006",
        "$0.000004": "<$0.0001",
        "$0": "$0.00",
        "$1200": "$1,200.00",
    }
    plain = "async texts => texts.map((await import('./ui/shared/words.js')).plain)"
    assert page.evaluate(plain, [*words]) == [*words.values()]
