"""One check of a login: repair, probe, refresh if that is called for, judge, and record."""

from collections.abc import Mapping
from contextlib import suppress
from dataclasses import replace

from .. import clock, urls
from ..codes import Failure, Reason, Trait, Verdict
from ..errors import McpOAuthError, explained
from ..home.home import Wording
from ..home.server import Key, Server
from ..mcp.outcome import Probe
from ..mcp.probe import probe
from ..models import Tokens
from ..oauth.access import Access
from ..provider.connection import connect
from ..provider.issuer import Issuer
from ..store.health import Checkup, PastCheck
from ..store.home_dir import HomeDir
from ..store.journal import Journal
from ..store.login import Login
from ..store.pending import Cause
from ..transport.http import Http
from ..transport.settings import Resend
from .evidence import Evidence, Mode, OnDisk, Renewal, not_refreshed
from .refresh import Refresh
from .repair import repair
from .rules import Check, Ruling, rule

# A new token can take a moment to reach every replica of a server.
_SECOND_OPINION_DELAY = 1.0


def run_check(server: Server, mode: Mode, disk: OnDisk) -> Check:
    """Look at a login once, and judge it. It never raises."""
    return judge(server, mode, Gatherer(server, mode, disk).gather())


def judge(server: Server, mode: Mode, evidence: Evidence) -> Check:
    """Rule on the evidence, and write that into the login's history."""
    ruling = rule(evidence, mode)
    return Check(server, mode, evidence, ruling, _record(server, mode, evidence, ruling))


