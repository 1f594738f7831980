"""Runs the command in a process that is forked from a parent which has imported it already.

It has its own pid, environment, streams and signals, for a fraction of the price of a cold start.
The worker and the proxy that such a process starts are forked from the same parent.
`warm_parent.py` is the other end.
"""

import os
import pickle
import select
import selectors
import signal
import socket
import subprocess
import sys
import time
from contextlib import suppress
from pathlib import Path
from typing import NamedTuple

COMMAND = str(Path(sys.executable).with_name("mcp-oauth"))
NUMBER_SIZE = 4  # The parent sends two numbers: the new pid, and later its exit code.


class Launch(NamedTuple):
    argv: list[str]
    env: dict[str, str]
    cwd: str
    new_session: bool = False
    prepare: tuple = ()  # Functions of `injected`, to call in the new process and its worker.
    code: str | None = None  # What `python -c` would run, in place of the command.
    forks_proxies: bool = True  # Otherwise it starts the installed command cold.


def is_the_command(program):
    return os.path.isabs(program) and os.path.realpath(program) == os.path.realpath(COMMAND)


class Forked:
    """The part of subprocess.Popen that the tests and the package use."""

    def __init__(self, address, launch, stdin, stdout, stderr, encoding=None):
        self.args, self.returncode, self._encoding = launch.argv, None, encoding
        self.stdin, child_in = _stream(stdin, "w", encoding)
        self.stdout, child_out = _stream(stdout, "r", encoding)
        self.stderr, child_err = _stream(stderr, "r", encoding)
        self._parent = socket.socket(socket.AF_UNIX)
        self._parent.connect(address)
        self.pid = self._read_number()
        socket.send_fds(self._parent, [b"."], [child_in, child_out, child_err])
        self._parent.sendall(pickle.dumps(launch))
        for descriptor in (child_in, child_out, child_err):
            os.close(descriptor)

    def __enter__(self):
        return self

    def __exit__(self, *_):
        for stream in filter(None, (self.stdout, self.stderr, self.stdin)):
            with suppress(BrokenPipeError):
                stream.close()
        self.wait()

    def _read_number(self):
        data = self._parent.recv(NUMBER_SIZE, socket.MSG_WAITALL)
        assert data, "the warm parent has ended"
        return int.from_bytes(data, signed=True)

    def poll(self):
        with suppress(subprocess.TimeoutExpired):
            return self.wait(0)

    def wait(self, timeout=None):
        if self.returncode is None:
            with selectors.PollSelector() as selector:
                selector.register(self._parent, selectors.EVENT_READ)
                if not selector.select(timeout):
                    raise subprocess.TimeoutExpired(self.args, timeout)
            self.returncode = self._read_number()
            self._parent.close()
        return self.returncode

    def disown(self):
        """Lets it run on, and counts it as ended, like a process that has forked and left."""
        self.returncode = 0
        self._parent.close()

    def send_signal(self, number):
        if self.poll() is None:
            with suppress(ProcessLookupError):
                os.kill(self.pid, number)

    def terminate(self):
        self.send_signal(signal.SIGTERM)

    def kill(self):
        self.send_signal(signal.SIGKILL)

    def communicate(self, given, timeout):
        deadline = time.monotonic() + timeout
        unsent = given.encode(self._encoding) if self._encoding else given
        received = {self.stdout: b"", self.stderr: b""}
        with selectors.PollSelector() as selector:
            selector.register(self.stdin, selectors.EVENT_WRITE)
            for stream in received:
                selector.register(stream, selectors.EVENT_READ)
            while selector.get_map():
                if time.monotonic() > deadline:
                    raise subprocess.TimeoutExpired(self.args, timeout)
                for key, _ in selector.select(deadline - time.monotonic()):
                    stream = key.fileobj
                    if stream is self.stdin:
                        more = unsent = _write_some(key.fd, unsent)
                    else:
                        received[stream] += (more := os.read(key.fd, 2**16))
                    if not more:
                        selector.unregister(stream)
                        stream.close()
        self.wait(deadline - time.monotonic())
        return [
            data.decode(self._encoding) if self._encoding else data for data in received.values()
        ]


def _write_some(descriptor, data):
    """Returns what is left to write."""
    try:
        return data[os.write(descriptor, data[: select.PIPE_BUF]) :]
    except BrokenPipeError:
        return b""


def _stream(wanted, mode, encoding):
    """Our end, if there is one, and a descriptor for the child."""
    if wanted == subprocess.DEVNULL:
        return None, os.open(os.devnull, os.O_RDWR)
    if wanted != subprocess.PIPE:
        return None, os.dup(wanted)
    ours, theirs = os.pipe() if mode == "r" else reversed(os.pipe())
    return open(ours, mode if encoding else f"{mode}b", encoding=encoding), theirs
