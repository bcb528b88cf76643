"""Discovery, and what the supervisor adds to a micrOS command: selection, hints and fan-out."""
import json
import os
import threading

import pytest

from harness import LATEST_LEGACY, PATIENCE_S, descendants, wait_until
from harness.micros_boards import held_until, micros_device, say, say_nothing
from harness.micros_tools import (CONNECTIONS, FEATURES, MANUAL, Tools, cache_of, connection,
                                  record)

VERSION = "3.3.1-0"
MODULES = ["system", "dht22", "rgb", "task"]


def described(board):
    return {"uid": board.uid, "ip": board.host, "port": board.port, "deviceName": board.name}


def by_id(reply):
    return {result["device_id"]: result for result in reply["data"]["results"]}


def progress(server):
    return [each["params"]["message"] for each in server.notifications
            if each["method"] == "notifications/progress"]


@pytest.fixture
def meter(project, instrument):
    """The entry of a device with a profile, which takes `version` and `reboot` too."""
    instrument.answers["version"] = "meter 1.0\r\n"
    project.write("meter.json", json.dumps({"profile_version": 2, "commands": {
        "version": {"help": "Version", "safety": "readonly", "response": {"format": "text"}},
        "reboot": {"help": "Restart", "safety": "destructive"}}}))
    return {"device_id": "meter", "serial": {"port": instrument.port}, "profile": "meter.json"}


# run_command

def test_a_board_is_chosen_by_name_uid_or_address(micros, subnet):
    board = subnet.board()
    tools = micros(cache_of(board))
    for tag in board.name, board.uid, board.host:
        assert tools.run_command(deviceTag=tag, command="version") == {
            "ok": True, "device": described(board), "commands": ["version"],
            "replies": [[VERSION]], "output": VERSION}
    assert tools.run_command(device_id=board.name, command="version")["ok"]
    assert tools.run_command(deviceTag="node", command="version")["error"] == "Unknown device: node"


def test_pipelines_are_split_and_checked(micros, subnet):
    tools = micros(cache_of(subnet.board("a")))
    for arguments in [{"command": " version <a><a>hello"}, {"command": ["version ", " ", "hello"]},
                      {"command": "version\nhello", "separator": "\n"},
                      {"command": '["version", "hello"]'},
                      {"command": "version<a>hello", "separator": ""}]:
        assert tools.run_command(deviceTag="a", **arguments)["commands"] == ["version", "hello"]
    assert tools.run_command(deviceTag=" ", command="x")["error"] == "deviceTag is required."
    assert tools.run_command(deviceTag="a", command=" <a> ")["error"] == "command is required."
    assert "no slash" in tools.run_command(deviceTag="a", command="/help")["error"]
    assert "at most 64" in tools.run_command(deviceTag="a", command=["hello"] * 65)["error"]
    for bad in {"command": []}, {"command": [5]}, {"command": "hello", "timeout": 0}:
        assert tools.run_command(deviceTag="a", **bad).startswith("MCP error -32602")


def test_the_first_command_brings_its_module_hint_even_on_failure(micros, data, subnet):
    board = subnet.board("a")
    data.write(FEATURES, {board.uid: record(dht22=["measure log=False"])})
    data.write(MANUAL, {"dht22": {"measure": {"doc": "Reads it."}}})
    tools = micros(cache_of(board))
    reply = tools.run_command(deviceTag="a", command="DHT22 measure")
    assert not reply["ok"] and reply["moduleHint"] == {
        "matchedCommands": ["DHT22 measure"], "modules": [{"name": "dht22", "functions": [
            {"name": "measure", "signature": "measure log=False", "doc": "Reads it."}]}]}
    assert "moduleHint" not in tools.run_command(deviceTag="a", command="hello<a>dht22 measure")


def test_a_hint_gives_way_to_a_long_answer(micros, data, subnet):
    board = subnet.board("a", scripts={"big dump": say(b"a line of text\n" * 3000)})
    data.write(FEATURES, {board.uid: record(big=[f"f{n} {'x' * 200}" for n in range(100)])})
    reply = micros(cache_of(board)).run_command(deviceTag="a", command="big dump")
    assert reply["ok"] and reply["omitted_lines"] and "moduleHint" not in reply


