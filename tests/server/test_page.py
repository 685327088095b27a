"""The page, in real Chromium."""

import hashlib
import json
import os
import re
import shlex
import shutil
import subprocess

import numpy as np
import pytest
from playwright.sync_api import expect, sync_playwright
from recordings import HUMAN, RATE, SYNTHETIC, ffmpeg, in_turns, other_person, speech, tone, write

import earwitness
from earwitness.server.access import Access

FLAGS = [
    "--disable-gpu",
    "--disable-quic",
    "--no-first-run",
    "--disable-background-networking",
    "--disable-component-update",
    "--disable-sync",
    "--use-fake-device-for-media-stream",
]
FIREFOX = os.environ.get("EARWITNESS_TEST_FIREFOX")
PATIENCE_MS = int(os.environ.get("EARWITNESS_PATIENCE_MS", 120_000))
MARKUP = '<img src=x onerror="alert(1)">&amp;\u202e.wav'
SHOWN = MARKUP.replace("\u202e", "\\u202e")
SILENT_MICROPHONE = """() => {
    const context = new AudioContext(), end = context.createMediaStreamDestination();
    const tone = new OscillatorNode(context);
    tone.connect(end);
    tone.start();
    navigator.mediaDevices.getUserMedia = async () => end.stream;
}"""
expect.set_options(timeout=PATIENCE_MS)


@pytest.fixture(scope="module")
def browser(tmp_path_factory):
    if FIREFOX:
        with sync_playwright() as playwright:
            yield playwright.firefox.launch(channel="moz-firefox", executable_path=FIREFOX)
        return
    if not (chromium := shutil.which("chromium") or shutil.which("google-chrome")):
        pytest.skip("needs chromium on PATH")
    microphone = write(tmp_path_factory.mktemp("microphone") / "speech.wav", speech())
    flags = [*FLAGS, f"--use-file-for-fake-audio-capture={microphone}"]
    with sync_playwright() as playwright:
        yield playwright.chromium.launch(executable_path=chromium, args=flags)


@pytest.fixture
def page(browser, client):
    """A phone's screen. A script error, a breach of the policy or an outside request fails."""
    with browser.new_context(viewport={"width": 320, "height": 700}) as context:
        page, faults = context.new_page(), []
        page.set_default_timeout(PATIENCE_MS)
        page.on("pageerror", lambda error: faults.append(error))
        page.on("console", lambda m: "Content Security Policy" in m.text and faults.append(m))
        page.on("request", lambda r: re.match(r"http(?!://127.0.0.1:)", r.url) and faults.append(r))
        page.goto(str(client.base_url))
        yield page
        for font in "1em system-ui", "1.3em monospace":  # wider than any that a phone has
            page.evaluate("font => document.documentElement.style.font = font", font)
            page.evaluate("document.body.style.fontFamily = 'inherit'")
            assert page.evaluate("document.documentElement.scrollWidth <= innerWidth"), font
        assert not faults


def choose(page, path, field="file", name=None):
    file = {"name": name or path.name, "mimeType": "", "buffer": path.read_bytes()}
    page.set_input_files(f"[name={field}]", file)


def position(page):
    return float(page.get_by_role("slider").get_attribute("aria-valuenow"))


def saved(page, button, folder):
    with page.expect_download() as download:
        page.get_by_role("button", name=button).click()
    download.value.save_as(path := folder / download.value.suggested_filename)
    return path


