"""Draws the README's picture: a real `diagnose --all`, against servers on loopback."""

import io
import re
import tempfile
from pathlib import Path

from rich.console import Console
from rich.text import Text

from tests.support.home import Home
from tests.support.provider import Provider
from tests.support.replies import Reply
from tests.support.terminal import Terminal

NAMES = ("notes", "tickets", "calendar", "billing", "wiki")


def diagnosis(home):
    providers = {name: Provider() for name in NAMES}
    for name, provider in providers.items():
        home.login(provider, name=name)
    providers["calendar"].drop_access_tokens()
    providers["billing"].revoke_grants()
    providers["wiki"].faults["/mcp"] = Reply(503)
    terminal = Terminal(home, "diagnose", "--all", "--write")
    assert terminal.wait() == 4
    return terminal.raw.rpartition("\x1b[2K")[2].replace("\r\n", "\n")  # After the spinner.


def main():
    with tempfile.TemporaryDirectory() as folder:
        output = diagnosis(Home(Path(folder) / "hermes"))
    console = Console(record=True, width=80, file=io.StringIO())
    console.print(Text.from_ansi(f"$ mcp-oauth diagnose --all --write\n{output.rstrip()}"))
    svg = console.export_svg(title="", unique_id="picture")
    without_web_fonts = re.sub(r"\s*@font-face \{[^}]*\}", "", svg)
    Path(__file__).with_name("diagnose.svg").write_text(without_web_fonts)


if __name__ == "__main__":
    main()
