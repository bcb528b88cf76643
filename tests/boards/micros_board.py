"""A simulated micrOS board, written from the protocol's observed behaviour.

Like the real one it has no framing, evaluates calls as Python and guards nothing but its login.
"""
import contextlib
import json
import re
import socket
import threading
import time
import types

VERSION = "3.3.1-0"
READ_MAX = 2048
TASKS_MAX = 7
SHELL_HINT = ("Shell: for hints type help.\n"
              "Shell: for LM exec: [1](LM)module [2]function [3...]optional params")
TASK_HINT = "Invalid task cmd! Help: task list / kill <taskID> / show <taskID>"


class HangUp(Exception):
    """Ends a connection, with no further word."""


def module(signatures, **functions):
    for name, function in functions.items():
        function.__qualname__ = name  # Python's own errors quote it.
    return {"help": lambda widgets=False: signatures, **functions}


def stock_modules(board):
    def put(key, value):
        board.config[key] = value
        return True

    def recursion_limit(limit):
        for depth in range(1, limit + 1):
            board.broadcast(f"recalled {depth}")
        return f"Recursion limit: {limit}"

    def delmod(name, pwd=None):
        if pwd != board.config["appwd"]:
            raise PermissionError("Access denied, wrong password (pwd)")
        return f"{name} deleted"

    colour = {"R": 197.0, "G": 35.0, "B": 10.0, "S": 0, "BR": 0}
    return {
        "system": module(
            ["heartbeat", "clock", 'notify "msg" *'],
            heartbeat=lambda: "<3 heartbeat <3",
            top=lambda: {"Mem usage [%]": 16.7, "FS usage [%]": 7.5, "CPU load [%]": 0},
            ifconfig=lambda: ("STA", [board.host, *["0.0.0.0"] * 3]),
            clock=lambda: "2026.12.25  9:2:11\nWD: 4 YD: 359",
            notify=lambda *words, **options: " ".join(map(str, [*words, *options.values()]))),
        "dht22": module(
            ["measure log=False", "logger", "load", "pinmap"],
            measure=lambda log=False: {"temp[C]": 50.0, "hum[%]": 40.0}),
        "rgb": module(
            ["color r=<0-1000-10> g b smooth=True force=True",
             "toggle state=<True,False> smooth=True", "status"],
            color=lambda r, g, b, smooth=True, force=True: {"R": r, "G": g, "B": b},
            toggle=lambda state=None, smooth=True: colour, status=lambda: colour),
        "cluster": module(["run"], cfgput=put, cfgget=lambda key: board.config.get(key)),
        "pacman": module(["makedir", "rmdir"], makedir=lambda path: f"{path} dir created.",
                         rmdir=lambda path: f"{path} deleted", delmod=delmod),
        "robustness": module(["recursion_limit"], recursion_limit=recursion_limit),
    }


