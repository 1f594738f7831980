"""One check of one server: probe, refresh under the lock if that is called for, probe again."""

from contextlib import suppress
from dataclasses import dataclass, replace

from .. import clock, urls
from ..codes import Failure, Reason
from ..errors import Finding, McpOAuthError, internal_error
from ..mcp.outcome import Probe
from ..mcp.probe import probe
from ..models import Tokens
from ..oauth.access import Access
from ..servers.connection import connect
from ..servers.server import Server
from ..store.login import Login
from ..transport.http import Http
from ..transport.settings import Resend
from . import rules
from .copy_findings import not_refreshed
from .disk import offline_evidence, settled_evidence
from .evidence import Evidence, Renewal
from .mode import Policy
from .recording import record
from .repair import mend
from .report import Report, conclude

# A new token can take a moment to reach every replica of a server.
_SECOND_OPINION_DELAY = 1.0


def diagnose(server: Server, policy: Policy, more: list[Finding] | None = None) -> Report:
    return report_on(server, gather(server, policy), more)


def report_on(server: Server, evidence: Evidence, more: list[Finding] | None = None) -> Report:
    ruling = rules.rule(evidence)
    record(server, evidence, ruling)
    return conclude(evidence, ruling, more)


def gather(server: Server, policy: Policy, evidence: Evidence | None = None) -> Evidence:
    """Never raises, so that one broken server cannot cost the report on another."""
    evidence = evidence or (settled_evidence if policy.refresh else offline_evidence)(server)
    try:
        if evidence.obstacle is None:
            _Check(server, policy, evidence).run()
    except McpOAuthError as error:
        evidence.obstacle = error
    except Exception as error:
        evidence.obstacle = internal_error(error, server.gateway.trace)
    if evidence.renewal:
        with suppress(McpOAuthError):
            evidence.after = server.store.load()
    return evidence


def refresh_early(server: Server, policy: Policy, evidence: Evidence) -> None:
    """The part of a check that needs no probe. `gather` does the rest, and meets any obstacle."""
    with suppress(Exception):
        _Check(server, policy, evidence).refresh_early()


