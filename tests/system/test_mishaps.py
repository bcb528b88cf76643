"""A full disk, a wall clock that jumps, and a crash at a bad moment."""
import os
import signal
import threading

import pytest

from harness import (
    PATIENCE_S, SUCCEED, Console, Typed, alive, event_types, serial_device, shell, texts,
    wait_until,
)
from harness.instrument import answered, event_lines

PAGE = "x" * 4096  # More than the last page of any file has room for.
FLOOD = f"{PAGE}\n" * 64  # More than a pty holds, so most has been read when its write returns.


def kill_worker(console):
    worker = console.worker_pid
    os.kill(worker, signal.SIGKILL)
    console.wait_new_worker(worker)


def heard(data):
    return data["lost_bytes"] + sum(map(len, texts(data)))


def overflow(console, board, cursor):
    """Prints what a full disk must refuse. Returns the cursor after that."""
    board.write(PAGE + "\n")
    wait_until(lambda: heard(console.read(cursor=cursor)) > len(PAGE), "the loss")
    return console.read(cursor="now")["cursor"]


def test_output_that_a_full_disk_refused_is_still_counted_after_a_crash(serve, board, disk):
    console = Console(serve(serial_device(board), prefix=disk.prefix))
    disk.fill()
    cursor = overflow(console, board, console.first_cursor)
    lost = console.read(cursor=console.first_cursor)["lost_bytes"]

    kill_worker(console)
    disk.make_room()
    board.write("first\n" + f"{PAGE}\n" * 3 + "last\n")
    console.wait_captured("last")

    assert texts(console.read(cursor=cursor))[0] == "first"
    assert console.read(cursor=console.first_cursor)["lost_bytes"] == lost


def test_gap_is_told_though_the_disk_had_no_room_for_its_event(serve, board, disk):
    console = Console(serve(serial_device(board), prefix=disk.prefix))
    disk.fill()
    cursor = overflow(console, board, console.first_cursor)

    kill_worker(console)
    disk.make_room()
    board.write("after\n")
    console.wait_captured("after")

    data = console.read(cursor=cursor)
    assert (event_types(data), texts(data)) == (["unrecorded"], ["after"])


def test_an_answer_that_a_full_disk_refused_is_not_taken_for_silence(serve, board, disk):
    console = Console(serve(serial_device(board), prefix=disk.prefix))
    disk.fill()
    writing = console.start_write("ping", expect="done")
    board.read_until(b"ping\n")
    board.write(FLOOD)
    disk.make_room()
    board.write("done\n")

    data = console.heard(writing)
    assert data["matched"] and data["lost_bytes"] and "disk" in data["warning"]


def test_a_typed_reply_with_a_hole_is_no_success(typed, instrument, disk):
    device = typed({"dump": answered("lines", terminator="END")}, options={"prefix": disk.prefix})
    Console(device.server)
    disk.fill()
    call = device.start("dump")
    instrument.await_bytes(b"dump\r")
    instrument.say(FLOOD)
    disk.make_room()
    instrument.say("END\n")

    reply = device.finish(call)
    assert not reply["success"] and "lost a part" in reply["error"]


def test_a_boot_with_a_hole_is_not_healthy(serve, bench, board, disk):
    bench.server = serve(bench.device(), prefix=disk.prefix)
    console = Console(bench.server)
    assert bench.deploy("ready\n")["data"]["verdict"] == "HEALTHY"

    disk.fill()
    overflow(console, board, console.read(cursor="now")["cursor"])

    data = bench.diagnose()
    assert data["verdict"] == "UNKNOWN" and "disk" in data["next_step"]


def test_a_verdict_warns_of_output_that_has_left_the_log(bench, board):
    console = Console(bench.start(log_mb=1))
    assert "warning" not in bench.deploy("ready\n")["data"]

    board.write(f"{PAGE}\n" * 300 + "ready again\n")
    console.wait_captured("ready again")

    data = bench.diagnose()
    assert data["verdict"] == "HEALTHY" and "the log lacks" in data["warning"]


