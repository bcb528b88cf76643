"""The chat's routes, against a stand-in for the model's API."""
import json
import socket
import stat
import subprocess

import pytest

from harness import PATIENCE_S, wait_until
from harness.model_api import ModelApi, Stall, completion
from harness.web import Response

KEY = "sk-bench-0123456789abcdefWXYZ"
OPENAI = "https://api.openai.com/v1"
HELLO = {"messages": [{"role": "user", "content": "Hello"}]}
WEBM = b"\x1a\x45\xdf\xa3\0\r\n--sound\xff"


@pytest.fixture
def api():
    with ModelApi() as api:
        yield api


@pytest.fixture
def server(web, api):
    server = web()
    configure(server, baseUrl=api.url, model="bench-large")
    return server


def answer(server, method, path, body=None, status=200, headers=None):
    response = server.request(method, path, body, headers)
    assert response.status == status, response.body
    assert KEY.encode() not in response.body
    return response.json


def settings(server, status=200):
    return answer(server, "GET", "/api/chat-config", status=status)


def configure(server, status=200, **changes):
    return answer(server, "POST", "/api/chat-config", changes, status)


def chat(server, body=HELLO, status=200):
    return answer(server, "POST", "/api/chat", body, status)


def mode(path):
    return stat.S_IMODE(path.stat().st_mode)


def test_every_route_needs_the_token(server, api):
    for route in ("GET chat-config", "POST chat-config", "PUT chat-config", "GET chat-models",
                  "POST chat", "POST transcribe"):
        method, name = route.split()
        assert server.request(method, f"/api/{name}", None, {"Authorization": None}).status == 401
    assert api.authorizations == []


def test_a_round_with_tools_needs_no_key(server, api):
    tools = [{"type": "function", "function": {"name": "look", "parameters": {"type": "object"}}}]
    api.will(completion(None, [("look", {"at": "é"})], tokens=(7, 2)), completion("Seen."))
    first = chat(server, {**HELLO, "tools": tools})
    assert first["usage"] == {"inputTokens": 7, "outputTokens": 2, "totalTokens": 9}
    [call] = first["message"]["tool_calls"]
    assert json.loads(call["function"]["arguments"]) == {"at": "é"}
    result = {"role": "tool", "tool_call_id": call["id"], "content": ""}
    second = chat(server, {"messages": [*HELLO["messages"], first["message"], result], "tools": []})
    assert second["message"] == {"role": "assistant", "content": "Seen."}
    assert api.chats[0] == {**HELLO, "tools": tools, "model": "bench-large"}
    assert api.authorizations == [None, None]


def test_the_looser_replies_of_local_servers_are_mended(server, api):
    calls = [{"function": {"name": "a", "arguments": {"n": 1}}}, {"function": {"name": "b"}}]
    api.will({"choices": [{"message": {"tool_calls": calls}}]})
    reply = chat(server)
    first, second = reply["message"]["tool_calls"]
    assert [call["function"]["arguments"] for call in (first, second)] == ['{"n":1}', "{}"]
    assert first["id"] != second["id"] and reply["usage"] is None


def test_the_model_list_leaves_out_what_cannot_chat(server):
    assert answer(server, "GET", "/api/chat-models") == {"models": ["bench-large", "bench-small"]}


def test_a_recording_is_transcribed(server, api):
    def transcribe(body, media_type, status):
        return answer(server, "POST", "/api/transcribe", body, status, {"Content-Type": media_type})

    api.will({"text": "Reset it."})
    assert transcribe(WEBM, "audio/webm;codecs=opus", 200) == {"text": "Reset it."}
    assert "Invalid file format" in transcribe(WEBM, "audio/ogg", 502)["error"]
    transcribe(WEBM, "text/html", 400)
    transcribe(b"", "audio/webm", 400)
    assert api.recordings == [WEBM]


def test_the_key_is_kept_privately_and_can_be_forgotten(web, project, api):
    server = web(env={"MICROS_TRANSCRIPTION_MODEL": "ears"})
    assert settings(server) == {
        "baseUrl": OPENAI, "model": "gpt-4.1-mini", "transcriptionModel": "ears",
        "speakReplies": False, "hasApiKey": False, "needsApiKey": True}
    configure(server, baseUrl=f"{api.url}/", apiKey=f" {KEY}\n")
    assert configure(server, apiKey="", speakReplies=True)["hasApiKey"]
    path = project.state_dir / "web/chat.json"
    saved = json.loads(path.read_text())
    assert (saved["version"], saved["apiKey"], mode(path)) == (1, KEY, 0o600)
    answer(server, "GET", "/api/chat-models")
    assert not configure(server, forgetApiKey=True)["hasApiKey"]
    answer(server, "GET", "/api/chat-models")
    assert api.authorizations == [f"Bearer {KEY}", None]
    assert KEY not in path.read_text() + server.stderr


