"""Imports the package once, and forks a process for each launch that `warm.py` asks for.

Usage: python -m tests.support.warm_parent SOCKET URL_TO_REHEARSE_WITH
"""

import gc
import importlib
import os
import pickle
import pkgutil
import select
import signal
import socket
import subprocess
import sys
import traceback
from contextlib import suppress

import pydantic

import mcp_oauth_tools
from mcp_oauth_tools.__main__ import main
from mcp_oauth_tools.transport.settings import Settings

from . import injected
from .rehearsal import rehearse
from .warm import NUMBER_SIZE, Forked, Launch, is_the_command

# Few commands need these, and every fork would pay for their size.
_LEFT_OUT = ("anyio", "asyncio", "httpx._main", "mcp", "uvicorn")
# The package and its libraries import these when they first need them.
_IMPORTED_LATE = (
    *("difflib", "encodings.idna", "encodings.utf_8_sig", "httpcore", "pyjson5", "resource"),
    *("rich.status", "statistics", "tomlkit"),
)
# With any other option, such as another user, the real Popen has to do the work.
_PLAIN_OPTIONS = {"stdin", "stdout", "stderr", "env", "cwd", "start_new_session"}


class _Popen(subprocess.Popen):
    """Stands in for Popen in a child. It is a class, since libraries use Popen as a type."""

    own: Launch
    address: str

    def __new__(cls, command=None, *more, **options):
        forked = not more and _fork_if_ours(cls.own, cls.address, command, options)
        return forked or super().__new__(cls)


def serve(address, url):
    """Forks a child for each caller and reports its end, until standard input ends."""
    _warm_up(url)
    callers = {}

    def tell(caller, number):
        with suppress(OSError):
            os.write(caller, number.to_bytes(NUMBER_SIZE, signed=True))

    def reap():
        with suppress(ChildProcessError):
            while (ended := os.waitpid(-1, os.WNOHANG))[0]:
                tell(caller := callers.pop(ended[0]), os.waitstatus_to_exitcode(ended[1]))
                os.close(caller)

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
        caller = listener.accept()[0].detach()
        if not (pid := os.fork()):
            _be_the_child(caller, address)
        callers[pid] = caller
        tell(caller, pid)


def _warm_up(url):
    sys.modules.update(dict.fromkeys(_LEFT_OUT))
    found = pkgutil.walk_packages(mcp_oauth_tools.__path__, "mcp_oauth_tools.")
    for name in (*(module.name for module in found), *_IMPORTED_LATE):
        try:
            importlib.import_module(name)
        except ModuleNotFoundError as error:
            if not error.name.startswith(_LEFT_OUT):
                raise
    for name in _LEFT_OUT:
        del sys.modules[name]
    models = pydantic.BaseModel.__subclasses__()
    for model in models:
        model.model_rebuild()
        models += model.__subclasses__()
    for scheme in ("http", "https"):
        Settings("", 1, environ=os.environ).ssl_context(scheme)
    try:
        rehearse(url)
    except Exception:  # One broken command must not fail every test. The rehearsal has its own.
        traceback.print_exc()
    gc.freeze()


def _be_the_child(caller, address):
    exit_code = 70
    try:
        launch = _take_over(caller)
        injected.shorten_waits()
        injected.skip_syncs()
        for prepare in launch.prepare:
            prepare()
        subprocess.Popen, _Popen.own, _Popen.address = _Popen, launch, address
        exec(launch.code, {"__name__": "__main__"}) if launch.code else main()
        exit_code = 0
    except SystemExit as stop:
        exit_code = stop.code or 0
    except BaseException:
        sys.excepthook(*sys.exc_info())
    finally:
        with suppress(Exception):
            sys.stderr.flush()
            sys.stdout.flush()
        os._exit(exit_code)


def _take_over(caller):
    """Reads the caller's launch, and gives this process all that it names."""
    signal.set_wakeup_fd(-1)
    signal.signal(signal.SIGCHLD, signal.SIG_DFL)
    with socket.socket(fileno=caller) as line, line.makefile("rb") as file:
        _, streams, *_ = socket.recv_fds(line, 1, 3)
        if not streams:  # The caller was killed.
            os._exit(0)
        launch = pickle.load(file)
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
    sys.argv = launch.argv
    return launch


def _fork_if_ours(own, address, command, options):
    """Forks the command or the worker that the package would start. For all else it gives None."""
    if not isinstance(command, list | tuple) or not options.keys() <= _PLAIN_OPTIONS:
        return None
    launch = Launch(
        list(command),
        dict(os.environ if options.get("env") is None else options["env"]),
        options.get("cwd") or os.getcwd(),
        options.get("start_new_session", False),
    )
    streams = [options.get(name, n) for n, name in enumerate(("stdin", "stdout", "stderr"))]
    if own.forks_proxies and is_the_command(command[0]):
        return Forked(address, launch, *streams)
    if command[:2] != [sys.executable, "-ISc"] or command[4] != "-Pc":
        return None
    # A short-lived Python starts the worker, to orphan it. Ours is no child of its caller anyway.
    launch = launch._replace(argv=["-c", *command[6:]], code=command[5], prepare=own.prepare)
    worker = Forked(address, launch, *streams)
    worker.disown()
    return worker


if __name__ == "__main__":
    serve(*sys.argv[1:])
