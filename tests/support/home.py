"""A temporary Hermes home, and the installed command run against it as a real process."""

import atexit
import json
import os
import shlex
import shutil
import signal
import subprocess
import sys
import tempfile
import time
from contextlib import suppress
from functools import cache, partial
from pathlib import Path
from urllib.parse import parse_qsl, urlsplit

import httpx
import psutil
import yaml

from . import injected, warm
from .provider import SECRETS, Provider
from .result import Result, assert_clean

ROOT = Path(__file__).parents[2]
BIN = Path(sys.executable).parent
COMMAND = warm.COMMAND

_FOREIGN = (
    *("HERMES_", "RAILWAY_", "SSH_", "SUDO_", "DISPLAY", "WAYLAND_", "NO_COLOR", "PYTEST_"),
    *("XDG_", "CODEX_", "CLAUDE_", "GEMINI_", "OPENCLAW_", "COPILOT_", "QWEN_"),
    *("HTTPS_PROXY", "https_proxy", "ALL_PROXY", "all_proxy", "NO_PROXY", "no_proxy"),
    *("SSL_CERT_", "REQUESTS_CA_BUNDLE", "CURL_CA_BUNDLE"),
)


def query_of(url):
    return dict(parse_qsl(urlsplit(url).query))


def approve(link):
    """What a browser's address bar shows after the person approves."""
    on_loopback = httpx.URL(link).copy_with(host="127.0.0.1")
    return httpx.get(on_loopback, trust_env=False, verify=False).headers["location"]


def until(condition, patience=30):
    deadline = time.monotonic() + patience
    while not (value := condition()):
        assert time.monotonic() < deadline, "the condition never held"
        time.sleep(0.005)
    return value


@cache
def _warm_parent():
    """Starts this process's warm parent, and gives its address."""
    folder = tempfile.mkdtemp()  # Pytest's own folders are too deep for a socket's name.
    atexit.register(shutil.rmtree, folder)
    address, provider = os.path.join(folder, "warm"), Provider()
    parent = subprocess.Popen(
        [sys.executable, "-m", "tests.support.warm_parent", address, provider.url],
        stdin=subprocess.PIPE,
        stdout=subprocess.PIPE,
        cwd=ROOT,
    )
    atexit.register(parent.communicate)
    assert parent.stdout.readline(), "the warm parent did not start"
    provider.stop()
    return address


