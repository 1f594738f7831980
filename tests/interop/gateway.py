"""A real `hermes gateway run`, with IRC on loopback as its chat and a scripted model."""

import json
import os
import re
import signal
import socket
import subprocess
import threading
from contextlib import suppress

import yaml

from tests.interop.programs import HERMES, HERMES_ENV
from tests.interop.scripted_model import ScriptedModel
from tests.support.home import COMMAND, approve, query_of, until
from tests.support.result import assert_clean

OWNER, MEMBER, STRANGER, CHANNEL = "owner", "member", "stranger", "#alerts"
ECHO = "mcp__notes__echo"
INVITED = r"/authorize\?"
CONNECTED = "notes is (connected|logged in)"
# A user namespace, since another real user could not reach a Python that is in root's home.
AS_A_USER = ["unshare", "--user", "--map-user=1000", "--map-group=1000"]


class Irc:
    """It passes each person's words to the first client, and keeps what any client says."""

    def __init__(self):
        self._listener = socket.create_server(("127.0.0.1", 0))
        self.port = self._listener.getsockname()[1]
        self.lines = []  # Of (to whom, text).
        self.client = None
        threading.Thread(target=self._accept, daemon=True).start()

    def say(self, nick, text, in_group=False):
        message = f"{CHANNEL} :hermes: {text}" if in_group else f"hermes :{text}"
        self.client.sendall(f":{nick}!user@host PRIVMSG {message}\r\n".encode())

    def close(self):
        self._listener.close()

    def _accept(self):
        with suppress(OSError):
            while True:
                client = self._listener.accept()[0]
                threading.Thread(target=self._serve, args=(client,), daemon=True).start()

    def _serve(self, client):
        with client, suppress(OSError):
            for line in client.makefile(encoding="utf-8"):
                verb, _, rest = line.rstrip("\r\n").partition(" ")
                if verb == "NICK":
                    nick = rest
                    client.sendall(f":server 001 {nick} :Welcome\r\n".encode())
                elif verb == "JOIN":
                    client.sendall(f":server 366 {nick} {rest} :End of names\r\n".encode())
                    self.client = client if nick == "hermes" else self.client
                elif verb == "PRIVMSG":
                    self.lines.append(tuple(rest.split(" :", 1)))


class Gateway:
    def __init__(self, home):
        self.home, self.irc, self.model = home, Irc(), ScriptedModel()
        self.model.play(lambda _: iter(()))
        self._process, self._read = None, {}
        model = {"provider": "custom", "base_url": f"{self.model.origin}/v1", "api_key": "none"}
        config = {
            "model": {**model, "default": "scripted", "context_length": 200_000},
            "display": {"tool_progress": "off"},
            "platforms": {"irc": {"extra": {"allow_admin_from": [OWNER]}}},
        }
        home.config.write_text(yaml.safe_dump(config))
        variables = {"SERVER": "127.0.0.1", "PORT": self.irc.port, "USE_TLS": "false"}
        variables |= {"NICKNAME": "hermes", "CHANNEL": CHANNEL, "HOME_CHANNEL": CHANNEL}
        variables["ALLOWED_USERS"] = f"{OWNER},{MEMBER}"
        (home.path / ".env").write_text("".join(f"IRC_{n}={v}\n" for n, v in variables.items()))

    def run(self, *args, **options):
        """Our command, as the gateway's user."""
        env = {"PATH": f"{HERMES.parent}:/usr/bin:/bin", **HERMES_ENV}
        return self.home.run(*args, program=[*AS_A_USER, COMMAND], env=env, **options)

    def add_plugin(self, source):
        (folder := self.home.path / "plugins/another").mkdir()
        (folder / "plugin.yaml").write_text("name: another")
        (folder / "__init__.py").write_text(source)
        config = yaml.safe_load(self.home.config.read_text())
        config["plugins"]["enabled"].append("another")
        self.home.config.write_text(yaml.safe_dump(config))

    def set_access(self, **lists):
        config = yaml.safe_load(self.home.config.read_text())
        config["platforms"]["irc"]["extra"] = lists
        self.home.config.write_text(yaml.safe_dump(config))

    def start(self, **variables):
        """With a service's PATH, which lacks our command."""
        self.irc.client, env = None, {"PATH": "/usr/bin:/bin", **HERMES_ENV, **variables}
        with open(self.home.user / "gateway.out", "a") as log:
            streams = {"stdin": subprocess.DEVNULL, "stdout": log, "stderr": log}
            self._process = self.home.start(
                "gateway",
                "run",
                program=[*AS_A_USER, HERMES],
                env=env,
                start_new_session=True,
                **streams,
            )
        until(lambda: self.irc.client or self._process.poll() is not None, patience=200)
        assert self.irc.client, self.log
        return self

    def stop(self):
        if self._process and self._process.poll() is None:
            os.killpg(self._process.pid, signal.SIGKILL)
            self._process.wait()

    def close(self):
        self.stop()
        self.irc.close()
        self.model.stop()

    @property
    def pid(self):
        return self._process.pid

    @property
    def log(self):
        files = [self.home.user / "gateway.out", *self.home.path.glob("logs/*.log")]
        return "\n".join(file.read_text(errors="replace") for file in files if file.exists())

    @property
    def told_to_model(self):
        return [json.dumps(each.json) for each in self.model.requests if "messages" in each.json]

    def hear(self, pattern, nick=OWNER, patience=90):
        """All that is said to them from where we left off, up to the line with this in it."""

        def arrived():
            start, lines = self._read.get(nick, 0), [t for to, t in self.irc.lines if to == nick]
            for end in range(start, len(lines)):
                if re.search(pattern, lines[end]):
                    self._read[nick] = end + 1
                    return "\n".join(lines[start : end + 1])
            return None

        try:
            text = until(arrived, patience)
        except AssertionError:
            raise AssertionError(f"no {pattern} in {self.irc.lines}\n{self.log[-6000:]}") from None
        assert_clean(text)
        return text

    def ask(self, text, pattern, nick=OWNER, in_group=False):
        self.irc.say(nick, text, in_group)
        return self.hear(pattern, CHANNEL if in_group else nick)

    def take_turn(self, script, text="Go", **sender):
        self.model.play(script)
        self.ask(text, r"^Done\.$", **sender)
        if self.model.failure:
            raise self.model.failure
        assert self.model.has_ended


def call(gateway, tool=ECHO, sender=None, **arguments):
    """What the model gets for one call of the tool."""
    results = []

    def script(view):
        assert tool in view.tools, list(view.tools)
        results.append((yield tool, arguments).result)

    gateway.take_turn(script, **(sender or {}))
    return results[0]


def assert_tool_works(gateway, provider):
    word = f"word{len(provider.mcp.calls)}"
    result = call(gateway, word=word)
    assert word in result, result
    assert provider.mcp.calls[-1] == {"word": word}


def paste(gateway, link):
    callback = approve(link)
    assert "notes is connected" in gateway.ask(f"here you go: {callback}", CONNECTED)
    return callback


def assert_never_seen(gateway, callback):
    code = query_of(callback)["code"].encode()
    assert [path for path, data in gateway.home.snapshot().items() if code in data] == []
    assert not any(code.decode() in each for each in gateway.told_to_model)


def link_in(text):
    return re.search(r"http://[^\s/]+/authorize[^\s\\`]+", text)[0]