def test_a_board_with_another_uid_is_not_commanded(micros, subnet):
    board = subnet.board()
    reply = micros({"micrOtherOS": connection(board.name, board.host)}).run_command(
        deviceTag=board.name, command="rgb toggle")
    assert not reply["ok"] and "rgb toggle" not in board.received


def test_passwords_come_from_the_call_the_entry_or_the_section(micros, subnet):
    own, shared, other = (subnet.board(name, password=f"{name}-secret")
                          for name in ("own", "shared", "other"))
    tools = micros(cache_of(shared, other), micros_device(own, password_env="OWN"),
                   password="shared-secret", options={"env": {"OWN": "own-secret"}})
    results = by_id(tools.run_command(devices=["*"], command="version"))
    assert {id: each["ok"] for id, each in results.items()} == {
        "own": True, "shared": True, "other": False}
    assert tools.run_command(deviceTag="other", command="version", password="other-secret")["ok"]
    assert "-secret" not in json.dumps(tools.server.messages) + tools.server.stderr


def test_passwords_within_commands_are_never_echoed(micros, data, subnet):
    board = subnet.board("a")
    data.write(FEATURES, {board.uid: record(system=["notify"])})
    tools = micros(cache_of(board), password="shared-secret", options={"initialize": False})
    server = tools.server
    server.result("initialize", {"protocolVersion": LATEST_LEGACY, "clientInfo": {"name": "t"},
                                 "capabilities": {"elicitation": {}}})
    for typed, shown in [
            ('system notify pwd="my -secret"', ['system notify pwd="***"']),
            ("system notify 'shared-secret'", ["system notify '***'"]),
            ("nosuch f password='x' n=1", ["nosuch f password='***' n=1"]),
            ("conf appwd new-secret", ["conf appwd ***"]),
            ("conf<a>stapwd new-secret", ["conf", "stapwd ***"]),
            ('cluster cfgput "appwd" "new-secret"', ['cluster cfgput "appwd" "***"'])]:
        assert tools.run_command(deviceTag="a", command=typed)["commands"] == shown
    assert 'system notify pwd="my -secret"' in board.received
    server.start_call("run_command", deviceTag="a", password="delmod",
                      command="pacman delmod 'shared-secret' pwd='own-secret'")
    question = server.wait_notification("elicitation/create")["message"]
    assert "pacman delmod '***' pwd='***'" in question
    assert "-secret" not in json.dumps(server.messages) + server.stderr


def test_a_read_only_board_takes_only_what_is_known_to_be_harmless(micros, subnet):
    board = subnet.board("a")
    entry = micros_device(board, policy={"allow": ["dht22 measure"], "reboot": "allow"})
    tools = micros(None, {**entry, "policy": {"read_only": True}})
    assert tools.run_command(deviceTag="a", command="conf utc<a>rgb help<a>dht22 measure")["ok"]
    for command in "conf<a>webui<a>noconf", "conf dump soc", "conf utc<a>devfid", "modules >json":
        assert tools.run_command(deviceTag="a", command=command)["ok"]
    board.received.clear()
    for *before, command in [
            ["rgb toggle"], ["reboot help"], ["conf reboot"], ["conf", "reboot"], ["conf webrepl"],
            ["conf", "utc help"], ["rgb help &&1000"], ["conf utc >>other"]]:
        reply = tools.run_command(deviceTag="a", command=["version", *before, command],
                                  confirm=True)
        assert (reply["rule"], reply["deniedCommand"]) == ("read-only", command)
    assert not board.received


