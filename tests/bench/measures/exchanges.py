"""A line to a board, and its answer."""
import contextlib
import functools
import os
import subprocess
import time
from statistics import median

from meters import in_turns, ms_since
from table import Row, ratio_at_most

ROUNDS, CALLS_A_ROUND, CALLS_SHOWN = 40, 100, 500
HOPS = 2  # The supervisor and a worker.


def write_serial_ms(client):
    result, elapsed_ms = client.call("write_serial", device_id="board0", text="ping", expect="pong")
    assert result["structuredContent"]["data"]["matched"]
    return elapsed_ms


def echo_ms(to_board, from_board):
    start = time.perf_counter()
    os.write(to_board, b"ping\n")
    while not os.read(from_board, 4096).endswith(b"pong\n"):
        pass
    return ms_since(start)


@contextlib.contextmanager
def bare_echo(rig, id, hops):
    """Gives a measure of that board's echo, through `hops` times `cat` each way."""
    def relay(stdin, stdout):
        process = stack.enter_context(subprocess.Popen("cat", stdin=stdin, stdout=stdout))
        stack.callback(process.kill)
        return (process.stdin or process.stdout).fileno()

    with rig.echoing(id), rig.opened(id) as port, contextlib.ExitStack() as stack:
        to_board = from_board = port
        for _ in range(hops):
            to_board = relay(subprocess.PIPE, to_board)
            from_board = relay(from_board, subprocess.PIPE)
        yield functools.partial(echo_ms, to_board, from_board)


def exchange(rig):
    ours, node, bare, relayed, shared = samples = [], [], [], [], []
    with (rig.boardmux() as client, rig.baseline() as baseline, rig.echoing("board0"),
          bare_echo(rig, "board1", 0) as bare_ms, bare_echo(rig, "board2", HOPS) as relayed_ms,
          rig.another(1) as other, other.first() as attached, other.echoing("board0")):
        measures = (lambda: write_serial_ms(client), lambda: baseline.call("echo", text="")[1],
                    bare_ms, relayed_ms, lambda: write_serial_ms(attached))
        for _ in range(ROUNDS):
            for measure, times in zip(measures, samples):
                times += [measure() for _ in range(CALLS_A_ROUND)]
    # Node's compiler goes on speeding its calls up for thousands of them.
    for label, calls in ("first", slice(CALLS_SHOWN)), ("last", slice(-CALLS_SHOWN, None)):
        yield Row(f"`write_serial`, {label} {CALLS_SHOWN} of {len(ours)}", "ms",
                  median(ours[calls]), median(node[calls]), "Node, empty call",
                  ratio_at_most(1), ratio_at_most(0.5))
    for name, floor in ("pty echo", bare), (f"pty echo, {HOPS} hops", relayed):
        yield Row(f"`write_serial`, all {len(ours)}", "ms", median(ours), median(floor), name)
    yield Row("`write_serial`, through a shared supervisor", "ms", median(shared), median(ours),
              "standalone")


def profiled(rig):
    with (rig.boardmux() as plain, rig.with_profile("board1") as typed,
          rig.echoing("board0"), rig.echoing("board1")):
        bare, literal, terminated = in_turns([
            lambda: write_serial_ms(plain),
            lambda: typed.call("run_command", command="ping")[1],
            lambda: typed.call("run_command", command="list")[1],
        ], ROUNDS, CALLS_A_ROUND)
    for label, ours in ("a literal", literal), ("a terminator", terminated):
        yield Row(f"Profiled `run_command`, to {label}", "ms", ours, bare, "`write_serial`",
                  ratio_at_most(2))
