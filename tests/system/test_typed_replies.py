"""run_command on a device with a profile: the envelope, and how replies are read."""
import json

import pytest

from harness import Typed, serial_device
from harness.instrument import ENDLESS_MS, answered, event_lines, said
from harness.person import Person

PING = {"ping": answered("literal", pattern="OK")}
BUDGET = 32 * 1024
ERRORS = {"pattern": r"^ERR(?: (?P<code>\d+))?(?: (?P<message>.+))?$", "types": {"code": "int"},
          "codes": {"7": "lid open"}}


@pytest.fixture
def ask(typed, instrument):
    """ask(command, answer, **keys) gives the envelope for one command that is answered so."""
    def run(command, answer, **keys):
        instrument.answers["get"] = answer
        return typed({"get": command}, **keys).run("get")

    return run


# The envelope

def test_deeply_nested_json_fails_only_its_call(typed, instrument):
    deep = "[" * 40 + "]" * 40
    instrument.answers.update(get=deep + "\n", ping="OK\n")
    device = typed({**PING, "get": answered("json")})
    assert "nested too deeply" in device.refused("get")["error"]
    assert "nested too deeply" in device.refused("ping", args={"a": json.loads(deep)})["error"]
    device.ok("ping")
    assert instrument.lines == ["get", "ping"]
    assert device.server.device("dev")["restarts"] == 0


def test_a_success_has_every_key(typed, instrument):
    instrument.answers["ping"] = "OK\r\n"
    envelope = typed(PING).ok("  ping ")
    assert isinstance(envelope.pop("elapsed_s"), float)
    assert envelope == {"cmd": "  ping ", "success": True, "error": "", "value": "OK", "data": None,
                        "output_lines": [], "captured_artifacts": [], "async_events": []}
    assert instrument.received == b"ping\r"


def test_bad_arguments_get_the_envelope_too(typed, instrument):
    device = typed(PING)
    for arguments, named in [
        ({}, "command"), ({"command": ["ping"]}, "command"), ({"command": "pi\0ng"}, "command"),
        ({"command": "ping", "timeout_s": -1}, "timeout_s"),
        ({"command": "ping", "output": "loud"}, "output"),
        ({"command": "ping", "args": "x"}, "args"),
        ({"command": "ping", "device_id": "other"}, "other"),
        ({"command": "ping\nping"}, "one line"),
        ({"command": "/help", "args": {"a": 1}}, "slash command"),
    ]:
        envelope = device.finish(device.server.start_call("run_command", **arguments))
        assert named in envelope["error"], arguments
    assert instrument.received == b""


def test_an_absent_port_fails_only_what_needs_it(typed, project):
    device = typed(PING, cfg={"serial": {"port": project.folder / "absent"}})
    assert device.refused("ping")["error"].startswith("Not connected")
    assert device.refused("other")["error"].startswith("Not connected")
    assert "ping" in said(device.ok("/help"))
    assert device.state["port"]["open"] is False


def test_an_unplug_ends_the_wait(typed, instrument):
    device = typed({"ping": answered("literal", ENDLESS_MS, pattern="OK")})
    call = device.start("ping", timeout_s=3600)
    instrument.await_bytes(b"ping\r")
    instrument.switch_off()
    instrument.board.unplug()
    assert device.finish(call)["error"].startswith("Not connected")


def test_timeout_s_stops_the_command(typed):
    device = typed({"ping": answered("literal", ENDLESS_MS, pattern="OK")})
    assert device.refused("ping", timeout_s=0.05)["error"].startswith("Timed out after 0.05 s")
    assert device.state["last_command"]["success"] is False


def test_a_worker_that_dies_gives_the_envelope(typed, instrument):
    device = typed(PING)
    call = device.start("ping")
    instrument.await_bytes(b"ping\r")
    device.kill_worker()
    assert device.finish(call)["data"] == {"error_type": "WORKER_CRASHED"}
    assert instrument.lines == ["ping"]


