"""Fixtures that give each test its own files, boards and servers, and clean up after it."""
import contextlib
import functools
import itertools
import json
import os
import signal

import pytest

pytest.register_assert_rewrite("harness")

from harness import (  # noqa: E402
    Bench, FakeUart, Gate, Instrument, Project, PtyBoard, Server, Typed, Uno,
)
from harness.micros_boards import shell_to, subnet  # noqa: E402, F401
from harness.micros_tools import CONNECTIONS, Data, Tools  # noqa: E402
from harness.mishaps import SmallDisk, SteppedClock  # noqa: E402
from harness.processes import ending_new_processes  # noqa: E402
from harness.sandbox import KERNELS, LANDLOCK_ABI, Trial  # noqa: E402
from harness.shared import Daemon, Instance, Lab  # noqa: E402
from harness.web import Web  # noqa: E402


def pytest_configure():
    """A shell's background job ignores these, and so would every program that a test starts."""
    signal.signal(signal.SIGINT, signal.default_int_handler)
    signal.signal(signal.SIGQUIT, signal.SIG_DFL)


@pytest.fixture(autouse=True)
def cleanup():
    """An ExitStack for the test. Any process that outlives its callbacks is killed."""
    with ending_new_processes(), contextlib.ExitStack() as stack:
        yield stack


@pytest.fixture
def project(tmp_path, monkeypatch):
    project = Project(tmp_path)
    monkeypatch.setenv("HOME", str(project.home))
    return project


@pytest.fixture
def serve(project, cleanup):
    """serve(*devices, **options) starts a Server, after saving any devices as the config."""
    def start(*devices, initialize=True, **options):
        if devices:
            project.configure(*devices)
        # Registered before the handshake, so that a server that fails it is still examined.
        server = Server(project, **options)
        cleanup.callback(server.close)
        if initialize:
            server.initialize()
        return server

    return start


@pytest.fixture
def instance(project, cleanup):
    """The project's shared supervisor, which is stopped and examined after the test."""
    instance = Instance(project)
    cleanup.callback(instance.close)
    return instance


@pytest.fixture
def attach(instance, serve):
    """Like `serve`, but the Server attaches to the shared supervisor, or starts it."""
    return functools.partial(serve, command=["serve"])


@pytest.fixture
def start(request):
    """`serve` and `attach` in turn, for a test that is marked `also_attached`."""
    return request.getfixturevalue(request.param)


@pytest.fixture
def web(project, instance, cleanup):
    """web(*devices, **options) starts `boardmux ui`, after saving any devices as the config."""
    def start(*devices, **options):
        if devices or not project.config.exists():
            project.configure(*devices)
        web = Web(project, **options)
        cleanup.callback(web.close)
        web.wait_ready()
        return web

    return start


@pytest.fixture
def start_daemon(project, serve, cleanup):
    """start_daemon(*devices, **options) starts a Daemon, and waits until it is ready."""
    def start(*devices, wait=True, **options):
        if devices:
            project.configure(*devices)
        daemon = Daemon(project, serve, **options)
        cleanup.callback(daemon.close)
        if wait:
            daemon.wait_notice("READY=1")
        return daemon

    return start


@pytest.fixture
def lab(project, start_daemon, cleanup):
    if os.geteuid() != 0:
        pytest.skip("only root can act as other users")
    return Lab(project, start_daemon, cleanup)


@pytest.fixture(params=KERNELS, ids=lambda kernel: kernel.name)
def kernel(request):
    """Each kind of kernel in turn. harness.sandbox has marks that narrow the choice."""
    if request.param.landlock and not LANDLOCK_ABI:
        pytest.skip("this kernel has no Landlock")
    return request.param


@pytest.fixture
def serve_on_kernel(serve, kernel):
    return functools.partial(serve, prefix=kernel.prefix)


@pytest.fixture
def trial(project, serve_on_kernel):
    return Trial(project, serve_on_kernel)


@pytest.fixture
def disk(project, cleanup):
    return cleanup.enter_context(contextlib.closing(SmallDisk(project)))


@pytest.fixture
def clock(tmp_path):
    return SteppedClock(tmp_path)


@pytest.fixture
def key(project):
    """A made-up private key in the project's home."""
    path = project.home / ".ssh/id_ed25519"
    path.parent.mkdir(mode=0o700)
    path.write_text("planted key\n")
    return path


@pytest.fixture
def make_gate(project):
    """make_gate(name, **options) writes a Gate into that subfolder of the project."""
    return lambda name, **options: Gate(project.folder / name, **options)


@pytest.fixture
def gate(make_gate):
    return make_gate("gated")


@pytest.fixture
def make_board(tmp_path, cleanup):
    """make_board() plugs in one more PtyBoard."""
    numbers = itertools.count()
    ports = tmp_path / "ports"
    ports.mkdir()

    def make(kind=PtyBoard):
        board = kind(ports / f"board{next(numbers)}")
        cleanup.callback(board.unplug)
        return board

    return make


@pytest.fixture
def board(make_board):
    return make_board()


@pytest.fixture
def bench(serve, board, make_gate):
    return Bench(serve, board, make_gate("flasher"))


@pytest.fixture
def uno(make_board):
    return make_board(Uno)


@pytest.fixture
def uart(make_board, tmp_path):
    return FakeUart(make_board(), tmp_path / "modem-lines")


@pytest.fixture
def make_instrument(make_board, cleanup):
    def make(answers=None, **options):
        instrument = Instrument(make_board(), answers, **options)
        cleanup.callback(instrument.switch_off)
        return instrument

    return make


@pytest.fixture
def instrument(make_instrument):
    return make_instrument()


@pytest.fixture
def typed(project, serve, instrument):
    """typed(commands, **keys) serves `instrument` as a termapy device whose folder is dev/.

    `keys` go into its profile, `cfg` into its cfg, `entry` into its entry in the config, and
    `options` to serve().
    """
    def start(commands=None, cfg=None, entry=None, options=None, **keys):
        settings = {"config_version": 31, "serial": {"port": instrument.port}, **(cfg or {})}
        profile = {"profile_version": 2, "commands": commands or {}, **keys}
        project.write("dev/dev.cfg", json.dumps(settings, default=os.fspath))
        project.write("dev/dev.profile.json", json.dumps(profile))
        device = {"device_id": "dev", "termapy": "dev/dev.cfg", **(entry or {})}
        return Typed(serve(device, **(options or {})))

    return start


@pytest.fixture
def data(project):
    return Data(project)


@pytest.fixture
def micros(project, serve, data):
    """micros(cache, *devices, **keys) serves a config whose micrOS files are `data`.

    `keys` go into its micros section, and `options` to serve(). It makes no discovery at start.
    """
    def start(cache=None, *devices, options=None, **keys):
        if cache is not None:
            data.write(CONNECTIONS, cache)
        project.configure(*devices,
                          micros={"data_dir": "data", "initialize_on_start": False, **keys})
        return Tools(serve(**(options or {})))

    return start
