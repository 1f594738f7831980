"""Ends every grant that a home has held under a name: at the provider, and then on the disk."""

from contextlib import suppress
from dataclasses import dataclass, field

from ..codes import Failure, Notice, Reason
from ..errors import Finding, McpOAuthError, NextStep
from ..home.home import Home
from ..home.server import Server
from ..machine.homes import lender_of_folder
from ..machine.revocation import (
    AT_THE_PROVIDER,
    is_revoked,
    revoke,
    sharing_files,
    sharing_key,
    still_alive,
)
from ..machine.uses import is_proxied, listed, users_of, uses_of
from ..redact import printable
from ..store import copies
from ..store.home_dir import HomeDir
from ..store.login import Login
from ..store.replaced import Replaced


@dataclass(frozen=True)
class LoggedOut:
    """What a logout did."""

    name: str
    """The server's name."""
    profile: str
    """The profile that it is in."""
    revoked: bool
    """True only if the provider confirmed it for every grant that we know of."""
    removed: bool
    """Whether there was anything to remove."""
    agents: list[str]
    """The agents that used the login, and are now cut off."""
    findings: list[Finding]
    """What may still be alive at the provider."""
    next_step: NextStep
    """What is left to do."""


def log_out(server: Server, force: bool, verb: str = "logout") -> LoggedOut:
    """Revoke each grant and remove the login. `verb` is the command to repeat after a failure."""
    store, tally = server.store, _Tally(server, force)
    if not (store.token_stamp or store.has_records) and (other := server.kept_elsewhere("logout")):
        raise other  # To say that there was nothing to remove would hide a grant that is alive.
    sharers = [each.home for each in sharing_files(server)]
    if (holder := lender_of_folder(server.home)) and holder.path in (h.path for h in sharers):
        message = f"{server.name}'s token file is that of {holder.path}, by a symlink."
        remedy = f"Log out there, which ends it for both. Or `{server.command('remove')}` it here."
        command = holder.command("logout", server.name)
        raise McpOAuthError(Failure.LOGIN_ELSEWHERE, printable(message), remedy, command, True)
    with store.locked():
        login = store.load()
        server.require_own_files(login)
        store.update_spare(login)  # Without its token file, the spare is a replaced grant.
        if login.corrupt_token_file and force:
            store.replaced.add_spare(login, store.journal.load())
        replaced = store.replaced.load()
        store.replaced.keep_only(
            [each for each in replaced if not _end_replaced(tally, each, login)]
        )
        if holder := server.copies().holder:
            tally.leave_to(holder)
        elif login.tokens or login.corrupt_token_file:
            url = login.plan.url if login.plan else server.entry_url
            if not tally.end(login, url):
                raise tally.error("The login could not be revoked, so its files were kept.", verb)
        store.remove()
        if not is_proxied(server):
            with suppress(McpOAuthError):
                store.connections.update(
                    lambda record: record.but(environ={}, entry_has_limits=False)
                )
        if variable := store.journal.load().key_variable:
            tally.findings.append(_drop_key(server, variable))
        # A grant that is kept for another try may need the exception then.
        store.journal.update(
            lambda past: past.starting_over("logout").but(
                key_variable=None, plain_http_at=past.plain_http_at if tally.failures else None
            )
        )
    if tally.failures:
        message = "The login is removed, but an earlier grant could not be revoked, and was kept."
        raise tally.error(message, verb)
    return LoggedOut(
        server.name,
        server.home.profile,
        revoked=bool(tally.revoked) and all(tally.revoked),
        removed=bool(
            login.tokens or login.corrupt_token_file or login.binding or replaced or variable
        ),
        agents=users_of(server),
        findings=list(dict.fromkeys(tally.findings)),
        next_step=_what_is_left(server, sharers),
    )


