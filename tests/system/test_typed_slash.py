"""The slash commands for help, the terminal, scripts, profiles and the log."""
import json
import re

import pytest

from harness import ROOT, wait_until
from harness.instrument import answered, event_lines, said

COMMANDS = {
    "ping": {**answered("literal", pattern="OK"), "long_help": "At length."},
    "led": {**answered("literal", pattern="OK"), "send_template": "led {state}"},
}


@pytest.fixture
def device(typed, instrument):
    instrument.answers.update({"led bad": "ERR no\r\n", "ping|led .*": "OK\r\n"})
    return typed(COMMANDS, profile_revision="1.2.0", error_detection={"pattern": "^ERR"})


def profile(revision, **commands):
    return json.dumps({"profile_version": 2, "profile_revision": revision, "commands": commands})


def test_help_lists_and_explains(device):
    assert {"/help", "/repeat", "ping"} <= {
        line.split()[0] for line in said(device.ok("/help")).splitlines()}
    assert said(device.ok("/help ping")) == "ping  A command.\nAt length."
    assert said(device.ok("/help led")) == "led {state}  A command."
    assert said(device.ok("/help /delay")).startswith("/delay <duration>")
    assert "/term.eol" in said(device.ok("/help term"))
    assert "nonesuch" in device.refused("/help nonesuch")["error"]


def test_wrong_use_is_refused_by_name_and_sends_nothing(device, instrument):
    for line, fault in [
        ("/os ls", "/os"), ("/xfer.xmodem.send f", "/xfer.xmodem.send"), ("/", "Unknown"),
        ("/delay", "Usage: /delay"), ("/delay 5", "duration"), ("/delay 1s --fast", "--fast"),
        ("/repeat cmd=ping", "Usage"), ("/repeat count=0 cmd=ping", "count"),
        ("/repeat count=2 cmd=/os", "/os"), ("/expect", "Usage"),
        ("/expect.regex match=(", "match"), ("/term.eol sideways", "Usage"),
        ("/term.color maybe", "on or off"), ("/term.ctrl 12", "Usage"), ("/raw", "Usage"),
        ("/var.set 1A x", "Usage"), ("/var B", "not set"), ("/run absent", "absent"),
        ("/profile.load absent.json", "absent"), ("/log.dump dev.cfg", "not a log"),
    ]:
        assert fault in device.refused(line)["error"], line
    assert instrument.received == b""


def test_the_prefix_is_the_cfg_s(typed, instrument):
    device = typed(cfg={"cmd_prefix": "!"})
    assert said(device.ok("!help delay")).startswith("!delay")
    device.ok("/bin/ls")
    instrument.await_bytes(b"/bin/ls\r")


def test_output_words_are_accepted(device):
    for line in "/delay.silent 1ms", "/delay 100us --json", "/DELAY.quiet 0", "/help --json":
        device.ok(line)


def test_the_docs_list_every_command():
    page = (ROOT / "docs/profiles.md").read_text()
    rows = json.loads((ROOT / "data/slash/core.json").read_text())
    wanted = {row["name"] for row in rows if not row.get("hidden") and row["name"][:4] != "port"}
    assert wanted <= set(re.findall(r"`/([\w.]+)", page))


# The terminal

def test_a_script_may_have_commands_for_the_screen(device, project, instrument):
    project.write("dev/run/show.run", "/cls\n/echo off\n/var.set A 1\n/print step $(A)\n")
    assert said(device.ok("/run show")).endswith("step 1")
    assert instrument.received == b""


def test_what_is_sent_and_how_it_ends(device, instrument):
    assert device.ok("/term.eol")["value"] == "cr"
    for line in "/term.send a  b", "/raw c", "/term.ctrl C", "/term.eol crlf", "d", "/term.ctrl ^[":
        device.ok(line)
    instrument.await_bytes(b"\x1b")
    assert instrument.received == b"a  b\rc\x03d\r\n\x1b"
    assert device.ok("/term.eol.rx lf")["value"] == "auto"


@pytest.mark.parametrize("switch, shown", [("color", "\x1b[1mA"), ("hex", "1B 5B 31 6D 41")])
def test_how_events_are_shown_leaves_replies_alone(device, instrument, switch, shown):
    assert device.ok(f"/term.{switch} toggle")["value"] == "on"
    instrument.say("\x1b[1mA\n")
    device.await_event(shown)
    assert device.ok("ping")["value"] == "OK"


# Waiting and scripts

def test_expect_uses_up_buffered_lines_through_its_match(device, instrument):
    device.ok("/delay 0")
    instrument.say("a 1\nthe b 2\nc 3\n")
    device.await_event("c 3")
    envelope = device.ok("/expect match=the b timeout=30s")
    assert (envelope["value"], event_lines(envelope)) == ("the b 2", ["a 1", "c 3"])
    assert "timed out" in device.refused("/expect timeout=10ms match=a 1")["error"]
    assert device.ok(r"/expect.regex match=^c \d$")["value"] == "c 3"
    assert [each["matched"] for each in device.state["expect_history"]] == [True, False, True]


@pytest.mark.parametrize("answer, line", [("done\n" + "x\n" * 500, "done"), ("done: ", "done: ")],
                         ids=["in-a-burst", "unended"])
def test_expect_sees_what_a_command_brings(device, project, instrument, answer, line):
    instrument.answers["go"] = answer
    project.write("dev/run/go.run", "go\n/expect timeout=20s match=done\n")
    assert said(device.ok("/run go")).startswith(f"/expect timeout=20s match=done: {line}")


