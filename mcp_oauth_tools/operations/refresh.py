"""The one refresh path. A refresh token is spent only when we can keep what comes back."""

from dataclasses import dataclass

from .. import clock
from ..diagnosis.evidence import Renewal
from ..diagnosis.gateway_findings import NO_REFRESH_TOKEN_IN_REPLY, SCOPE_ON_REFRESH
from ..errors import McpOAuthError
from ..hermes.login import Login
from ..hermes.store import Store
from ..models import Tokens
from ..oauth import quirks, token
from ..oauth.client_auth import Caller
from ..transport.guard import Guard
from . import worker
from .connection import connect
from .gateway import Server
from .grants import unattended_grant
from .provider import Issuer

# Hermes 0.19.0 takes no lock. If it won the race, its write is at most this far behind.
_RIVAL_WRITE_DELAY = 0.3
_NOT_OAUTH = ("unexpected_reply", "redirected", "provider_refused", "dns")


_LOSSES = {"refresh_cut_short": "Our last refresh was cut short before its result was saved"}


@dataclass(frozen=True)
class Refresh:
    """Gets a successor to the tokens that a check has `seen` and found wanting."""

    seen: Tokens
    url: str
    guard: Guard  # With what the check has learnt of where the server is.
    challenge: dict[str, str]
    install: bool  # Without it, only a rotated refresh token is saved.
    token_endpoint: str | None = None

    def run(self, server: Server) -> Renewal:
        try:
            return worker.run(self._in_worker, server)
        except McpOAuthError as error:
            return Renewal(error=error)

    def _in_worker(self, server: Server) -> Renewal:
        with server.store.locked(), connect(server, self.url, guard=self.guard) as http:
            login = server.store.load()
            if login.tokens is None:
                raise McpOAuthError("no_token", "The login has just been removed.", "Log in.")
            issuer = Issuer(server, http, login, self.challenge)
            return _newer(login, self.seen) or self._spend(issuer, login.tokens)

    def _spend(self, issuer: Issuer, stored: Tokens) -> Renewal:
        login, store = issuer.login, issuer.server.store
        if not login.refresh_token and not login.options.is_unattended:
            message = "A refresh is needed, and there is no refresh token."
            raise McpOAuthError("no_refresh_token", message, "Log in again.")
        caller = issuer.caller(self.token_endpoint)
        grant = self._grant(issuer, caller, stored)
        try:
            with store.spending() as save:
                issued = token.request(caller, grant)
                tokens = _merged(stored, issued.tokens, login.refresh_token)
                rotated = tokens.refresh_token != login.refresh_token
                install = self.install and tokens.access_token is not None
                if install or rotated:
                    save(tokens if install else stored.but(refresh_token=tokens.refresh_token))
        except McpOAuthError as error:
            if error.code in _NOT_OAUTH and not self.token_endpoint:
                issuer.require_same_endpoint(caller.metadata)
            if error.code != "grant_refused":
                raise
            return self._after_refusal(store, login, stored, error)
        if tokens.access_token is None:
            message = "The provider issued a refresh token, which is saved, but no access token."
            raise McpOAuthError("unexpected_reply", message, "Try again later.")
        oddities = [*issued.oddities]
        if issued.tokens.refresh_token is None:
            oddities.append(NO_REFRESH_TOKEN_IN_REPLY)
        if quirks.of(caller.metadata.issuer).scope_on_refresh:
            oddities.append(SCOPE_ON_REFRESH)
        store.journal.note(
            lambda past: past.noting("refresh").but(reply_oddities=tuple(oddities), setback=None)
        )
        return Renewal(tokens, installed=install, rotated=rotated, resource=grant["resource"])

    def _grant(self, issuer: Issuer, caller: Caller, stored: Tokens) -> dict[str, str | None]:
        plan = issuer.login.plan
        if plan and plan.options.is_unattended:
            return unattended_grant(issuer.server.home, issuer.http, plan)
        repeat_scope = quirks.of(caller.metadata.issuer).scope_on_refresh
        return {
            "grant_type": "refresh_token",
            "refresh_token": issuer.login.refresh_token,
            "resource": issuer.resource(),
            "scope": (plan and plan.scope) or stored.scope if repeat_scope else None,
        }

    def _after_refusal(
        self, store: Store, sent: Login, stored: Tokens, refusal: McpOAuthError
    ) -> Renewal:
        clock.sleep(_RIVAL_WRITE_DELAY)
        login = store.load()
        if newer := _newer(login, stored):
            return newer
        if login.refresh_token and login.refresh_token != sent.refresh_token:
            message = "Another program replaced the refresh token while ours was on its way."
            raise McpOAuthError("provider_refused", message, "Try again.")
        if loss := store.journal.load().setback_of(sent.refresh_token).loss:
            message = f"{_LOSSES[loss]}, and the old refresh token is now spent. {refusal.message}"
            raise McpOAuthError(loss, message, refusal.remedy)
        raise refusal


def _newer(login: Login, seen: Tokens) -> Renewal | None:
    tokens = login.tokens
    if tokens and tokens.edition != seen.edition and not tokens.is_due(clock.now()):
        return Renewal(tokens, adopted=True)
    return None


def _merged(stored: Tokens, issued: Tokens, refresh_token: str | None) -> Tokens:
    """RFC 6749 §6: a reply may leave out what has not changed. Unknown fields stay too."""
    return stored.but(
        access_token=issued.access_token,
        token_type=issued.token_type,
        expires_in=issued.expires_in,
        expires_at=issued.expires_at,
        refresh_token=issued.refresh_token or refresh_token,
        scope=issued.scope or stored.scope,
    )
