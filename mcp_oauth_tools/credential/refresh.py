"""The one refresh path. A refresh token is spent only when we can keep what comes back."""

from pydantic import Field

from .. import clock, quirks
from ..codes import Reason, Trait
from ..errors import TRY_LATER, McpOAuthError
from ..home.context import Context
from ..home.server import Server
from ..models import Client, Tokens
from ..oauth import token
from ..oauth.client_auth import Caller
from ..oauth.grants import RefreshGrant
from ..provider.connection import connect
from ..provider.issuer import Issuer, unattended_grant
from ..store.copies import Holding
from ..store.health import is_setback
from ..store.login import Login
from ..transport.settings import Resend
from . import worker
from .evidence import Renewal, not_refreshed
from .worker import Job, Locked

# Hermes 0.19.0 takes no lock. If it won the race, its write is at most this far behind.
_RIVAL_WRITE_DELAY = 0.3
_RIVAL_PATIENCE = 5  # Short enough to leave `headers` time for a refresh of its own.
_RIVAL_POLL = 0.1


class Refresh(Job):
    """Gets a successor to the tokens that a check has `seen` and found wanting."""

    name = "refresh"

    seen: Tokens
    seen_at: float
    url: str
    is_server_public: bool  # As the check found it, so that its name cannot lead inside now.
    resend_429: Resend = Resend.IF_TOLD
    challenge: dict[str, str] = Field(default_factory=dict)
    install: bool = True  # Without it, only a rotated refresh token is saved.
    token_endpoint: str | None = None
    new_client: Client | None = None  # With another secret. It is stored if the provider takes it.

    def submit(self, server: Server) -> Renewal:
        try:
            return worker.run(self, server.home, server.name, Renewal)
        except McpOAuthError as error:
            return Renewal(error=error)

    def run(self, server: Server, locked: Locked) -> Renewal:
        self._let_agent_finish(server)
        with connect(server, self.url, resend_429=self.resend_429) as http, locked(server.store):
            http.guard.has_seen_server_in_public = self.is_server_public
            login = server.store.load()
            if login.tokens is None:
                raise McpOAuthError(Reason.NO_TOKEN, "The login has just been removed.", "Log in.")
            if not self.new_client and (newer := _newer(login, self.seen)):
                return newer
            if not login.refresh_token and not login.options.is_unattended:
                message = "A refresh is needed, and there is no refresh token."
                raise McpOAuthError(Reason.NO_REFRESH_TOKEN, message, "Log in again.")
            _claim(server, login)
            issuer = Issuer(server, http, login, self.challenge, self.new_client)
            caller = issuer.caller(self.token_endpoint)
            if (endpoint := caller.metadata.token_endpoint) in server.home.context.once(_silent):
                message = (
                    f"{server.redactor.url(endpoint)} has just left another refresh unanswered."
                )
                raise McpOAuthError(Reason.TIMEOUT, message, TRY_LATER)
            try:
                return self._spend(issuer, caller, login.tokens)
            except McpOAuthError as error:
                return self._after_failure(issuer, caller, error)

    def _let_agent_finish(self, server: Server) -> None:
        """Wait out a refresh that the agent may be making, since a second would end the grant."""
        entry = server.entry
        if not (entry and self.seen.is_due(clock.now()) and server.home.may_be_refreshing(entry)):
            return
        left = min(self.seen_at - clock.now(), 0) + _RIVAL_PATIENCE
        for _ in range(round(left / _RIVAL_POLL)):
            if (tokens := server.store.tokens()) and tokens.edition != self.seen.edition:
                return
            clock.sleep(_RIVAL_POLL)

    def _spend(self, issuer: Issuer, caller: Caller, stored: Tokens) -> Renewal:
        login, server = issuer.login, issuer.server
        plan = login.plan if login.options.is_unattended else None
        grant = _refresh_grant(issuer, caller, stored)
        client = self.new_client
        files = server.store.of_new_secret(login, client, caller.metadata) if client else None
        with server.store.spending(files) as save:
            try:
                if plan:
                    issued = token.request(
                        caller, lambda: unattended_grant(server.home, issuer.http, plan)
                    )
                else:
                    issued = token.request(caller, grant.form, grant.amend)
            except McpOAuthError as error:
                is_of_the_token = not (plan or self.token_endpoint) and (
                    error.unanswered or not client
                )
                if is_of_the_token and is_setback(error):
                    _note_setback(server, login, error)
                raise
            tokens = _merged(stored, issued.tokens, login.refresh_token)
            rotated = tokens.refresh_token != login.refresh_token
            flaw = _flaw_of(tokens, stored, grant)
            install = self.install and flaw is None
            if install or rotated:
                save(tokens if install else stored.but(refresh_token=tokens.refresh_token))
        if flaw:
            return Renewal(error=flaw)
        habits = issued.habits.but(
            omits_refresh_token=issued.tokens.refresh_token is None,
            needs_scope=grant.repeats_scope,
            refuses_resource=grant.omits_resource,
        )
        server.store.journal.note(lambda past: past.after_refresh().but(habits=habits))
        return Renewal(tokens, installed=install, rotated=rotated, resource=grant.resource)

    def _after_failure(self, issuer: Issuer, caller: Caller, error: McpOAuthError) -> Renewal:
        sent, store = issuer.login, issuer.server.store
        if error.code is Reason.TIMEOUT and error.unanswered:
            issuer.server.home.context.once(_silent).add(caller.metadata.token_endpoint)
        if error.code.has(Trait.WRONG_ENDPOINT) and not self.token_endpoint:
            issuer.require_same_endpoint(caller.metadata)
        if error.code is Reason.GRANT_REFUSED:
            clock.sleep(_RIVAL_WRITE_DELAY)
            login = store.load()
            if newer := _newer(login, self.seen):
                return newer
            if login.refresh_token and login.refresh_token != sent.refresh_token:
                message = "Another program replaced the refresh token while ours was on its way."
                raise McpOAuthError(Reason.PROVIDER_REFUSED, message, "Try again.")
        raise store.journal.load().true_cause(sent.refresh_token, error)


