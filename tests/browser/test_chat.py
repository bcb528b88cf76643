"""The chat in a browser, against a stand-in for the model's API."""
import json

import pytest

from harness import PATIENCE_S, SUCCEED, serial_device, wait_until
from harness.model_api import ModelApi, Stall, completion

FAKE_MICROPHONE = ["--use-fake-device-for-media-stream", "--use-fake-ui-for-media-stream"]
# Chromium's own recognition would call an outside service, so the tests play its part.
FAKE_RECOGNITION = """
    window.SpeechRecognition = class {
        start() { window.recognition = this; }
        abort() { window.recognition = null; }
        hear(transcript, isFinal) {
            this.onresult({ results: [Object.assign([{ transcript }], { isFinal })] });
        }
    }"""
NO_RECOGNITION = "delete window.SpeechRecognition; delete window.webkitSpeechRecognition"
WATCH_MICROPHONE = """
    const open = navigator.mediaDevices.getUserMedia.bind(navigator.mediaDevices);
    window.tracks = [];
    navigator.mediaDevices.getUserMedia = async (wish) => {
        const stream = await open(wish);
        tracks.push(...stream.getTracks());
        return stream;
    };
    window.MediaRecorder = class extends MediaRecorder {
        start() {
            this.addEventListener('dataavailable', ({ data }) => { window.sound ||= data.size; });
            super.start(50);
        }
    }"""
WATCH_SPEECH = "window.spoken = []; speechSynthesis.speak = ({ text }) => spoken.push(text)"


class Chat:
    def __init__(self, page):
        self.page = page
        self.box = page.get_by_label("Message")

    def button(self, name):
        return self.page.get_by_role("button", name=name, exact=True)

    def see(self, text):
        self.page.get_by_text(text).last().wait_for()

    def send(self, text):
        self.button("Send").wait_for()
        self.box.fill(text)
        self.box.press("Enter")

    def states(self):
        return self.page.locator(".call .badge").all_text_contents()

    def microphone(self):
        return self.page.evaluate("tracks.map((track) => track.readyState)")


@pytest.fixture
def model_api():
    with ModelApi() as api:
        yield api


@pytest.fixture
def open_chat(web, model_api, make_page):
    def start(*devices, scripts=(), settings=None, **options):
        server = web(*(devices or [{"device_id": "dev", "build": SUCCEED}]))
        settings = {"baseUrl": model_api.url, "model": "bench-large", **(settings or {})}
        assert server.request("POST", "/api/chat-config", settings).status == 200
        page = make_page(**options)
        for script in scripts:
            page.add_init_script(script)
        page.goto(server.url)
        page.get_by_role("link", name="Chat").click()
        page.get_by_text("Ask about your boards").wait_for()
        return Chat(page)

    return start


def results(request):
    return [message["content"] for message in request["messages"] if message["role"] == "tool"]


def roles(request):
    return [message["role"] for message in request["messages"]]


def test_a_tool_loop_shows_each_call_and_the_tokens(open_chat, model_api, board):
    device = serial_device(board, build=SUCCEED, flash=SUCCEED, reset=SUCCEED)
    chat = open_chat(device, scripts=[WATCH_SPEECH])
    model_api.will(
        completion("Looking.", [("list_devices", {})], tokens=(1000, 20)),
        completion(None, [("build_firmware", {"device_id": "dev"}),
                          ("build_firmware", {"device_id": "gone"})], tokens=(1200, 30)),
        completion("It builds.", tokens=(1400, 4)),
    )
    chat.send("Build it")
    chat.see("3,654 tokens: 3,600 in, 54 out")
    assert chat.page.locator(".said").all_text_contents() == ["Looking.", "It builds."]
    assert chat.states() == ["done", "done", "failed"]
    call = chat.page.locator(".call").nth(1)
    call.locator("summary").press("Enter")
    assert json.loads(call.locator(".arguments").inner_text()) == {"device_id": "dev"}
    assert json.loads(call.locator(".result").inner_text())["data"]["exit_code"] == 0
    listed, built, refused = map(json.loads, results(model_api.chats[-1]))
    assert (listed["count"], built["ok"], refused["ok"]) == (1, True, False)
    assert chat.page.evaluate("spoken") == []

    chat.page.get_by_role("link", name="Fleet").click()
    chat.page.get_by_role("link", name="Chat").click()
    chat.see("It builds.")
    chat.page.get_by_label("Speak replies").check()
    chat.button("Clear").click()
    assert chat.states() == []
    model_api.will(completion("Hello."))
    chat.send("Hi")
    chat.see("15 tokens")
    assert roles(model_api.chats[-1]) == ["system", "user"]
    assert chat.page.evaluate("spoken") == ["Hello."]
    assert model_api.refusals == []


