"""Runs the command on a real pseudo-terminal, 80 columns wide."""

import os
import pty
import re
import termios
import threading
from contextlib import suppress

from .home import until
from .result import assert_no_crash

_ESCAPES = re.compile(r"\x1b\[[0-?]*[ -/]*[@-~]")


class Terminal:
    def __init__(self, home, *args, env=None):
        self._master, slave = pty.openpty()
        termios.tcsetwinsize(slave, (50, 80))
        self._received = b""
        streams = {"stdin": slave, "stdout": slave, "stderr": slave}
        env = {"TERM": "xterm-256color", **(env or {})}
        self.process = home.start(*args, env=env, start_new_session=True, **streams)
        os.close(slave)
        self._reader = threading.Thread(target=self._read, daemon=True)
        self._reader.start()

    @property
    def raw(self):
        return self._received.decode(errors="replace")

    @property
    def text(self):
        return _ESCAPES.sub("", self.raw).replace("\r\n", "\n")

    def expect(self, pattern):
        return until(lambda: re.search(pattern, self.text))[0]

    def type(self, text):
        os.write(self._master, text.encode())

    def wait(self):
        try:
            code = self.process.wait(timeout=60)
        finally:
            self.process.kill()
        self._reader.join()
        os.close(self._master)
        assert_no_crash(self.text)
        return code

    def _read(self):
        with suppress(OSError):
            while data := os.read(self._master, 4096):
                self._received += data
