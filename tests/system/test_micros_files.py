"""micrOSMCP's files and variables, and notes on every kind of device."""
import fcntl
import json
import os

import pytest

from harness import wait_until
from harness.micros_tools import (CONNECTIONS, FEATURES, MANUAL, NOTES, SEEN, Tools, connection,
                                  record)

LAMP = {"u1": connection("lamp")}
TWINS = {"u1": connection("lamp", "127.9.9.1"), "u2": connection("lamp", "127.9.9.2")}
QUIET = {"MICROS_INITIALIZE_ON_START": "0"}
STANDING = ["__device_on_AP__", "__simulator__"]


def note_of(tools, tag):
    return tools.set_device_note(deviceTag=tag)["deviceNote"]


def test_a_cached_board_is_listed_with_the_original_fields(micros, data):
    data.write(FEATURES, {"u1": record(rgb=["toggle"], system=[])})
    data.write(NOTES, {"lamp": "hall"})
    device, = micros(LAMP).list_devices()["devices"]
    assert device.items() >= {
        "device_id": "lamp", "abilities": ["micros"], "uid": "u1", "ip": "127.9.9.9", "port": 9008,
        "deviceName": "lamp", "deviceNote": "hall", "moduleCount": 2, "modules": ["rgb", "system"],
        "featuresDiscoveredAt": SEEN}.items()


@pytest.mark.parametrize("args, env", [
    (["--micros"], {}), (["--micros", "data"], {}), ([], {}),
    ([], {"MICROS_DEVICE_CACHE_PATH": f"data/{CONNECTIONS}"})])
def test_the_original_set_up_needs_no_config_and_has_its_standing_entries(serve, data, args, env):
    data.write(CONNECTIONS, LAMP)
    tools = Tools(serve(config=False, args=args, env={**QUIET, **env}))
    assert tools.ids() == [*STANDING, "lamp"]
    assert not tools.forget_device(deviceTag="__simulator__")["ok"]


def test_a_folder_that_stays_locked_refuses_notes_until_it_is_free(micros, data):
    tools = micros(LAMP)
    folder = os.open(data.folder, os.O_RDONLY)
    fcntl.flock(folder, fcntl.LOCK_EX)
    for _ in range(30):  # Only the first of these waits for long.
        assert "locked" in tools.set_device_note(deviceTag="lamp", note="hall")["error"]
    os.close(folder)
    assert tools.set_device_note(deviceTag="lamp", note="hall")["ok"]


def test_each_variable_moves_its_file(serve, project):
    files = {"DEVICE_CACHE": LAMP, "DEVICE_FEATURE_CACHE": {"u1": record(rgb=["toggle"])},
             "DEVICE_NOTES_CACHE": {"lamp": "hall"},
             "FUNCTION_MANUAL": {"RGB": {"Toggle": {"doc": " Flips it. "}, "img": "x"}}}
    env = {f"MICROS_{name}_PATH": str(project.write(name, json.dumps(content)))
           for name, content in files.items()}
    hit, = Tools(serve(config=False, env={**QUIET, **env})).search_devices(query="lamp")["devices"]
    assert hit["deviceNote"] == "hall"
    assert hit["features"]["modules"][0]["functions"] == [
        {"name": "toggle", "signature": "toggle", "doc": "Flips it."}]


def test_a_detached_supervisor_finds_the_same_files(attach, data):
    data.write(CONNECTIONS, LAMP)
    data.write(NOTES, {"lamp": "hall"})
    server = attach({"device_id": "app"}, args=["--micros"], env=QUIET)
    assert server.device("lamp")["deviceNote"] == "hall"


def test_a_bad_prefix_variable_is_named(serve):
    server = serve(config=False, env={**QUIET, "MICROS_NETWORK_PREFIX": "127.0.300"})
    assert "MICROS_NETWORK_PREFIX" in server.list_devices()["config_error"]


def test_legacy_connections_are_rewritten_and_unusable_ones_kept(micros, data):
    legacy = ["127.9.9.9", "9008", "lamp", "extra"]
    tools = micros({"u1": legacy, "u2": connection("x", port=70000)})
    assert tools.ids() == ["lamp"]
    assert "u2" in tools.list_devices()["config_warnings"][0]
    expected = {**LAMP, "u2": connection("x", port=70000)}
    assert (data.folder / CONNECTIONS).read_text() == json.dumps(expected, indent=4) + "\n"


