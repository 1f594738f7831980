"""What a person in the chat is told. Nothing here replaces a login that works."""

import re
from dataclasses import dataclass

from .. import inert
from ..codes import Failure, Notice, Reason, Trait
from ..credential import fleet
from ..credential.evidence import Mode
from ..errors import Finding, McpOAuthError, NextStep, Started
from ..home.context import Context
from ..home.server import Server
from ..login.finish import FailedLogin, PasteTerms, finish_each, finish_with_device
from ..login.invite import Assessment, assess, first_link, link_message
from ..machine.homes import home_for, lender_of_folder
from ..machine.lookup import Want, choose_url, find_server, find_servers, name_and_url
from ..report.diagnose import diagnose
from ..report.report import Report
from ..wording import for_chat
from .readers import Readers

_USAGE = "Send /mcp-login NAME, with the server's URL after it if the server is new."
_MENTION_ME = "In a group, mention me when you paste, or I may not hear it."
_ONLY_BORROWED = "A login that this profile only borrows can be finished only where it is kept."


@dataclass
class Paragraph:
    """A paragraph of a reply. Whatever is in it, the agent takes it for nothing but text."""

    text: str
    connects: str | None = None  # The text holds only once this server's tools are there.
    otherwise: str | None = None
    awaits: str | None = None  # The server whose device login this chat should hear the end of.

    def __post_init__(self) -> None:
        self.text = inert.text(self.text)
        self.otherwise = self.otherwise and inert.text(self.otherwise)


@dataclass(frozen=True)
class ChatReply:
    parts: list[Paragraph]


def log_in(context: Context, arguments: str, readers: Readers) -> list[Paragraph]:
    # Slack sends a URL as <address|label>.
    words = [word.partition("|")[0] for word in arguments.split()]
    if len(words) not in (1, 2) or any(word.startswith(("-", "\u2014")) for word in words):
        message = (
            "Options, such as a scope or a client, need the command line." if words[1:] else ""
        )
        return [Paragraph(f"{_USAGE} {message}".strip())]
    name, url = name_and_url(context, words[0], (*words, None)[1])
    server = find_server(context, name, Want.ANYTHING, url)
    if bar := readers.bar_from(server):
        if server.entry or server.store.token_stamp:
            return [_state_alone(find_server(context, name, Want.ITS_LOGIN), bar)]
        return [Paragraph(f"Nothing was done. {bar}")]
    return _log_in(server, url, readers)


def status(context: Context, _: str, readers: Readers) -> list[Paragraph]:
    servers = find_servers(context, follow=True).servers
    own, is_many = home_for(context).real_path, len(servers) > 1

    def about(server: Server) -> tuple[Paragraph, Started | None]:
        if server.home.real_path != own:
            who_holds = f"The {server.home.profile} profile holds it."
            return _state_alone(server, who_holds, is_many), None
        if bar := readers.bar_from(server):
            return _state_alone(server, bar, is_many), None
        assessment = assess(server, is_many)
        return _about(server, assessment), assessment.link

    found = fleet.each(servers, about)
    links = [link for _, link in found if link]
    parts = [part for part, _ in found] + _invitations(links, readers)
    return parts or [Paragraph(f"There are no logins yet. {_USAGE}")]


def paste(context: Context, text: str, readers: Readers) -> list[Paragraph]:
    """Finish the pasted logins of this home alone: another profile's people are not this one's."""
    home = home_for(context)
    if readers.is_onlooker:
        return [Paragraph(f"That was not used, and nothing was done. {readers.who_can}")]
    if lender_of_folder(home):
        return [Paragraph(f"That was not used, and nothing was done. {_ONLY_BORROWED}")]
    outcomes = finish_each([home], text, PasteTerms(keeps_account=True))
    parts = [
        failure(each.error, each.name if outcomes[1:] else None)
        if isinstance(each, FailedLogin)
        else _finished(context, each)
        for each in outcomes
    ]
    is_lost = any(isinstance(each, FailedLogin) and each.name is None for each in outcomes)
    if is_lost and any(Server.of(home, name).borrowed for name in home.names):
        parts.append(Paragraph(_ONLY_BORROWED))
    return parts