class Gatherer:
    """Gathers the evidence of one check, step by step, so that an obstacle loses none of it."""

    def __init__(self, server: Server, mode: Mode, disk: OnDisk) -> None:
        self._server = server
        self._mode = mode
        self.seen = Evidence(disk, disk.login, obstacle=disk.error)

    def gather(self) -> Evidence:
        """Give the evidence. It never raises: whatever stops it becomes the obstacle."""
        try:
            if self.seen.obstacle is None:
                self._look()
        except Exception as error:
            self.seen = self.seen._replace(obstacle=explained(error, self._server.trace))
        if self.seen.renewal:
            with suppress(McpOAuthError):
                self.seen = self.seen._replace(after=self._server.store.load())
        return self.seen

    def refresh_early(self) -> None:
        """Refresh a due token, with no probe. `gather` does the rest, and meets any obstacle."""
        disk = self.seen.disk
        with suppress(Exception):
            if disk.login.tokens and not disk.uses_key and self._is_due(disk.login.tokens):
                login = self._usable_login()
                with self._connect(self._server.destination(login)) as http:
                    if login.tokens:
                        self._refresh(http, login.tokens)

    def _look(self) -> None:
        server, login = self._server, self._usable_login()
        if self.seen.disk.lacks_login:
            if server.home.config_error and login.binding is None:
                raise server.home.config_error
            if url := server.configured_url():  # While that is unusable, a login is no remedy.
                server.require_secure(url)
            self.seen = self.seen._replace(url=self._mode.mcp_url)
            return
        url = self._mode.mcp_url or server.destination(login)
        self.seen = self.seen._replace(url=url)
        with self._connect(url) as http:
            if login.tokens and not self.seen.disk.uses_key:
                self._try_tokens(http, login.tokens)
            else:
                self._try_headers(http)

    def _usable_login(self) -> Login:
        login, uses_key = self.seen.before, self.seen.disk.uses_key
        if login.tokens and not uses_key:
            self._server.require_own_files(login)
        if self._mode.write and self._mode.refresh and not (self.seen.renewal or self.seen.repairs):
            self._repair()
        if not uses_key:
            _require_whole(self.seen.before, self._server.words)
        return self.seen.before

    def _repair(self) -> None:
        try:
            self.seen = self.seen._replace(repairs=repair(self._server, self.seen.before))
        except McpOAuthError as error:
            self.seen = self.seen._replace(repair_error=error)
        if self.seen.repairs:
            login = self._server.store.load()
            self.seen = self.seen._replace(disk=self.seen.disk._replace(login=login), after=login)

    def _connect(self, url: str) -> Http:
        resend = Resend.ALWAYS if self._mode.is_one_of_many else Resend.IF_TOLD
        return connect(self._server, url, self.seen.disk.uses_key, resend_429=resend)

    def _try_headers(self, http: Http) -> None:
        outcome = self._ask(http, None)
        self.seen = self.seen._replace(stored=outcome)
        if self.seen.disk.uses_key and outcome.accepted:
            with Http(replace(http.settings, headers={})) as keyless:
                self._try_without_credential(keyless)

    def _try_tokens(self, http: Http, tokens: Tokens) -> None:
        mode = self._mode
        if tokens.access_token is None and not mode.refresh:
            message = "There is a refresh token but no access token, and no refresh was tried."
            raise McpOAuthError(Reason.REFRESH_SKIPPED, message, "")
        if mode.rejected == tokens.edition:
            rejection = McpOAuthError(Failure.REJECTED, "The server rejected a request.", "")
            self.seen = self.seen._replace(stored=Probe(rejection))
        elif tokens.access_token and not (self.seen.renewal or self._is_due(tokens)):
            self.seen = self.seen._replace(stored=self._as_meant(self._probe(http, tokens)))
        stored = self.seen.stored
        # An outage is never a reason to refresh. The stored expiry is one whatever the server
        # answers, since the TypeScript SDK answers an expired token with a 500.
        is_needed = stored is None or stored.rejected or self.seen.disk.is_expired
        if is_needed and mode.refresh and not (mode.is_new_login and stored):
            self._renew(http, tokens)
        latest, renewal = self.seen.latest, self.seen.renewal
        if latest and latest.accepted:
            self._try_without_credential(http)
        elif latest and latest.rejected:
            audience = _foreign_audience(self.seen, (renewal and renewal.tokens) or tokens)
            self.seen = self.seen._replace(foreign_audience=audience)

    def _as_meant(self, outcome: Probe) -> Probe:
        """Take a new 500 for a rejection, where this server answers so to an unknown token.

        The TypeScript SDK's demo does. One refresh then tells whether the grant is dead, and the
        500s that follow that are an outage.
        """
        trial, last = self.seen.trial, self.seen.disk.journal.last
        is_new = not (last and last.verdict is Verdict.INCONCLUSIVE)
        can_tell = self._mode.refresh and self.seen.before.refresh_token
        if not (outcome.status == 500 and trial and trial.drew_500 and is_new and can_tell):
            return outcome
        message = "The server answers 500, as it does to a token that it does not know."
        return outcome._replace(error=McpOAuthError(Failure.REJECTED, message, ""))

    def _is_due(self, tokens: Tokens) -> bool:
        mode = self._mode
        return mode.is_scheduled and (mode.finds_due(tokens) or self.seen.disk.was_refused)

    def _renew(self, http: Http, tokens: Tokens) -> None:
        challenge, login = self._challenge, self.seen.before
        if not (self.seen.renewal or self.seen.published_issuer):
            self._refresh(http, tokens)
        if (renewal := self.seen.renewal) is None:
            return
        if renewal.tokens:
            login = self._server.store.load()
            self.seen = self.seen._replace(renewed=self._probe(http, renewal.tokens, login))
        elif self.seen.stored is None and tokens.access_token:
            self.seen = self.seen._replace(stored=self._probe(http, tokens))
        latest = self.seen.latest
        was_locked_out = renewal.error and renewal.error.code is Reason.LOCK_TIMEOUT
        if latest and latest.rejected and not was_locked_out:
            self._look_for_new_issuer(http, login, latest.challenge or challenge)

    def _refresh(self, http: Http, tokens: Tokens) -> None:
        disk, dead = self.seen.disk, self.seen.disk.journal.dead
        if dead and dead.reason is Reason.ISSUER_CHANGED:  # Send nothing until it has changed back.
            self._look_for_new_issuer(http, disk.login, self._challenge)
        if holder := disk.copies.holder:
            self.seen = self.seen._replace(renewal=Renewal(error=not_refreshed(holder)))
        elif self.seen.published_issuer is None:
            refresh = Refresh(
                seen=tokens,
                seen_at=disk.now,
                url=http.settings.server_url,
                is_server_public=http.guard.has_seen_server_in_public,
                resend_429=http.settings.resend_429,
                challenge=dict(self._challenge),
                install=self._mode.write,
                token_endpoint=self._mode.token_endpoint,
            )
            self.seen = self.seen._replace(renewal=refresh.submit(self._server))

    @property
    def _challenge(self) -> Mapping[str, str]:
        return self.seen.stored.challenge if self.seen.stored else {}

    def _look_for_new_issuer(self, http: Http, login: Login, challenge: Mapping[str, str]) -> None:
        issuer = Issuer(self._server, http, login, challenge).successor()
        self.seen = self.seen._replace(published_issuer=issuer and http.redactor.url(issuer))

    def _probe(self, http: Http, tokens: Tokens, renewed: Login | None = None) -> Probe:
        """Probe with these tokens. `renewed` is the login, where they are a refresh's."""
        access = Access(tokens, (renewed or self.seen.before).dpop_key)
        outcome = self._ask(http, access)
        if outcome.rejected and (renewed or self._mode.is_new_login):
            clock.sleep(_SECOND_OPINION_DELAY)
            outcome = self._ask(http, access)
        return outcome

    def _ask(self, http: Http, access: Access | None) -> Probe:
        """Probe once. A refusal says nothing of the login where we had to leave a header out."""
        server = self._server
        outcome = probe(http, access, server.prefers_sse)
        headers = server.entry.headers if server.entry else {}
        needed = [v for name, v in headers.items() if not access or name.lower() != "authorization"]
        try:
            if outcome.error and not outcome.error.is_outage and server.home.hides(*needed):
                server.home.require_set(*needed)
        except McpOAuthError as error:
            return Probe(error)
        return outcome

    def _try_without_credential(self, http: Http) -> None:
        if not self._mode.prove:
            return
        is_sse, way = self.seen.dialect == "sse", self.seen.disk.sign_in
        anonymous = probe(http, None, is_sse)
        self.seen = self.seen._replace(anonymous=anonymous)
        is_bearer = not isinstance(way, Key) or way.entry.has_authorization
        # Not during a login, where the MCP conformance suite counts it as the client's fault.
        is_untried = self.seen.trial is None and not self._mode.is_new_login
        if anonymous.rejected and is_bearer and is_untried:
            self.seen = self.seen._replace(made_up=probe(http, Access.made_up(), is_sse))