def test_silent_leaves_out_the_output(typed):
    device = typed(PING)
    assert device.ok("/help", output="silent")["output_lines"] == []
    assert device.ok("/help")["output_lines"][0].keys() == {"level", "text", "color"}


# Formats

@pytest.mark.parametrize("command, answer, value, data", [
    (answered("none", 0), "", "", {"sent": True}),
    (answered("none", 30), "\r\n", "", {"sent": True}),
    (answered("text"), "one\r\n\r\n  two\r\n", "one\n\n  two", None),
    (answered("unheard-of"), "one\r\n", "one", None),
    (answered("literal", pattern="a.b"), "\r\n a.b \r\n", "a.b", None),
    (answered("literal", pattern="a\nb"), "a\rb\r", "a\nb", None),
    (answered("literal", pattern="get"), "get\n", "get", None),
    (answered("literal", 1500, pattern="OK"), "OK", "OK", None),
    (answered("regex", pattern=r"(?P<a>\d)\n(?P<b>x)?"), "1\r\ny\r\n", "1\ny",
     {"a": "1", "b": None}),
    (answered("regex", pattern=r"(\d),(\d)"), "at 1,2\n", "at 1,2", ["1", "2"]),
    (answered("regex", pattern=r"\d+"), "at 12 C\n", "12", None),
    (answered("lines"), "a\n\nb\n", "a\n\nb", ["a", "b"]),
    (answered("lines", terminator="^END$"), "END\n", "", []),
    (answered("lines", terminator="^END$", pattern="^a"), "a1\nb\na2\nEND\n", "a1\nb\na2",
     ["a1", "a2"]),
    (answered("lines", terminator="^END$", line_pattern=r"CH(?P<n>\d)", line_types={"n": "int"}),
     "CH1\n--\nCH2\nEND\n", "CH1\n--\nCH2", [{"n": 1}, {"n": 2}]),
    (answered("json"), '{\n "a": [0.1]\n}\n', '{\n "a": [0.1]\n}', {"a": [0.1]}),
    (answered("regex", pattern=r"(\d)\nOK (\d)", terminator="^OK"), "1\nOK 2\n", "1\nOK 2",
     ["1", "2"]),
    (answered("regex", pattern=r"^OK (\d)", terminator="^OK"), "OK 2\n", "OK 2", ["2"]),
    (answered("regex", pattern=r"^(\w+)$", terminator="^OK"), "a\nOK\n", "a", ["a"]),
    (answered("json"), '[NaN,-Infinity,"NaN \\" NaN",\n18446744073709551615,1]\n',
     '[NaN,-Infinity,"NaN \\" NaN",\n18446744073709551615,1]',
     ["NaN", "-Infinity", 'NaN " NaN', "18446744073709551615", 1]),
    (answered("json"), '"text"\n', "text", None),
    (answered("json"), "42\n", "42", 42),
    (answered("json"), "[I] tick\n42\n", "[I] tick\n42", 42),
])
def test_each_format_gives_its_value_and_data(ask, command, answer, value, data):
    envelope = ask(command, answer)
    assert (envelope["error"], envelope["value"], envelope["data"]) == ("", value, data)


@pytest.mark.parametrize("format, keys, answer", [
    ("literal", {"pattern": "OK"}, "OKAY"), ("regex", {"pattern": r"\d"}, "none"),
    ("json", {}, "{oops"), ("json", {}, "null"),
])
def test_a_mismatch_keeps_the_text(ask, format, keys, answer):
    envelope = ask(answered(format, **keys), f"{answer}\r\n> ", device={"prompt": "> "})
    assert envelope["error"] == f"Response did not match {format} format"
    assert envelope["value"] == answer


def test_output_where_none_is_expected_fails(ask):
    assert ask(answered("none"), "what\r\n")["data"] == {"unexpected_output": "what"}


def test_silence_takes_the_cfg_s_time_out_if_the_response_has_none(ask):
    envelope = ask({"help": "x", "response": {"format": "text"}}, "",
                   cfg={"default_response_timeout_ms": 20})
    assert envelope["error"] == "No response within 20ms"


