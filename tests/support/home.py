"""A temporary Hermes home, and the installed command run against it as a real process."""

import json
import os
import shlex
import subprocess
import sys
import time
from dataclasses import dataclass
from pathlib import Path
from urllib.parse import parse_qsl, urlsplit

import httpx
import yaml

from .provider import SECRETS

ROOT = Path(__file__).parents[2]
BIN = Path(sys.executable).parent
COMMAND = str(BIN / "mcp-oauth")

_FOREIGN = ("HERMES_", "RAILWAY_", "SSH_", "DISPLAY", "WAYLAND_", "NO_COLOR", "PYTEST_")


def assert_clean(text):
    assert "Traceback" not in text, text
    assert not [secret for secret in SECRETS.copy() if secret in text], text


def query_of(url):
    return dict(parse_qsl(urlsplit(url).query))


def approve(link):
    """What a browser's address bar shows after the person approves."""
    return httpx.get(link, trust_env=False, verify=False).headers["location"]


def until(condition, patience=30):
    deadline = time.monotonic() + patience
    while not (value := condition()):
        assert time.monotonic() < deadline, "the condition never held"
        time.sleep(0.02)
    return value


@dataclass
class Result:
    code: int
    out: str
    err: str

    @property
    def json(self):
        return json.loads(self.out)

    @property
    def error(self):
        return self.json["error"]

    @property
    def report(self):
        """The one server's report, from whichever command."""
        (report,) = self.json.get("servers", [self.json])
        return report

    @property
    def ruling(self):
        return self.report["verdict"], self.report["reason"]

    @property
    def findings(self):
        return {finding["code"]: finding for finding in self.report["findings"]}


class Home:
    def __init__(self, path):
        self.path = path
        path.mkdir(parents=True, exist_ok=True)
        self.config = path / "config.yaml"
        self.env = {name: v for name, v in os.environ.items() if not name.startswith(_FOREIGN)}
        self.env |= {
            "HOME": str(path.parent),
            "HERMES_HOME": str(path),
            "HERMES_MANAGED_DIR": str(path.parent / "managed"),
            "PATH": f"{BIN}:{os.environ['PATH']}",
        }

    def profile(self, name):
        return Home(self.path / "profiles" / name)

    def install_for_user(self):
        """Makes this ~/.hermes, with the command where pipx puts it. Returns ~."""
        user = self.path.parent
        (user / ".hermes").symlink_to(self.path)
        (user / ".local/bin").mkdir(parents=True)
        (user / ".local/bin/mcp-oauth").symlink_to(COMMAND)
        return user

    def start(self, *args, program=(COMMAND,), env=None, **options):
        pipes = {"stdin": subprocess.PIPE, "stdout": subprocess.PIPE, "stderr": subprocess.PIPE}
        return subprocess.Popen(
            [*program, *map(str, args)],
            env={**self.env, **(env or {})},
            encoding="utf-8",
            **{"cwd": self.path.parent, **pipes, **options},
        )

    def finish(self, process, stdin="", prints_secret=False):
        try:
            out, err = process.communicate(stdin, timeout=120)
        finally:
            process.kill()
        assert_clean(err if prints_secret else out + err)
        return Result(process.returncode, out, err)

    def run(self, *args, stdin="", **options):
        prints_secret = args[:1] == ("headers",) and "--print-config" not in args
        return self.finish(self.start(*args, **options), stdin, prints_secret)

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

    def login_files(self):
        folder = self.path / "mcp-tokens"
        return {path.name: path.read_bytes() for path in folder.glob("*.json")}

    def secrets_on_disk(self):
        text = "".join(
            path.read_text(errors="replace") for path in self.path.rglob("*") if path.is_file()
        )
        return [secret for secret in SECRETS.copy() if secret in text]