class Home:
    takes_shortcuts = True  # The `no_shortcuts` fixture says what they are.

    def __init__(self, path, prepare=None):
        """Given `prepare`, a list of what to inject, commands are forked from a warm parent."""
        self.path = path
        self.prepare = prepare
        self.cwd = path.parent
        path.mkdir(parents=True, exist_ok=True)
        self.config = path / "config.yaml"
        self.env = {name: v for name, v in os.environ.items() if not name.startswith(_FOREIGN)}
        self.env |= {
            "HOME": str(path.parent),
            "HERMES_HOME": str(path),
            "HERMES_MANAGED_DIR": str(path.parent / "managed"),
            "PATH": f"{BIN}:{os.environ['PATH']}",
        }

    @property
    def user(self):
        return Path(self.env["HOME"])

    def profile(self, name):
        return Home(self.path / "profiles" / name, self.prepare)

    def without_hermes(self):
        """Makes this the home that a machine with no Hermes gets, which is not there yet."""
        self.path.rmdir()
        del self.env["HERMES_HOME"]
        self.path = self.user / ".local/state/mcp-oauth"
        self.config = self.path / "config.yaml"

    def copy_to(self, path):
        """As `hermes profile create --clone-all` does, or a backup."""
        shutil.copytree(self.path, path, ignore=shutil.ignore_patterns("profiles"))
        copy = Home(path, self.prepare)
        copy.env["HOME"] = self.env["HOME"]
        return copy

    def clone(self, name="clone"):
        return self.copy_to(self.path / "profiles" / name)

    def remove_as_hermes(self, name="notes"):
        for suffix in ("json", "client.json", "meta.json"):
            self.file(suffix, name).unlink()
        others = {key: entry for key, entry in self.servers.items() if key != name}
        self.config.write_text(yaml.safe_dump({"mcp_servers": others}))

    def refresh_as_hermes(self, provider, name="notes"):
        """Under no lock, and with a token file made from the reply alone."""
        form = {
            "grant_type": "refresh_token",
            "refresh_token": self.read(name=name)["refresh_token"],
            "client_id": self.read("client.json", name)["client_id"],
            "resource": provider.url,
        }
        reply = httpx.post(f"{provider.origin}/token", data=form, trust_env=False, verify=False)
        return {**reply.json(), "expires_at": provider.now() + provider.token_life}

    def unpack(self, sample, provider):
        """One of the homes in tests/samples, for this provider."""
        folder = ROOT / "tests/samples" / sample
        for source in sorted(folder.rglob("*")):
            copy = self.path / source.relative_to(folder)
            if source.is_dir():
                copy.mkdir(mode=0o700, exist_ok=True)
                continue
            copy.touch(mode=0o600)
            text = source.read_text().replace("https://mcp.example", provider.origin)
            text = text.replace("/usr/local/bin/mcp-oauth", COMMAND)
            copy.write_text(text.replace("/opt/data", str(self.path)))

    def install_for_user(self):
        """Makes this ~/.hermes, with the command where pipx puts it. Returns ~."""
        user = self.path.parent
        (user / ".hermes").symlink_to(self.path)
        (user / ".local/bin").mkdir(parents=True)
        (user / ".local/bin/mcp-oauth").symlink_to(COMMAND)
        return user

    def pretend_hermes(self, version):
        """What an installation of that release leaves on the disk. It cannot be run."""
        prefix = self.path / "hermes-agent/venv"
        shutil.rmtree(prefix, ignore_errors=True)
        (prefix / f"lib/python3.11/site-packages/hermes_agent-{version}.dist-info").mkdir(
            parents=True
        )
        (prefix / "bin").mkdir()
        (prefix / "bin/hermes").touch(mode=0o755)

    def inject(self, function, *args, **values):
        self.prepare.append(partial(function, *args, **values))

    def start(self, *args, program=None, env=None, prepare=(), code=None, **options):
        """`program` or a `preexec_fn` means a cold start."""
        pipes = {"stdin": subprocess.PIPE, "stdout": subprocess.PIPE, "stderr": subprocess.PIPE}
        args, env = list(map(str, args)), {**self.env, **(env or {})}
        options = {**pipes, **options}
        if program or self.prepare is None or "preexec_fn" in options:
            command = [*(program or [COMMAND]), *args]
            process = subprocess.Popen(command, env=env, encoding="utf-8", cwd=self.cwd, **options)
        else:
            is_leader = options.pop("start_new_session", False)
            launch = warm.Launch(
                ["mcp-oauth", *args],
                env,
                str(self.cwd),
                is_leader,
                (*self.prepare, *prepare),
                code=code,
                forks_proxies=self.takes_shortcuts,
            )
            process = warm.Forked(_warm_parent(), launch, encoding="utf-8", **options)
        process.is_login = args[:1] == ["login"]
        return process

    def start_bare(self, command, variables):
        """Starts a command as an agent does, with these variables and no others."""
        if self.prepare is None or not self.takes_shortcuts or not warm.is_the_command(command[0]):
            assignments = map("=".join, variables.items())
            return self.start(program=["/usr/bin/env", "-i", *assignments, *command])
        launch = warm.Launch(command, variables, str(self.cwd))
        return warm.Forked(_warm_parent(), launch, *[subprocess.PIPE] * 3, encoding="utf-8")

    def finish(self, process, stdin="", prints_secret=False):
        try:
            out, err = process.communicate(stdin, timeout=120)
        finally:
            process.kill()
        assert_clean(err if prints_secret else out + err)
        return Result(process.returncode, out, err, process.is_login)

    def run(self, *args, stdin="", expect=None, **options):
        prints_secret = args[:1] == ("headers",) and "--print-config" not in args
        result = self.finish(self.start(*args, **options), stdin, prints_secret)
        assert expect is None or result.code == expect, result
        return result

    def killed_at(self, step, *args, **options):
        """Whether the power was cut, just before the command's Nth change to the disk."""
        cut = partial(injected.cut_power_at_step, step, self.path.parent / f"steps-to-{step}")
        code = self.run(*args, prepare=[cut], **options).code
        assert code in (0, -signal.SIGKILL)
        return code != 0

    def tell_plugin(self, what, text=""):
        """What the person in the chat is told."""
        answer = self.run("plugin", what, "--home", self.path, stdin=text, expect=0).json
        return "\n".join(part["text"] for part in answer["parts"])

    def json(self, *args, **options):
        return self.run(*args, "--json", **options)

    def follow(self, command, **options):
        """Run a command exactly as it was printed."""
        program, *args = shlex.split(command)
        assert program == "mcp-oauth"
        return self.run(args[0], "--json", *args[1:], **options)

    def authorize(self, *args, **options):
        started = self.json("authorize", *args, **options)
        assert started.code == 0, started.out
        return started.json["authorize_url"]

    def login(self, provider, *args, name="notes", expect=0, **options):
        link = self.authorize(name, provider.url, *args, **options)
        result = self.json("exchange", approve(link))
        assert result.code == expect, result.out
        return result

    def diagnose(self, *args, name="notes", **options):
        return self.json("diagnose", name, *args, **options)

    def refusal(self, provider, *args, **options):
        result = self.json("authorize", "notes", provider.url, *args, **options)
        assert result.code == 1, result.out
        return result.error

    def refreshes(self):
        self.expire()
        return self.diagnose("--write").ruling == ("REFRESH_FIXED", "token_expired")

    def file(self, suffix="json", name="notes"):
        return self.path / "mcp-tokens" / f"{name}.{suffix}"

    def read(self, suffix="json", name="notes"):
        return json.loads(self.file(suffix, name).read_text())

    def write(self, document, suffix="json", name="notes"):
        path = self.file(suffix, name)
        path.parent.mkdir(mode=0o700, exist_ok=True)
        path.touch(mode=0o600)
        path.write_text(json.dumps({key: v for key, v in document.items() if v is not None}))

    def edit(self, suffix="json", name="notes", **changes):
        self.write({**self.read(suffix, name), **changes}, suffix, name)

    def expire(self, name="notes", after=-60):
        self.edit(name=name, expires_at=time.time() + after)

    @property
    def servers(self):
        return yaml.safe_load(self.config.read_bytes())["mcp_servers"]

    def configure(self, name="notes", **changes):
        servers = self.servers if self.config.exists() else {}
        entry = {**servers.get(name, {}), **changes}
        servers[name] = {key: value for key, value in entry.items() if value is not None}
        self.config.write_text(yaml.safe_dump({"mcp_servers": servers}, sort_keys=False))

    def plant(self, provider, name="notes", metadata=True, configure=True, **fields):
        """A login as Hermes itself leaves one."""
        client_id = f"hermes-{name}"
        provider.add_client(client_id, "none")
        tokens = provider.grant(client_id, resource=provider.resource_metadata.get("resource"))
        self.write(
            {**tokens, "expires_at": provider.now() + provider.token_life, **fields}, name=name
        )
        client = {"client_id": client_id, "redirect_uris": ["http://127.0.0.1:1/callback"]}
        self.write({**client, "token_endpoint_auth_method": "none"}, "client.json", name)
        if metadata:
            document = provider.server_document().body
            self.write({**document, "issuer": document["issuer"] + "/"}, "meta.json", name)
        if configure:
            self.configure(name, url=provider.url, auth="oauth")

    def workers(self):
        def is_one(process):
            with suppress(psutil.Error):
                in_home = process.environ().get("HERMES_HOME") == str(self.path)
                words = process.cmdline()  # Those of the Python that starts it begin otherwise.
                return in_home and words[1:2] == ["-Pc"] and ").serve()" in words[2]

        return list(filter(is_one, psutil.process_iter()))

    def login_files(self):
        folder = self.path / "mcp-tokens"
        return {path.name: path.read_bytes() for path in folder.glob("*.json")}

    def snapshot(self):
        return {path: path.read_bytes() for path in self.path.rglob("*") if path.is_file()}

    def secrets_on_disk(self, outside=()):
        """`outside` has the names of files and folders to leave out."""
        files = self.snapshot().items()
        text = b"".join(data for path, data in files if {*outside}.isdisjoint(path.parts)).decode(
            errors="replace"
        )
        return [secret for secret in SECRETS.copy() if secret in text]