@pytest.mark.parametrize("format", ["lines", "text"])
def test_a_missing_terminator_succeeds_with_a_note(ask, format):
    envelope = ask(answered(format, 1000, terminator="^END$"), "a\n")
    assert (envelope["success"], envelope["value"]) == (True, "a")
    assert "terminator" in said(envelope)


def test_groups_are_coerced_as_python_would(ask):
    cases = [("int", "-1_0", -10), ("int", "0x1F", "0x1F"), ("int", "9" * 20, "9" * 20),
             ("hex", "0x1f", 31), ("hex", "FF", 255), ("float", "1e3", 1000.0),
             ("float", "nan", "nan"), ("bool", "ON", True), ("bool", "n", False),
             ("bool", "maybe", "maybe"), ("str", "007", "007"), ("other", "1", "1")]
    names = [f"g{index}" for index in range(len(cases))]
    types, texts, values = zip(*cases)
    command = answered("regex", pattern=" ".join(rf"(?P<{name}>\S+)" for name in names),
                       types=dict(zip(names, types)))
    data = ask(command, " ".join(texts) + "\n")["data"]
    assert json.dumps(data) == json.dumps(dict(zip(names, values)))


@pytest.mark.parametrize("answer, error, data", [
    ("ERR too hot", "too hot", None),
    ("ERR", "ERR", None),
    ("ERR 7", "lid open", {"code": 7, "message": None, "meaning": "lid open"}),
    ("ERR 07 no", "no (lid open)", {"code": 7, "message": "no", "meaning": "lid open"}),
    ("ERR 8 odd", "odd", {"code": 8, "message": "odd", "meaning": None}),
])
def test_an_error_line_fails_the_call_without_the_wait(ask, answer, error, data):
    envelope = ask(answered("literal", ENDLESS_MS, pattern="OK"), f"{answer}\n",
                   error_detection=ERRORS)
    assert (envelope["error"], envelope["data"], envelope["value"]) == (error, data, answer)


def test_an_error_that_is_also_the_terminator_is_noticed(ask):
    envelope = ask(answered("lines", terminator="^(OK|ERR .*)$"), "ERR bad\n",
                   error_detection=ERRORS)
    assert envelope["error"] == "bad"


def test_echo_colour_and_bad_bytes_are_taken_out(ask):
    envelope = ask(answered("lines", terminator="^OK$"),
                   b"\x1b[1msh$ \x1b[0mget\r\n\x1b[32mgreen\x1b[0m\r\n\xff\r\n\x1b[KOK\r\n")
    assert envelope["data"] == ["green", "\ufffd"]


@pytest.mark.parametrize("encoding, text", [("latin-1", "5 °C"), ("cp1252", "5 °C – 3 €")])
def test_the_cfg_s_encoding_goes_both_ways(typed, instrument, encoding, text):
    instrument.answers[text.encode(encoding).decode("latin-1")] = f"{text}!\n".encode(encoding)
    device = typed({text: answered("text")}, cfg={"encoding": encoding})
    assert device.ok(text)["value"] == f"{text}!"
    assert f"that {encoding} lacks" in device.refused("Ω")["error"]


# The end of a reply

@pytest.mark.parametrize("command, answer, value", [
    (answered("literal", ENDLESS_MS, pattern="OK"), "OK\r\n", "OK"),
    (answered("lines", ENDLESS_MS, terminator="^END$"), "a\r\nEND\r\n", "a"),
    (answered("json", ENDLESS_MS), "[1]\r\n", "[1]"),
    (answered("text", ENDLESS_MS), "a\r\npsu> ", "a"),
    (answered("none", ENDLESS_MS), "psu> ", ""),
])
def test_what_follows_the_end_at_once_is_no_part_of_the_reply(typed, instrument, command, answer,
                                                              value):
    instrument.answers["get"] = answer + "tick\r\n"
    device = typed({"get": command}, device={"prompt": "psu> "})
    envelope = device.ok("get")
    assert (envelope["value"], event_lines(envelope)) == (value, ["tick"])