def test_the_person_confirms_a_destructive_call(open_chat, model_api, gate):
    gate.open()
    chat = open_chat(*({"device_id": name, "flash": gate.action()} for name in ("a", "b")))

    def flash(device_id, answer):
        model_api.will(completion(None, [("flash_firmware", {"device_id": device_id})]),
                       completion("Over."))
        before = gate.starts
        chat.send("Flash it")
        if answer:
            chat.button(answer).wait_for()
            assert gate.starts == before
            chat.button(answer).press("Enter")
        chat.button("Send").wait_for()
        return gate.starts - before

    assert flash("a", "Decline") == 0
    assert results(model_api.chats[-1]) == ["The person declined this call."]
    assert flash("a", "Allow") == 1
    assert flash("a", "Allow for this chat") == 1
    assert flash("a", None) == 1
    assert flash("b", "Decline") == 0
    assert chat.states() == ["declined", "done", "done", "done", "declined"]
    chat.button("Clear").click()
    assert flash("a", "Decline") == 0
    assert model_api.refusals == []


def test_a_double_click_answers_one_question(open_chat, model_api):
    chat = open_chat({"device_id": "dev", "reset": SUCCEED})
    model_api.will(completion(None, [("reset_device", {"device_id": "dev"})] * 2))
    chat.send("Reset it twice")
    chat.button("Allow").click()
    second = chat.page.locator(".call").nth(1).get_by_text("Allow", exact=True)
    second.evaluate("(button) => button.dispatchEvent(new MouseEvent('click', { detail: 2 }))")
    assert chat.states() == ["done", "waits for you"]


def test_the_models_own_confirm_or_force_counts_for_nothing(
        open_chat, model_api, project, instrument):
    commands = {"erase": {"help": "Erase it all.", "safety": "destructive"}}
    project.write("dev.json", json.dumps({"profile_version": 2, "commands": commands}))
    chat = open_chat(serial_device(instrument.board, profile="dev.json"))
    erase = ("run_command", {"command": "erase", "confirm": True})
    model_api.will(
        completion(None, [erase, ("reserve_device", {"release": True, "force": "true"})]),
        completion(None, [erase]), completion("Over."))
    chat.send("Tidy up")
    chat.button("Allow for this chat").click()
    chat.button("Go back").click()
    chat.see("It uses force")
    assert chat.button("Allow for this chat").count() == 0
    chat.button("Decline").click()
    chat.button("Send it").wait_for()
    assert instrument.lines == []
    chat.button("Send it").click()
    chat.see("Over.")
    wait_until(lambda: instrument.lines == ["erase"], "the command")
    assert '"confirm"' not in json.dumps(model_api.chats[0]["tools"])


def test_hostile_model_text_stays_text(open_chat, model_api):
    chat = open_chat(viewport={"width": 360, "height": 640})
    markup = '<img src=x onerror="window.ran=1"><a href="javascript:ran=1">[x](y)</a>' + "W" * 300
    model_api.will(
        completion(markup, [(markup[:80], {markup: "\u202e"}), ("list_devices", markup),
                            ("lend_port", {"device_id": "dev"})]),
        lambda exchange: exchange.send({"error": {"message": markup}}, 500))
    chat.send(markup)
    chat.see("The API answered 500: <img")
    assert chat.page.locator(".said").text_content() == markup
    assert "\\u{202e}" in chat.page.locator(".arguments").first().text_content()
    assert chat.page.locator(".chat :is(img, a)").count() == 0
    assert chat.page.evaluate("window.ran") is None
    assert chat.page.evaluate("""[document.documentElement, document.querySelector('.scroller')]
        .every((box) => box.scrollWidth <= box.clientWidth)""")
    assert results(model_api.chats[-1]) == [
        "There is no such tool.", "The arguments are not a JSON object.", "There is no such tool."]
    assert model_api.refusals == []


def test_stop_ends_a_request_a_question_or_a_call(open_chat, model_api, gate):
    chat = open_chat({"device_id": "dev", "build": gate.action(), "flash": gate.action()})
    build, flash = ((tool, {"device_id": "dev"}) for tool in ("build_firmware", "flash_firmware"))
    stall = Stall()
    model_api.will(stall, completion(None, [flash]), completion(None, [build, build]),
                   completion("Still here."))
    chat.send("One")
    assert stall.reached.wait(PATIENCE_S)
    chat.button("Stop").click()
    assert stall.dropped.wait(PATIENCE_S)
    chat.see("Stopped.")
    assert chat.box.input_value() == "One"

    chat.send("Two")
    chat.button("Allow").wait_for()
    chat.button("Clear").press("Escape")
    chat.send("Three")
    gate.wait_started()
    chat.button("Stop").click()
    chat.send("Four")
    chat.see("Still here.")
    assert (chat.states(), gate.starts, model_api.refusals) == (["stopped"] * 3, 1, [])


