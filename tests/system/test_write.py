"""Talking to a board: write_serial, and the patterns of read_serial_log."""
import os
import signal
import time

import pytest

from harness import Console, Uno, serial_device, texts, wait_until

RUNAWAY = r"^(a+)+$"


@pytest.fixture
def console(serve, board):
    return Console(serve(serial_device(board)))


def exchange(console, board, text, *answer, **arguments):
    """The board answers a line in pieces, each captured before the next."""
    writing = console.start_write(text, **arguments)
    board.read_until(text.encode() + b"\n")
    for piece in answer:
        before = end_of_log(console)
        board.write(piece)
        wait_until(lambda: end_of_log(console) != before, "the piece to be captured")
    data = console.heard(writing)
    return data["matched"], data["output"]


def end_of_log(console):
    """A read would wait for the write, and the resource does not."""
    uri = f"boardmux://devices/{console.device_id}/log"
    return console.server.result("resources/read", {"uri": uri})["contents"]


# What is sent

def test_text_and_hex_are_sent_exactly(console, board):
    for arguments, sent in [
        ({"text": "grüß"}, "grüß\n".encode()), ({"text": ""}, b"\n"),
        ({"text": "AT", "eol": "\r"}, b"AT\r"), ({"text": "AT", "eol": "crlf"}, b"AT\r\n"),
        ({"text": "\x03", "eol": ""}, b"\x03"), ({"hex": "00 0xFF,0a11"}, b"\0\xff\n\x11"),
    ]:
        assert console.write(**arguments)["output"] == ""
        assert board.read_until(sent) == sent
    assert board.read() == b""


def test_only_device_is_assumed_and_its_eol_is_the_default(serve, board):
    server = serve(serial_device(board, serial={"eol": "\r\n"}))

    server.data("write_serial", text="AT")

    assert board.read_until(b"\n") == b"AT\r\n"


def test_bad_arguments_send_nothing(console, board):
    for arguments, complaint in [
        ({}, "one of text and hex"), ({"text": "a", "hex": "61"}, "one of text and hex"),
        ({"hex": "6"}, "pairs"), ({"hex": "zz"}, "pairs"), ({"hex": "00" * 65537}, "64 KiB"),
        ({"text": "a", "expect": "(ok"}, "expect is not a valid regular expression"),
    ]:
        error = console.server.error("write_serial", **arguments)
        assert error["type"] == "VALIDATION_ERROR" and complaint in error["message"]
    assert board.read() == b""


@pytest.mark.parametrize("key, text", [("char_delay_ms", "abc"), ("line_delay_ms", "a\nb\nc\nd")])
def test_pacing_slows_a_write(serve, board, key, text):
    console = Console(serve(serial_device(board, serial={key: 30})))
    began = time.monotonic()

    console.write(text)

    assert time.monotonic() - began >= 4 * 0.030
    assert board.read_until(text.encode() + b"\n") == text.encode() + b"\n"


def test_cancel_ends_a_paced_write_and_capture_goes_on_meanwhile(serve, board):
    console = Console(serve(serial_device(board, serial={"line_delay_ms": 10000})))
    writing = console.start_write("first\nnever")
    board.read_until(b"first\n")
    board.write("still heard\n")
    console.wait_captured("still heard")

    console.server.cancel(writing)
    console.write("next", eol="")

    assert board.read_until(b"next") == b"next"


def test_board_that_never_reads_fails_the_write_and_nothing_else(console, board):
    worker = console.worker_pid

    error = console.server.error("write_serial", text="x" * 65536)

    assert error["type"] == "SERIAL_ERROR" and "only a part was sent" in error["message"]
    board.write("alive\n")
    assert (texts(console.take(1)), console.worker_pid) == (["alive"], worker)


def test_absent_port_fails_a_write(console, board):
    board.unplug()
    console.wait_state("absent")

    error = console.server.error("write_serial", text="hello")

    assert error["type"] == "SERIAL_ERROR" and str(board.port) in error["message"]


# What comes back

@pytest.mark.parametrize("text, answer, expect, output", [
    ("get", ["get\r\n", "\x1b[32mgot 4", "2\x1b[0m\r\n"], r"g.t \d\d\n", "got 42\n"),
    ("ls", ["ls\r\na\r\n\x1b[1;32muart:~$ \x1b[m"], r"\$ $", "a\nuart:~$ "),
    ("ready?", ["rea", "dy?\r\nready\r\n"], "rea", "ready\n"),
    ("ready?", ["\r> rea", "dy?\r\nready\r\n"], "rea", "ready\n"),
    ("go", ["tick\r\ngo\r\ngo\r\n"], "go", "tick\ngo\n"),
    ("foo", ["unknown command: foo\n"], "foo", "unknown command: foo\n"),
    ("\nif x:\n  y", [">>> if x:\r\n...   y\r\ny!\r\n"], "x|y", "y!\n"),
    ("root", ["box login: root\r\nhello root\r\n"], "root", "hello root\n"),
    ("up", ["dev% up\r\nup 3 s\r\n"], "up", "up 3 s\n"),
    ("AT", ["AT\r\r\nOK\r\n"], r"\r\nOK\r\n", "OK\n"),
], ids=["colour", "prompt", "slow-echo", "redrawn-prompt", "log-first", "no-echo", "many-lines",
        "login", "percent-prompt", "cr-lf"])