def device(context: Context, name: str, _: Readers) -> list[Paragraph]:
    report = finish_with_device(
        find_server(context, name, Want.ANYTHING), wait=True, keeps_account=True
    )
    return [_finished(context, report)]


def failure(error: McpOAuthError, name: str | None = None) -> Paragraph:
    lead = f"{name}: " if name else ""
    if error.code is Reason.URL_UNKNOWN:
        return Paragraph(f"{lead}{error.message} {_USAGE}")
    if (action := for_chat.action(error)) and error.code.has(Trait.PASTE_AGAIN):
        return Paragraph(lead + action)
    step = NextStep(action or f"{error.message} {error.remedy}", error.command)
    return Paragraph(lead + for_chat.with_command(step))


def _log_in(server: Server, url: str | None, readers: Readers) -> list[Paragraph]:
    login = server.store.load()
    if server.entry is None:
        _require_fit_name(server)
    choose_url(server, login, url)
    if not (login.tokens or server.uses_key(login)):
        return _invitations([first_link(server, url)], readers)
    assessment = assess(server)
    about = _about(server, assessment, " Its login works, and was left as it is.")
    return [about, *_invitations([assessment.link] if assessment.link else [], readers)]


def _require_fit_name(server: Server) -> None:
    """Raise unless it is one word: the model reads it in every turn, and in its tools' names."""
    if not re.fullmatch(r"\w[\w.-]{0,63}", server.name):
        message = "A new server's name is one word, such as linear."
        raise McpOAuthError(Failure.INVALID_NAME, message, _USAGE)
    server.home.require_unreserved(server.name)


def _state_alone(server: Server, who_can: str, is_one_of_many: bool = False) -> Paragraph:
    """Give a login's verdict, for readers who get no link."""
    report = diagnose(server, Mode(write=True, prove=False, is_one_of_many=is_one_of_many))
    return Paragraph(f"{report.name} is {report.verdict}. {who_can}")


def _finished(context: Context, report: Report) -> Paragraph:
    granted = f" Its scope is {report.scope}." if report.scope else ""
    warnings = (f" {each.message}" for each in report.findings if _is_for_a_person(each))
    return _state(
        find_server(context, report.name, Want.ANYTHING), report, granted + "".join(warnings)
    )


def _is_for_a_person(finding: Finding) -> bool:
    """Say whether a new login's warning outlasts the plugin's own refreshing and connecting."""
    return finding.code in (Notice.NO_REFRESH_TOKEN, Notice.KEEPS_REVOKING, Notice.TLS_UNVERIFIED)


def _about(server: Server, assessment: Assessment, more: str = "") -> Paragraph:
    if assessment.link:
        return Paragraph(f"{server.name} needs a login. {assessment.cause}")
    if assessment.error:
        return failure(assessment.error, server.name)
    return _state(server, assessment.report, more)


def _state(server: Server, report: Report, more: str) -> Paragraph:
    name, step = report.name, for_chat.with_command(report.next_step)
    if not report.verdict.is_good:
        return Paragraph(f"{name} is {report.verdict}. {report.summary} {step}")
    if blocker := report.blocker:
        problem = f"{blocker.message} {step}"
        return Paragraph(f"{name} is logged in, but there is a problem. {problem}")
    lacking = f"{name} is logged in, but its tools are not there yet."
    return Paragraph(
        f"{name} is connected{report.as_whom}.{more}",
        name,
        f"{lacking} {server.home.how_to_reload}",
    )


def _invitations(links: list[Started], readers: Readers) -> list[Paragraph]:
    """Word the links. The plugin sees a device login end, so nobody has to say that it is done."""
    pasted = [each for each in links if not each.user_code]
    parts = [
        Paragraph(for_chat.ask_in_private(each.name))
        if readers.is_group
        else Paragraph(link_message([each], asks_when_done=False), awaits=each.name)
        for each in links
        if each.user_code
    ]
    hint = [Paragraph(_MENTION_ME)] if readers.is_group else []
    return [*parts, *hint, Paragraph(link_message(pasted))] if pasted else parts
