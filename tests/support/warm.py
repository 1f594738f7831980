"""Runs the command in a process that is forked from a parent which has imported it already.

It has its own pid, environment, streams and signals, for a fraction of the price of a cold start.
Usage of the parent: python -m tests.support.warm SOCKET
"""

import atexit
import functools
import gc
import importlib
import os
import pkgutil
import select
import shutil
import signal
import socket
import subprocess
import sys
import tempfile
from concurrent.futures import ThreadPoolExecutor
from contextlib import suppress
from dataclasses import dataclass, replace
from multiprocessing import connection, reduction
from pathlib import Path

from mcp_oauth_tools.cli.main import main
from mcp_oauth_tools.credential import worker

from . import injected


@dataclass(frozen=True)
class Launch:
    args: list[str]
    env: dict[str, str]
    cwd: str
    new_session: bool = False
    prepare: tuple = ()  # Functions of `injected`, to call in the new process and its worker.
    is_worker: bool = False


class Forked:
    """The part of subprocess.Popen that the tests use."""

    def __init__(self, launch, stdin, stdout, stderr, address=None):
        self.returncode = None
        self.stdin, child_in = _stream(stdin, "w")
        self.stdout, child_out = _stream(stdout, "r")
        self.stderr, child_err = _stream(stderr, "r")
        self._parent = connection.Client(address or _parent_address())
        self._parent.send(launch)
        for descriptor in (child_in, child_out, child_err):
            reduction.send_handle(self._parent, descriptor, None)
            os.close(descriptor)
        self.pid = self._parent.recv()

    def poll(self):
        with suppress(subprocess.TimeoutExpired):
            return self.wait(0)

    def wait(self, timeout=None):
        if self.returncode is None:
            if not self._parent.poll(timeout):
                raise subprocess.TimeoutExpired("mcp-oauth", timeout)
            self.returncode = self._parent.recv()
            self._parent.close()
        return self.returncode

    def send_signal(self, number):
        if self.poll() is None:
            with suppress(ProcessLookupError):
                os.kill(self.pid, number)

    def terminate(self):
        self.send_signal(signal.SIGTERM)

    def kill(self):
        self.send_signal(signal.SIGKILL)

    def communicate(self, text, timeout):
        with ThreadPoolExecutor() as pool:
            readers = [pool.submit(stream.read) for stream in (self.stdout, self.stderr)]
            try:
                with suppress(BrokenPipeError), self.stdin:
                    self.stdin.write(text)
                self.wait(timeout)
            finally:
                self.kill()
        return [reader.result() for reader in readers]


def _stream(wanted, mode):
    """Our end, if there is one, and a descriptor for the child."""
    if wanted == subprocess.DEVNULL:
        return None, os.open(os.devnull, os.O_RDWR)
    if wanted != subprocess.PIPE:
        return None, os.dup(wanted)
    ours, theirs = os.pipe() if mode == "r" else reversed(os.pipe())
    return open(ours, mode, encoding="utf-8"), theirs


@functools.cache
def _parent_address():
    folder = tempfile.mkdtemp()  # Pytest's own folders are too deep for a socket's name.
    atexit.register(shutil.rmtree, folder)
    address = os.path.join(folder, "warm")
    parent = subprocess.Popen(
        [sys.executable, "-m", __name__, address],
        stdin=subprocess.PIPE,
        stdout=subprocess.PIPE,
        cwd=Path(__file__).parents[2],
    )
    atexit.register(parent.communicate)
    assert parent.stdout.readline(), "the warm parent did not start"
    return address


def serve(address):
    """Until standard input ends."""
    _warm_up()
    callers = {}

    def reap(*_):
        with suppress(ChildProcessError):
            while (ended := os.waitpid(-1, os.WNOHANG))[0]:
                with suppress(OSError), callers.pop(ended[0]) as caller:
                    caller.send(os.waitstatus_to_exitcode(ended[1]))

    # Python would run a handler between a fork and its entry in `callers`.
    exits, wakeup = socket.socketpair()
    wakeup.setblocking(False)
    signal.set_wakeup_fd(wakeup.fileno())
    signal.signal(signal.SIGCHLD, lambda *_: None)
    listener = socket.create_server(address, family=socket.AF_UNIX)
    print("ready", flush=True)
    while sys.stdin not in (ready := select.select([sys.stdin, exits, listener], [], [])[0]):
        if exits in ready:
            exits.recv(4096)
            reap()
            continue
        caller = connection.Connection(listener.accept()[0].detach())
        with suppress(EOFError, OSError):
            launch = caller.recv()
            streams = [reduction.recv_handle(caller) for _ in range(3)]
            if not (pid := os.fork()):
                _become(launch, streams, address)
            callers[pid] = caller
            list(map(os.close, streams))
            caller.send(pid)


def _warm_up():
    package = importlib.import_module("mcp_oauth_tools")
    for module in pkgutil.walk_packages(package.__path__, "mcp_oauth_tools."):
        if not module.name.endswith(("__main__", ".practice_server", ".story", ".auth", ".api")):
            importlib.import_module(module.name)
    models = [package.models.Model]
    for model in models:
        model.model_rebuild()
        models += model.__subclasses__()
    for name in ("httpcore", "encodings.idna", "encodings.utf_8_sig", "rich.status"):
        importlib.import_module(name)
    package.transport.settings.Settings("", 1, environ=os.environ).ssl_context("https")
    gc.freeze()


def _become(launch, streams, address):
    try:
        signal.set_wakeup_fd(-1)
        signal.signal(signal.SIGCHLD, signal.SIG_DFL)
        if launch.new_session:
            os.setsid()
        for number, descriptor in enumerate(streams):
            os.dup2(descriptor, number)
        os.closerange(3, 1024)
        sys.stdin, sys.stdout, sys.stderr = sys.__stdin__, sys.__stdout__, sys.__stderr__ = [
            open(number, mode, encoding="utf-8", closefd=False)  # noqa: SIM115
            for number, mode in enumerate("rww")
        ]
        os.chdir(launch.cwd)
        os.environ.clear()
        os.environ.update(launch.env)
        sys.argv = ["mcp-oauth", *launch.args]
        injected.shorten_waits()
        for prepare in launch.prepare:
            prepare()
        worker._launch = functools.partial(_fork_worker, launch, address)
        worker.serve() if launch.is_worker else main()
    except BaseException:
        sys.excepthook(*sys.exc_info())
        sys.stderr.flush()
    finally:
        os._exit(70)


def _fork_worker(launch, address):
    launch = replace(launch, new_session=True, is_worker=True)
    process = Forked(launch, subprocess.PIPE, subprocess.PIPE, subprocess.DEVNULL, address)
    return process.stdin.detach(), process.stdout.detach()


if __name__ == "__main__":
    importlib.import_module("tests.support.warm").serve(sys.argv[1])