def _require_whole(login: Login, words: Wording) -> None:
    if path := login.corrupt_token_file:
        message = f"{path} is corrupt: it holds no token that can be read."
        raise McpOAuthError(Reason.FILE_CORRUPT, message, "Log in again, which replaces it.")
    for flaw in login.flaws:
        if flaw.kind == "foreign_owner" and login.tokens:
            message = f"The {words.process}'s user cannot use {flaw.path}."
            raise McpOAuthError(Reason.UNREADABLE_BY_GATEWAY, message, "Give it to that user.")


def _foreign_audience(seen: Evidence, tokens: Tokens) -> str | None:
    """Give the token's audience, if that is another's URL. An id, as Entra's are, says nothing."""
    login, named = seen.before, tokens.audiences
    ours = [seen.url, login.resource, (login.options.params or {}).get("audience")]

    def is_foreign(audience: str) -> bool:
        return urls.is_web_url(audience) and not any(
            urls.same_origin(audience, url or "") for url in ours
        )

    return named[0] if named and all(map(is_foreign, named)) else None


def _record(server: Server, mode: Mode, evidence: Evidence, ruling: Ruling) -> Journal:
    """Write a check into the journal, and give that as it then stands."""
    is_of_an_earlier_login = evidence.before.identity != evidence.after.identity
    if ruling.reason is Reason.REFRESH_SKIPPED:
        _withdraw_links(server, evidence, works=False)
    if ruling.reason.has(Trait.UNRECORDED) or is_of_an_earlier_login:
        return evidence.disk.journal

    def change(journal: Journal) -> Journal:
        journal = _with_actions(journal, server.home, evidence)
        if mode.is_keepalive:
            journal = journal.noting_pass(evidence.disk.now)
        if mode.mcp_url or mode.token_endpoint:
            return journal
        journal = _with_account(journal, server, evidence)
        journal = journal.but(trial=evidence.trial or journal.trial)
        return journal.after_check(_checkup(mode, evidence, ruling))

    journal = server.store.journal.note(change) or evidence.disk.journal
    if not (mode.mcp_url or mode.token_endpoint):
        _withdraw_links(server, evidence, ruling.verdict.is_good and not journal.dead)
    return journal


