"""What a test can change within a forked command, before that starts its work."""

import _socket
import ctypes
import errno
import fcntl
import importlib
import itertools
import os
import resource
import signal
import socket
import stat
import time
from contextlib import suppress
from pathlib import Path

import psutil

from mcp_oauth_tools import clock, threads
from mcp_oauth_tools.errors import McpOAuthError


def shorten_waits():
    clock.sleep = lambda seconds: time.sleep(max(seconds, 0) / 20)


def skip_syncs():
    """Makes fsync only check its descriptor. A kill loses nothing that the kernel holds."""
    os.fsync = os.fstat


def follow_clock(offset_file):
    clock.now = lambda: time.time() + float(Path(offset_file).read_text())


def assign(module, **values):
    target = importlib.import_module(f"mcp_oauth_tools.{module}")
    for name, value in values.items():
        assert hasattr(target, name), name
        setattr(target, name, value)


def crash_in(module, name):
    assign(module, **{name: lambda *args, **_: int(f"a secret: {os.environ['NOTES_KEY']}")})


def report_crashes(log):
    """Also those that a command swallows, or that are no part of its output."""
    initialise = McpOAuthError.__init__

    def noting(error, *args, **fields):
        initialise(error, *args, **fields)
        if error.code == "internal_error":
            Path(log).write_text(error.message)

    McpOAuthError.__init__ = noting


def cut_power_at_step(fatal, tally):
    """SIGKILL for the command and its worker, just before their Nth step that changes the disk."""
    with open(f"{tally}.pids", "a") as pids:
        print(os.getpid(), file=pids)

    def counted(call):
        def step(*args, **kwargs):
            with open(tally, "ab") as steps:
                if steps.write(b".") and steps.tell() == fatal:
                    for pid in Path(f"{tally}.pids").read_text().split():  # The command first.
                        with suppress(ProcessLookupError):
                            os.kill(int(pid), signal.SIGKILL)
            return call(*args, **kwargs)

        return step

    os.fsync, os.replace = counted(os.fsync), counted(os.replace)


def fail_from_step(first, number):
    """From the command's Nth write on, each fails with this error."""
    steps, fsync = itertools.count(1), os.fsync

    def sync(descriptor):
        if stat.S_ISREG(os.fstat(descriptor).st_mode) and next(steps) >= first:
            raise OSError(number, os.strerror(number))
        fsync(descriptor)

    os.fsync = sync


def allow_tasks(count):
    """Linux holds root to no such limit, so this becomes a user of its own with root's files."""
    resource.setrlimit(resource.RLIMIT_NPROC, (count, count))
    uid = 100_000 + os.getpid()
    os.setresuid(uid, uid, 0)
    ctypes.CDLL(None).setfsuid(0)
    assert threads.obtainable(count) < count
    threads._PATIENCE = 0.2


def mount_read_only(path):
    """For this process alone."""
    libc, folder = ctypes.CDLL(None), os.fsencode(path)
    new_mounts, read_only, remount, bind, private_tree = 0x20000, 1, 0x20, 0x1000, 0x44000
    assert libc.unshare(new_mounts) == 0
    for source, target, flags in (
        (None, b"/", private_tree),
        (folder, folder, bind),
        (None, folder, remount | bind | read_only),
    ):
        assert libc.mount(source, target, None, ctypes.c_ulong(flags), None) == 0


def see_only_processes_of(user):
    """So that neither another test nor the machine's own gateway is found."""
    every = psutil.process_iter

    def is_theirs(process):
        with suppress(psutil.Error):
            return process.environ().get("HOME") == str(user)

    psutil.process_iter = lambda *names: filter(is_theirs, every(*names))


def assume_that_the_owner_can_run_us():
    """The checkout may be in root's home."""
    assign("manage.setup", can_run=lambda *_: True)


def resolve_names(addresses):
    """No other name resolves. One whose value is None gets no answer at all."""

    def look_up(host, *args, **options):
        found = addresses.get(host, [host] if host in ("127.0.0.1", "localhost") else [])
        if found is None:
            time.sleep(60)
        if not found:
            raise socket.gaierror(socket.EAI_NONAME, "Name or service not known")
        return [info for each in found for info in _socket.getaddrinfo(each, *args, **options)]

    socket.getaddrinfo = look_up


def as_on_a_network_file_system():
    flock, fsync = fcntl.flock, os.fsync

    def lock(descriptor, operation):
        try:
            flock(descriptor, operation)
        except BlockingIOError:
            raise OSError(errno.EACCES, "Permission denied") from None

    def sync(descriptor):
        if stat.S_ISDIR(os.fstat(descriptor).st_mode):
            raise OSError(errno.EINVAL, "Invalid argument")
        fsync(descriptor)

    fcntl.flock, os.fsync = lock, sync
