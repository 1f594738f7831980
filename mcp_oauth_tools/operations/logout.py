"""Ends a login at the provider, and then on the disk."""

from dataclasses import dataclass

from ..diagnosis.advice import RELOAD
from ..errors import OUTAGES, Finding, McpOAuthError, NextStep
from ..hermes import env_file
from ..hermes.login import Login
from ..oauth import token
from .connection import connect
from .gateway import Server
from .provider import Issuer

_AT_THE_PROVIDER = "Remove it in your account's settings at the provider."


@dataclass(frozen=True)
class LoggedOut:
    name: str
    profile: str
    revoked: bool
    removed: bool
    findings: list[Finding]
    next_step: NextStep


def logout(server: Server, force: bool = False) -> LoggedOut:
    store, findings, revoked = server.store, [], False
    with store.locked():
        login = store.load()
        server.require_own_files(login)
        try:
            holder = server.copies().holder
            revoked = not holder and _revoke(server, login)
            failure = (
                f"{holder.path} holds it." if holder else "The provider offers no way to revoke it."
            )
        except McpOAuthError as error:
            if not force:
                raise McpOAuthError(
                    "revocation_failed",
                    f"The login could not be revoked, so its files were kept. {error.message}",
                    f"{error.remedy} Or add --force to remove them anyway, which leaves the grant "
                    "alive at the provider: ask the person first.",
                    server.command("logout") if error.code in OUTAGES else None,
                    needs_person=True,
                ) from None
            failure = error.message
        if login.tokens and not revoked:
            message = f"The grant may still be alive. {failure}"
            findings.append(Finding("not_revoked", "warning", message, _AT_THE_PROVIDER))
        store.remove()
        if variable := store.journal.load().key_variable:
            env_file.assign(server.home, variable, None)
            message = f"The API key in {variable} is gone from .env, but is still valid."
            findings.append(Finding("not_revoked", "warning", message, _AT_THE_PROVIDER))
        store.journal.update(lambda past: past.starting_over("logout").but(key_variable=None))
    entry = "Its entry is still in config.yaml: remove it if it is no longer wanted."
    step = NextStep(f"{entry} {RELOAD}" if server.entry else RELOAD)
    removed = bool(login.tokens or login.corrupt_token_file or variable)
    return LoggedOut(server.name, server.home.profile, revoked, removed, findings, step)


def _revoke(server: Server, login: Login) -> bool:
    if login.corrupt_token_file:
        raise McpOAuthError("file_corrupt", "The token file is corrupt.", "Restore it.")
    if login.tokens is None:
        return False
    provider = login.provider
    known_url = login.plan.url if login.plan else server.entry and server.entry.url
    url = known_url or (provider.token_endpoint if provider else server.destination(login))
    with connect(server, url) as http:
        caller = Issuer(server, http, login, {}).caller()
        endpoint = caller.metadata.revocation_endpoint
        if endpoint is None:
            return False
        if provider:
            http.guard.trust(endpoint)
        if login.refresh_token:
            token.revoke(caller, endpoint, login.refresh_token, "refresh_token")
        try:
            if login.tokens.access_token:
                token.revoke(caller, endpoint, login.tokens.access_token, "access_token")
        except McpOAuthError:
            # RFC 7009 §2: only revoking a refresh token is a must, and that ended the grant.
            if not login.refresh_token:
                raise
    return True
