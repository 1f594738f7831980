"""What a person in the chat is told. Nothing here replaces a login that works."""

from collections.abc import Callable
from dataclasses import dataclass

from ..check.diagnose import diagnose
from ..check.mode import Mode
from ..check.report import Report
from ..codes import Notice, Reason, Trait
from ..errors import Finding, McpOAuthError, NextStep
from ..login.device import finish_with_device
from ..login.naming import server_to_log_in
from ..login.paste import finish_with_paste
from ..login.plan import Request
from ..login.server_url import choose_url
from ..login.start import WHEN_DONE, Started, begin, link_for_person
from ..servers import fleet
from ..servers.context import Context
from ..servers.selection import select
from ..servers.server import Server

_MODE = Mode(write=True, prove=False)
_USAGE = "Send /mcp-login NAME, with the server's URL after it if the server is new."


@dataclass(frozen=True)
class Part:
    """A paragraph of a reply."""

    text: str
    connects: str | None = None  # The text holds only once this server's tools are there.
    otherwise: str | None = None
    awaits: str | None = None  # The server whose device login this chat should hear the end of.


@dataclass(frozen=True)
class Reply:
    parts: list[Part]


def log_in(context: Context, arguments: str) -> Reply:
    # Slack sends a URL as <address|label>.
    words = [word.partition("|")[0] for word in arguments.split()]
    if len(words) not in (1, 2) or any(word.startswith(("-", "\u2014")) for word in words):
        message = (
            "Options, such as a scope or a client, need the command line." if words[1:] else ""
        )
        return Reply([Part(f"{_USAGE} {message}".strip())])
    return Reply(
        [_attempted(lambda: _log_in(*server_to_log_in(context, words[0], (*words, None)[1])))]
    )


def status(context: Context, _: str) -> Reply:
    servers, _skipped = select([context.roster()], [], follow=True)
    own = context.roster().home.real_path

    def about(server: Server) -> Part:
        report = diagnose(server, _MODE._replace(is_one_of_many=len(servers) > 1))
        if server.home.real_path != own:  # Its link is not for this profile's people.
            return Part(
                f"{report.name} is {report.verdict}. The {report.profile} profile holds it."
            )
        return _attempted(lambda: _about(server, report), server.name)

    return Reply(fleet.each(servers, about) or [Part(f"There are no logins yet. {_USAGE}")])


def paste(context: Context, text: str) -> Reply:
    """Only this home's logins are looked at: another profile's people are not this one's."""
    return _finished(
        context, lambda: finish_with_paste([context.roster()], text, keeps_account=True)
    )


def device(context: Context, name: str) -> Reply:
    server = context.roster().server(name)
    return _finished(context, lambda: finish_with_device(server, wait=True, keeps_account=True))


def _log_in(server: Server, url: str | None) -> Part:
    login = server.store.load()
    if elsewhere := server.kept_elsewhere("login"):
        raise elsewhere
    choose_url(server, login, url)
    if not (login.tokens or server.uses_key(login)):
        started = None if url else link_for_person(server)
        return _invitation(started or begin(server, Request(url)))
    return _about(server, diagnose(server, _MODE), " Its login works, and was left as it is.")


def _finished(context: Context, finish: Callable[[], Report]) -> Reply:
    def about_it() -> Part:
        report = finish()
        granted = f" Its scope is {report.scope}." if report.scope else ""
        warnings = (f" {each.message}" for each in report.findings if _is_for_a_person(each))
        return _state(context.roster().server(report.name), report, granted + "".join(warnings))

    return Reply([_attempted(about_it)])


def _is_for_a_person(finding: Finding) -> bool:
    """The plugin itself refreshes and connects, which ends the other warnings of a new login."""
    return finding.code in (Notice.NO_REFRESH_TOKEN, Notice.KEEPS_REVOKING, Notice.TLS_UNVERIFIED)


def _about(server: Server, report: Report, more: str = "") -> Part:
    """With a link, if a new login is what it needs."""
    dying = next((each for each in report.findings if each.code is Notice.GRANT_DEAD), None)
    if dying or report.reason.has(Trait.NEEDS_LOGIN | Trait.MENDED_BY_LOGIN):
        last = server.store.journal.load().last
        if link := link_for_person(server, last.missing_scope if last else None):
            cause = dying.message if dying else report.summary
            return _invitation(link, f"{report.name} needs a login. {cause}\n\n")
    return _state(server, report, more)


def _state(server: Server, report: Report, more: str) -> Part:
    name = report.name
    if not report.verdict.is_good:
        return Part(f"{name} is {report.verdict}. {report.summary} {_step(report.next_step)}")
    if blocker := report.blocker:
        problem = f"{blocker.message} {_step(report.next_step)}"
        return Part(f"{name} is logged in, but there is a problem. {problem}")
    lacking = f"{name} is logged in, but its tools are not there yet."
    return Part(
        f"{name} is connected{report.as_whom}.{more}",
        name,
        f"{lacking} {server.agent.how_to_reload}",
    )


def _invitation(started: Started, cause: str = "") -> Part:
    text = started.message.removesuffix(f" {WHEN_DONE}")
    return Part(cause + text, awaits=started.name if started.user_code else None)


def _attempted(work: Callable[[], Part], name: str | None = None) -> Part:
    try:
        return work()
    except McpOAuthError as error:
        return failure(error, name)


def failure(error: McpOAuthError, name: str | None = None) -> Part:
    cause = f"{name}: {error.message}" if name else error.message
    if link := error.authorize_url:
        return Part(
            f"{cause} Open this new link, approve, and paste right away:\n\n```\n{link}\n```"
        )
    if error.code is Reason.URL_UNKNOWN:
        return Part(f"{cause} {_USAGE}")
    return Part(f"{cause} {_step(NextStep(error.remedy, error.command))}")


def _step(step: NextStep) -> str:
    return step.message + (f"\nOn the command line: `{step.command}`" if step.command else "")