@dataclass
class _Tally:
    """Revokes grants, and keeps count of how that went."""

    server: Server
    force: bool
    revoked: list[bool] = field(default_factory=list)
    findings: list[Finding] = field(default_factory=list)
    failures: list[McpOAuthError] = field(default_factory=list)

    def end(self, login: Login, url: str | None) -> bool:
        """Revoke a grant, and say whether what we hold of it can go."""
        try:
            if login.corrupt_token_file:
                raise McpOAuthError(
                    Reason.FILE_CORRUPT, "The token file is corrupt.", "Restore it."
                )
            found = revoke(self.server, login, url)
        except McpOAuthError as error:
            if not self.force:
                self.failures.append(error)
                return False
            found = [still_alive(error.message)]
        self.revoked.append(is_revoked(found))
        if any(each.code is Notice.TOKEN_OUTLIVES_LOGOUT for each in found):  # The latest will do.
            self.findings = [f for f in self.findings if f.code is not Notice.TOKEN_OUTLIVES_LOGOUT]
        self.findings += found
        return True

    def leave_to(self, home: HomeDir) -> None:
        message = f"The grant was not revoked, because {home.path} holds it."
        command = home.command("logout", self.server.name)
        remedy = "To end it for both, log out there too."
        self.findings.append(
            Finding.of(Notice.NOT_REVOKED, message, remedy, command, True, severity="info")
        )
        self.revoked.append(False)

    def error(self, message: str, verb: str) -> McpOAuthError:
        """Give the error for the latest failure, with the command `verb` where a retry may help."""
        cause = self.failures[-1]
        return McpOAuthError(
            Failure.REVOCATION_FAILED,
            f"{message} {cause.message}",
            f"{cause.remedy} Or add --force to remove it anyway, which leaves the grant alive at "
            "the provider: ask the person first.",
            self.server.command(verb) if cause.is_outage else None,
            needs_person=True,
        )


def _drop_key(server: Server, variable: str) -> Finding:
    key, key_file = f"The API key in {variable}", server.words.key_file
    is_used = server.home.is_used_beyond(server.name, variable) or sharing_key(server, variable)
    if is_used or server.home.config_error:
        message = f"{key} stays in {key_file}, because something else may use it."
        remedy = "Once nothing does, take it out, and revoke it at the provider."
        return Finding.of(Notice.LEFT_TO_DELETE, message, remedy, needs_person=True)
    server.home.config.assign_variable(variable, None)
    message = f"{key} is gone from {key_file}, but is still valid."
    return Finding.of(Notice.NOT_REVOKED, message, AT_THE_PROVIDER)


def _what_is_left(server: Server, sharers: list[Home]) -> NextStep:
    words, uses, entry, sentences = server.words, uses_of(server), server.entry, []
    has_proxy = is_proxied(server)
    if uses:
        sentences.append(f"That cuts off {listed(uses)}.")
    sentences += [printable(f"It was also the login of {home.path}.") for home in sharers]
    if has_proxy:
        is_by_key = server.uses_key(Login())
        until = "fails until there is a new login or key" if is_by_key else "will offer a new login"
        sentences.append(f"The proxy {until}. The command below takes it out of the agents.")
    if entry and not entry.proxied:
        config, remove = server.home.path / words.config, server.command("remove")
        sentences.append(f"Its entry is still in {config}. `{remove}` takes it out.")
    if any(not use.proxied for use in uses):
        sentences.append(server.home.how_to_reload)
    command = server.command("disconnect") if has_proxy else None
    return NextStep(" ".join(sentences) or "Nothing is left to do.", command, has_proxy)


def _end_replaced(tally: _Tally, grant: Replaced, current: Login) -> bool:
    if other := _home_that_answers_for(tally.server, grant):
        tally.leave_to(other)
        return True
    login = grant.login_beside(current)
    if grant.was_refused:
        return _Tally(tally.server, force=True).end(login, grant.url)
    if (is_over := tally.end(login, grant.url)) and grant.may_be_outdated:
        message = (
            "The token file was gone, so we revoked the last refresh token that we had seen. If "
            f"{tally.server.words.name} had refreshed it since, the grant may still be alive."
        )
        tally.findings.append(Finding.of(Notice.NOT_REVOKED, message, AT_THE_PROVIDER))
        tally.revoked.append(False)
    return is_over


def _home_that_answers_for(server: Server, grant: Replaced) -> HomeDir | None:
    """Find a home that uses the grant, or has replaced it too with a login that may end with it."""
    found = server.copies()
    for other in copies.elsewhere(server.holding(), server.home.neighbours, grant.marks):
        is_our_copy = found.holder is None and other.store.home in found.others
        held = [(each.tokens, set(each.marks)) for each in other.store.replaced.load()]
        if not is_our_copy and any(
            not marks.isdisjoint(grant.marks) and not grant.has_superseded(tokens, marks)
            for tokens, marks in [(other.login.tokens, other.marks), *held]
        ):
            return other.store.home
    return None