@dataclass(frozen=True)
class _Check:
    server: Server
    policy: Policy
    evidence: Evidence

    def refresh_early(self) -> None:
        evidence = self.evidence
        if (
            evidence.before.tokens is None
            or evidence.uses_key
            or not self._is_due(evidence.before.tokens)
        ):
            return
        login = self._usable_login()
        with self._connect(self.server.destination(login)) as http:
            if login.tokens:
                self._refresh(http, login, login.tokens)

    def run(self) -> None:
        server, policy, evidence = self.server, self.policy, self.evidence
        evidence.is_new_login, evidence.is_scheduled = policy.is_new_login, policy.is_scheduled
        evidence.url_was_named = policy.mcp_url is not None
        evidence.named_token_endpoint = policy.token_endpoint
        login = self._usable_login()
        if login.tokens is None and evidence.wants_login:
            if evidence.config_error and login.binding is None:
                raise evidence.config_error
            server.configured_url()  # A login cannot be the remedy while that is unusable.
            evidence.url = policy.mcp_url
            return
        evidence.url = policy.mcp_url or server.destination(login)
        with self._connect(evidence.url) as http:
            if login.tokens and not evidence.uses_key:
                self._check_tokens(http, login, login.tokens)
            else:
                evidence.stored = probe(http, None, server.prefers_sse)
                if evidence.uses_key and evidence.stored.accepted:
                    with Http(replace(http.settings, headers={})) as keyless:
                        self._ask_anonymously(keyless)

    def _connect(self, url: str) -> Http:
        resend: Resend = Resend.ALWAYS if self.policy.is_one_of_many else Resend.IF_TOLD
        return connect(self.server, url, self.evidence.uses_key, resend_429=resend)

    def _usable_login(self) -> Login:
        server, evidence = self.server, self.evidence
        login = evidence.before
        if login.tokens and not evidence.uses_key:
            server.require_own_files(login)
        if self.policy.write and self.policy.refresh and not (evidence.renewal or evidence.mended):
            try:
                evidence.mended = mend(server, login)
            except McpOAuthError as error:
                evidence.mend_error = error
            if evidence.mended:
                login = evidence.before = evidence.after = server.store.load()
        if evidence.uses_key:
            return login
        if path := login.corrupt_token_file:
            message = f"{path} is corrupt: it holds no token that can be read."
            raise McpOAuthError(Reason.FILE_CORRUPT, message, "Log in again, which replaces it.")
        for flaw in login.flaws:
            if flaw.kind == "foreign_owner" and login.tokens:
                message = f"The gateway's user cannot use {flaw.path}."
                raise McpOAuthError(Reason.UNREADABLE_BY_GATEWAY, message, "Give it to that user.")
        return login

    def _check_tokens(self, http: Http, login: Login, tokens: Tokens) -> None:
        policy, evidence = self.policy, self.evidence
        if tokens.access_token is None and not policy.refresh:
            message = "There is a refresh token but no access token, and no refresh was tried."
            raise McpOAuthError(Reason.REFRESH_SKIPPED, message, "")
        if policy.rejected == tokens.edition:
            evidence.stored = Probe(
                McpOAuthError(Failure.REJECTED, "The server rejected a request.", "")
            )
        elif tokens.access_token and not (evidence.renewal or self._is_due(tokens)):
            evidence.stored = self._probe(http, login, tokens)
        stored = evidence.stored
        # An outage is never a reason to refresh. The stored expiry is one whatever the server
        # answers, since the TypeScript SDK answers an expired token with a 500.
        is_needed = stored is None or stored.rejected or evidence.is_expired
        if is_needed and policy.refresh and not (policy.is_new_login and stored):
            self._renew(http, login, tokens)
        latest = evidence.latest
        if latest and latest.accepted:
            self._ask_anonymously(http)
        elif latest and latest.rejected:
            self._note_audience(login, (evidence.renewal and evidence.renewal.tokens) or tokens)

    def _is_due(self, tokens: Tokens) -> bool:
        policy = self.policy
        return policy.is_scheduled and (policy.finds_due(tokens) or self.evidence.was_refused)

    def _refresh(self, http: Http, login: Login, tokens: Tokens) -> None:
        from .refresh import Refresh

        server, policy, evidence = self.server, self.policy, self.evidence
        challenge = evidence.stored.challenge if evidence.stored else {}
        dead = evidence.journal.dead
        if (
            dead and dead.reason is Reason.ISSUER_CHANGED
        ):  # Nothing is sent until it has changed back.
            self._look_for_new_issuer(http, login, challenge)
        if holder := evidence.copies.holder:
            evidence.renewal = Renewal(error=not_refreshed(holder))
        elif evidence.published_issuer is None:
            evidence.renewal = Refresh(
                seen=tokens,
                seen_at=evidence.now,
                url=http.settings.server_url,
                guard=http.guard,
                resend_429=http.settings.resend_429,
                challenge=challenge,
                install=policy.write,
                token_endpoint=policy.token_endpoint,
            ).run(server)

    def _renew(self, http: Http, login: Login, tokens: Tokens) -> None:
        evidence = self.evidence
        challenge = evidence.stored.challenge if evidence.stored else {}
        if not (evidence.renewal or evidence.published_issuer):
            self._refresh(http, login, tokens)
        if (renewal := evidence.renewal) is None:
            return
        if renewal.tokens:
            login = self.server.store.load()
            evidence.renewed = self._probe(http, login, renewal.tokens, is_new=True)
        elif evidence.stored is None and tokens.access_token:
            evidence.stored = self._probe(http, login, tokens)
        latest = evidence.latest
        was_locked_out = renewal.error and renewal.error.code is Reason.LOCK_TIMEOUT
        if latest and latest.rejected and not was_locked_out:
            self._look_for_new_issuer(http, login, latest.challenge or challenge)

    def _look_for_new_issuer(self, http: Http, login: Login, challenge: dict[str, str]) -> None:
        from ..servers.issuer import Issuer

        self.evidence.published_issuer = Issuer(self.server, http, login, challenge).successor()

    def _probe(self, http: Http, login: Login, tokens: Tokens, is_new: bool = False) -> Probe:
        access = Access(tokens, login.dpop_key)
        outcome = probe(http, access, self.server.prefers_sse)
        if outcome.rejected and (is_new or self.policy.is_new_login):
            clock.sleep(_SECOND_OPINION_DELAY)
            outcome = probe(http, access, self.server.prefers_sse)
        return outcome

    def _ask_anonymously(self, http: Http) -> None:
        evidence = self.evidence
        if not self.policy.prove:
            return
        is_sse = bool(evidence.latest and evidence.latest.dialect == "sse")
        evidence.anonymous = probe(http, None, is_sse)
        is_bearer = not evidence.uses_key or (evidence.entry and evidence.entry.raw_authorization())
        # Not during a login, where the MCP conformance suite counts it as the client's fault.
        is_untried = evidence.trial is None and not evidence.is_new_login
        if evidence.anonymous.rejected and is_bearer and is_untried:
            evidence.made_up = probe(http, Access.made_up(), is_sse)

    def _note_audience(self, login: Login, tokens: Tokens) -> None:
        """Only a URL is judged. An audience that is an id, as Entra's are, says nothing to us."""
        named = tokens.audiences
        asked = (login.options.params or {}).get("audience")
        ours = [self.evidence.url, login.resource, asked]
        if named and all(
            urls.is_web_url(audience)
            and not any(urls.same_origin(audience, url or "") for url in ours)
            for audience in named
        ):
            self.evidence.foreign_audience = named[0]
