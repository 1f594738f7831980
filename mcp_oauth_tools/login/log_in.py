"""A login, from the first request to the proof that it works."""

from collections.abc import Callable, Iterator
from contextlib import AbstractContextManager
from typing import Protocol

from ..check.report import Report
from ..codes import Failure, Trait
from ..errors import McpOAuthError
from ..servers.roster import Roster
from ..servers.server import Server
from .device import finish_with_device
from .paste import finish_with_paste
from .plan import Request, make_plan
from .redeem import redeem
from .start import Started, begin_planned

Progress = Callable[[str], AbstractContextManager[object]]  # Shows a label while a step lasts.


class Person(Protocol):
    """Someone who is there now, and can answer a link."""

    def show_code(self, started: Started) -> None: ...

    def pastes(self, started: Started) -> AbstractContextManager[Iterator[str]]:
        """Show the link, and give each address that comes back."""

    def show_mistake(self, error: McpOAuthError) -> None: ...


def log_in(
    server: Server, request: Request, person: Person | None, progress: Progress
) -> Report | Started:
    """With no `person` at hand it stops at the link, and a later process takes the last step."""
    # Find the provider, and settle the scope and the client.
    with progress("Asking the server how to log in"):
        plan, findings = make_plan(server, request)
        if plan.options.is_unattended:
            return redeem(Roster.of(server), plan, approval=None, found=findings)
        # Make the link, and save what it takes to finish.
        started = begin_planned(server, plan, findings)
    if person is None:
        return started

    # Each way to finish spends its code in the worker, stores the login and proves it.
    if started.user_code:
        person.show_code(started)
        with progress("Waiting for approval"):
            return finish_with_device(server, wait=True)
    with person.pastes(started) as pastes:
        for paste in pastes:
            try:
                with progress("Finishing the login"):
                    return finish_with_paste([Roster.of(server)], paste)
            except McpOAuthError as error:
                if not error.code.has(Trait.PASTE_AGAIN):
                    raise
                person.show_mistake(error)
    raise McpOAuthError(
        Failure.NO_CALLBACK,
        "No address was pasted. It is awaited for 24 hours.",
        "If the provider showed an error about the redirect, repeat the login with --redirect-uri "
        "URI added. Otherwise finish with the address in place of the dash.",
        started.next_step.command,
    )