def test_a_verdict_its_error_rate_and_playing_by_keyboard_and_pointer(page, model):
    page.get_by_role("button", name="a synthetic voice").press("Enter")
    expect(page.get_by_role("status")).to_contain_text("Probably a synthetic voice")
    rate = f"{100 * model.detector.calibration.rates.false_reject:.2g} % of human recordings"
    expect(page.locator(".rate")).to_contain_text(rate)
    expect(page.locator(".result")).to_contain_text("evidence, not proof")

    slider, pause = page.get_by_role("slider"), page.get_by_role("button", name="Pause")
    for key in "End", "Home", "ArrowRight", "ArrowRight", "ArrowRight", "ArrowLeft":
        slider.press(key)
    expect(slider).to_have_attribute("aria-valuetext", re.compile("0:02 (Synthetic|Unclear)"))
    slider.press("Space")
    expect(page.locator(".time")).not_to_contain_text("0:02 /")
    slider.press("Home")
    slider.click(position={"x": slider.bounding_box()["width"] / 4, "y": 9})
    assert position(page) == pytest.approx(len(speech(SYNTHETIC)) / RATE / 4, abs=0.1)
    pause.click()
    expect(pause).to_have_count(0)


def test_a_dropped_file_that_the_browser_cannot_decode_is_drawn_all_the_same(page, tmp_path):
    joined = np.concatenate([speech(), np.zeros(2 * RATE), speech(SYNTHETIC)])
    data = write(tmp_path / "call.au", joined, "pcm_mulaw").read_bytes()
    transfer = page.evaluate_handle(
        """hex => {
            const transfer = new DataTransfer();
            const bytes = Uint8Array.from(hex.match(/../g), pair => parseInt(pair, 16));
            transfer.items.add(new File([bytes], "call.au"));
            return transfer;
        }""",
        data.hex(),
    )
    with page.expect_response("**/v1/decode"):
        page.locator("#detect .picker").dispatch_event("drop", {"dataTransfer": transfer})
    page.get_by_role("slider").wait_for()
    page.get_by_role("button", name="Voice 2").click()
    assert position(page) >= 9
    expect(page.locator(".lane")).to_have_count(2)


def test_a_report_has_the_digest_and_model_and_names_stay_text(page, model, clip, tmp_path):
    choose(page, clip, name=MARKUP)
    page.get_by_role("slider").wait_for()
    expect(page.locator(".result h4").first).to_have_text(SHOWN)
    assert not page.locator("main img").count()
    page.goto(saved(page, "Save report", tmp_path).as_uri())
    text = page.inner_text("dl")
    assert hashlib.sha256(clip.read_bytes()).hexdigest() in text
    assert model.version in text and "<img src=x onerror=" in text and "\u202e" not in text
    assert json.loads(page.text_content("pre"))["score"] == pytest.approx(model.detect(clip).score)
    assert page.locator("rect").count() and not page.locator("img, script, button").count()


def test_refusals_and_silence_are_put_in_words(page, tmp_path):
    (tmp_path / "notes").write_text("words")
    choose(page, tmp_path / "notes", name="<b>notes")
    expect(page.get_by_role("alert")).to_contain_text("<b>notes: cannot be read as audio")
    choose(page, write(tmp_path / "tone.wav", tone(1)))
    expect(page.locator(".result h3")).to_have_text("Too little speech")
    assert not page.locator(".rate").count()


def test_a_late_answer_never_stands_for_a_newer_file(page, model, clip, tmp_path, until):
    model.going.clear()
    choose(page, clip)
    until(lambda: model.calls)
    choose(page, write(tmp_path / "tone.wav", tone(1)))
    model.going.set()
    expect(page.locator(".checked")).not_to_contain_text("Waiting")
    expect(page.locator(".result")).to_have_attribute("data-verdict", "no_speech")


def test_recording_from_the_microphone(page, tmp_path):
    page.get_by_role("button", name="Record").click()
    expect(page.get_by_role("alert")).to_contain_text("not allowed")
    page.context.grant_permissions(["microphone"])
    page.get_by_role("button", name="Record").click()
    expect(page.locator("#detect .running")).to_contain_text(
        re.compile("So far: (probably|cannot)")
    )
    page.get_by_role("button", name="Stop").click()
    expect(page.locator(".rate")).to_contain_text("In validation")
    digest = hashlib.sha256(saved(page, "Save recording", tmp_path).read_bytes()).hexdigest()
    expect(page.locator("dl")).to_contain_text(digest)

    page.evaluate("() => { navigator.mediaDevices.getUserMedia = () => Promise.reject() }")
    page.get_by_role("button", name="Record", exact=True).click()
    expect(page.get_by_role("alert")).to_contain_text("not allowed")
    with page.expect_popup():
        page.get_by_role("link", name="API reference").click()
    expect(page.locator("dl")).to_contain_text(digest)


