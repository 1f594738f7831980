"""The source of a working token, below the proxy, the header hook and the auth object."""

import threading
import time
from collections.abc import Callable, Mapping
from concurrent.futures import wait
from contextlib import suppress
from dataclasses import dataclass, replace

from .. import clock, threads, urls
from ..codes import Failure, Reason, Verdict
from ..errors import TRY_LATER, McpOAuthError
from ..home.config import config_stamp
from ..home.context import NO_HEADERS, OwnHeaders
from ..home.server import Key, Nothing, Server
from ..mcp.outcome import Probe
from ..mcp.probe import probe
from ..oauth.access import Access
from ..provider.connection import connect
from ..redact import Secret
from ..store.health import PastCheck, note_acceptance, standing_verdict
from ..store.login import Login
from ..transport.settings import Resend
from .check import run_check
from .echoes import Echoes
from .evidence import EXPIRY_MARGIN, Mode, Purpose, read_settled
from .rules import Check, remedy_for

_RENEWAL_PATIENCE = 150  # A wait for the lock, the token request and a probe.
_PAUSE_AFTER_FAILURE = 15
_PROOF_PATIENCE = 3.0
_POLL = 0.05


@dataclass(frozen=True)
class Headers:
    """Signs with the configured headers, for a server that has no OAuth login."""

    values: Mapping[str, str]

    @property
    def secrets(self) -> list[str]:
        return [value for value in self.values.values() if isinstance(value, Secret)]

    def headers(self, method: str, url: str) -> dict[str, str]:
        return dict(self.values)

    def wants_retry(self, status: int, headers: Mapping[str, str]) -> bool:
        return False


Signer = Access | Headers


