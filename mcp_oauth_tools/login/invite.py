"""The door for a link that nobody asked for: in an alert, a failed call or a chat."""

from contextlib import suppress
from dataclasses import dataclass
from typing import NamedTuple

from .. import clock, scopes
from ..codes import Notice, Reason, Trait
from ..credential import fleet
from ..credential.credential import Credential
from ..credential.evidence import Mode
from ..credential.rules import new_secret_step
from ..errors import McpOAuthError, Started, Withheld, explained
from ..home.proxied import Proxied
from ..home.server import Server
from ..machine.agents import PROFILED
from ..machine.homes import lender_of_folder
from ..machine.uses import uses_of
from ..report.diagnose import diagnose
from ..report.findings import of_renaming
from ..report.report import Report
from ..store.connections import agent_of
from ..store.journal import Journal
from ..store.login import Login
from ..store.pending import Cause
from ..store.records import LoginOptions
from ..threads import SharedAttempt
from .links import describe, from_provider, link_message, make_link, start_planned
from .plan import Request, make_plan

__all__ = [
    "Assessment",
    "Invitation",
    "Inviter",
    "assess",
    "assess_each",
    "first_link",
    "is_for_private_chat",
    "link_for_person",
    "link_message",
]

# An unattended caller hands out one link for this long, and so registers one client.
_REUSE_FOR = 12 * clock.HOUR
_LEAST_LIFE_LEFT = 2 * clock.MINUTE


class Invitation(NamedTuple):
    """What a client can offer its person. It has none of these where a link would not help."""

    link: Started | None = None
    withheld: Withheld | None = None
    obstacle: McpOAuthError | None = None  # Why no link could be made.


class Inviter:
    """Gets the links for one client, whose people may have no say in the login."""

    def __init__(
        self, credential: Credential, proxied: Proxied | None = None, is_for_chat: bool = False
    ) -> None:
        """Take the options of the client's proxy, if it has one."""
        holders = (entry := credential.server.entry) and entry.proxied
        self._credential = credential
        self._proxied = proxied
        may_be_holders = proxied and (proxied.is_in_chat or (holders and proxied.may_be(holders)))
        self._is_for_chat = is_for_chat or bool(may_be_holders)
        self._making = SharedAttempt()

    @property
    def as_borrower(self) -> Withheld | None:
        """Why it gets no link at all, if the client may be another profile."""
        server, own = self._credential.server, self._proxied
        if own and (own.only_borrows or _is_other_profile(server, agent_of(own.agent or ""))):
            return Withheld(server.name)
        if self._is_for_chat and lender_of_folder(server.home):
            return Withheld(server.name)
        # A clone has the holder's own entry, and nothing else tells the two apart.
        for use in uses_of(server) if own else ():
            if (
                own
                and use.proxied
                and own.may_be(use.proxied)
                and _is_other_profile(server, use.id)
            ):
                command = server.command("connect", "--to", use.id)
                return Withheld(server.name, borrower=use.title, command=command)
        return None

    def invite(self, error: McpOAuthError) -> Invitation:
        """Get a link that mends this error, or else the reason why there is none."""
        server, own = self._credential.server, self._proxied or Proxied()
        if withheld := self.as_borrower:
            return Invitation(withheld=withheld)
        if (scope := own.login.get("scope")) and not scopes.includes(scope, error.missing_scope):
            return Invitation()  # The entry would refuse the login that came of it.
        try:
            with self._making.take():
                seen = server.reloaded(own.own_headers)
                link = link_for_person(
                    seen, error.missing_scope, LoginOptions.model_validate(own.login)
                )
        except Exception as failure:
            return Invitation(obstacle=explained(failure, server.trace))
        if link and self._is_for_chat and is_for_private_chat(server, link):
            return Invitation(withheld=Withheld(server.name, is_public=True))
        return Invitation(link)


@dataclass(frozen=True)
class Assessment:
    """What one login needs."""

    report: Report
    cause: str | None = None  # Why it needs a new login, if it does.
    link: Started | None = None
    error: McpOAuthError | None = None  # Why it has no link all the same.


def assess_each(servers: list[Server]) -> list[Assessment]:
    return fleet.each(servers, lambda server: assess(server, is_one_of_many=len(servers) > 1))


