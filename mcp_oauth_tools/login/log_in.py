"""A login, from the first request to the proof that it works."""

from collections.abc import Callable, Iterator, Sequence
from contextlib import AbstractContextManager, nullcontext
from typing import Protocol

from ..codes import Failure, Trait
from ..errors import McpOAuthError
from ..home.home import Home
from ..home.server import Server
from ..report.report import Report
from .device import finish_with_device
from .new_secret import try_stored_grant
from .paste import Failed, Terms, finish_each, finish_with_paste
from .plan import Request, make_plan
from .redeem import redeem
from .start import Started, begin_planned

Progress = Callable[[str], AbstractContextManager[object]]  # Shows a label while a step lasts.


class Person(Protocol):
    """Someone who is there now, and can answer a link."""

    def show_code(self, started: Started) -> None: ...

    def pastes(self, links: Sequence[Started]) -> AbstractContextManager[Iterator[str]]:
        """Show the links, and give each address that comes back."""

    def show_mistake(self, error: McpOAuthError) -> None: ...

    def show_outcome(self, outcome: Report | Failed) -> None:
        """Of one login among several."""


def log_in(
    server: Server, request: Request, person: Person | None, progress: Progress
) -> Report | Started:
    """With no `person` at hand it stops at the link, and a later process takes the last step."""
    with progress("Asking the server how to log in"):
        # A client's new secret may be all that the stored login lacks.
        if report := try_stored_grant(server, request):
            return report
        # Find the provider, and settle the scope and the client.
        plan, findings = make_plan(server, request)
        if plan.options.is_unattended:
            return redeem(server.home.reloaded(), plan, approval=None, found=findings)
        # Make the link, and save what it takes to finish.
        started = begin_planned(server, plan, findings)
    if person is None:
        return started

    # Each way to finish spends its code in the worker, stores the login and proves it.
    if started.user_code:
        person.show_code(started)
        with progress("Waiting for approval"):
            return finish_with_device(server, wait=True)
    with person.pastes([started]) as pastes:
        for paste in pastes:
            try:
                with progress("Finishing the login"):
                    return finish_with_paste([server.home.reloaded()], paste)
            except McpOAuthError as error:
                if not error.code.has(Trait.PASTE_AGAIN):
                    raise
                person.show_mistake(error)
    raise _no_callback(started)


def _no_callback(started: Started) -> McpOAuthError:
    return McpOAuthError(
        Failure.NO_CALLBACK,
        "No address was pasted. It is awaited for 24 hours.",
        "If the provider showed an error about the redirect, repeat the login with --redirect-uri "
        "URI added. Otherwise finish with the address in place of the dash.",
        started.next_step.command,
    )


def finish_several(
    homes: list[Home], links: Sequence[Started], person: Person, progress: Progress
) -> list[Report | Failed]:
    """The last word on each login, for as long as the person answers. One costs no other."""
    outcomes: dict[str | None, Report | Failed] = {}
    awaited = {each.name for each in links if not each.user_code}
    pasted = [each for each in links if each.name in awaited]
    with person.pastes(pasted) if pasted else nullcontext(iter(())) as pastes:
        for paste in pastes:
            try:
                with progress("Finishing"):
                    found = finish_each(homes, paste, Terms())
            except McpOAuthError as error:
                found = [Failed(None, error)]
            for each in found:
                person.show_outcome(each)
                if isinstance(each, Report) or not each.error.code.has(Trait.PASTE_AGAIN):
                    outcomes[each.name] = each
            if awaited <= outcomes.keys():
                break
    for link in (each for each in links if each.user_code):
        home = next(each for each in homes if each.profile == link.profile)
        person.show_code(link)
        try:
            with progress("Waiting for approval"):
                outcomes[link.name] = finish_with_device(Server.of(home, link.name), wait=True)
        except McpOAuthError as error:
            outcomes[link.name] = Failed(link.name, error)
        person.show_outcome(outcomes[link.name])
    return [outcomes.get(each.name) or Failed(each.name, _no_callback(each)) for each in links]