def test_expect_sees_the_answer_without_echo_or_colour(console, board, text, answer, expect,
                                                       output):
    assert exchange(console, board, text, *answer, expect=expect) == (True, output)


def test_older_output_does_not_satisfy_expect(console, board):
    board.write("OK 1\n")
    console.wait_captured("OK 1")

    assert exchange(console, board, "AT", "OK 2\n", expect=r"OK \d") == (True, "OK 2\n")


@pytest.mark.parametrize("answer", ["busy\nwait", "sta"], ids=["lines", "like-the-echo"])
def test_time_out_gives_what_did_arrive(serve, board, answer):
    # The clock starts once the line's pause is over, and the answer comes within that.
    console = Console(serve(serial_device(board, serial={"line_delay_ms": 300})))

    assert exchange(console, board, "status", answer, expect="OK", timeout_ms=50) == (False, answer)


def test_time_out_tells_of_a_hidden_echo(serve, board):
    console = Console(serve(serial_device(board, serial={"line_delay_ms": 300})))
    writing = console.start_write("ping", expect="ping", timeout_ms=50)
    board.write(board.read_until(b"ping\n"))

    assert "echo" in console.heard(writing)["note"]


def test_answer_to_hex_comes_as_hex_too(console, board):
    writing = console.start_write(hex="01 02", expect="!")
    board.read_until(b"\1\2")
    board.write(b"\1\xff\0\r\n!")

    assert console.heard(writing)["output_hex"] == "01ff000d0a21"


def test_cursor_of_an_exchange_continues_after_its_output(console, board):
    writing = console.start_write("go", expect="done\n")
    board.read_until(b"go\n")
    board.write("done\n")
    cursor = console.heard(writing)["cursor"]

    board.write("later\n")

    assert texts(console.take(1, cursor=cursor)) == ["later"]


def test_long_answer_keeps_its_end_within_the_budget(console, board):
    writing = console.start_write("dump", expect="^end")
    board.read_until(b"dump\n")

    board.write('"quoted" \t line\n' * 8000 + "end\n")

    data = console.heard(writing)
    assert data["matched"] and data["output"].rstrip().endswith("end") and data["omitted_bytes"]
    assert len(console.server.messages[-1]["result"]["content"][0]["text"]) <= 32 * 1024
    assert texts(console.take(1, cursor=data["omitted_cursor"])) == ['"quoted" \t line']


def test_the_config_may_name_the_line_end(serve, board):
    Console(serve(serial_device(board, serial={"eol": "crlf"}))).write("hi")
    assert board.read_until(b"\n") == b"hi\r\n"


# Taking turns

def test_exchanges_run_one_at_a_time(console, board):
    first, second = (console.start_write(text, expect=r"=\d\n") for text in "ab")
    board.read_until(b"a\n")
    console.server.sync()
    assert board.read() == b""

    board.write("a=1\n")
    board.read_until(b"b\n")
    board.write("b=2\n")

    assert [console.heard(id)["output"] for id in (first, second)] == ["a=1\n", "b=2\n"]


def test_write_waits_behind_a_flash(serve, board, gate):
    console = Console(serve(serial_device(board, flash=gate.action())))
    console.server.start_job("flash_firmware", device_id="dev")
    writing = console.start_write("hello")
    gate.wait_started()
    assert board.read() == b""

    gate.open()

    console.heard(writing)
    assert board.read_until(b"\n") == b"hello\n"


def test_write_that_waited_too_long_is_never_sent(serve, project, board, gate):
    project.configure(serial_device(board, flash=gate.action()), reply_within_ms=50)
    server = serve()
    job_id = server.start_job("flash_firmware", device_id="dev")

    assert server.error("write_serial", text="late")["type"] == "DEVICE_BUSY"

    gate.open()
    server.data("wait_job", job_id=job_id, wait_ms=20000)
    server.data("write_serial", text="next")
    assert board.read_until(b"\n") == b"next\n"


def test_exchange_whose_worker_dies_fails_and_is_not_sent_again(serve, board):
    console = Console(serve(serial_device(board, serial={"line_delay_ms": 10000})))
    worker = console.worker_pid
    doomed, queued = console.start_write("fire", expect="OK"), console.start_write("next", eol="")
    board.read_until(b"fire\n")

    os.kill(worker, signal.SIGKILL)

    assert console.server.finish_call(doomed)["error"]["type"] == "WORKER_CRASHED"
    console.heard(queued)
    assert board.read_until(b"next") == b"next"