def test_legacy_features_are_rewritten_and_give_up_their_notes(micros, data):
    data.write(NOTES, {"fan": "newer"})
    data.write(FEATURES, {
        "u1": {"discoveredAt": SEEN, "deviceNote": "hall", "rawModules": "",
               "modules": [{"name": "rgb", "functions": [{"signature": "toggle"}]}],
               "commands": [{"module": "rgb", "signature": "toggle"},
                            {"module": "dht22", "signature": "measure"}]},
        "u2": {"deviceNote": "older"}})
    devices = micros({**LAMP, "u2": connection("fan")}).list_devices()["devices"]
    assert [device["deviceNote"] for device in devices] == ["hall", "newer"]
    assert data.read(FEATURES) == {"u1": record(rgb=["toggle"], dht22=["measure"]),
                                   "u2": {"discoveredAt": None, "modules": []}}
    assert data.read(NOTES) == {"fan": "newer", "lamp": "hall"}


def test_hand_edits_count_from_the_very_next_call(micros, data):
    tools = micros(LAMP)
    for number in range(10):
        name = f"n{number}"
        for file, content in [(CONNECTIONS, {"u1": connection(name)}), (NOTES, {name: name}),
                              (FEATURES, {"u1": record(**{name: ["f"]})}),
                              (MANUAL, {name: {"f": {"doc": name}}})]:
            (data.folder / file).write_text(json.dumps(content))
        hit, = tools.search_devices(query="u1")["devices"]
        module, = hit["features"]["modules"]
        assert {hit["deviceName"], hit["deviceNote"], module["functions"][0]["doc"]} == {name}


def test_a_damaged_connection_cache_is_set_aside(micros, data, subnet):
    board = subnet.board()
    for number in 1, 2:
        damaged = f'{{"precious{number}": {{"ip": '
        tools = micros(damaged)
        listed = tools.list_devices()
        assert listed["config_error"] is None and CONNECTIONS in listed["config_warnings"][0]
        assert (data.folder / CONNECTIONS).read_text() == damaged
        tools.discover_devices(networkPrefix=subnet.prefix, endHost=2, refreshFeatures=False)
        assert list(data.read(CONNECTIONS)) == [board.uid]
        assert (data.folder / f"{CONNECTIONS}.damaged-{number}").read_text() == damaged
    assert "precious1" in (data.folder / f"{CONNECTIONS}.damaged-1").read_text()


@pytest.mark.parametrize("damaged", ["[]", "null", '{"u1": '])
def test_what_the_pass_at_start_sets_aside_is_reported(micros, data, subnet, damaged):
    subnet.board()
    tools = micros(damaged, initialize_on_start=True, network_prefix=subnet.prefix)
    wait_until(tools.ids)
    warning, = tools.list_devices()["config_warnings"]
    assert f"{CONNECTIONS}.damaged-1" in warning
    (data.folder / f"{CONNECTIONS}.damaged-1").unlink()
    assert "config_warnings" not in tools.list_devices()


def test_a_damaged_notes_file_is_set_aside(micros, data):
    data.write(NOTES, '{"fan": "precious" "lamp"')
    tools = micros(LAMP)
    assert NOTES in tools.search_devices(query="lamp")["config_warnings"][0]
    assert "damaged" in tools.set_device_note(deviceTag="lamp", note="new")["warning"]
    assert "precious" in (data.folder / f"{NOTES}.damaged-1").read_text()
    assert "config_warnings" not in tools.list_devices()


def test_parallel_appends_from_two_supervisors_all_survive(micros, data):
    both = micros(LAMP), micros(options={"state_dir": False})
    calls = [(tools, tools.server.start_call("set_device_note", deviceTag="lamp", mode="append",
                                             note=f"line {number}"))
             for number, tools in enumerate(both * 10)]
    assert all(tools.finish(id)["ok"] for tools, id in calls)
    assert set(data.read(NOTES)["lamp"].split("\n")) == {f"line {n}" for n in range(20)}
    assert {path.name for path in data.folder.iterdir()} == {CONNECTIONS, NOTES}


def test_a_write_keeps_a_link_and_the_mode(micros, data, project):
    target = project.write("elsewhere/notes.json", "{}", mode=0o640)
    tools = micros(LAMP)
    (data.folder / NOTES).symlink_to(target)
    tools.set_device_note(deviceTag="lamp", note="hall")
    assert json.loads(target.read_text()) == {"lamp": "hall"}
    assert target.stat().st_mode & 0o777 == 0o640