@pytest.mark.parametrize("prompt, line", [("> ", ">5 V"), ("OK", "OKAY")])
def test_a_line_that_only_starts_like_the_prompt_is_text(ask, prompt, line):
    envelope = ask(answered("lines"), f"{line}\r\nb\r\n{prompt}", device={"prompt": prompt})
    assert envelope["data"] == [line, "b"]


def test_a_literal_may_be_the_prompt(ask):
    assert ask(answered("literal", pattern="OK"), "OK\r\n", device={"prompt": "OK"})["success"]


def test_a_slow_instrument_with_echo_and_events_in_between(typed, instrument):
    instrument.answers.update({
        "ping": ["tick 1\r\npi", 0.02, "ng\r", 0.02, "\ntick 2\r\n", 0.15, "O", 0.02, "K\r\n"],
        "temp": ["temp\r\ntick 3\r\n", 0.15, "T=2", 0.15, "1.5\r\n"],
        "list": ["tick 4\r\n", 0.02, "list\r\na\r\n", 0.15, "b\r\nE", 0.02, "ND\r\n"],
        "info": ["info\r\ntick 5\r\n", '{"a":\r\n', 0.15, b'"\xc2', 0.02, b'\xb5"}\r\n'],
    })
    device = typed({**PING, "temp": answered("regex", pattern=r"T=(\d+\.\d+)"),
                    "list": answered("lines", terminator="^END$"), "info": answered("json")})
    replies = [device.ok(name) for name in ("ping", "temp", "list", "info")]
    assert [each["data"] or each["value"] for each in replies] == [
        "OK", ["21.5"], ["a", "b"], {"a": "µ"}]
    assert event_lines(*replies) == ["tick 1", "tick 2", "tick 3", "tick 4", "tick 5"]
    assert replies[1]["value"] == "T=21.5"
    assert {event["source"] for event in replies[0]["async_events"]} == {"not_the_reply"}


@pytest.mark.parametrize("keys, answer, value, events", [
    ({"pattern": r"^T=(\d)$"}, "tick\nT=1\n", "T=1", ["tick"]),
    ({"pattern": r"^a\nT=(\d)$"}, "tick\na\nT=1\n", "a\nT=1", ["tick"]),
    ({"pattern": r"(?<=a\n)T=(\d)"}, "a\nT=1\n", "a\nT=1", []),
    ({"pattern": r"^T=(\d)$", "terminator": "^OK"}, "tick\nT=1\ntock\nOK\n", "T=1",
     ["tick", "tock"]),
])
def test_lines_beside_a_regex_reply_are_events(ask, keys, answer, value, events):
    envelope = ask(answered("regex", **keys), answer)
    assert (envelope["data"], envelope["value"], event_lines(envelope)) == (["1"], value, events)


def test_a_pause_inside_a_line_does_not_end_it(ask):
    command = answered("regex", pattern=r"\+CSQ: (\d+),(\d+)")
    assert ask(command, ["+CSQ: 21,9", 0.5, "9\r\n"])["data"] == ["21", "99"]


def test_a_device_that_leaves_replies_unended_is_waited_out_only_once(typed, instrument):
    instrument.answers["first|next"] = "OK"
    device = typed({"first": answered("literal", 1500, pattern="OK"),
                    "next": answered("literal", ENDLESS_MS, pattern="OK")})
    assert [device.ok(name)["value"] for name in ("first", "next", "next")] == ["OK"] * 3


def test_a_clear_silence_ends_a_wrong_answer_before_the_time_out(typed, instrument):
    instrument.answers.update({"get": "+CME ERROR: 16\r\n", "slow": ["tick\r\n", 1.2, "OK\r\n"]})
    device = typed({"get": answered("literal", 6000, pattern="OK"), "slow": PING["ping"]})
    assert event_lines(device.ok("slow")) == ["tick"]
    assert device.refused("get", timeout_s=5.9)["error"] == "Response did not match literal format"