def test_the_config_decides_the_schema_and_the_device_the_reply(project, serve, subnet, meter):
    board = micros_device(subnet.board("lamp"))
    tools = Tools(serve(meter))
    assert "args" in tools.schema("run_command") and "password" not in tools.schema("run_command")
    assert tools.run_command(deviceTag="none", command="version")["success"] is False
    assert tools.schema("discover_devices") is None

    project.configure(board)
    assert tools.schema("run_command") & {"deviceTag", "password", "args"} == {
        "deviceTag", "password"}
    assert tools.run_command(device_id="none", command="x")["error"] == "Unknown device: none"

    project.configure(board, meter)
    assert tools.schema("run_command") >= {"device_id", "password", "args"}
    assert tools.run_command(device_id="lamp", command="version")["output"] == VERSION
    assert tools.run_command(deviceTag="meter", command="version")["success"]
    assert tools.run_command(command="version")["ok"] is False
    assert "device_commands" in tools.discover_commands(device_id="meter")
    assert tools.discover_commands()["devices"][0]["deviceName"] == "lamp"


def test_the_schema_and_the_instructions_are_those_of_micros(micros):
    server = micros(options={"initialize": False}).server
    instructions = server.result("initialize", {
        "protocolVersion": LATEST_LEGACY, "clientInfo": {"name": "t"}, "capabilities": {},
    })["instructions"]
    assert "micrOS" in instructions
    assert not any(word in instructions for word in ["deploy_firmware", "esp32", "profile"])
    listed, = (tool["inputSchema"]["properties"] for tool in server.result("tools/list")["tools"]
               if tool["name"] == "run_command")
    assert [form["type"] for form in listed["command"]["anyOf"]] == ["string", "array"]
    assert "device_id" in listed


# Several devices

def test_a_glob_passes_over_the_standing_entries(serve, data, subnet):
    data.write(CONNECTIONS, cache_of(subnet.board("a")))
    tools = Tools(serve(config=False, env={"MICROS_INITIALIZE_ON_START": "0"}))
    assert list(by_id(tools.run_command(devices=["*"], command="reboot"))) == ["a"]


def test_devices_of_both_kinds_are_commanded_side_by_side(micros, subnet, meter):
    all_asked = threading.Barrier(3)

    def answer_together(connection):
        all_asked.wait(PATIENCE_S)
        connection.answer("together")

    boards = [subnet.board(f"n{n}", scripts={"version": answer_together}) for n in range(3)]
    tools = micros({**cache_of(*boards), "dead": connection("n9", subnet.next_host())},
                   {**meter, "tags": ["lab"]}, {"device_id": "n-target"})
    reply = tools.run_command(devices=[boards[0].uid, "n*", "tag:lab"], command="version")
    results = by_id(reply)
    assert list(results) == ["n0", "n1", "n2", "n9", "meter"]
    assert (reply["data"]["succeeded"], reply["data"]["failed"]) == (4, 1)
    assert results["n2"]["output"] == "together" and "meter 1.0" in json.dumps(results["meter"])
    assert "ECONNREFUSED" in results["n9"]["error"] and "n9" in reply["error"]["message"]
    assert tools.run_command(devices=["n0", "x*"], command="hello")["data"] is None


def test_a_lease_holds_for_each_device(project, attach, subnet):
    free, held = subnet.board("free"), subnet.board("held")
    holder = attach(micros_device(free), micros_device(held))
    lease = holder.data("reserve_device", device_id="held")["lease"]
    other = Tools(attach())
    results = by_id(other.run_command(devices=["*"], command="version"))
    assert results["free"]["ok"] and results["held"]["error_type"] == "DEVICE_RESERVED"
    assert other.run_command(deviceTag=held.host, command="version")["ok"] is False
    assert other.discover_commands(deviceTag="held")["ok"] is False
    assert not held.received
    assert other.run_command(devices=["*"], command="version", lease=lease)["ok"]


def test_a_confirmation_is_needed_for_each_device(micros, subnet, meter, instrument):
    board = subnet.board()
    tools = micros(cache_of(board), meter)
    assert tools.run_command(devices=["*"], command="reboot")["data"]["failed"] == 2
    assert not board.reboots and not instrument.lines
    tools.run_command(devices=["*"], command="reboot", confirm=True)
    assert board.reboots == 1
    instrument.await_bytes(b"reboot")


