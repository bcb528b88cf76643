"""What must hold at scale, and needs no clock. `make bench` has the rest."""
import json
import time

import pytest

from harness import REVISIONS, serial_device, shell, texts, wait_until
from harness.families import configure_every_family

FILE_LIMIT = 64
LOW_SOFT_LIMIT = ["prlimit", f"--nofile={FILE_LIMIT}:"]
TOOL_LIST_BYTES_MAX = 24_000


@pytest.mark.parametrize("revision", REVISIONS)
def test_the_list_of_all_tools_is_small(project, serve, revision):
    configure_every_family(project)
    result = serve(revision=revision).result("tools/list")
    names = {tool["name"] for tool in result["tools"]}
    assert {"write_serial", "run_command", "forget_device", "run_application",
            "esp32_health"} <= names
    assert len(json.dumps(result, separators=(",", ":"))) <= TOOL_LIST_BYTES_MAX


def test_more_consoles_are_captured_than_the_soft_limit_has_files(serve, make_board):
    boards = {f"board{n}": make_board() for n in range(FILE_LIMIT + 6)}
    server = serve(*({"device_id": id, "serial": {"port": board.port}}
                     for id, board in boards.items()), prefix=LOW_SOFT_LIMIT)
    for id in boards:
        server.data("read_serial_log", device_id=id, duration_ms=0)
    assert [each["state"] for each in server.list_devices()["devices"]] == (
        ["capturing"] * len(boards))


def test_flashes_take_turns_under_a_low_hard_limit(serve, make_board):
    flash = shell("sleep 0.05", sandbox=False, then_reset=True)
    devices = [serial_device(make_board(), f"board{n}", flash=flash,
                             reset=shell(":", sandbox=False)) for n in range(24)]
    server = serve(*devices, prefix=["prlimit", f"--nofile={FILE_LIMIT}"])
    reply = server.call("flash_firmware", devices=["*"])
    assert [each["ok"] for each in reply["data"]["results"]] == [True] * len(devices)


@pytest.mark.parametrize("keys", [{}, {"sandbox": False}], ids=["confined", "unconfined"])
def test_a_command_gets_the_soft_limit_that_the_supervisor_was_given(serve, keys):
    server = serve({"device_id": "kiln", "build": {**shell("ulimit -Sn"), **keys}},
                   prefix=LOW_SOFT_LIMIT)
    assert server.data("build_firmware", device_id="kiln")["stdout"] == f"{FILE_LIMIT}\n"


def stream(board, count):
    """Prints at the pace at which a worker turns to reading in batches."""
    lines = [f"line {n}" for n in range(count)]
    for line in lines:
        board.write(line + "\n")
        time.sleep(0.001)
    return lines


@pytest.fixture
def server(serve, board):
    server = serve({"device_id": "kiln", "serial": {"port": board.port}})
    server.data("read_serial_log", device_id="kiln", duration_ms=0)
    return server


def test_a_steady_stream_reaches_a_waiting_read_whole_and_so_does_what_follows(server, board):
    waiting = server.start_call("read_serial_log", device_id="kiln", duration_ms=30_000,
                                max_lines=200)
    lines = stream(board, 200)
    assert texts(server.finish_call(waiting)["data"]) == lines
    board.write("later\n")
    later = server.data("read_serial_log", device_id="kiln", duration_ms=30_000, max_lines=1)
    assert texts(later) == ["later"]


def test_a_steady_stream_does_not_hide_an_answer(server, board):
    stream(board, 100)
    request = server.start_call("write_serial", text="ping", expect="pong", timeout_ms=30_000)
    board.read_until(b"ping\n")
    lines = stream(board, 100)
    board.write("pong\n")
    assert server.finish_call(request)["data"]["output"].splitlines() == [*lines, "pong"]


def test_an_unplug_in_a_steady_stream_is_noticed(server, board):
    stream(board, 100)
    board.unplug()
    wait_until(lambda: server.device("kiln")["state"] == "absent", "the unplug")