def test_a_prompt_that_is_drawn_again_before_the_echo_ends_nothing(typed, instrument):
    instrument.answers.update({"ping": "ping\r\nOK\r\n> ", "get": "tick\r\n> get\r\na\r\n> "})
    device = typed({**PING, "get": answered("lines")}, device={"prompt": "> "})
    device.ok("ping")
    envelope = device.ok("get")
    assert (envelope["data"], event_lines(envelope)) == (["a"], ["tick"])


def test_a_list_may_name_the_command_itself(typed, instrument):
    instrument.answers.update({"ping": "OK\r\n", "help": "ping\r\nhelp\r\nEND\r\n"})
    device = typed({**PING, "help": answered("lines", terminator="^END$")})
    device.ok("ping")
    assert device.ok("help")["data"] == ["ping", "help"]


def test_a_device_may_stop_echoing(typed, instrument):
    instrument.answers.update({"ping": "ping\r\nOK\r\n> ", "get": "a\r\n> "})
    device = typed({**PING, "get": answered("lines", ENDLESS_MS)}, device={"prompt": "> "})
    device.ok("ping")
    assert [device.ok("get")["data"] for _ in range(2)] == [["a"], ["a"]]


# NDJSON

def test_ndjson_finds_its_reply_by_id(typed, instrument):
    def reply(match):
        id = json.loads(match[0])["seq"]
        return [f'{match[0]}\n{{"event":"tick"}}\n{{"seq":{id - 1}}}\n', 0.1,
                f'{{"seq":{id},"on":true}}\n']

    instrument.answers[r"\{.*"] = reply
    device = typed({"led": {**answered("json"), "send_template": "led {state}"},
                    "id": answered("json"), "bye": answered("none", 0)},
                   cfg={"protocol": "ndjson", "ndjson_field_routing": {"response_id": "seq"}})
    first, second = device.ok("led on"), device.ok("id")
    device.ok("bye")
    instrument.await_bytes(b"bye\r")
    assert instrument.lines == ['{"cmd":"led","args":"on","seq":1}', '{"cmd":"id","seq":2}', "bye"]
    assert (first["data"], second["data"]) == ({"seq": 1, "on": True}, {"seq": 2, "on": True})
    assert event_lines(second) == ['{"event":"tick"}', '{"seq":1}']


def test_ndjson_errors_and_silence(typed, instrument):
    instrument.answers['.*"bad".*'] = '{"id":1,"error":{"message":"no such pin"}}\n'
    device = typed({"bad": answered("json"), "mute": answered("json", 20)},
                   cfg={"protocol": "ndjson"})
    assert device.refused("bad")["error"] == "no such pin"
    assert device.refused("mute")["error"].startswith("No reply with id 2")


def test_a_new_worker_does_not_reuse_an_id_that_is_in_flight(typed, instrument):
    device = typed({"get": answered("json")}, cfg={"protocol": "ndjson"})
    call = device.start("get")
    instrument.await_bytes(b"}\r")
    device.kill_worker()
    device.finish(call)
    instrument.answers[".*"] = lambda match: (
        f'{{"id":1,"is":"old"}}\n{{"id":{json.loads(match[0])["id"]},"is":"new"}}\n')
    assert device.ok("get")["data"]["is"] == "new"


# Lines that no profile knows

def test_an_unprofiled_line_is_only_written(typed, instrument):
    device = typed(PING)
    assert device.ok("other 1")["value"] == ""
    device.ok("")
    instrument.await_bytes(b"other 1\r\r")


def test_request_mode_waits_for_any_line(typed, instrument):
    instrument.answers.update({"a": "one\ntwo\n", "b": '{"x":1}\n', "c": "Fault: 3\n"})
    device = typed(cfg={"request_mode": True, "default_response_timeout_ms": ENDLESS_MS})
    assert device.ok("a")["value"] == device.ok('{"cmd": "a"}')["value"] == "one\ntwo"
    assert device.ok("b")["data"] == {"x": 1}
    assert device.refused("c")["error"] == "Fault: 3"
    device.ok("/term.request on err=^one")
    assert (device.run("a")["success"], device.run("c")["success"]) == (False, True)
    device.ok("/term.request off")
    assert device.ok("b --json")["data"] == {"x": 1}
    assert instrument.lines[-1] == "b"