def test_the_person_is_asked_once_and_nothing_runs_twice(micros, subnet):
    a, b, free = map(subnet.board, ["a", "b", "free"])
    tools = micros(cache_of(a, b), micros_device(free, policy={"reboot": "allow"}),
                   options={"initialize": False})
    server = tools.server
    server.result("initialize", {"protocolVersion": LATEST_LEGACY, "clientInfo": {"name": "t"},
                                 "capabilities": {"elicitation": {}}})
    mixed = by_id(tools.run_command(devices=["a", "free"], command="reboot", confirm=True))
    assert mixed["a"]["error_type"] == "CONFIRMATION_REQUIRED"
    hidden = tools.run_command(deviceTag="a", command=["system notify 1" + "0" * 1100, "reboot"])
    assert "too long" in hidden["hint"]

    call = server.start_call("run_command", devices=["a", "b"], command="reboot")
    assert "a, b" in server.wait_notification("elicitation/create")["message"]
    assert (a.reboots, b.reboots, free.reboots) == (0, 0, 1)
    question, = (each for each in server.notifications if each["method"] == "elicitation/create")
    server.send_json({"jsonrpc": "2.0", "id": question["id"], "result": {"action": "accept"}})
    assert tools.finish(call)["ok"] and (a.reboots, b.reboots) == (1, 1)


def test_a_cancel_frees_all_its_boards(micros, subnet):
    boards = [subnet.board(name, scripts={"system clock": say_nothing}) for name in "ab"]
    tools = micros(cache_of(*boards))
    call = tools.server.start_call("run_command", devices=["*"], command="system clock",
                                   timeout=600)
    wait_until(lambda: all("system clock" in board.received for board in boards))
    tools.server.cancel(call)
    assert tools.run_command(devices=["*"], command="version")["ok"]


@pytest.mark.parametrize("tool, arguments, at_once", [
    ("run_command", {"devices": ["*"], "command": "modules"}, 32), ("discover_commands", {}, 16)])
def test_a_pass_over_many_boards_keeps_few_workers(micros, subnet, tool, arguments, at_once):
    go_on = threading.Event()
    slow = held_until(go_on, ["x" * 60] * 10)
    boards = [subnet.board(f"n{n}", scripts={"modules": slow}) for n in range(70)]
    tools = micros(cache_of(*boards))
    server = tools.server
    call = server.start_call(tool, **arguments)
    wait_until(lambda: sum("modules" in board.received for board in boards) == at_once)
    assert len(descendants(server.pid)) == at_once
    go_on.set()
    reply = tools.finish(call)
    assert reply["ok"] and len(reply.get("devices") or by_id(reply)) == 70
    wait_until(lambda: not descendants(server.pid))
    assert len(os.listdir(f"/proc/{server.pid}/fd")) < at_once


# Discovery

def test_discovery_adds_boards_and_their_features_with_progress(micros, data, subnet):
    board, locked = subnet.board("lamp"), subnet.board("safe", password="secret")
    data.write(FEATURES, {locked.uid: record(vault=["open"])})
    before = {"gone": connection("gone"), board.uid: {**connection("old"), "room": "hall"}}
    tools = micros(before)
    reply = tools.discover_devices(networkPrefix=subnet.prefix, startHost=9, endHost=2,
                                   _meta={"progressToken": 1})
    features = reply.pop("featureDiscovery")
    assert reply == {
        "port": 9008, "networkPrefix": subnet.prefix, "networkPrefixSource": "input",
        "openHosts": [board.host, locked.host], "discovered": [described(board), described(locked)],
        "updatedCache": {"gone": before["gone"], **cache_of(board, locked)}}
    assert features.items() >= {"ok": False, "count": 2, "discovered": 1}.items()
    assert features["devices"][0].items() >= {
        "ok": True, "device": {**described(board), "deviceNote": ""}, "moduleCount": 4,
        "commandCount": 13, "modules": MODULES}.items()
    assert data.read(FEATURES)[locked.uid] == record(vault=["open"])
    assert data.read(CONNECTIONS)[board.uid]["room"] == "hall"
    assert "2 of 2 boards" in progress(tools.server)[-1]
    assert tools.found("toggle") == ["lamp"]


