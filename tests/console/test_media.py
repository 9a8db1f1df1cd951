"""Pictures, speech, transcription and video, in Chromium."""

import io
import re
import wave

from tests.console.support import HTML, TIME, assert_fits, expect, hold, press, refresh, saved, sign_in
from tests.spend.support import keys
from tests.support.servers import wait_until
from tests.support.tasks import QUICK, finished, start


def order_video(page, words):
    expect(page.locator("#order [name=model]")).to_have_value(re.compile("omni"))
    page.get_by_label("Describe a video").fill(words)
    page.get_by_role("button", name="Make video").click()


def test_a_failed_video_gives_its_reason_and_a_running_one_can_be_cancelled(visit, serve):
    page = visit(serve(), "/ui#video")
    order_video(page, "[fail=status] [seconds=0]")
    expect(page.locator(".task")).to_contain_text("blocked by the safety filters")
    order_video(page, "[seconds=600]")
    dialogs = []
    page.on("dialog", lambda dialog: (dialogs.append(dialog.message), dialog.dismiss()))
    page.get_by_role("button", name="Cancel").click()
    page.get_by_role("button", name="Delete").nth(1).wait_for()
    page.mouse.down(click_count=2)
    page.mouse.up(click_count=2)
    expect(page.locator(".task .badge")).to_have_text(["Cancelled", "Failed"])
    assert not dialogs


def test_a_video_whose_answer_was_lost_is_not_bought_again(visit, serve, vertex):
    page = visit(serve(), "/ui#video")
    page.route("**/v1beta/interactions", lambda route: (route.fetch(), route.abort()), times=1)
    order_video(page, "A puppy")
    expect(page.locator("#video-error")).to_contain_text("did not answer")
    page.get_by_role("button", name="Make video").click()
    expect(page.locator(".task")).to_have_count(1)
    assert vertex.stats()["interactions_created"] == 1


def test_a_video_plays(visit, serve, vertex):
    page = visit(serve(keys=keys(), tasks=QUICK), "/ui#video", key="boss")
    order_video(page, "   ")
    expect(page.locator("#video-error")).to_have_text("Describe the video first.")
    held = hold(page, "**/v1beta/interactions")
    order_video(page, f"{HTML} [seconds=1]")
    page.get_by_label("Describe a video").fill("The next one")
    held[0].continue_()
    expect(page.get_by_role("progressbar")).to_be_visible()
    expect(page.locator("video")).to_have_attribute("src", re.compile("^blob:"))
    assert vertex.stats()["interactions_created"] == 1

    page.reload()
    expect(page.get_by_label("Describe a video")).to_have_value("The next one")
    expect(page.locator(".task h3")).to_have_text(f"{HTML} [seconds=1]")
    expect(page.locator(".task")).to_contain_text(re.compile(f"Expires {TIME}"))
    assert_fits(page, ".task")
    page.route("**/content", lambda route: route.abort(), times=1)
    press(page, "Play")
    expect(page.locator(".task .error")).to_contain_text("did not answer")

    held, downloads, button = hold(page, "**/content"), [], page.get_by_role("button", name="Download")
    page.on("download", lambda download: downloads.append(download))
    for _ in range(3):
        button.click()
    expect(button).to_have_attribute("aria-busy", "true")
    held[0].continue_()
    expect(button).not_to_have_attribute("aria-busy", "true")
    assert [each.path().read_bytes()[4:8] for each in downloads] == [b"ftyp"]
    page.locator("video").evaluate("video => video.play()")
    wait_until(lambda: page.locator("video").evaluate("video => video.currentTime > 0 && video.videoWidth > 0"))
    page.on("dialog", lambda dialog: dialog.accept())
    press(page, "Delete")
    expect(page.locator("#tasks")).to_contain_text("No tasks yet")


def test_another_key_sees_nothing_of_the_first(visit, serve):
    page = visit(serve(keys=keys(ann={"daily_budget_usd": 0.5}, bob={}), tasks=QUICK), "/ui#video", key="ann")
    order_video(page, "Secret one [seconds=0]")
    expect(page.locator("video")).to_be_visible()
    page.get_by_label("Length").select_option("8s")
    order_video(page, "Secret two")
    expect(page.locator("#video-error")).to_contain_text(re.compile(r"about \$\d.\d\d, and ann has .* of \$0.50 a day"))
    sign_in(page, "bob")
    expect(page.locator("#tasks")).to_contain_text("No tasks yet")
    assert not re.search(r"ann|Secret|\$", page.locator("#video-view").text_content())
    expect(page.get_by_label("Describe a video")).to_have_value("")
    sign_in(page, "ann")
    expect(page.get_by_label("Describe a video")).to_have_value("Secret two")