def test_a_file_ends_a_take_and_its_verdict_stays(page):
    page.context.grant_permissions(["microphone"])
    page.get_by_role("button", name="Record").click()
    page.get_by_role("button", name="Stop 0:01").wait_for()
    choose(page, SYNTHETIC)
    page.get_by_role("button", name="Record", exact=True).wait_for()
    for tab in "Compare two voices", "Check a voice":
        page.get_by_role("tab", name=tab).click()
    expect(page.locator(".result h3")).to_have_text("Probably a synthetic voice")
    assert not page.locator(".checked table").count()


def test_two_takes_are_told_apart_and_the_short_one_is_named(page):
    page.context.grant_permissions(["microphone"])
    page.get_by_role("tab", name="Compare two voices").click()
    for title, stop in (
        ("Known voice", r"Stop 0:(0[2-9]|[1-5])"),
        ("Voice in question", "Stop 0:(0[1-9]|[1-5])"),
    ):
        picker = page.get_by_role("group", name=title)
        picker.get_by_role("button", name="Record").click()
        picker.get_by_role("button", name=re.compile(stop)).click()
        page.evaluate(SILENT_MICROPHONE)
    verdict = page.locator("#verify .verdict")
    expect(verdict).to_contain_text(
        "Voice in question (questioned-recording-1.webm) has too little"
    )
    expect(page.locator("#verify dl")).to_contain_text("known-recording-1.webm")


def test_several_files_make_a_list_that_sorts(page):
    page.set_input_files("[name=file]", [HUMAN, SYNTHETIC])
    expect(page.locator(".checked")).not_to_contain_text("Waiting")
    page.get_by_role("button", name="Score").click()
    expect(page.locator(".checked td:first-child")).to_have_text(["synthetic.flac", "human.flac"])
    expect(page.get_by_role("button", name="Score")).to_be_focused()
    page.get_by_role("button", name="synthetic.flac").click()
    expect(page.locator(".result h3")).to_have_text("Probably a synthetic voice")


def test_a_stretch_is_in_the_headline_and_the_report_and_plays_alone(page, tmp_path):
    sound = np.concatenate([speech(), speech(SYNTHETIC)[40_000:64_000], speech()[:80_000]])
    choose(page, write(tmp_path / "edited.wav", sound))
    expect(page.locator(".verdict")).to_contain_text(re.compile("0:0[67].0:0[89]"))
    page.get_by_role("slider").wait_for()
    page.get_by_role("list", name="Findings").get_by_role("button").click()
    expect(page.get_by_role("button", name="Pause")).to_have_count(1)
    expect(page.get_by_role("button", name="Pause")).to_have_count(0)
    assert 8 < position(page) < 9.3

    page.route("**/v1/decode", lambda route: route.abort())
    choose(page, write(tmp_path / "edited.au", sound, "pcm_s16be"))
    expect(page.locator(".result")).to_contain_text("cannot be played here")
    assert saved(page, "Save report", tmp_path).read_text().count("<rect") >= 2


def test_the_known_voice_is_picked_and_each_file_has_its_warnings(page, tmp_path):
    page.get_by_role("tab", name="Compare two voices").click()
    choose(page, write(tmp_path / "call.wav", in_turns(other_person(), speech())[0]), "known")
    (cut := tmp_path / "cut.flac").write_bytes(HUMAN.read_bytes()[:-20_000])
    choose(page, cut, "questioned")
    expect(page.locator(".result h3")).to_have_text("Which voice is the known person?")
    expect(page.locator(".note")).to_contain_text("cut short")
    page.get_by_role("button", name="Use voice 2").click()
    expect(page.get_by_role("img", name="Same")).to_be_visible()