def test_the_key_goes_only_to_its_own_base_url(web, api):
    with ModelApi() as other:
        server = web(env={"http_proxy": other.url.removesuffix("/v1")})
        configure(server, baseUrl=api.url, apiKey=KEY, model="bench-large")
        api.will(lambda exchange: exchange.send(b"", 307, Location=f"{other.url}/chat/completions"))
        assert "Redirects are not followed" in chat(server, status=502)["hint"]
        assert other.authorizations == []

        configure(server, 400, apiKeyBaseUrl=other.url)
        chat(server, {**HELLO, "baseUrl": other.url}, 400)
        moved = configure(server, baseUrl=other.url)
        assert (moved["hasApiKey"], moved["apiKeyBaseUrl"]) == (False, api.url)
        answer(server, "GET", "/api/chat-models")
        assert other.authorizations == [None]
    assert configure(server, baseUrl=api.url)["hasApiKey"]


def test_an_untrusted_certificate_gets_no_key(server, tmp_path):
    pem = tmp_path / "api.pem"
    subprocess.run(["openssl", "req", "-x509", "-newkey", "ed25519", "-nodes", "-subj", "/CN=api",
                    "-addext", "subjectAltName=IP:127.0.0.1", "-keyout", pem, "-out", pem],
                   check=True, capture_output=True)
    with ModelApi(pem=pem) as impostor:
        configure(server, baseUrl=impostor.url, apiKey=KEY)
        assert "trust" in chat(server, status=502)["hint"]
        assert impostor.authorizations == []


def test_the_key_never_comes_back_in_what_the_api_says(server, api):
    def complain(text):
        api.will(lambda exchange: exchange.send({"error": {"message": text}}, 400))
        return chat(server, status=502)["error"].removeprefix("the API answered 400: ")

    configure(server, apiKey=KEY)
    assert complain(f"Bad header 'Bearer {KEY}' here") == "Bad header 'Bearer [key] here"
    assert complain(f"It starts {KEY[:12]}...") == "It starts [key]"
    assert complain("\x01".join(KEY)) == "[key]"
    escaped = "".join(f"\\u{ord(letter):04x}" for letter in KEY)
    api.will(json.dumps(completion(f"Yours is {KEY}.", [("look", {"at": KEY})]))
             .replace(KEY, escaped).encode())
    assert chat(server)["message"]["content"] == "Yours is [key]."
    api.key = "another"
    refusal = chat(server, status=502)
    assert refusal["error"] == "the API answered 401: Incorrect API key provided: [key]"
    assert "Check the key" in refusal["hint"]


def test_a_file_of_micrOSMCP_opens_unchanged(web, project, api):
    text = json.dumps({"apiKey": KEY, "model": "gpt-4o", "speakReplies": True}, indent=2) + "\n"
    path = project.write("data/ui_chat_config.json", text)
    server = web(env={"MICROS_CHAT_CONFIG_PATH": "data/ui_chat_config.json"})
    shown = settings(server)
    assert [shown[name] for name in ("baseUrl", "model", "speakReplies", "hasApiKey")] == [
        OPENAI, "gpt-4o", True, True]
    assert (path.read_text(), mode(path)) == (text, 0o600)
    configure(server, baseUrl=api.url)
    answer(server, "GET", "/api/chat-models")
    assert api.authorizations == [None]
    assert json.loads(path.read_text())["apiKey"] == KEY


def test_a_named_file_is_made_with_its_folder(web, project):
    path = project.home / "new/folder/chat.json"
    server = web(env={"MICROS_CHAT_CONFIG_PATH": str(path)})
    assert "notice" not in settings(server)
    configure(server, model="a-rather-long-name")
    configure(server, model="m")
    assert (json.loads(path.read_text())["model"], mode(path)) == ("m", 0o600)


def test_a_file_loads_as_an_editor_saves_it(web, project):
    path = project.write("chat.json", "")
    server = web(env={"MICROS_CHAT_CONFIG_PATH": str(path)})
    for encoding in "utf-8-sig", "utf-16":
        path.write_text(f'{{\r\n// mine\r\n"model": "{encoding}",\r\n}}', encoding=encoding)
        assert settings(server)["model"] == encoding


def test_a_damaged_file_is_set_aside_and_a_later_one_refused(web, project):
    path = project.write("chat.json", "")
    server = web(env={"MICROS_CHAT_CONFIG_PATH": str(path)})
    damaged = [f'{{"apiKey": "{KEY}', f'["{KEY}"]', f'{{"apiKey": "{KEY}", "baseUrl": 7}}']
    damaged += ["7", f'{{"apiKey": "{KEY}\\u0000"}}']
    for text in damaged:
        path.write_text(text)
        assert "is damaged" in settings(server)["notice"]
        assert path.read_text() == text
        assert "is kept as" in configure(server, model="m")["notice"]
        assert "notice" not in settings(server)
    kept = list(project.state_dir.glob("web/chat.damaged-*"))
    assert {(copy.read_text(), mode(copy)) for copy in kept} == {(text, 0o600) for text in damaged}

    for text, complaint in ('{"version": 2}', "later version"), (" " * 70_000, "too large"):
        path.write_text(text)
        assert complaint in configure(server, 500, model="m")["error"]
        assert path.read_text() == text