class Credential:
    """Gives a login's working token, or raises why there is none. Any number of clients share one.

    It follows the disk, so a new login or key is taken up, and threads cause one refresh together.
    Where a method takes a client's `own` headers, any request that it makes has those too.
    """

    def __init__(self, server: Server) -> None:
        self.server = self._as_first_seen = server
        self.login = Login()
        self.user: object = None  # Changes with a new login, key or limit, and not with a refresh.
        self.echoes = Echoes()
        self._url: str | None = None
        self._signer: Signer | None = None
        self._accepted: Signer | None = None
        self._stamp: object = ()
        self._failure: tuple[McpOAuthError, float] | None = None
        self._lock = threading.RLock()  # For the fields above. No one waits on a server under it.
        self._renewing = threading.Lock()

    @property
    def url(self) -> str:
        with self._lock:
            if self._url is None:
                self._reload()
            assert self._url is not None
            return self._url

    def stored(self) -> Signer:
        """Give what is on the disk now, fresh or not."""
        with self._lock:
            self._reload()
            if self._signer is None:
                raise self._no_token()
            return self._signer

    def current(self, own: OwnHeaders = NO_HEADERS) -> Signer:
        """Give what to send now. A token that is about to expire is renewed beside its requests."""
        signer = self.stored()
        if is_expired(signer):
            return self.fresh(own=own)
        if is_expired(signer, EXPIRY_MARGIN) and not (
            self._renewing.locked() or self._recent_failure
        ):
            with suppress(McpOAuthError):
                threads.spawn(self._renew_ahead, own, wait=False)
        return signer

    def fresh(
        self,
        patience: float = _RENEWAL_PATIENCE,
        still_works: Callable[[Signer], bool] = lambda _: True,
        own: OwnHeaders = NO_HEADERS,
    ) -> Signer:
        """Give what is stored, renewed first if it is about to expire.

        Through an outage the server gets the last word on an expired token: by default when it is
        sent, or else beforehand, through `still_works`.
        """
        with self._renewing:
            signer = self.stored()
            if isinstance(signer, Headers) or not is_expired(signer, EXPIRY_MARGIN):
                return signer
            try:
                return self._renew(signer, None, patience, own)
            except McpOAuthError as error:
                is_over = error.needs_login or not signer.tokens.access_token
                if is_expired(signer) and (is_over or not still_works(signer)):
                    raise
                return signer

    def replacing(
        self, rejected: Signer, patience: float = _RENEWAL_PATIENCE, own: OwnHeaders = NO_HEADERS
    ) -> Signer:
        """Give a successor to what was refused. Threads that ask together cause one refresh."""
        with self._renewing:
            if isinstance(rejected, Headers):
                self._stamp = ()  # A key may come from a place that the stamp does not cover.
            signer = self.stored()
            if signer != rejected:
                return signer
            if isinstance(signer, Access):
                return self._renew(signer, signer.tokens.edition, patience, own)
        if not self.server.uses_key(self.login):
            raise self._no_token()
        message = f"{self.server.name} rejects its API key."
        command = self.server.command("use-key")
        raise McpOAuthError(
            Reason.KEY_REJECTED, message, "Store a new key.", command, is_verdict=True
        )

    def recheck(self, own: OwnHeaders = NO_HEADERS) -> None:
        """Follow up a hint that the login is gone: probe, and refresh only if the probe agrees."""
        with self._renewing:
            if isinstance(signer := self.stored(), Access):
                self._renew(signer, None, _RENEWAL_PATIENCE, own)

    def probe(self, signer: Signer, patience: float) -> Probe | None:
        """Ask the server about a signer, and give None if that takes too long.

        A missing scope is raised, since no refresh can mend that.
        """
        server, http = self.server, connect(self.server, self.url, resend_429=Resend.NEVER)

        def ask() -> Probe:
            with http:
                return probe(http, signer, server.prefers_sse)

        try:
            outcome = threads.in_background(ask).result(max(patience, 0))
        except TimeoutError:
            return None
        if outcome.error and outcome.code is Reason.INSUFFICIENT_SCOPE:
            remedy, command = (
                "The diagnosis gives the login that adds it.",
                server.command("diagnose"),
            )
            raise replace(outcome.error, remedy=remedy, command=command, is_verdict=True)
        if outcome.accepted:
            self.note_acceptance()
        return outcome

    def note_acceptance(self) -> None:
        """Note that the server has served a request. Only each token's first reads the disk."""
        if self._accepted is not self._signer:
            self._accepted = self._signer
            with suppress(McpOAuthError):
                note_acceptance(self.server.store.journal, self.login)

    def as_verdict(self, refusal: McpOAuthError) -> McpOAuthError:
        """Mark a refusal as one that only a new login can end."""
        return replace(
            refusal, remedy="Log in.", command=self.server.command("login"), is_verdict=True
        )

    def _no_token(self) -> McpOAuthError:
        message = f"{self.server.name} is NOT_LOGGED_IN. No token is stored."
        return self.as_verdict(McpOAuthError(Reason.NO_TOKEN, message, ""))

    def as_error(self, dead: PastCheck) -> McpOAuthError:
        message = f"{self.server.name} is {dead.verdict}. {dead.summary}"
        return self.as_verdict(McpOAuthError(dead.reason, message, ""))

    @property
    def _recent_failure(self) -> McpOAuthError | None:
        last, failed_at = self._failure or (None, 0)
        return last if 0 <= clock.now() - failed_at < _PAUSE_AFTER_FAILURE else None

    def _renew_ahead(self, own: OwnHeaders) -> None:
        with suppress(McpOAuthError):  # It is told once the token has expired.
            self.fresh(own=own)

    def _renew(
        self, signer: Access, rejected: str | None, patience: float, own: OwnHeaders
    ) -> Signer:
        recent = self._recent_failure
        # A check that found nothing to mend says nothing about a refusal since then.
        if recent and not (rejected and recent.code is Failure.REFRESH_FAILED):
            raise replace(recent)
        file = self.server.store.journal
        health = file.load()
        if dead := health.dead and standing_verdict(file, health, self.login, EXPIRY_MARGIN):
            raise self.as_error(dead)
        failure = None
        try:
            _check_and_refresh(self.server.reloaded(own), rejected, patience)
        except McpOAuthError as error:
            failure = error
        successor = self.stored()
        if successor != signer and (failure is None or failure.verdict is Verdict.INCONCLUSIVE):
            return successor  # Saved, even if the probe after it learned nothing.
        failure = failure or McpOAuthError(
            Failure.REFRESH_FAILED, "The token could not be refreshed.", "Try later."
        )
        self._failure = (failure, clock.now())
        raise failure

    def _reload(self) -> None:
        stamp = self.server.store.token_stamp, config_stamp(self.server.home)
        if stamp == self._stamp:
            return
        # Not from the latest: its redactor would hand on every token that it has ever seen.
        is_current = not self._url and self.server.home.config.stamp == stamp[1]
        server = self.server if is_current else self._as_first_seen.reloaded()
        if server.home.config_error:  # Someone may be in the middle of editing it.
            server = self.server
        login = server.store.load()
        server.require_own_files(login)
        if login.url is None and (elsewhere := server.kept_elsewhere("diagnose")):
            raise elsewhere
        waiting = (
            server.store.pending.load().links if login.plan is None and not server.entry else ()
        )
        if self._url and not (waiting or server.entry or login.url):
            message = f"{server.name} has been renamed or removed since this client started."
            raise McpOAuthError(Reason.LOGIN_GONE, message, "Restart the client.", is_verdict=True)
        url = waiting[-1].plan.url if waiting and not login.tokens else server.destination(login)
        if self._url and not urls.same_server(self._url, url):
            message = f"{server.name} has moved to another URL since this client started."
            raise McpOAuthError(Reason.URL_CHANGED, message, "Restart the client.", is_verdict=True)
        signer: Signer | None = Access(login.tokens, login.dpop_key) if login.tokens else None
        if isinstance(way := server.sign_in(login), Key | Nothing):
            server.home.require_set(*way.entry.headers.values())
            signer = Headers(way.entry.headers)
        self.echoes.learn(server, login, url)
        if signer != self._signer:
            self._signer, self._failure = signer, None
        account, headers = login.account, server.entry.headers if server.entry else {}
        self.user = (
            login.identity,
            account and account.ids,
            isinstance(signer, Access),
            headers,
            url,
        )
        self.server, self.login, self._url, self._stamp = server, login, url, stamp