def test_a_note_is_read_replaced_appended_and_cleared(micros, data):
    data.write(NOTES, {"u1": "by uid", "blank": " ", "number": 5})
    tools = micros(LAMP)
    device = {"uid": "u1", **LAMP["u1"]}
    assert tools.set_device_note(deviceTag=" LAM ", note=" ") == {
        "ok": True, "device": device, "mode": "read", "deviceNote": "by uid"}
    assert tools.set_device_note(deviceTag="u1", note=" hall ") == {
        "ok": True, "device": device, "mode": "replace", "previousNote": "by uid",
        "deviceNote": "hall"}
    tools.set_device_note(deviceTag="127.9.9.9", note="left", mode="append")
    assert data.read(NOTES) == {"lamp": "hall\nleft"}
    assert not tools.set_device_note(deviceTag="lamp", note="x" * 8190, mode="append")["ok"]
    assert tools.set_device_note(deviceTag="lamp", mode="clear")["previousNote"] == "hall\nleft"
    assert data.read(NOTES) == {}
    assert tools.set_device_note(deviceTag="fan").items() >= {
        "ok": False, "deviceTag": "fan", "error": "Unknown device: fan", "matches": []}.items()


def test_a_board_named_as_its_uid_keeps_a_note(micros):
    tools = micros({"same": connection("same")})
    tools.set_device_note(deviceTag="same", note="kept")
    assert note_of(tools, "same") == "kept"


def test_namesakes_go_by_uid_and_have_separate_notes(micros, data):
    data.write(NOTES, {"lamp": "from before"})
    tools = micros(TWINS)
    assert tools.ids() == ["u1", "u2"]
    for refusal in (tools.run_command(deviceTag="lamp", command="version"),
                    tools.set_device_note(deviceTag="lamp", note="whose?")):
        assert refusal["error"] == "Ambiguous device: lamp"
        assert [match["uid"] for match in refusal["matches"]] == ["u1", "u2"]
    tools.set_device_note(deviceTag="u1", mode="clear")
    assert (note_of(tools, "u1"), note_of(tools, "u2")) == ("", "from before")
    tools.set_device_note(deviceTag="u2", note="porch")
    assert tools.forget_device(deviceTag="u1")["ok"]
    assert (tools.ids(), note_of(tools, "lamp")) == (["lamp"], "porch")


def test_forgetting_takes_a_board_out_of_both_caches(micros, data):
    data.write(FEATURES, {"u1": record(), "u2": record()})
    fixed = {"device_id": "fixed", "micros": {"host": "127.9.9.3"}}
    tools = micros({**LAMP, "u2": connection("fan")}, fixed)
    assert not tools.forget_device(deviceTag="lam")["ok"]
    assert "in the config" in tools.forget_device(deviceTag="fixed")["error"]["message"]
    assert tools.forget_device(deviceTag="lamp")["data"]["uid"] == "u1"
    assert list(data.read(CONNECTIONS)) == list(data.read(FEATURES)) == ["u2"]
    assert tools.ids() == ["fixed", "fan"]


@pytest.mark.parametrize("keys", [{"uid": "u1"}, {"host": "127.9.9.9"}, {"host": "Lamp.local"}])
def test_a_configured_board_and_its_cached_twin_are_one_device(micros, data, keys):
    data.write(FEATURES, {"u1": record(rgb=[])})
    device, = micros(LAMP, {"device_id": "hall", "micros": keys}).list_devices()["devices"]
    assert device.items() >= {"device_id": "hall", "uid": "u1", "deviceName": "lamp",
                              "ip": keys.get("host", "127.9.9.9"), "modules": ["rgb"]}.items()


def test_a_name_that_is_taken_or_is_a_pattern_is_no_id(micros):
    cache = {**LAMP, "u2": connection("*"), "u3": connection("tag:x"), "u4": connection(" fan ")}
    assert micros(cache, {"device_id": "lamp"}).ids() == ["lamp", "u1", "u2", "u3", "fan"]


def test_other_devices_keep_notes_in_a_versioned_file(serve, project):
    Tools(serve({"device_id": "kiln"})).set_device_note(deviceTag="kiln", note="shed")
    path = project.state_dir / "notes.json"
    assert json.loads(path.read_text()) == {"version": 1, "notes": {"kiln": "shed"}}
    tools = Tools(serve())
    assert tools.server.device("kiln")["deviceNote"] == "shed"
    path.write_text('{"version": 2}')
    assert "newer" in tools.set_device_note(deviceTag="kiln", note="x")["error"]
    assert path.read_text() == '{"version": 2}'


def test_a_long_list_comes_in_pages(micros):
    tools = micros({f"u{n}": connection(f"dev{n}") for n in range(500)})
    ids, offset = [], 0
    while offset is not None:
        page = tools.list_devices(offset=offset)
        ids += [device["device_id"] for device in page["devices"]]
        offset = page.get("next_offset")
    assert ids == [f"dev{n}" for n in range(500)]