def test_bad_input_changes_nothing_and_reaches_no_api(server, api):
    before = settings(server)
    host = api.url.removeprefix("http://")
    for url in ("file:///v1", host, f"http://me:pw@{host}", f"{api.url}?a", f"{api.url}#a",
                f"{api.url} x", "http://", "http://127.0.0.1:99999", f"{api.url}/{'a' * 1024}"):
        assert "baseUrl" in configure(server, 400, baseUrl=url)["error"]
    for changes in ({"apiKey": f"{KEY}\r\nX: y"}, {"apiKey": "k" * 4097}, {"model": ""},
                    {"speakReplies": 3}, {"colour": "red"}):
        configure(server, 400, **changes)
    assert settings(server) == before

    for body in (b"", b"{", [], {}, {"messages": []}, {"messages": [{"role": "king"}]},
                 {"messages": HELLO["messages"] * 1025}, {**HELLO, "stream": True},
                 {**HELLO, "tools": [{"type": "function"}]},
                 json.dumps(HELLO).encode() + b" " * (4 << 20)):
        chat(server, body, 400)
    assert api.authorizations == []


def endless(start, repeated):
    def flood(exchange):
        exchange.wfile.write(start)
        while True:
            exchange.wfile.write(repeated)

    return flood


def test_a_broken_api_costs_only_its_own_request(server, api):
    ok = b"HTTP/1.1 200 OK\r\n"
    for step, complaint in [
        (b"<html>\xff", "not a JSON object"),
        (b"[" * 100_000, "not a JSON object"),
        ({"choices": [7]}, "holds no message"),
        ({"choices": [{"message": {"tool_calls": [7]}}]}, "function.name"),
        (completion(None, [("look", {})] * 33), "at most 32"),
        ({"error": "out of memory"}, "out of memory"),
        (lambda exchange: exchange.send(b"<html>", 503), "answered 503"),
        (lambda exchange: exchange.send({"detail": "é" * 9000}, 429), "answered 429: éé"),
        (lambda exchange: None, "no answer"),
        (lambda exchange: exchange.wfile.write(b"\0\xfe garbage\r\n\r\n"), "no answer"),
        (lambda exchange: exchange.wfile.write(ok + b"Content-Length: 9\r\n\r\n"), "no answer"),
        (endless(ok + b"\r\n", b"x" * 65536), "larger than 4 MiB"),
        (endless(ok, b"X: " + b"x" * 8000 + b"\r\n"), "API"),
    ]:
        api.will(step, completion("Fine."))
        assert complaint in chat(server, status=502)["error"]
        assert chat(server)["message"]["content"] == "Fine."


def test_an_absent_api_or_model_is_explained(server, api):
    configure(server, model="nonesuch")
    assert "`nonesuch` does not exist" in chat(server, status=502)["error"]
    with socket.socket() as deaf:
        deaf.bind(("127.0.0.1", 0))
        configure(server, baseUrl=f"http://localhost:{deaf.getsockname()[1]}/v1")
        assert "that the API is running" in chat(server, status=502)["hint"]


def test_a_slow_api_holds_up_nothing_and_is_dropped_with_its_browser(server, api):
    stalls = [Stall() for _ in range(8)]
    api.will(*stalls)
    waiting = []
    for stall in stalls:
        assert answer(server, "GET", "/api/chat-models")["models"]
        waiting.append(server.send("POST", "/api/chat", HELLO))
        assert stall.reached.wait(PATIENCE_S)
    assert "8 requests" in chat(server, status=429)["error"]
    assert server.client().call("list_devices")["count"] == 0

    waiting[0].close()
    assert stalls[0].dropped.wait(PATIENCE_S)
    api.will(completion("Fine."))
    assert chat(server)["message"]["content"] == "Fine."
    assert not stalls[1].dropped.is_set()


def test_a_key_that_is_replaced_meanwhile_stays_hidden(server, api):
    def echo_later(exchange):
        wait_until(lambda: is_replaced, "the new key")
        exchange.send(completion(exchange.headers["Authorization"]))

    is_replaced = False
    configure(server, apiKey=KEY)
    api.will(echo_later)
    waiting = server.send("POST", "/api/chat", HELLO)
    wait_until(lambda: api.chats, "the request")
    is_replaced = configure(server, apiKey="another")
    assert Response(waiting).json["message"]["content"] == "Bearer [key]"
