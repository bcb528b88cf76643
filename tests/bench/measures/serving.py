"""Starting, attaching, and what a client is first told."""
import contextlib
from statistics import median

from harness.families import configure_every_family
from meters import pss_mib
from rig import DEVICE_COUNT
from table import Row, at_most, ratio_at_most

STARTS, ATTACHES = 15, 200
CLIENTS, CLIENT_ROUNDS = 64, 30


def startup_times(starters, rounds):
    def time_one(start):
        with start() as client:
            return client.startup_ms

    # In turns, so that all meet the same load. The first round only warms the page cache.
    times = [[time_one(start) for start in starters] for _ in range(rounds + 1)]
    return map(median, zip(*times[1:]))


def startup(rig):
    alone, first, node = startup_times([rig.boardmux, rig.first, rig.baseline], STARTS)
    for label, ours in (f"{DEVICE_COUNT} devices", alone), ("starting a shared supervisor", first):
        yield Row(f"Spawn to `initialize`, {label}", "ms", ours, node,
                  goal=ratio_at_most(1 / 50), aim=ratio_at_most(1 / 150))


def attach(rig):
    with rig.sharing():
        attached, alone = startup_times([rig.attached, rig.boardmux], ATTACHES)
    yield Row("Spawn to `initialize`, attaching", "ms", attached, alone, "standalone",
              ratio_at_most(1))


def clients(rig):
    def ask_all(group):
        starts = [client.start_call("read_serial_log", device_id="board0", duration_ms=0)
                  for client in group]
        return [client.finish_call(start)[1] for client, start in zip(group, starts)]

    with rig.sharing() as supervisor, contextlib.ExitStack() as stack:
        group = [stack.enter_context(rig.attached()) for _ in range(CLIENTS)]
        slowest = median(max(ask_all(group)) for _ in range(CLIENT_ROUNDS))
        in_turn = median(sum(ask_all(group[:1])[0] for _ in group) for _ in range(CLIENT_ROUNDS))
        size = pss_mib(supervisor, *(client.pid for client in group))
    yield Row(f"{CLIENTS} clients read at once, last reply", "ms", slowest, in_turn,
              f"one client, {CLIENTS} reads")
    with rig.baseline() as baseline:
        yield Row(f"Those {CLIENTS} `serve` and their supervisor, PSS", "MiB", size,
                  pss_mib(baseline.pid))


def tools(rig):
    def listed_kb():
        with rig.boardmux() as client:
            return client.reply_bytes("tools/list") / 1000

    usual = listed_kb()
    configure_every_family(rig.project)
    yield Row("`tools/list`, every family", "kB", listed_kb(),
              goal=at_most(24, "kB"), aim=at_most(16, "kB"))
    yield Row("`tools/list`, boards with build, flash and serial", "kB", usual)
