"""The servers under measurement, and their boards."""
import contextlib
import json
import os
import shutil
import subprocess
import tempfile
from pathlib import Path

from client import Client
from harness import BOARDMUX, ROOT, Project, PtyBoard, opened
from harness.shared import Instance

DEVICE_COUNT = 16
PROFILE = {"profile_version": 2, "commands": {
    "ping": {"help": "A literal.", "response": {"format": "literal", "pattern": "pong"}},
    "list": {"help": "Terminated.", "response": {"format": "lines", "terminator": "^pong$"}},
}}
CHATTER = (
    "\x1b[0;32mI ({n}) sensor: temperature 21.{n} C, humidity 48 %\x1b[0m",
    "\x1b[0;33mW ({n}) wifi: beacon timeout, rssi -71, retry {n}\x1b[0m",
    "[00:00:{n}] <inf> main: queue depth 3, heap free 181240",
    "adc,{n},1023,877,12",
)


def console_text(lines):
    return "".join(CHATTER[n % len(CHATTER)].format(n=n) + "\r\n" for n in range(lines)).encode()


def console_bytes(size):
    """Whole lines, but for the last."""
    text = console_text(10_000)
    return (text * (size // len(text) + 1))[:size]


def captured_bytes(client, id):
    """All that the device's log has ever been given."""
    cursor = client.data("read_serial_log", device_id=id, duration_ms=0, cursor="now")["cursor"]
    return int(cursor.split("-")[1], 16)


class Rig(contextlib.ExitStack):
    """A project of devices, each with a pty, commands that do nothing, and any further `keys`."""

    def __init__(self, root, count=DEVICE_COUNT, **keys):
        super().__init__()
        self._root = root
        self.project = Project(root)
        self._instance = Instance(self.project)
        (root / "ports").mkdir()
        self.boards = {f"board{n}": PtyBoard(root / f"ports/{n}") for n in range(count)}
        for board in self.boards.values():
            self.callback(board.unplug)
        (self.project.folder / "app").mkdir()
        nothing = {"command": ["true"], "cwd": "app"}
        self.project.configure(*(
            {"device_id": id, "build": nothing, "flash": nothing, "reset": nothing,
             "serial": {"port": board.port, "baudrate": 921600, "timeout_ms": 3000}, **keys}
            for id, board in self.boards.items()
        ), {"device_id": "unconfined", "build": {**nothing, "sandbox": False}})

    def another(self, count, **keys):
        return Rig(Path(tempfile.mkdtemp(dir=self._root)), count, **keys)

    def boardmux(self, prefix=()):
        return Client([*prefix, *self._instance.command("serve", "--standalone")], self.project.env)

    def with_profile(self, id):
        """A server for that board alone, which has PROFILE there."""
        profile = self.project.write("profiled/profile.json", json.dumps(PROFILE))
        config = self.project.write("profiled/devices.json", json.dumps({"devices": [
            {"device_id": id, "serial": {"port": str(self.boards[id].port)},
             "profile": profile.name}
        ]}))
        return Client([BOARDMUX, "serve", "--standalone", "--config", config,
                       "--state-dir", self.project.home / "profiled"], self.project.env)

    def attached(self):
        return Client(self._instance.command("serve"), self.project.env)

    @contextlib.contextmanager
    def sharing(self):
        """Keeps a supervisor running for attached(), and gives its pid."""
        with self.first() as first:
            yield first.call("list_devices")[0]["structuredContent"]["supervisor_pid"]

    @contextlib.contextmanager
    def first(self):
        """A plain `serve`, which has to start its supervisor."""
        with contextlib.closing(self._instance), self.attached() as client:
            yield client

    def baseline(self):
        return Client(
            [shutil.which("node"), ROOT / "tests/interop/baseline-server.mjs"], self.project.env
        )

    @contextlib.contextmanager
    def echoing(self, id):
        """Makes that board echo each line, and answer it with "pong"."""
        master = self.boards[id].master
        os.set_blocking(master, True)
        with subprocess.Popen(["sed", "-u", r"s/$/\npong/"], stdin=master, stdout=master) as board:
            try:
                yield
            finally:
                board.kill()
                os.set_blocking(master, False)

    @contextlib.contextmanager
    def opened(self, id):
        """A blocking descriptor of that board's port."""
        with opened(self.boards[id].port) as port:
            os.set_blocking(port, True)
            yield port

    def open_consoles(self, client):
        for id in self.boards:
            client.call("read_serial_log", device_id=id, duration_ms=0, cursor="now")

    def workers(self, client):
        """The pid for each board."""
        listed = [device for device in client.devices() if device["device_id"] in self.boards]
        assert all(device["state"] == "capturing" for device in listed)
        return [device["worker_pid"] for device in listed]

    @contextlib.contextmanager
    def capturing(self, prefix=()):
        """Gives a client, and the pids of its workers, which have each served some output."""
        with self.boardmux(prefix) as client:
            self.open_consoles(client)
            for id, board in self.boards.items():
                board.write(console_text(100))
                assert client.data("read_serial_log", device_id=id, max_lines=100)["lines"][99]
            yield client, self.workers(client)

    def pour(self, id, data):
        """Prints as fast as the pty takes it."""
        master = self.boards[id].master
        os.set_blocking(master, True)
        with open(master, "wb", closefd=False) as board:
            board.write(data)
        os.set_blocking(master, False)