@pytest.mark.parametrize("strips, value", [(False, "a\none"), (True, "one")])
def test_request_mode_strips_the_echo_if_the_cfg_says_so(typed, instrument, strips, value):
    instrument.answers["a"] = "a\r\none\r\n"
    device = typed(cfg={"request_mode": True, "strip_device_echo": strips,
                        "default_response_timeout_ms": ENDLESS_MS})
    assert device.ok("a")["value"] == value


# Size

@pytest.mark.parametrize("line", ["x" * 60, '"\\' * 30], ids=["plain", "escaped"])
def test_a_long_reply_is_shortened_and_says_so(typed, instrument, line):
    instrument.answers["get"] = f"{line}\n" * 2000 + "END\n" + f"{line * 20}\n" * 60
    device = typed({"get": answered("lines", terminator="^END$")})
    envelope = device.ok("get")
    assert device.server.reply_bytes() <= BUDGET
    assert set(envelope["data"]) == {line} and "read_serial_log" in said(envelope)
    instrument.switch_off()  # It must finish talking while somebody listens.


def test_json_on_one_long_line_stays_whole(ask):
    envelope = ask(answered("json"), json.dumps({"text": "x" * 20000}) + "\n")
    assert envelope["data"] == {"text": "x" * 20000}


# Several devices

def test_devices_answer_independently(serve, project, make_instrument):
    project.write("ping.json", json.dumps({"profile_version": 2, "commands": PING}))
    slow, quick = make_instrument(), make_instrument({"ping": "tick\nOK\n"})
    server = serve(serial_device(slow.board, "slow", profile="ping.json"),
                   serial_device(quick.board, "quick", profile="ping.json"))
    waiting = Typed(server, "slow").start("ping")
    slow.await_bytes(b"ping\n")
    assert event_lines(Typed(server, "quick").ok("ping")) == ["tick"]
    assert not server.answered(waiting)
    slow.say("OK\n")
    assert Typed(server).finish(waiting)["async_events"] == []
    assert "slow" in said(unnamed := Typed(server, None).refused("ping")) + unnamed["error"]


def test_calls_that_are_sent_together_each_get_their_own_reply(typed, instrument):
    instrument.answers[r"get (\d+)"] = lambda match: f"{match[1]}\r\n"
    instrument.echo, instrument.prompt = True, "> "
    device = typed({"get": {**answered("json"), "send_template": "get {n}"}},
                   device={"prompt": "> "})
    calls = [device.start(f"get {number}") for number in range(30)]
    assert [device.finish(call)["data"] for call in calls] == list(range(30))


# The command line

def test_boardmux_call_prints_the_envelope_and_exits_by_it(project, cleanup, instrument):
    commands = {"led": {**answered("literal", pattern="OK"), "send_template": "led {state}"}}
    project.write("p.json", json.dumps(
        {"profile_version": 2, "commands": commands, "error_detection": ERRORS}))
    project.configure(serial_device(instrument.board, profile="p.json"))
    instrument.answers.update({"led on": "OK\n", "led .*": "ERR 7\n"})
    person = Person(project, cleanup)

    for words in ["command=led on"], ["command=led", "state=on"]:
        done = person.run("call", "run_command", *words)
        assert (done.returncode, json.loads(done.stdout)["value"], done.stderr) == (0, "OK", "")
    done = person.run("call", "run_command", "command=led off")
    assert (done.returncode, json.loads(done.stdout)["success"]) == (1, False)
    assert "lid open" in done.stderr
    done = person.run("call", "run_command", "command=led on", "output=loud")
    assert done.returncode == 2 and "output" in done.stderr and "takes" in done.stderr
