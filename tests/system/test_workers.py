"""Workers that die, hang or talk nonsense, and what they cost when nothing happens."""
import os
import shlex
import shutil
import signal
import struct
import time

import pytest

from harness import (
    BUILD, SUCCEED, Console, alive, descendants, event_types, serial_device, shell, status_number,
    texts, wait_until,
)

HELLO, RESULT, PORT_LOST = 10, 11, 13  # From enum message_type.


def frame(payload):
    return struct.pack(">I", len(payload)) + payload


def message(kind, id=0, body=b"\x80", version=1):
    """A frame whose numbers are all small enough to be their own msgpack encoding."""
    return frame(bytes([0x94, version, kind, id]) + body)


class StandIn:
    """A copy of the programs, in which the first few workers run a script of the test's."""

    def __init__(self, folder):
        self.folder = folder
        folder.mkdir()
        self.program = shutil.copy(BUILD / "boardmux", folder)
        (folder / "boardmux-jail").symlink_to(BUILD / "boardmux-jail")
        self.worker = folder / "boardmux-worker"

    def misbehave(self, script, times=1):
        self.worker.write_text(f"""#!/bin/sh
            cd {shlex.quote(str(self.folder))}
            date +%s.%N >>starts
            [ "$(wc -l <starts)" -le {times} ] || exec {shlex.quote(str(BUILD))}/boardmux-worker
            {script}
        """)
        self.worker.chmod(0o755)

    def send(self, data):
        """The first worker sends these bytes, and then stays until it is ended."""
        (self.folder / "bytes").write_bytes(data)
        self.misbehave("cat bytes >&3; exec sleep 600")

    @property
    def starts(self):
        """When each worker started, in seconds."""
        return [float(word) for word in (self.folder / "starts").read_text().split()]


@pytest.fixture
def stand_in(tmp_path):
    return StandIn(tmp_path / "programs")


def test_each_device_has_its_own_worker_started_on_first_use(serve, make_board):
    server = serve(*(serial_device(make_board(), name) for name in "abc"))
    assert descendants(server.pid) == []

    workers = {Console(server, name).worker_pid for name in "ab"}

    assert len(workers) == 2
    assert set(descendants(server.pid)) == workers
    assert server.device("c")["worker_pid"] is None


def test_killed_worker_is_replaced_and_its_log_kept(serve, make_board):
    board = make_board()
    server = serve(serial_device(board), serial_device(make_board(), "other"))
    console, other = Console(server), Console(server, "other")
    worker, bystander = console.worker_pid, other.worker_pid
    board.write("before\n")
    console.wait_captured("before")

    os.kill(worker, signal.SIGKILL)
    console.wait_new_worker(worker)
    board.write("after\n")

    data = console.take(2, cursor=console.first_cursor)
    assert (texts(data), event_types(data)) == (["before", "after"], ["restart"])
    assert (server.device("dev")["restarts"], server.device("other")["restarts"]) == (1, 0)
    assert other.worker_pid == bystander


def test_open_read_is_sent_again_to_the_new_worker(serve, board):
    console = Console(serve(serial_device(board)))
    reading = console.listen(3)

    for word in "one", "two":
        board.write(word + "\n")
        console.wait_captured(word)
        worker = console.worker_pid
        os.kill(worker, signal.SIGKILL)
        console.wait_new_worker(worker)
    board.write("three\n")

    assert texts(console.heard(reading)) == ["one", "two", "three"]


def test_build_and_its_output_survive_the_workers_death(serve, board, make_gate):
    gate = make_gate("app", before="echo before", after="echo after")
    console = Console(serve(serial_device(board, build=gate.action())))
    building = console.server.start_call("build_firmware", device_id="dev")
    gate.wait_started()

    os.kill(console.worker_pid, signal.SIGKILL)
    gate.open()

    assert console.server.finish_call(building)["data"]["stdout"] == "before\nafter\n"
    assert gate.starts == 1


def test_hung_workers_are_replaced_and_stall_nobody_else(serve, make_board, stand_in):
    """One hangs before its hello and one after, side by side since each takes seconds."""
    boards = {name: make_board() for name in ("mute", "stopped", "healthy")}
    stand_in.send(b"")
    server = serve(*(serial_device(board, name) for name, board in boards.items()),
                   program=stand_in.program)
    calls = [server.start_call("read_serial_log", device_id="mute", duration_ms=0)]
    wait_until(lambda: (stand_in.folder / "starts").exists() and stand_in.starts, "the first start")
    stopped, healthy = Console(server, "stopped"), Console(server, "healthy")
    hung = [server.device("mute")["worker_pid"], stopped.worker_pid]
    os.kill(stopped.worker_pid, signal.SIGSTOP)
    calls.append(server.start_call("read_serial_log", device_id="stopped", duration_ms=0))

    boards["healthy"].write("fine\n")
    assert texts(healthy.take(1)) == ["fine"]
    assert not server.answered(calls[1])

    assert [server.finish_call(call)["ok"] for call in calls] == [True, True]
    assert not any(map(alive, hung))
    assert [server.device(name)["restarts"] for name in boards] == [1, 1, 0]