class Board:
    """Listens at once. Its attributes may be changed while it runs.

    password      locks it
    slots         connections that it serves at a time; with 0 it is always busy
    busy_after_s  how long a newcomer waits for a slot
    evicts_after_s  how long a connection must have been idle to lose its slot to a newcomer
    piece_size    sends in pieces of this many bytes, which splits prompts and characters
    noisy         puts progress lines before each reply and after each prompt
    greeting      bytes to send in place of the first prompt
    scripts       maps a command to a function of the Connection, which answers in its place
    """

    def __init__(self, host="127.0.0.1", port=0, name="node01", uid="micr08b61f3b6d0bOS",
                 password=None, slots=5, busy_after_s=0, evicts_after_s=30, piece_size=None,
                 noisy=False, greeting=None, scripts=None):
        self.name, self.uid, self.is_locked = name, uid, password is not None
        self.slots, self.busy_after_s, self.evicts_after_s = slots, busy_after_s, evicts_after_s
        self.piece_size, self.noisy, self.greeting = piece_size, noisy, greeting
        self.scripts = dict(scripts or {})
        self.config = {
            "version": VERSION, "auth": self.is_locked, "staessid": "your_wifi_name",
            "stapwd": "your_wifi_passwd", "devfid": name, "appwd": password or "ADmin123",
            "hwuid": uid, "soctout": 30, "socport": 9008, "webui": False, "utc": 60,
        }
        self.modules = stock_modules(self)
        self.loaded = ["system", "dht22", "rgb"]
        self.tasks = {"idle": "", "server": ""}  # Each one's output, also after its end.
        self.running = list(self.tasks)
        self.received = []  # Each read, from all connections.
        self.connections = []  # Those that it serves.
        self.accepted = self.refused = self.reboots = 0
        self._lock = threading.Lock()
        self._listener = socket.create_server((host, port), backlog=128)
        self.host, self.port = self._listener.getsockname()
        threading.Thread(target=self._accept, daemon=True).start()

    def switch_off(self):
        with contextlib.suppress(OSError):
            self._listener.shutdown(socket.SHUT_RDWR)
        self._listener.close()
        self.evict_all()

    def evict_all(self):
        for connection in list(self.connections):
            connection.close()

    def broadcast(self, text):
        for connection in list(self.connections):
            with contextlib.suppress(OSError):
                connection.send(f"~~~ {text}\n")

    def _accept(self):
        with contextlib.suppress(OSError):
            while True:
                connection = Connection(self, self._listener.accept()[0])
                self.accepted += 1
                threading.Thread(target=self._serve, args=[connection], daemon=True).start()

    def _admit(self, newcomer):
        with self._lock:
            holders = [c for c in self.connections if c.holds_slot]
            if len(holders) >= self.slots:
                stale = time.monotonic() - self.evicts_after_s
                victim = next((c for c in holders if c.heard_at < stale), None)
                if not victim:
                    return False
                victim.close()
                newcomer.holds_slot = False  # The firmware forgets to count it.
            self.connections.append(newcomer)
            return True

    def _serve(self, connection):
        give_up = time.monotonic() + self.busy_after_s
        with contextlib.suppress(OSError, HangUp), connection.socket:
            while not self._admit(connection):
                if time.monotonic() >= give_up:
                    self.refused += 1
                    connection.send("Connection is busy. Bye!\n")
                    return
                time.sleep(0.01)
            connection.converse()
        connection.close()