def test_discovery_may_skip_features_and_checks_its_arguments(micros, subnet):
    board = subnet.board()
    tools = micros({f"u{n}": connection(f"dev{n}") for n in range(700)},
                   network_prefix=subnet.prefix)
    reply = tools.discover_devices(refreshFeatures=False)
    assert reply["featureDiscovery"] == {"skipped": True, "reason": "refreshFeatures=false"}
    assert reply["networkPrefixSource"] == "injected" and "list_devices" in reply["note"]
    assert board.received == ["hello"]
    for bad in {"port": 70000}, {"networkPrefix": "127.0"}, {"networkPrefix": "127.0.300"}:
        assert tools.discover_devices(**bad).startswith("MCP error -32602")


def test_discover_commands_asks_one_some_or_all(micros, data, subnet):
    boards = subnet.board("lamp1"), subnet.board("lamp2")
    data.write(MANUAL, {"dht22": {"measure": {"doc": "Reads it."}}})
    tools = micros({**cache_of(*boards), "dead": connection("fan", subnet.next_host())})
    reply = tools.discover_commands(deviceTag=" LAMP ")
    assert reply.items() >= {"ok": True, "deviceTag": "LAMP", "count": 2}.items()
    first = reply["devices"][0]
    assert first["device"] == {**described(boards[0]), "deviceNote": ""}
    assert first.items() >= first["device"].items()
    assert first["modules"][1]["functions"][0] == {
        "name": "measure", "signature": "measure log=False", "doc": "Reads it."}
    assert data.read(FEATURES)[boards[0].uid]["discoveredAt"] == first["discoveredAt"]
    assert [each["ok"] for each in tools.discover_commands()["devices"]] == [True, True, False]
    assert tools.discover_commands(deviceTag="x").items() >= {
        "ok": False, "deviceTag": "x", "error": "Unknown device: x", "devices": []}.items()


def test_installed_modules_are_found_without_being_loaded(micros, subnet):
    listing = (b"[MICROS]\n   hello     - hello msg\n  conf       - Enter conf mode\n\n"
               b"  rgb\n     color\n  buzzer\n        play\n        help")
    board = subnet.board(scripts={"help lm": say(listing)})
    tools = micros(cache_of(board))
    modules = tools.discover_commands(includeUnloaded=True)["devices"][0]["modules"]
    assert [module["name"] for module in modules] == [*MODULES, "buzzer"]
    assert [function["name"] for function in modules[-1]["functions"]] == ["play", "help"]
    assert tools.found("buzzer") == [board.name] and "buzzer" not in board.loaded


def test_the_pass_at_start_delays_nothing(micros, data, subnet):
    go_on = threading.Event()
    elsewhere = subnet.board("slow", port=9100, scripts={"modules": held_until(go_on, ["rgb"])})
    new = subnet.board("new")
    tools = micros(cache_of(elsewhere), initialize_on_start=True, network_prefix=subnet.prefix)
    wait_until(lambda: "modules" in elsewhere.received)
    assert tools.ids() == ["slow", "new"] and tools.found("dht22") == ["new"]
    go_on.set()
    wait_until(lambda: data.read(FEATURES).keys() == {new.uid, elsewhere.uid})


def test_with_no_cache_the_first_call_waits_for_one_scan(serve, data, subnet):
    board = subnet.board()
    env = {"MICROS_NETWORK_PREFIX": subnet.prefix, "MICROS_INITIALIZE_ON_START": "0"}
    tools = Tools(serve({"device_id": "app"}, env=env))
    tools.server.sync()
    assert not board.accepted
    assert tools.found("dht22") == [board.name]
    assert list(data.read(CONNECTIONS)) == ["__devuid__", "__localhost__", board.uid]


def test_nothing_is_contacted_unless_micros_is_on(project, serve, subnet):
    board = subnet.board()
    tools = Tools(serve({"device_id": "app"}))
    assert "not turned on" in tools.discover_devices(networkPrefix=subnet.prefix)["error"]
    project.configure(micros_device(board))
    assert tools.ids() == tools.found("node") == [board.name]
    assert not board.accepted and not descendants(tools.server.pid)
    tools.discover_devices(networkPrefix=subnet.prefix, endHost=2)
    assert board.uid in (project.state_dir / "micros" / CONNECTIONS).read_text()