def test_a_wait_ends_with_a_cancel_or_the_call_s_time(device):
    device.server.cancel(device.start("/delay 3600s"))
    for line in "/delay 3600s", "/expect timeout=3600s match=x", "/repeat count=9 cmd=/delay 60s":
        assert "Timed out" in device.refused(line, timeout_s=0.02)["error"]


def test_repeat_counts_and_goes_on_past_failures(device, instrument):
    assert device.ok("/repeat count=3 delay=1ms var=N cmd=led $(N)")["value"] == 3
    assert said(device.ok("/repeat count=2 cmd=led bad")).count("ERR no") == 2
    assert instrument.lines == ["led 1", "led 2", "led 3", "led bad", "led bad"]


def test_variables(device, instrument):
    device.ok("/var.set A two words")
    device.ok("/var.set B $(A)!")
    device.ok("led $(B) $(C)")
    assert instrument.lines == ["led two words! $(C)"]
    assert device.ok("/var")["data"] == device.ok("/var.list")["data"] == {
        "A": "two words", "B": "two words!"}
    device.ok("/var.clear")
    assert device.ok("/var")["data"] == {}


def test_a_script_runs_line_by_line(device, project, instrument):
    project.write("dev/run/outer.run", "\ufeff# Hello\r\n/var.set S on\r\n\r\n/run inner\r\nping")
    project.write("dev/run/inner.run", "led $(S)\n")
    project.write("dev/run/empty.run", "")
    assert device.ok("/run outer")["value"] == 3
    assert instrument.lines == ["led on", "ping"]
    assert device.ok("/run empty.run")["value"] == 0
    assert set(said(device.ok("/run.list")).split()) == {"outer.run", "inner.run", "empty.run"}


@pytest.mark.parametrize("script, fault, lines", [
    ("led bad\nping\n", "s, line 1: ERR no", ["led bad", "ping"]),
    ("ping\n/expect timeout=1ms match=x\nping\n", "s, line 2: Expect", ["ping"]),
    ("ping\n/run s\n", "more than 5 deep", ["ping"] * 5),
])
def test_a_script_that_fails_says_where(device, project, instrument, script, fault, lines):
    project.write("dev/run/s.run", script)
    assert fault in device.refused("/run s")["error"]
    assert instrument.lines == lines


# Profiles

def test_another_profile_is_loaded_until_the_own_one_is_asked_for(device, project):
    project.write("dev/other.json", profile("2.0.0", ping=answered("lines")))
    assert device.ok("/profile.validate other.json")["data"] == {"valid": True, "command_count": 1}
    assert device.ok("/profile.load other.json")["value"] == "2.0.0"
    assert device.ok("ping")["data"] == ["OK"]
    assert json.loads(device.resource("commands.json"))["profile_revision"] == "2.0.0"

    project.write("dev/other.json", profile("3.0.0", ping={}))
    assert "commands.ping.help" in device.refused("/profile.load other.json")["error"]
    assert device.ok("/profile.info")["value"] == "2.0.0"

    device.ok("/profile.unload")
    assert device.ok("/profile.info")["data"]["command_count"] == 0
    assert device.ok("/profile.load")["value"] == "1.2.0"


@pytest.mark.parametrize("revision, kept, source", [("1.10.0", "1.10.0", "device"),
                                                    ("1.1.0", "1.2.0", "file")])
def test_the_device_s_own_profile_wins_unless_it_is_older(device, instrument, revision, kept,
                                                          source):
    instrument.answers["describe"] = profile(revision, big={"help": "x " * 10000}) + "\r\n"
    data = device.ok("/profile.load cmd=describe")["data"]
    assert (data["revision"], data["source"]) == (kept, source)


def test_a_slash_command_is_not_sent_to_fetch_a_profile(device, instrument):
    assert "slash command" in device.refused("/profile.load cmd=/nosuch")["error"]
    assert instrument.received == b""


def test_a_profile_is_saved_only_as_a_new_file(device, project):
    device.ok("/profile.save copy.json")
    assert json.loads((project.folder / "dev/copy.json").read_text())["commands"] == COMMANDS
    device.refused("/profile.save")


# The log

def test_the_log_has_every_line_sent_and_received(device, project, instrument):
    device.ok("ping")
    instrument.say("tick\n")
    path = project.folder / "dev/dev.mcp.log"
    wait_until(lambda: path.exists() and "tick" in path.read_text())
    device.refused("led bad")

    dumped = device.ok("/log.dump")["value"]
    assert [tuple(line.split(None, 2)[1:]) for line in dumped.splitlines()] == [
        ("CMD", "ping"), ("TX", "ping\\r"), ("RX", "OK"), ("RX", "tick"), ("CMD", "led bad"),
        ("TX", "led bad\\r"), ("RX", "ERR no"), ("FAIL", "ERR no"), ("CMD", "/log.dump")]
    assert path.read_text().startswith(dumped)
    assert len(device.ok("/mcp.log.dump 2")["value"].splitlines()) == 2
    assert device.ok("/mcp.log.path")["value"] == str(path)


def test_mcp_info_and_catalog(device, instrument):
    info = device.ok("/mcp.info")["data"]
    assert (info["port"]["name"], info["profile"]["command_count"]) == (str(instrument.port), 2)
    assert device.ok("/mcp.catalog")["data"] == json.loads(device.resource("commands.json"))