class Connection:
    def __init__(self, board, sock):
        sock.setsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY, 1)
        self.board, self.socket = board, sock
        self.is_locked, self.is_configuring = board.is_locked, False
        self.holds_slot = True
        self.heard_at = time.monotonic()

    def close(self):
        with contextlib.suppress(ValueError):
            self.board.connections.remove(self)
        with contextlib.suppress(OSError):
            self.socket.shutdown(socket.SHUT_RDWR)

    def send(self, data):
        data = data.encode() if isinstance(data, str) else data
        if not (size := self.board.piece_size):
            self.socket.sendall(data)
            return
        for start in range(0, len(data), size):
            self.socket.sendall(data[start:start + size])
            time.sleep(0.001)

    def prompt(self):
        mode = "[password] " * self.is_locked + "[configure] " * self.is_configuring
        return f"{mode}{self.board.name} $ " + "~~~ after the prompt\n" * self.board.noisy

    def answer(self, text=None):
        noise = "~~~ before the reply\n" * self.board.noisy
        self.send(noise + ("" if text is None else f"{text}\n") + self.prompt())

    def leave(self, last_words):
        self.send(last_words)
        raise HangUp

    def converse(self):
        self.send(self.prompt() if self.board.greeting is None else self.board.greeting)
        while data := self.socket.recv(READ_MAX):
            self.heard_at = time.monotonic()
            command = data.decode(errors="replace")
            self.board.received.append(command)
            if command in self.board.scripts:
                self.board.scripts[command](self)
            elif "\ufffd" in command or command.strip() in ("", "exit"):
                self.leave("Bye!\n")
            else:
                self.answer(self.run(command.split()))

    def run(self, words):
        board, first = self.board, words[0]
        is_forwarded = not self.is_configuring and words[-1].startswith(">>")
        if first == "hello" and not is_forwarded:
            return f"hello:{board.name}:{board.uid}:dev"
        if self.is_locked:
            if first != board.config["appwd"]:
                self.leave(f"AuthFailed\nBye!\n{self.prompt()}Bye!\n")
            self.is_locked = False
            return "AuthOk"
        if is_forwarded:
            tag = f"con.{'.'.join(words[-1].split('.')[-2:])}.{first}"
            board.tasks[tag] = ""
            return {tag: "Starting"}
        if first == "version":
            return VERSION
        if first == "reboot":
            board.reboots += 1
            self.leave("[HARD] " * ("-h" in words) + "Reboot micrOS system.\nBye!\n")
        if first.startswith("webrepl"):
            return f"  \t[!] webrepl password: {board.config['appwd']}\nNone"
        if first.startswith(("conf", "noconf")):
            self.is_configuring = first.startswith("conf")
            return None
        if first == "help":
            return "\n".join(["[MICROS]", "", *(f"  {name}" for name in board.loaded)])
        return self.configure(*words) if self.is_configuring else self.execute(words)

    def configure(self, key, *value):
        config = self.board.config
        if key == "dump":
            return "\n".join(f"  {name:10}:        {config[name]}" for name in config
                             if len(value) != 1 or value[0] in name) or None
        if not value:
            return str(config.get(key))
        if key not in config:
            return "Invalid key"
        text = " ".join(value)
        if key == "appwd" and len(text) not in (8, 9):
            return "node_config write error: the password is too weak\nFailed to save"
        try:
            is_flag = isinstance(config[key], bool)
            config[key] = text.lower() == "true" if is_flag else type(config[key])(text)
        except ValueError:
            return "Failed to save"
        return "Saved"

    def execute(self, words):
        if len(words) > 2 and "&" in words[-1]:
            tag = ".".join(words[:2])
            if tag in self.board.running:
                return {tag: "Already running"}
            if "&&" in words[-1]:
                self.board.running.append(tag)
            self.board.tasks[tag] = self.execute(words[:-1])
            return {tag: "Starting"}
        as_json = words[-1] == ">json"
        words = words[:-1] if as_json else words
        if not words:
            self.leave("[ERROR] shell.lm_exec internal error: list index out of range\n"
                       f"{self.prompt()}Bye!\n")
        if words[0] == "modules":
            return [*self.board.loaded, "task"]
        if words[0] == "task":
            return self.manage_tasks(words[1:], as_json)
        return self.call(*words, as_json=as_json) if len(words) > 1 else SHELL_HINT

    def manage_tasks(self, words, as_json):
        tasks, running = self.board.tasks, self.board.running
        if words[:1] == ["list"]:
            ended = [tag for tag in tasks if tag not in running]
            if as_json:
                return json.dumps({"active": running, "inactive": ended})
            rows = "".join(f"{'No' if tag in ended else 'Yes':10}{tag}\n"
                           for tag in running + ended)
            return (f"---- micrOS  top ----\n#queue: {TASKS_MAX - len(running)} #load: 0%\n\n"
                    f"#Active   #taskID\n{rows}")
        if len(words) < 2 or words[0] not in ("show", "kill"):
            return TASK_HINT
        if (tag := words[1]) not in tasks:
            return f"No task found: {tag}"
        if words[0] == "show":
            return tasks[tag]
        if tag in running:
            running.remove(tag)
        return f"Kill: {tag}|True"

    def call(self, name, function, *arguments, as_json):
        board = self.board
        parameters = ", ".join(re.findall(r"""(?:"[^"]*"|'[^']*'|\S)+""", " ".join(arguments)))
        try:
            if name not in board.modules:
                raise ImportError(f"No module named 'LM_{name}'")
            if name not in board.loaded:
                board.loaded.append(name)
            scope = {"module": types.ModuleType(f"LM_{name}"), "__builtins__": {}}
            vars(scope["module"]).update(board.modules[name])
            value = eval(f"module.{function}({parameters})", scope)
        except Exception as error:
            if isinstance(error, NameError):
                board.loaded.remove(name)
            return f"Core error: LM_{name}->{function}: {error}"
        if as_json and (function == "help" or isinstance(value, dict)):
            return json.dumps(value)
        if function == "help":
            return "\n".join(f" {signature}," for signature in value)
        if isinstance(value, dict):
            return "\n".join(f" {key}: {item}" for key, item in value.items())
        return str(value)
