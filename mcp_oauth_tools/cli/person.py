"""Talks to a person who is logging in at a terminal."""

import sys
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from dataclasses import replace

from .. import clock
from ..errors import McpOAuthError
from ..login.paste import Failed
from ..login.start import Started
from ..report.report import Report
from . import render
from .failure import show_error
from .output import Output, Piece

_NEXT_PAGE = "The next page will fail to load, which is expected."


class AtTheTerminal:
    def __init__(self) -> None:
        self._out = Output(sys.stderr)

    def show_code(self, started: Started) -> None:
        show_links(self._out, [started])

    @contextmanager
    def pastes(self, links: Sequence[Started]) -> Iterator[Iterator[str]]:
        from .callbacks import listening

        with listening(links[0].redirect_uri or "") as arrivals:
            show_links(self._out, links)
            self._out.prose(
                "If the page after that fails to load, paste its whole address here and press "
                "Enter. Or stop with Ctrl-C, and give it to `mcp-oauth exchange` later."
            )
            yield self._each_on_a_new_line(arrivals)

    def show_mistake(self, error: McpOAuthError) -> None:
        show_error(self._out, replace(error, command=None))

    def show_outcome(self, outcome: Report | Failed) -> None:
        show_outcome(self._out, outcome)
        self._out.line()

    def _each_on_a_new_line(self, arrivals: Iterator[str]) -> Iterator[str]:
        for paste in arrivals:
            self._out.line()
            yield paste


def show_links(out: Output, links: Sequence[Started]) -> None:
    for started in links:
        render.findings(out, started.findings)
        left = started.link_expires_at - clock.now()
        soon = f" within {clock.span(left)}" * (left < clock.HOUR)
        lead = Piece(f"{started.name}:", "bold") if links[1:] else None
        out.prose(f"Open this link in any browser{soon}, and approve:", lead)
        out.line("\n", Piece(started.authorize_url, "cyan"), "\n")
        if started.user_code:
            out.line(f"The code is {started.user_code}")


def show_how_to_finish(out: Output, links: Sequence[Started]) -> None:
    """For a command that stops at the links."""
    for step, is_device in {each.next_step: bool(each.user_code) for each in links}.items():
        paste = f"{_NEXT_PAGE} Run this right away, and paste that page's whole address:"
        out.prose("Once you have approved, run:" if is_device else paste)
        out.command(step.command or "")


def show_outcome(out: Output, outcome: Report | Failed) -> None:
    if isinstance(outcome, Report):
        render.logged_in(out, outcome)
    else:
        lead = f"{outcome.name}: " if outcome.name else ""
        show_error(out, replace(outcome.error, message=lead + outcome.error.message))