class Retry:
    """One request's tries: with the current credential, and after a 401 with its successor."""

    def __init__(self, credential: Credential, own: OwnHeaders = NO_HEADERS) -> None:
        self._credential = credential
        self._own = own
        self._is_spent = False
        self.signer = credential.current(own)

    def is_due(self, refusal: McpOAuthError) -> bool:
        """Say whether to send the request again, with the new `signer`. A missing scope raises."""
        if refusal.code is Reason.INSUFFICIENT_SCOPE:
            raise self._credential.as_verdict(refusal)
        if self._is_spent or not is_unauthorized(refusal):
            return False
        self._is_spent = True
        self.signer = self._credential.replacing(self.signer, own=self._own)
        return True


def is_expired(signer: Signer, within: float = 0) -> bool:
    return isinstance(signer, Access) and signer.tokens.is_due(clock.now(), within)


def is_unauthorized(refusal: McpOAuthError) -> bool:
    """Say whether this is a 401. Only after that is a request sure not to have run."""
    return refusal.code is Failure.REJECTED and refusal.status == 401


def _check_and_refresh(server: Server, rejected: str | None, patience: float) -> None:
    """Return once a good token is on the disk. `rejected` is the edition that a server refused."""
    mode = Mode(Purpose.CLIENT, write=True, ahead=EXPIRY_MARGIN, rejected=rejected, prove=False)
    started, edition = time.monotonic(), _edition(server)
    checking = threads.in_background(lambda: run_check(server, mode, read_settled(server)))
    while not wait([checking], _POLL).done:
        waited = time.monotonic() - started
        if waited > _PROOF_PATIENCE and _edition(server) != edition:
            return  # Only the probe is left, and a slow server is no reason to hold the token back.
        if waited >= patience:
            message = "The refresh is taking a while. It goes on, and will save its result."
            raise McpOAuthError(Reason.TIMEOUT, message, TRY_LATER, is_verdict=True)
    if not (done := checking.result()).ruling.verdict.is_good:
        raise _failure_of(done)


def _failure_of(check: Check) -> McpOAuthError:
    server, ruling, step = check.server, check.ruling, remedy_for(check)
    message, command = f"{server.name} is {ruling.verdict}. {check.summary}", step.command
    if command is None and ruling.verdict is Verdict.SETUP_BROKEN:
        command = server.command("diagnose")  # Its report may know a better one.
    return McpOAuthError(ruling.reason, message, step.message, command, is_verdict=True)


def _edition(server: Server) -> str | None:
    tokens = server.store.tokens()
    return tokens.edition if tokens else None
