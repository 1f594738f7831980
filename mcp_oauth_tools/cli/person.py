"""Talks to a person who is logging in at a terminal."""

import sys
from collections.abc import Callable, Iterator, Sequence
from contextlib import AbstractContextManager, contextmanager

from .. import clock
from ..codes import Failure, Trait
from ..errors import McpOAuthError, Started
from ..home.home import Home
from ..home.server import Server
from ..login.finish import (
    FailedLogin,
    PasteTerms,
    finish_each,
    finish_with_device,
    finish_with_paste,
)
from ..report.report import Report
from . import render
from .output import Output, Piece, show_error

_NEXT_PAGE = "The next page will fail to load, which is expected."

Progress = Callable[[str], AbstractContextManager[object]]  # Shows a label while a step lasts.


def finish_one(server: Server, started: Started, progress: Progress) -> Report:
    """Show the link, and finish the login once the person has answered it."""
    out = Output(sys.stderr)
    if started.user_code:
        return _wait_for_approval(out, server, started, progress)
    with _pastes(out, [started]) as pastes:
        for paste in pastes:
            out.line()
            try:
                with progress("Finishing the login"):
                    return finish_with_paste([server.home.reloaded()], paste)
            except McpOAuthError as error:
                if not error.code.has(Trait.PASTE_AGAIN):
                    raise
                show_error(out, error, with_command=False)
    raise _no_callback(started)


def finish_several(
    homes: list[Home],
    links: Sequence[Started],
    progress: Progress,
    show: Callable[[Output, Report | FailedLogin], None],
) -> list[Report | FailedLogin]:
    """Give the last word on each login, for as long as the person answers. One costs no other."""
    out, pasted = Output(sys.stderr), [each for each in links if not each.user_code]
    outcomes: dict[str | None, Report | FailedLogin] = {}
    with _pastes(out, pasted) as pastes:
        for paste in pastes:
            out.line()
            try:
                with progress("Finishing"):
                    found = finish_each(homes, paste, PasteTerms())
            except McpOAuthError as error:
                found = [FailedLogin(None, error)]
            for each in found:
                show(out, each)
                out.line()
                if isinstance(each, Report) or not each.error.code.has(Trait.PASTE_AGAIN):
                    outcomes[each.name] = each
            if all(each.name in outcomes for each in pasted):
                break
    for link in (each for each in links if each.user_code):
        server = Server.of(next(home for home in homes if home.profile == link.profile), link.name)
        try:
            outcomes[link.name] = _wait_for_approval(out, server, link, progress)
        except McpOAuthError as error:
            outcomes[link.name] = FailedLogin(link.name, error)
        show(out, outcomes[link.name])
        out.line()
    return [outcomes.get(each.name) or FailedLogin(each.name, _no_callback(each)) for each in links]


def show_links(out: Output, links: Sequence[Started]) -> None:
    for started in links:
        render.findings(out, started.findings)
        left = started.link_expires_at - clock.now()
        soon = f" within {clock.span(left)}" if left < clock.HOUR else ""
        lead = Piece(f"{started.name}:", "bold") if links[1:] else None
        out.prose(f"Open this link in any browser{soon}, and approve:", lead)
        out.line("\n", Piece(started.authorize_url, "cyan"), "\n")
        if started.user_code:
            out.line(f"The code is {started.user_code}")


def show_how_to_finish(out: Output, links: Sequence[Started]) -> None:
    """Say how to finish, for a command that stops at the links."""
    for step, is_device in {each.next_step: bool(each.user_code) for each in links}.items():
        paste = f"{_NEXT_PAGE} Run this right away, and paste that page's whole address:"
        out.prose("Once you have approved, run:" if is_device else paste)
        out.command(step.command or "")


def show_outcome(out: Output, outcome: Report | FailedLogin) -> None:
    if isinstance(outcome, Report):
        render.logged_in(out, outcome)
    else:
        show_error(out, outcome.error, outcome.name)


def _wait_for_approval(out: Output, server: Server, link: Started, progress: Progress) -> Report:
    show_links(out, [link])
    with progress("Waiting for approval"):
        return finish_with_device(server, wait=True)


@contextmanager
def _pastes(out: Output, links: Sequence[Started]) -> Iterator[Iterator[str]]:
    """Show the links, and give each address that comes back."""
    from .callbacks import listening  # An agent's command has no terminal, and needs no listener.

    if not links:
        yield iter(())
        return

    with listening(links[0].redirect_uri or "") as arrivals:
        show_links(out, links)
        out.prose(
            "If the page after that fails to load, paste its whole address here and press "
            "Enter. Or stop with Ctrl-C, and give it to `mcp-oauth exchange` later."
        )
        yield arrivals


def _no_callback(started: Started) -> McpOAuthError:
    return McpOAuthError(
        Failure.NO_CALLBACK,
        "No address was pasted. It is awaited for 24 hours.",
        "If the provider showed an error about the redirect, repeat the login with --redirect-uri "
        "URI added. Otherwise finish with the address in place of the dash.",
        started.next_step.command,
    )