def test_rounds_and_history_are_bounded(open_chat, model_api):
    chat = open_chat()
    model_api.will(*[completion(None, [("list_devices", {})])] * 12,
                   *[completion("long " * 14_000)] * 2, completion("Short."))
    chat.send("Loop")
    chat.see("Paused after 12 rounds")
    assert len(model_api.chats) == 12
    for question in "Second", "Third", "Fourth":
        chat.send(question)
    chat.see("Short.")
    chat.see("no longer sees its oldest part")
    assert roles(model_api.chats[-1]) == ["system", "user", "assistant", "user"]
    assert model_api.chats[-1]["messages"][1]["content"] == "Third"
    assert model_api.refusals == []


def test_settings_are_saved_and_the_key_is_not_shown(open_chat, model_api):
    model_api.key = "sk-bench-0123456789abcdef"
    chat = open_chat()
    page = chat.page
    chat.see("Save a key for this base URL")
    chat.button("Settings").click()
    page.get_by_label("API key").fill(model_api.key)
    page.get_by_label("API key").press("Enter")
    picker = page.get_by_label("Model", exact=True)
    with_model = picker.locator("option", has_text="bench-small")
    with_model.wait_for(state="attached")
    picker.select_option("bench-small")
    wait_until(lambda: page.evaluate("[...document.querySelectorAll('input')]"
                                     ".some((input) => input.value === 'bench-small')"))
    page.reload()
    model_api.will(completion("Hello."))
    chat.send("Hi")
    chat.see("Hello.")
    assert model_api.chats[0]["model"] == "bench-small"
    chat.button("Settings").click()
    chat.see("A key is saved on the server")
    assert page.get_by_label("API key").input_value() == ""
    chat.button("Forget the key").click()
    chat.see("Local models need none")


def test_another_api_gets_a_model_that_it_lists(open_chat, model_api):
    with ModelApi() as other:
        chat = open_chat(settings={"baseUrl": other.url, "model": "unlisted"})
        chat.button("Settings").click()
        chat.page.get_by_label("Base URL").fill(model_api.url)
        chat.button("Save").click()
        wait_until(lambda: chat.page.evaluate("document.querySelector('select').value")
                   == "bench-large")
    model_api.will(completion("Hello."))
    chat.send("Hi")
    chat.see("Hello.")
    assert model_api.chats[0]["model"] == "bench-large"


def test_dictation_by_the_browser(open_chat, model_api):
    chat = open_chat(scripts=[FAKE_RECOGNITION])
    chat.box.fill("Please")
    chat.button("Dictate").click()
    chat.page.evaluate("recognition.hear('billed', false)")
    assert chat.box.input_value() == "Please billed"
    chat.page.evaluate("recognition.hear('build it', true)")
    assert chat.box.input_value() == "Please build it"
    assert chat.page.evaluate("recognition") is None

    model_api.will(completion("Hello."))
    for ending in "Dictate", "Send", "Clear":
        chat.button("Dictate").click()
        assert chat.page.evaluate("Boolean(recognition)")
        chat.button(ending).click()
        assert chat.page.evaluate("recognition") is None
    chat.button("Dictate").click()
    chat.page.evaluate("recognition.onerror({ error: 'not-allowed' })")
    chat.see("The microphone is blocked")


def test_dictation_falls_back_to_a_recording(open_chat, model_api):
    chat = open_chat(scripts=[FAKE_RECOGNITION, WATCH_MICROPHONE], args=FAKE_MICROPHONE)
    while_transcribing = []

    def transcribe(exchange):
        wait_until(lambda: while_transcribing, "the look at the microphone")
        exchange.send({"text": "Reset the kiln."})

    model_api.will(transcribe)
    chat.button("Dictate").click()
    chat.page.evaluate("recognition.onerror({ error: 'network' })")
    chat.see("Recording…")
    wait_until(lambda: chat.page.evaluate("window.sound"), "some sound")
    assert chat.microphone() == ["live"]
    chat.button("Dictate").click()
    while_transcribing += chat.microphone()
    assert while_transcribing == ["ended"]
    wait_until(lambda: chat.box.input_value() == "Reset the kiln.", "the transcript")
    assert (len(model_api.recordings), model_api.refusals) == (1, [])


def test_an_abandoned_recording_is_released_and_not_sent(open_chat, model_api):
    chat = open_chat(scripts=[NO_RECOGNITION, WATCH_MICROPHONE], args=FAKE_MICROPHONE)
    page = chat.page
    hide_tab = """Object.defineProperty(document, 'hidden', { value: true });
        document.dispatchEvent(new Event('visibilitychange'))"""
    for abandon in (lambda: page.keyboard.press("Escape"), lambda: page.evaluate(hide_tab),
                    lambda: page.get_by_role("link", name="Fleet").click()):
        chat.button("Dictate").click()
        chat.see("Recording…")
        assert "live" in chat.microphone()
        abandon()
        wait_until(lambda: "live" not in chat.microphone(), "the microphone's release")
    page.get_by_role("link", name="Chat").click()
    model_api.will(completion("Hello."))
    chat.send("Hi")
    chat.see("Hello.")
    assert (model_api.recordings, model_api.refusals) == ([], [])
