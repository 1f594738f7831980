"""The way on for a login that does not work, as far as its own check shows it."""

from ..codes import Reason, Trait, Verdict
from ..errors import TRY_LATER
from ..home.server import Server
from ..results import NextStep
from .rules import Check

_NEW_SECRET = (
    "Check the client's id and --auth-method at the provider, and log in with its present secret "
    "on standard input."
)
_KEEP_THE_LOGIN = "Do not log in again: nothing shows that the login is at fault."


def remedy_for(check: Check) -> NextStep:
    ruling = check.ruling
    if ruling.reason is Reason.REFRESH_SKIPPED:
        return NextStep("Diagnose with a refresh allowed.", diagnose_again(check, "--write"))
    if ruling.verdict is Verdict.INCONCLUSIVE:
        return NextStep(f"{ruling.remedy or TRY_LATER} {_KEEP_THE_LOGIN}", diagnose_again(check))
    if ruling.verdict is Verdict.SETUP_BROKEN:
        command = _log_in(check) if ruling.reason.has(Trait.MENDED_BY_LOGIN) else None
        return NextStep(
            ruling.remedy, command, ruling.reason.has(Trait.NEEDS_JUDGEMENT), ruling.reason
        )
    if ruling.reason is Reason.KEY_REJECTED:
        message = "Make a new key at the provider, and give it to this command on standard input."
        return NextStep(message, check.server.command("use-key"), needs_person=True)
    return _new_login(check)


def new_secret_step(server: Server) -> NextStep:
    """Give the step for a client that was made by hand, and that the provider now refuses."""
    if server.entry and server.entry.client_secret:
        message = (
            "Check the client's id at the provider, put its present secret where "
            f"{server.words.config} has the old one, and log in."
        )
        return NextStep(message, server.command("login"), needs_person=True)
    return NextStep(
        _NEW_SECRET, server.command("login", "--client-secret-stdin"), needs_person=True
    )


def diagnose_again(check: Check, *more: str) -> str | None:
    given = {"--mcp-url": check.mode.mcp_url, "--token-endpoint": check.mode.token_endpoint}
    flags = [word for flag, url in given.items() if url for word in (flag, url)]
    return _if_showable(check.server, "diagnose", flags, more)


def _new_login(check: Check) -> NextStep:
    evidence, ruling = check.evidence, check.ruling
    if ruling.verdict is Verdict.SCOPE_MISSING:
        wanted = evidence.missing_scope
        if wanted and evidence.before.has_asked_for(wanted):
            message = (
                "This login already asked for that scope. Log in again only once the person knows "
                "that their account may have it, and will approve it."
            )
            return NextStep(message, _log_in(check), needs_person=True)
        if wanted:
            message = "Log in again with the missing scope added to the present ones."
            return NextStep(message, _log_in(check, "--add-scope", wanted))
        message = "The server does not name the scope. Look it up, and log in with --add-scope."
        return NextStep(message, needs_person=True)
    plan, entry = evidence.before.plan, check.server.entry
    is_given = (plan and plan.has_given_secret) or (entry and entry.client_secret)
    if ruling.reason is Reason.CLIENT_REFUSED and is_given:
        return new_secret_step(check.server)
    if evidence.before.options.is_unattended:
        message = "Check this client's secret, key or assertion at the provider, then log in again."
        return NextStep(message, _log_in(check), needs_person=True)
    messages = {
        Verdict.NOT_LOGGED_IN: "Log in.",
        Verdict.SESSION_REVOKED: "Log in again. Refreshing cannot help.",
        Verdict.REFRESH_DEAD: "Log in again, or move to an API key with `mcp-oauth use-key`.",
    }
    return NextStep(messages[ruling.verdict], _log_in(check))


def _log_in(check: Check, *more: str) -> str | None:
    server, evidence = check.server, check.evidence
    is_known = evidence.before.plan or (server.entry and server.entry.url)
    url = [evidence.url] if evidence.url and not is_known else []
    return _if_showable(server, "login", url, more)


def _if_showable(server: Server, verb: str, urls: list[str], more: tuple[str, ...]) -> str | None:
    return (
        server.command(verb, *urls, *more) if all(map(server.redactor.is_showable, urls)) else None
    )