def assess(server: Server, is_one_of_many: bool = False) -> Assessment:
    """Check a login and mend what can be mended. Only what cannot be gets a link."""
    report = diagnose(server, Mode(write=True, prove=False, is_one_of_many=is_one_of_many))
    cause = next((each.message for each in report.findings if each.code is Notice.GRANT_DEAD), None)
    if cause is None and not report.reason.has(Trait.NEEDS_LOGIN | Trait.MENDED_BY_LOGIN):
        return Assessment(report)
    cause, lacking = cause or report.summary, server.store.journal.load().missing_scope
    try:
        return Assessment(report, cause, link_for_person(server, lacking))
    except McpOAuthError as error:
        return Assessment(report, cause, error=error)


def link_for_person(
    server: Server, add_scope: str | None = None, if_first: LoginOptions | None = None
) -> Started | None:
    """Give a link to put in an alert or an error, or None where a link would not help.

    The options `if_first` hold where there is no login to take them from.
    """
    login, now = server.store.load(), clock.now()
    if server.uses_key(login) or login.options.is_unattended:
        return None
    if add_scope and login.has_asked_for(add_scope):
        return None  # MCP, "Step-Up Authorization Flow": do not repeat a failed upgrade.
    if renamed := next(of_renaming(server, login), None):  # As after a `rename` that was stopped.
        raise McpOAuthError(Reason.NO_TOKEN, renamed.message, renamed.remedy, renamed.command, True)
    refused, cause = _refused_clients(login, server.store.journal.load()), _present_cause(server)
    options = LoginOptions() if login.tokens or not if_first else if_first
    for link in reversed(server.store.pending.load().links):
        is_recent = 0 <= now - link.created_at < _REUSE_FOR
        is_fresh = is_recent and link.expires_at - now > _LEAST_LIFE_LEFT
        is_wide = scopes.includes(link.plan.scope, add_scope)
        is_as_asked = options.over(link.plan.options) == link.plan.options
        if is_fresh and is_wide and is_as_asked and link.plan.client.digest not in refused:
            with suppress(McpOAuthError):  # Its client may have been purged since.
                if link.cause is None and login.tokens:  # The operator's own has to outlive this.
                    link = make_link(server, link.plan)
                elif link.opens_until:  # It may have been used, or have run out.
                    link = from_provider(server, link)
                if link.opens_until or link.cause != cause:
                    server.store.pending.put(link.but(cause=cause))
                return describe(server, link, [])
            break
    plan, findings = make_plan(server, Request(options=options.but(add_scope=add_scope)))
    if plan.client.digest in refused:
        step = new_secret_step(server)
        message = (
            "It would use the client that the provider refuses. Only the operator can mend that."
        )
        raise McpOAuthError(Reason.CLIENT_REFUSED, message, step.message, step.command, True)
    return start_planned(server, plan, findings, cause)


def first_link(server: Server, url: str | None) -> Started:
    """Give a link for a server that has no login, which replaces none that is made meanwhile."""
    reused = None if url else link_for_person(server)
    return reused or start_planned(server, *make_plan(server, Request(url)), _present_cause(server))


def is_for_private_chat(server: Server, link: Started) -> bool:
    """Say whether a chat that others may read must not get this link."""
    plugin = server.home.plugin
    return bool(link.user_code and plugin and plugin.state.installed)


def _present_cause(server: Server) -> Cause:
    login, journal = server.store.load(), server.store.journal.load()
    last = journal.last if journal.last and journal.last.fingerprint == login.fingerprint else None
    has_failed = last and last.reason.has(Trait.NEEDS_LOGIN | Trait.MENDED_BY_LOGIN)
    shows = bool(login.tokens is None or journal.death_of(login) or has_failed)
    return Cause(login=login.identity, shows_in_a_check=shows)


def _refused_clients(login: Login, journal: Journal) -> set[str | None]:
    """List, by digest, the clients whose secret or key is refused."""
    # A public one may lack only refreshes.
    dead, client = journal.death_of(login), login.client
    if client and client.method != "none" and dead and dead.reason is Reason.CLIENT_REFUSED:
        return {journal.refused_client, client.digest}
    return {journal.refused_client}


def _is_other_profile(server: Server, agent: str) -> bool:
    return agent.startswith(f"{PROFILED}:") and agent != server.home.agent_id