@pytest.mark.parametrize("learnt_by", ["discovery", "connecting"])
def test_a_board_configured_by_host_name_has_no_twin(micros, subnet, learnt_by):
    board = subnet.board(host="127.0.0.1", port=0)
    entry = {"device_id": "safe", "micros": {"host": "localhost", "port": board.port},
             "policy": {"read_only": True}}
    tools = micros(cache_of(board) if learnt_by == "connecting" else None, entry)
    if learnt_by == "connecting":
        assert tools.run_command(deviceTag="safe", command="version")["ok"]
    else:
        tools.discover_devices(networkPrefix="127.0.0", startHost=1, endHost=1, port=board.port)
    for each in tools, micros(None, entry, options={"state_dir": False}):
        assert each.ids() == ["safe"]
        for tag in board.name, board.uid:
            assert each.run_command(deviceTag=tag, command="rgb toggle")["rule"] == "read-only"


def test_discovery_finds_a_board_whose_last_slot_is_ours(micros, subnet):
    board = subnet.board(slots=1, busy_after_s=PATIENCE_S)
    tools = micros(cache_of(board))
    assert tools.run_command(deviceTag=board.name, command="version")["ok"]
    reply = tools.discover_devices(networkPrefix=subnet.prefix, endHost=2, timeoutMs=20000)
    assert reply["discovered"] == [described(board)]


def test_a_board_that_is_slow_to_speak_is_found_without_being_waited_for(micros, subnet):
    slow = subnet.board("slow", slots=0, busy_after_s=PATIENCE_S)
    subnet.board(greeting=b"SSH-2.0-x\r\n")
    tools = micros(None)
    reply = tools.discover_devices(networkPrefix=subnet.prefix, endHost=3, timeoutMs=200)
    assert reply["pendingHosts"] == [slow.host] and not reply["discovered"]
    slow.slots = 5
    wait_until(lambda: tools.found("dht22") == ["slow"])


def test_the_first_list_does_not_wait_for_a_slow_board(micros, subnet):
    slow = subnet.board("slow", slots=0, busy_after_s=PATIENCE_S)
    tools = micros(None, initialize_on_start=True, network_prefix=subnet.prefix)
    assert tools.ids() == []
    slow.slots = 5
    wait_until(lambda: tools.ids() == ["slow"])


def test_each_serve_hears_of_a_pass_and_a_later_one_gets_its_own(project, attach, subnet):
    def hear_a_pass():
        server = attach()
        wait_until(lambda: "finished" in messages(server))
        assert messages(server)[0].startswith(f"scanning {subnet.prefix}")
        return server

    def messages(server):
        return [event["message"] for event in server.events("micros_discovery")]

    def visit():
        hear_a_pass().close()
        return first.ids() == ["new"]

    project.configure(micros={"network_prefix": subnet.prefix})
    first = Tools(hear_a_pass())
    subnet.board("new")
    wait_until(visit)


def test_a_board_that_replaces_another_takes_its_name_and_address(micros, subnet):
    board = subnet.board("lamp")
    tools = micros({"old": connection("lamp", board.host), **cache_of(board)})
    assert "forget_device" in tools.run_command(deviceTag="lamp", command="version")["hint"]
    tools.discover_devices(networkPrefix=subnet.prefix, endHost=2, refreshFeatures=False)
    for tag in "lamp", board.host:
        assert tools.run_command(deviceTag=tag, command="version")["device"] == described(board)


def test_a_renamed_board_keeps_its_note(micros, subnet):
    board = subnet.board("before")
    tools = micros(cache_of(board))
    tools.set_device_note(deviceTag="before", note="hall")
    board.name = "after"
    subnet.board("before")
    tools.discover_devices(networkPrefix=subnet.prefix, endHost=3, refreshFeatures=False)
    assert {each["device_id"]: each["deviceNote"] for each in tools.list_devices()["devices"]} == {
        "after": "hall", "before": ""}