def test_a_verdict_warns_of_a_gap_after_the_ready_line(bench):
    console = Console(bench.start())
    bench.deploy("ready\n")
    kill_worker(console)

    data = bench.diagnose()
    assert data["verdict"] == "HEALTHY" and "may be missing" in data["warning"]


def test_job_warns_of_what_a_full_disk_refused(serve, disk, make_gate):
    gate = make_gate("app", after="echo written")
    server = serve({"device_id": "dev", "flash": gate.action()}, prefix=disk.prefix)
    flashing = server.start_call("flash_firmware", device_id="dev")
    gate.wait_started()

    disk.fill()
    gate.open()

    reply = server.finish_call(flashing)
    assert reply["ok"]
    assert "output" in reply["data"]["warning"] and "result" in reply["data"]["warning"]
    job_id = reply["data"]["job_id"]
    assert server.data("wait_job", job_id=job_id)["exit_code"] == 0

    disk.make_room()
    server.data("wait_job", job_id=job_id)
    server.close()
    assert serve(prefix=disk.prefix).data("wait_job", job_id=job_id)["exit_code"] == 0


def test_newest_job_is_kept_after_the_clock_was_set_back(serve, clock):
    quick = {**SUCCEED, "sandbox": False}
    server = serve({"device_id": "dev", "build": quick, "reset": shell("echo new")}, env=clock.env)
    for _ in range(101):
        server.data("build_firmware", device_id="dev")
    server.close()

    clock.set(-3600)
    server = serve(env=clock.env)
    job_id = server.data("reset_device", device_id="dev")["job_id"]
    for _ in range(17):  # Not every job prunes.
        server.data("build_firmware", device_id="dev")

    assert server.data("wait_job", job_id=job_id)["stdout"] == "new\n"


@pytest.mark.parametrize("seconds", [3600, -3600])
def test_boot_watch_is_not_moved_by_a_step_of_the_clock(serve, bench, board, clock, seconds):
    bench.server = serve(bench.device(boot={"settle_ms": 100}), env=clock.env)
    console = Console(bench.server)
    deploying = bench.begin()
    bench.gate.open()
    bench.wait_watching()
    console.wait_captured("")  # The worker answers in order, so it has begun the watch.

    clock.set(seconds)
    board.write("starting\n")
    console.wait_captured("starting")
    board.write("ready\n")

    assert bench.server.finish_call(deploying, timeout=20)["data"]["verdict"] == "HEALTHY"


def test_reply_that_a_killed_worker_awaited_is_not_the_next_commands(typed, instrument):
    is_replaced = threading.Event()
    instrument.answers["slow"] = lambda match: is_replaced.wait(PATIENCE_S) and [0.2, '"old"\n']
    instrument.answers["get"] = '"new"\n'
    device = typed({"slow": answered("json"), "get": answered("json")})
    call = device.start("slow")
    instrument.await_bytes(b"slow\r")
    device.kill_worker()
    device.finish(call)

    is_replaced.set()
    reply = device.ok("get")

    assert (reply["value"], event_lines(reply)) == ("new", ['"old"'])


def test_reply_that_a_killed_supervisor_awaited_is_not_the_next_commands(typed, instrument, serve):
    is_replaced = threading.Event()
    instrument.answers["slow"] = lambda match: is_replaced.wait(PATIENCE_S) and [0.2, '"old"\n']
    instrument.answers["get"] = '"new"\n'
    device = typed({"slow": answered("json"), "get": answered("json")})
    device.start("slow")
    instrument.await_bytes(b"slow\r")
    worker = device.server.device("dev")["worker_pid"]
    device.server.process.kill()
    wait_until(lambda: not alive(worker), "the worker to end")

    device = Typed(serve())
    Console(device.server)
    is_replaced.set()
    reply = device.ok("get")

    assert (reply["value"], event_lines(reply)) == ("new", ['"old"'])