def _withdraw_links(server: Server, evidence: Evidence, works: bool) -> None:
    """Withdraw the links whose need is over, since an alert stays in its chat long after that."""
    login = evidence.after

    def is_over(cause: Cause) -> bool:
        # Hermes may register a client over a refused one, which is no new login.
        is_replaced = cause.login not in (None, login.identity) and not login.client_is_foreign
        has_recovered = works and cause.shows_in_a_check
        return evidence.disk.uses_key or bool(login.tokens and (is_replaced or has_recovered))

    with suppress(McpOAuthError):
        if server.store.has_links:
            server.store.pending.withdraw(is_over)


def _with_actions(journal: Journal, home: HomeDir, evidence: Evidence) -> Journal:
    held_in = None if evidence.disk.copies.holder else home
    journal = journal.seeing(evidence.before, held_in).seeing(evidence.after, held_in)
    is_restored = any(each.restores_refresh_token for each in evidence.repairs)
    return journal.noting("restore") if is_restored else journal


def _with_account(journal: Journal, server: Server, evidence: Evidence) -> Journal:
    """Add whose login it is. A JWT also tells of one that the agent has made by itself."""
    account, url = evidence.account, evidence.url
    if evidence.before.tokens and evidence.disk.journal.has_outlived(evidence.before):
        journal = journal.but(outlived=evidence.before.identity)
    if account is None or url is None:
        return journal
    if (last := journal.account_at(url)) and not last.is_same(account):
        journal = journal.noting("login", account=account.label(server.redactor))
    return journal.owned_by(account, url)


def _checkup(mode: Mode, evidence: Evidence, ruling: Ruling) -> Checkup:
    is_saved = evidence.has_written or mode.is_new_login
    is_accepted = evidence.latest is not None and evidence.latest.accepted
    errors = (part.error for part in (evidence.renewal, evidence.latest) if part and part.error)
    outcome = PastCheck(
        at=clock.now(),
        verdict=ruling.verdict,
        reason=ruling.reason,
        summary=ruling.summary,
        fingerprint=evidence.after.fingerprint,
        missing_scope=evidence.missing_scope,
        is_unsaved_fix=ruling.verdict is Verdict.REFRESH_FIXED and not is_saved,
        refresh_failed=evidence.refresh_failed,
        is_spent=ruling.reason is Reason.GRANT_REFUSED and not is_accepted,
    )
    return Checkup(
        outcome,
        before=evidence.before,
        after=evidence.after,
        was_renewed=evidence.renewed is not None,
        can_die=not (evidence.disk.uses_key or evidence.after.options.is_unattended),
        retry_after=max((error.retry_after or 0 for error in errors), default=0),
        is_unasked=mode.is_scheduled,
        is_of_a_pass=mode.is_keepalive,
    )
