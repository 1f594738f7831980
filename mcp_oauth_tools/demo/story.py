"""The demo's script. Every command in it is really run, and its exit code checked."""

import os
import shlex
import subprocess
import sys
import tempfile
from collections.abc import Iterator
from dataclasses import dataclass

from ..codes import Failure
from ..errors import McpOAuthError
from ..transport.http import Http
from ..transport.settings import Settings
from . import practice_server

_TIMEOUT = 15


@dataclass(frozen=True)
class Scene:
    narration: str
    command: str
    output: str
    exit_code: int


def play() -> Iterator[Scene]:
    with practice_server.running() as provider, tempfile.TemporaryDirectory() as home:

        def scene(narration: str, *args: str, expect: int = 0, paste: str = "") -> Scene:
            done = subprocess.run(
                [sys.executable, "-Pm", "mcp_oauth_tools", *args],
                input=paste,
                capture_output=True,
                text=True,
                env={**os.environ, "HOME": home, "HERMES_HOME": home, "HERMES_MANAGED": ""},
                check=False,
            )
            if done.returncode != expect:
                message = f"The demo's `{args[0]}` exited with {done.returncode}, not {expect}."
                raise McpOAuthError(
                    Failure.DEMO_FAILED, message, f"It said:\n{done.stdout}{done.stderr}"
                )
            return Scene(narration, shlex.join(["mcp-oauth", *args]), done.stdout, done.returncode)

        started = scene(
            "The agent starts a login, and sends the link in chat.",
            "authorize",
            "notes",
            provider.url,
        )
        yield started
        link = next(line for line in started.output.splitlines() if line.startswith("http"))
        yield scene(
            "The person approves, and pastes the address back.",
            "exchange",
            "-",
            paste=_approve(link),
        )
        yield scene("All is well.", "diagnose", "notes")
        provider.access_tokens.clear()
        yield scene("The provider drops the access token early.", "diagnose", "notes", "--write")
        provider.session_is_over = True
        yield scene(
            "The provider ends the session, and goes on issuing tokens.",
            "diagnose",
            "notes",
            expect=4,
        )
        provider.refresh_tokens.clear()
        yield scene("The provider revokes the whole grant.", "diagnose", "notes", expect=4)


def _approve(link: str) -> str:
    """Play the browser as far as the redirect. Asking for HTML keeps us from following it."""
    with Http(Settings(link, _TIMEOUT)) as browser:
        return browser.fetch("GET", link, headers={"Accept": "text/html"}).headers["location"]