def _silent(_: Context) -> set[str]:
    """Give the token endpoints that have swallowed a request in this pass. The next starts anew.

    Each further request would hold up the pass for as long again, and put another login at risk.
    """
    return set()


def _note_setback(server: Server, sent: Login, error: McpOAuthError) -> None:
    server.store.journal.note(lambda past: past.after_failed_refresh(sent.refresh_token, error))


def _claim(server: Server, login: Login) -> None:
    """Record the token before it is spent, or its copies would pass for other grants."""
    journal, home = server.store.journal.load(), server.home
    if holder := server.home.neighbours.find_briefly(
        Holding(server.store, login, journal.lineage)
    ).holder:
        raise not_refreshed(holder)
    if journal.seeing(login, home) != journal:
        server.store.journal.note(lambda past: past.seeing(login, home))


def _refresh_grant(issuer: Issuer, caller: Caller, stored: Tokens) -> RefreshGrant:
    login = issuer.login
    learnt = issuer.server.store.journal.load().habits
    quirk = quirks.of(caller.metadata.issuer)
    return RefreshGrant(
        login.refresh_token or "",
        issuer.resource(),
        (login.plan and login.plan.scope) or stored.scope,
        may_omit_resource=login.resource is not None,
        omits_resource=login.resource is not None and learnt.refuses_resource,
        repeats_scope=quirk.scope_on_refresh or learnt.needs_scope,
    )


def _flaw_of(tokens: Tokens, stored: Tokens, grant: RefreshGrant) -> McpOAuthError | None:
    """Say why the new access token must go nowhere, if that is so."""
    if tokens.access_token is None:
        message = "The provider issued a refresh token, which is saved, but no access token."
        return McpOAuthError(Reason.UNEXPECTED_REPLY, message, TRY_LATER)
    if grant.omits_resource and set(tokens.audiences) != set(stored.audiences):
        return McpOAuthError(
            Reason.FOREIGN_AUDIENCE,
            "The provider refuses the resource parameter in a refresh, and without it issues a "
            "token for another audience. That token was sent nowhere. The refresh token is saved.",
            "Log in with a --scope or a --param audience= that names this server's API.",
        )
    return None


def _newer(login: Login, seen: Tokens) -> Renewal | None:
    tokens = login.tokens
    if tokens and tokens.edition != seen.edition and not tokens.is_due(clock.now()):
        return Renewal(tokens, adopted=True)
    return None


def _merged(stored: Tokens, issued: Tokens, refresh_token: str | None) -> Tokens:
    """Lay a reply over the stored tokens, unknown fields and all."""
    # RFC 6749 §6: a reply may leave out what has not changed.
    return stored.but(
        access_token=issued.access_token,
        token_type=issued.token_type,
        expires_in=issued.expires_in,
        expires_at=issued.expires_at,
        refresh_token=issued.refresh_token or refresh_token,
        scope=issued.scope or stored.scope,
    )
