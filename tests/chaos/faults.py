"""The faults. Only processes below the test's own are ever signalled, each through a pidfd."""
import contextlib
import os
import signal
import time
from pathlib import Path

from harness import descendants, running
from harness.processes import descriptors, state
from harness.waiting import comes_true

from .rig import BOARDS


def _command(pid):
    with contextlib.suppress(FileNotFoundError, ProcessLookupError):
        return Path(f"/proc/{pid}/cmdline").read_bytes().split(b"\0")[:-1]
    return []


def processes(role):
    """The pids of this test's "worker"s, "jail"s, "client"s or "supervisor"."""
    if role in ("worker", "jail"):
        return [pid for pid in running(f"boardmux-{role}") if len(_command(pid)) == 1]
    word = b"serve" if role == "client" else b"daemon"
    return [pid for pid in running("boardmux") if word in _command(pid)]


class Target:
    def __init__(self, pid):
        self.pid = pid
        self._handle = os.pidfd_open(pid)
        if pid not in descendants(os.getpid()):  # It has ended, and the id may be a stranger's.
            os.close(self._handle)
            raise ProcessLookupError(pid)

    def signal(self, number):
        with contextlib.suppress(ProcessLookupError):
            signal.pidfd_send_signal(self._handle, number)

    def freeze(self):
        """Returns whether it now stands still."""
        self.signal(signal.SIGSTOP)
        comes_true(lambda: state(self.pid) in ("T", "Z", None), 1)
        return state(self.pid) == "T"

    def board_with(self, file):
        """The board of which it has that file open in the state folder."""
        targets = descriptors(self.pid)
        return next((name for name in BOARDS
                     if any(each.endswith(f"/devices/{name}/{file}") for each in targets)), None)

    def end_with(self, number):
        self.signal(number)
        os.close(self._handle)


class Faults:
    """Each strike makes the same draws whatever it finds, so that a seed gives the same faults."""

    def __init__(self, rig, random, longest_stop_s):
        self._rig, self._random = rig, random
        self._longest_stop_s = longest_stop_s
        self._remedies = []
        self._deck = []

    def strike(self, spares_supervisor):
        """Deals from a shuffled deck, so that a short run has every kind."""
        if not self._deck:
            self._deck = [
                *[(self._kill, role) for role in ("worker", "worker", "jail", "client")],
                *[(self._stop, role) for role in ("worker", "jail", "client", "supervisor")],
                *[(self._kill, "supervisor")] * 2,
                (self._reload,), (self._unplug,), (self._fill_disk,), (self._step_clock,),
            ]
            self._random.shuffle(self._deck)
        fault, *arguments = self._deck.pop()
        self._draw, self._lasts_s = self._random.randrange(1 << 30), self._random.uniform(0.05, 1)
        if not (spares_supervisor and (fault, *arguments) == (self._kill, "supervisor")):
            fault(*arguments)
        time.sleep(self._random.uniform(0, 0.25))
        self.heal(time.monotonic())

    def heal(self, due_by=float("inf")):
        due = [each for each in self._remedies if each[0] <= due_by]
        self._remedies = [each for each in self._remedies if each[0] > due_by]
        for _, what, remedy in due:
            self._rig.note("FAULT", f"over: {what}")
            remedy()

    def _note(self, what, remedy=None):
        self._rig.note("FAULT", what)
        if remedy:
            self._remedies.append((time.monotonic() + self._lasts_s, what, remedy))

    def _choose(self, choices):
        return choices[self._draw % len(choices)]

    def _target(self, role):
        pids = comes_true(lambda: processes(role), 0.3)
        with contextlib.suppress(ProcessLookupError):
            return Target(self._choose(pids)) if pids else None

    def _await_any(self, kind, names=BOARDS):
        """Lets a fault fall in the middle of a flash or an exchange, which chance seldom does."""
        wires = {name: len(self._rig.boards[name].wire) for name in names if name}
        deadline = time.monotonic() + 0.5
        while time.monotonic() < deadline and not any(
                heard == kind for name, start in wires.items()
                for heard, _ in self._rig.boards[name].wire[start:]):
            time.sleep(0.002)

    def _kill(self, role):
        if not (target := self._target(role)):
            return
        name = None
        if role == "supervisor":
            self._await_any("flash")
        elif role == "worker":
            self._await_any("asked", [target.board_with("log")])
        if role == "worker" and target.freeze() and (name := target.board_with("log")):
            self._rig.boards[name].print_unheard()
        if role == "jail":
            if not target.freeze():
                return target.end_with(signal.SIGCONT)
            # It holds the device's lock, so its own run is the latest, or is about to begin.
            name = target.board_with("lock")
            trail = self._rig.trail(name) if name else []
            begun = sum(step == "begin" for _, _, step in trail)
            self._rig.killed_jails[name] |= {begun - 1, begun}
        self._note(f"kill {role} {target.pid} {name or ''}")
        target.end_with(signal.SIGKILL)

    def _stop(self, role):
        if not (target := self._target(role)):
            return
        if role in ("worker", "supervisor") and self._draw % 4 == 0:
            self._lasts_s = self._longest_stop_s
        self._note(f"stop {role} {target.pid}", lambda: target.end_with(signal.SIGCONT))
        target.signal(signal.SIGSTOP)

    def _reload(self):
        rig, name = self._rig, self._choose(BOARDS)
        what, change = self._choose([
            (f"new baud rate for {name}", lambda: rig.configure(baudrates={name: 9600})),
            (f"config without {name}", lambda: rig.configure(without=name)),
            ("broken config", lambda: rig.project.write(rig.project.config, '{"devices": [')),
            ("same config", rig.configure),
        ])
        self._note(f"reload: {what}", rig.configure)
        change()

    def _unplug(self):
        board = self._rig.boards[self._choose(BOARDS)]
        self._note(f"unplug {board.name}", board.plug)
        board.unplug()

    def _fill_disk(self):
        self._lasts_s *= 2  # The last page of each file takes a while to fill.
        self._note("fill the disk", self._rig.disk.make_room)
        self._rig.disk.fill()

    def _step_clock(self):
        seconds = self._choose([-86400, -3600, -2, 0, 2, 3600, 86400])
        self._note(f"set the clock to {seconds:+} s")
        self._rig.clock.set(seconds)