def test_enrolling_and_searching(page, start, model, tmp_path):
    page.goto(str(start(gallery=earwitness.Gallery(tmp_path / "g.db", model)).base_url))
    page.get_by_role("tab", name="Gallery").click()
    choose(page, SYNTHETIC, "sought")
    expect(page.locator(".result h3")).to_have_text("No match in the gallery")
    page.get_by_label("Name").fill(MARKUP)
    page.keyboard.press("Enter")
    page.get_by_role("button", name="Enrol anyway").click()
    expect(page.locator(".answer")).to_contain_text("Added 7 s")
    choose(page, SYNTHETIC, "sought")
    expect(page.locator(".result h3")).to_have_text(f"Sounds like a clone of {SHOWN}")


def test_focus_stays_after_trying_again_and_a_new_token_is_asked_for(page, clip):
    statuses = [503, 503, 401]
    answer = lambda route: route.fulfill(status=statuses.pop(0)) if statuses else route.fallback()  # noqa: E731
    page.route("**/v1/detect", answer)
    choose(page, clip)
    page.get_by_role("button", name="Try again").press("Enter")
    expect(page.get_by_role("button", name="Try again")).to_be_focused()
    page.keyboard.press("Enter")
    page.get_by_label("API token").fill("a-new-token")
    page.keyboard.press("Enter")
    expect(page.locator(".result")).to_contain_text("clip.wav")


def test_the_least_human_track_is_shown(page, tmp_path):
    choose(page, ffmpeg("-i", HUMAN, "-i", SYNTHETIC, "-map", 0, "-map", 1, tmp_path / "a.mp4"))
    expect(page.locator(".result h3")).to_have_text("Probably a synthetic voice")
    expect(page.locator(".note")).to_contain_text("Track 2 sounds")
    expect(page.locator(".time")).to_contain_text("0:07")


def test_two_voices_are_compared(page, tmp_path):
    page.get_by_role("tab", name="Check a voice").press("ArrowRight")
    choose(page, HUMAN, "known")
    choose(page, HUMAN, "questioned")
    expect(page.locator(".note")).to_contain_text("the same recording")
    choose(page, write(tmp_path / "part.wav", speech()[:50_000]), "known")
    expect(page.locator(".result h3")).to_have_text("Probably the same person")
    choose(page, SYNTHETIC, "questioned")
    expect(page.locator(".result h3")).to_have_text("Probably a synthetic voice")
    expect(page.get_by_role("slider")).to_have_count(2)
    expect(page.locator(".rate")).to_have_count(2)


def test_the_page_asks_for_the_token(page, start, clip):
    page.goto(str(start(access=Access(token="a-token-for-these-tests")).base_url))
    page.get_by_label("API token").fill("another")
    page.keyboard.press("Enter")
    expect(page.get_by_role("alert")).to_have_text("That token is wrong.")
    page.get_by_label("API token").fill("a-token-for-these-tests")
    page.keyboard.press("Enter")
    choose(page, clip)
    page.locator(".result").wait_for()
    assert page.evaluate("[localStorage.length, document.cookie, location.search]") == [0, "", ""]


def test_every_command_of_the_reference_works(page, start, model, tmp_path):
    client = start(gallery=earwitness.Gallery(tmp_path / "g.db", model))
    page.goto(f"{client.base_url}/docs")
    expect(page.locator("#Detection")).to_contain_text("natural-log likelihood ratio")
    write(tmp_path / "known.wav", speech())
    write(tmp_path / "call.wav", speech()[RATE:])
    commands = page.locator("pre").all_inner_texts()
    assert len(commands) >= 14 and not re.search(r"(?m)^\s*by default", page.inner_text("main"))
    for command in commands:
        words = [*shlex.split(command), "--fail", "--noproxy", "*"]
        printed = subprocess.run(words, cwd=tmp_path, capture_output=True, check=True).stdout
        assert b"\0" not in printed, command
        if command.endswith("/v1/detect"):
            (tmp_path / "record.json").write_bytes(printed)