def test_the_list_follows_what_is_made_and_deleted_elsewhere(visit, serve):
    served = serve()
    made = [start(served, "[seconds=600]") for _ in range(8)]
    page, ids = visit(served, "/ui#video"), ".task code"
    expect(page.locator(ids)).to_have_count(8)
    page.get_by_role("link", name="Usage").first.click()
    made += [start(served, "[seconds=600]") for _ in range(25)]
    page.get_by_role("link", name="Playground").click()
    expect(page.locator(ids)).to_have_text(made[:2:-1])
    press(page, "Show older")
    expect(page.locator(ids)).to_have_text(made[::-1])
    expect(page.locator("#tasks .older")).to_have_count(0)

    page.reload()
    expect(page.locator(ids)).to_have_count(30)
    for task in made[3:]:
        served.http.delete(f"/v1/tasks/{task}").raise_for_status()
    refresh(page)
    expect(page.locator(ids)).to_have_text(made[2::-1])

    page.route("**/v1/tasks?*", lambda route: route.fulfill(status=503, json={"error": {"message": "It is down."}}))
    page.reload()
    expect(page.locator("#trouble")).to_have_text("It is down.")
    expect(page.locator("#tasks")).to_be_empty()


def test_a_task_that_vertex_has_lost_or_will_not_show_says_so(visit, serve, vertex):
    served = serve(tasks={"poll_seconds": 0.1})
    finished(served, start(served))
    vertex.reset()
    page = visit(served, "/ui#video")
    press(page, "Play")
    expect(page.locator(".task")).to_contain_text("Vertex AI no longer has this video.")
    expect(page.locator(".task .badge")).to_have_text("Gone")

    start(served, "[seconds=600]")
    vertex.script({"path": "interactions/", "status": 403, "message": "Access was withdrawn.", "times": None})
    refresh(page)
    expect(page.locator(".task .note").first).to_contain_text(
        re.compile("cannot learn its state.*Access was withdrawn")
    )


def test_a_picture_is_made_and_then_edited(visit, gateway, vertex):
    page = visit(gateway, "/ui#pictures")
    profiles = {model.entry: model.profile for model in gateway.parts.router.live_models()}
    for view, output in (("pictures", "image"), ("speech", "audio")):
        suited = [name for name, profile in profiles.items() if output in profile.outputs]
        expect(page.locator(f"#{view}-view [name=model] option")).to_have_text(suited)
    expect(page.locator("#transcription-view [name=model] option")).to_have_text(["gemini-3.5-transcribe"])
    expect(page.locator("#options [name=model]")).not_to_contain_text("transcribe")
    page.get_by_label("Describe a picture").fill(HTML)
    page.locator("[name=size]").select_option("Wide")
    press(page, "Make picture")
    expect(page.locator("#pictures-view h3")).to_have_text(HTML)
    expect(page.locator("#pictures-view .facts")).to_contain_text(re.compile(r"1264x848.*\$0\.\d"))
    wait_until(lambda: page.locator(".screen img").evaluate("image => image.naturalWidth == 1264"))
    assert saved(page, "Download").startswith(b"\x89PNG")

    press(page, "Edit this")
    page.keyboard.type("Make it night")
    press(page, "Edit 1 picture")
    expect(page.locator(".screen img")).to_have_count(2)
    parts = vertex.last()["body"]["contents"][0]["parts"]
    assert sorted(part.get("text", "image") for part in parts) == ["Make it night", "image"]
    assert_fits(page, "#picture-order .primary", ".screen img")
    page.get_by_role("link", name="Its record").first.click()
    expect(page.locator(".request[open]")).to_contain_text("Image edits")


def test_speech_plays_and_can_be_transcribed(visit, gateway, vertex):
    page = visit(gateway, "/ui#speech")
    page.get_by_label("What is to be said").fill(HTML)
    page.get_by_label("Voice").select_option("Puck")
    press(page, "Speak")
    expect(page.locator("#speech-view .text")).to_have_text(HTML)
    expect(page.locator("#speech-view .facts b")).to_contain_text("$0.0")
    assert "Puck" in str(vertex.last()["body"]["generationConfig"])
    sound = saved(page, "Download")
    with wave.open(io.BytesIO(sound)) as file:
        seconds = file.getnframes() / file.getframerate()
    wait_until(
        lambda: page.locator("#speech-view audio").evaluate(f"audio => Math.abs(audio.duration - {seconds}) < 0.01")
    )
    assert_fits(page, "#speech-view audio")

    page.get_by_role("link", name="Transcription").click()
    page.get_by_label("Recording").set_input_files({"name": "<b id=hit>.wav", "mimeType": "audio/wav", "buffer": sound})
    page.locator("[name=format]").select_option("srt")
    press(page, "Transcribe")
    expect(page.locator("#transcription-view h3")).to_have_text("<b id=hit>.wav")
    expect(page.locator("#transcription-view .text")).to_contain_text("-->")
    assert saved(page, "Download").startswith(b"1\n00:00:00,")
    assert_fits(page, "#transcription-view .text")