def test_a_worker_is_not_blamed_for_a_pause_of_the_supervisor(serve, board):
    console = Console(serve(serial_device(board)))
    server, worker = console.server, console.worker_pid
    supervisor = server.supervisor_pid
    os.kill(worker, signal.SIGSTOP)
    reading = server.start_call("read_serial_log", device_id="dev", duration_ms=0)
    server.sync()

    os.kill(supervisor, signal.SIGSTOP)
    os.kill(worker, signal.SIGCONT)
    time.sleep(5.1)  # Past the worker's deadline.
    os.kill(supervisor, signal.SIGCONT)

    assert server.finish_call(reading)["ok"]
    assert console.worker_pid == worker


def test_server_exits_despite_a_hung_worker(serve, board):
    console = Console(serve(serial_device(board)))
    worker = console.worker_pid
    os.kill(worker, signal.SIGSTOP)

    console.server.end_input()

    assert console.server.wait_exit() == 0
    wait_until(lambda: not alive(worker), "the worker to end")


GARBAGE = {
    "text": b"Segmentation fault\n",
    "huge-length": b"\xff\xff\xff\xff",
    "empty-frame": frame(b""),
    "not-msgpack": frame(b"\xc1"),
    "trailing-bytes": message(HELLO, body=b"\x80\x00"),
    "deep-nesting": message(HELLO, body=b"\x81\xa1k" + b"\x91" * 10000 + b"\x00"),
    "huge-array": message(HELLO, body=b"\x81\xa1k\xdd\xff\xff\xff\xff"),
    "body-not-a-map": message(HELLO, body=b"\x00"),
    "other-version": message(HELLO, version=99),
    "unknown-type": message(99),
    "result-before-hello": message(RESULT, id=1),
    "second-hello": message(HELLO) * 2,
    "answer-to-nothing": message(HELLO) + message(RESULT, id=99),
    "result-without-fields": message(HELLO) + message(RESULT, id=1),
    "error-without-fields": message(HELLO) + message(PORT_LOST),
}


@pytest.mark.parametrize("garbage", GARBAGE)
def test_worker_that_sends_garbage_is_replaced(serve, board, stand_in, garbage):
    stand_in.send(GARBAGE[garbage])
    console = Console(serve(serial_device(board), program=stand_in.program))

    board.write("hello\n")

    assert texts(console.take(1)) == ["hello"]
    assert console.server.device("dev")["restarts"] == 1
    assert descendants(console.server.pid) == [console.worker_pid]
    crash, = wait_until(lambda: console.server.events("worker_crashed"), "the crash's event")
    assert "in time" not in str(crash), "only the deadline caught it"


def test_crashing_worker_backs_off_is_parked_and_revives_on_reload(serve, board, stand_in):
    stand_in.misbehave("exit 7", times=8)
    server = serve(serial_device(board, flash=SUCCEED), program=stand_in.program)

    error = server.error("read_serial_log", device_id="dev")
    assert (error["type"], error["recoverable"]) == ("WORKER_CRASHED", True)

    device = server.device("dev")
    assert (device["state"], device["worker_pid"]) == ("failed", None)
    assert "7" in device["reason"]
    starts = stand_in.starts
    assert len(starts) == 8
    assert starts[-1] - starts[-2] > 1 and starts[-2] - starts[-3] > 0.5

    assert server.error("read_serial_log", device_id="dev")["type"] == "WORKER_CRASHED"
    assert "not captured" in server.data("flash_firmware", device_id="dev")["warning"]
    assert stand_in.starts == starts

    server.process.send_signal(signal.SIGHUP)
    wait_until(lambda: server.device("dev")["state"] != "failed", "the revival")
    console = Console(server)
    board.write("back\n")
    assert texts(console.take(1)) == ["back"]


def test_nothing_wakes_up_when_idle(serve, uart, make_board):
    # The adapter's /dev is private. In /dev/pts, other tests' boards come and go.
    board, unplugged = uart.board, make_board()
    device = serial_device(board, serial={"port": uart.PORT}, build=shell("echo built"),
                           flash=SUCCEED)
    server = serve(device, serial_device(unplugged, "unplugged"), prefix=uart.prefix)
    console = Console(server)
    Console(server, "unplugged")
    unplugged.unplug()
    server.data("build_firmware", device_id="dev")
    server.data("flash_firmware", device_id="dev")
    server.result("resources/subscribe", {"uri": "boardmux://devices/dev/log"})
    board.write("a line\nand a prompt> ")
    console.wait_captured("prompt")
    wait_until(lambda: server.device("unplugged")["state"] == "absent", "the unplug")

    def switches():
        return {pid: [status_number(pid, f"{kind}_ctxt_switches")
                      for kind in ("voluntary", "nonvoluntary")]
                for pid in [server.pid, *descendants(server.pid)]}

    def sleeps_through(seconds):
        before = switches()
        time.sleep(seconds)
        return switches() == before

    wait_until(lambda: sleeps_through(0.2), "the last timers to run out")
    wait_until(lambda: sleeps_through(1.2), "a spell without any wake-up", timeout=10)