def test_worker_that_dies_awaiting_the_answer_fails_the_exchange(console, board):
    worker = console.worker_pid
    writing = console.start_write("fire", expect="OK")
    board.read_until(b"fire\n")
    board.write("working\n")
    console.wait_captured("working")

    os.kill(worker, signal.SIGKILL)

    assert console.server.finish_call(writing)["error"]["type"] == "WORKER_CRASHED"


def test_exchange_spans_the_replug_that_it_causes(console, board):
    writing = console.start_write("reboot", expect="booted")
    board.read_until(b"reboot\n")

    board.replug()
    board.write("booted\n")

    assert console.heard(writing)["matched"]


def test_write_is_finished_before_a_moved_link_is_followed(serve, board, make_board):
    console = Console(serve(serial_device(board, serial={"line_delay_ms": 100})))
    other = make_board()
    writing = console.start_write("a\nb")
    board.read_until(b"a\n")

    other.port.replace(board.port)

    console.heard(writing)
    other.write("the other board\n")
    assert (board.read(), texts(console.take(1))) == (b"b\n", ["the other board"])


# Real firmware

def test_qemu_board_answers_commands(serve, project):
    project.copy_demo()
    server = serve()
    for tool in "build_firmware", "flash_firmware":
        server.data(tool, device_id="sim")
    console = Console(server, "sim")
    console.read(20000, cursor="start", until="^> $")

    assert console.write("vent", expect="^> $")["output"].endswith("%\nvent: open\n> ")
    assert console.write("vnet", expect="^> $")["output"] == "unknown command; try help\n> "
    assert "virtual" in server.error("control_port", action="release")["message"]


def test_uno_echoes_text_which_is_hidden_and_bytes_which_are_not(serve, project, uno):
    project.copy(Uno.SKETCH, "sketch")
    console = Console(serve(serial_device(
        uno, serial={"char_delay_ms": 1}, build={"command": ["make"], "cwd": "sketch"},
        flash={"command": Uno.FLASH_COMMAND, "cwd": "sketch"})))
    for tool in "build_firmware", "flash_firmware":
        console.server.data(tool, device_id="dev")
    console.take(1)

    assert console.write(hex=b"ping\n".hex(), expect="ping\n")["output"] == "ping\n"
    assert console.write("pong", eol="\nend\n", expect="pong|end\n")["output"] == "end\n"


# Patterns in a read

def test_until_stops_at_its_line_and_match_filters(console, board):
    board.write("E one\nI two\n\x1b[31mE three\x1b[0m\nready\nE four\n")

    data = console.read(20000, until="^ready$", match="^E ")

    assert (texts(data), data["matched"]) == (["E one", "E three", "ready"], True)
    assert texts(console.take(1)) == ["E four"]


def test_until_fits_a_prompt_and_reports_a_miss(console, board):
    board.write("login: ")

    assert texts(console.read(20000, until="login: $")) == ["login: "]
    assert console.read(until="Password")["matched"] is False


def test_lines_carry_a_state_only_when_it_is_known(console, board):
    board.write("rst:0x1 (POWERON_RESET),boot:0x13 (SPI_FAST_FLASH_BOOT)\n0 errors\n"
                "Guru Meditation Error: Core  0 panic'ed (LoadProhibited).\n")

    assert [line.get("state") for line in console.take(3)["lines"]] == ["BOOT", None, "CRASH"]


@pytest.mark.parametrize("key", ["until", "match"])
def test_bad_or_runaway_pattern_fails_only_its_read(console, board, key):
    worker = console.worker_pid
    board.write("a" * 60 + "!\n")

    for pattern, complaint in ("[a", "not a valid regular"), (RUNAWAY, "backtracks"):
        error = console.server.error("read_serial_log", device_id="dev", **{key: pattern})
        assert error["type"] == "VALIDATION_ERROR"
        assert key in error["message"] and complaint in error["message"]
    assert (len(texts(console.take(1))), console.worker_pid) == (1, worker)


def test_pattern_that_is_slow_on_every_line_is_stopped_too(console, board):
    board.write(("a" * 15 + "!\n") * 20000 + "end\n")
    console.wait_captured("end")

    error = console.server.error("read_serial_log", device_id="dev", match=RUNAWAY, duration_ms=0)

    assert "backtracks" in error["message"]


def test_runaway_expect_frees_the_console(console, board):
    writing = console.start_write("go", expect=RUNAWAY)
    board.read_until(b"go\n")

    board.write("a" * 60 + "!")

    assert "backtracks" in console.server.finish_call(writing)["error"]["message"]
    assert exchange(console, board, "AT", "OK", expect="OK") == (True, "OK")
