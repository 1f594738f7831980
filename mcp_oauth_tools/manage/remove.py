"""Takes a server away: its grants, every agent's entry for it, and all that we kept."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from functools import partial

from .. import redact
from ..agents.agent import Agent
from ..codes import Exit, Failure, Notice
from ..connect.disconnect import connected, disconnect_from, require_no_clash, require_own_login
from ..connect.outcome import AgentChange, attempted, what_is_left
from ..connect.text import keep_limits, without_entry
from ..errors import Finding, McpOAuthError, NextStep
from ..files.edits import parsing_once
from ..home.entry import variables_of
from ..home.proxied import Proxied
from ..home.server import Server
from ..machine.agents import own_agent
from ..machine.entries import AgentEntry, logins_of
from ..machine.projects import entries_of
from ..machine.revocation import sharing_files
from ..machine.uses import uses_of
from ..report.entries import connect_command
from .logout import log_out


@dataclass(frozen=True)
class Removed:
    name: str
    profile: str
    revoked: bool
    removed: bool  # False where a config could not be edited, and there is more to do.
    agents: list[AgentChange]
    findings: list[Finding]
    next_step: NextStep

    @property
    def exit_code(self) -> Exit:
        return Exit.DONE if self.removed else Exit.FAILED


@parsing_once()
def remove(server: Server, force: bool) -> Removed:
    """Take a server away. After a kill, the next run goes on."""
    if error := server.home.config_error:
        raise error
    require_own_login(server)
    entry, store = server.entry, server.store
    if entry and not (entry.url or entry.proxied or store.token_stamp or store.kept_files):
        message = f"{server.name} is a stdio server, of which we hold nothing."
        raise McpOAuthError(Failure.USAGE, message, f"Take it out of {server.words.config}.")
    _require_no_heir(server)
    require_no_clash(server)
    findings = [*_left_to_the_person(server), *_of_unseen_entries(server)]
    if sharers := sharing_files(server):
        is_revoked, findings = False, [_left_to(server, sharers[0])]
    else:  # Revoking comes first, since it needs all the rest.
        logged_out = log_out(server, force, verb="remove")
        is_revoked, findings = logged_out.revoked, [*logged_out.findings, *findings]
    with store.connections.changing():
        agents = connected(server)
        works = ((each, partial(disconnect_from, server, each, False, True)) for each in agents)
        changes = [change for each, work in works for change in attempted(each, work)]
        findings += _of_direct_entries(server, changes)
        if own := own_agent(server.home):
            changes += attempted(own, partial(_delete_entry, server, own.afresh()))
        elif entry:
            server.home.config.edit(server.name, {(): None}, server.redactor)
    # Until all are done, our record has what it takes to put an agent's own entry back.
    if is_done := not any(each.has_failed for each in changes):
        store.forget()
    return Removed(
        server.name,
        server.home.profile,
        is_revoked,
        is_done,
        [each for each in changes if each.changed or each.findings],
        findings,
        what_is_left(changes, server.command("remove")),
    )


def _require_no_heir(server: Server) -> None:
    """Raise if an entry that gives only a URL would go over to another account."""
    uses = uses_of(server)
    going = {(use.place, use.entry) for use in uses}
    for use in uses:
        is_covered = use.gives_way_to and (use.gives_way_to, use.entry) not in going
        if use.is_ambiguous and use.proxied and not is_covered:
            logins = (Server.of(*each) for each in logins_of(server.home.context, use.proxied))
            heir = next(each for each in logins if not each.is_same(server))
            message = (
                f"The entry {use.entry} of {use.place.titled(use.title)} fits {heir.name} too, "
                "and would act as that account. Nothing was removed."
            )
            remedy = "If it may, run the command. Otherwise take that entry out. Then remove again."
            command = connect_command(heir, use.place, use.entry, names_it=True)
            raise McpOAuthError(
                Failure.ENTRY_AMBIGUOUS, redact.printable(message), remedy, command, True
            )


def _of_unseen_entries(server: Server) -> Iterator[Finding]:
    """Name the one login that is left at this URL, since not every agent lists its projects."""
    url = server.known_url()
    found = [Server.of(*each) for each in logins_of(server.home.context, Proxied(url=url))]
    others = [each for each in found if not each.is_same(server)]
    if url and (len(found), len(others)) == (2, 1):
        message = (
            f"An entry that gives only this URL, in a project that we do not see, now acts as "
            f"{others[0].name}."
        )
        remedy = "If there is one that may not, take it out."
        yield Finding.of(Notice.WILL_ACT_AS_ACCOUNT, redact.printable(message), remedy)


def _left_to(server: Server, other: Server) -> Finding:
    message = f"The login and its files stay, because {other.home.path} shares them by a symlink."
    remedy, command = "To end it, remove it there too.", other.command("remove")
    return Finding.of(Notice.GRANT_SHARED, redact.printable(message), remedy, command, True)


def _delete_entry(server: Server, agent: Agent) -> list[AgentChange]:
    """Delete the holder's entry, unless it is a stdio server that only has the same name."""
    entry, name = server.entry, server.name
    if entry is None or (entry.has_command and not (entry.url or entry.proxied)):
        return []
    agent.require_editable(name)
    diff = keep_limits(agent, name, dry_run=False)
    agent.rewrite(partial(without_entry, AgentEntry.of(agent, name), None, None))
    return [AgentChange(agent, True, diff=diff, entry=name)]


def _left_to_the_person(server: Server) -> Iterator[Finding]:
    login, entry, words = server.store.load(), server.entry, server.words
    options = login.options
    if client_id := options.client_id or (entry.client_id if entry else None):
        app = f'The app "{server.redactor.label(client_id)}"'
        yield _left(f"{app} was made by hand, and is still at the provider.", "delete it there")
    if url := options.client_metadata_url:
        yield _left(
            f"The client's document is still at {server.redactor.url(url)}.", "take it down"
        )
    files = (options.private_key, options.assertion_file, options.id_token_file)
    for path in filter(None, (*files, options.idp_client_secret_file)):
        yield _left(f"The login read a credential from {path}.", "delete that file")
    ours = server.store.journal.load().key_variable
    for name in variables_of(server.home.written(server.name)):
        if name != ours and name in server.home.environ:
            yield _left(f"The entry used the variable {name}.", f"take it out of {words.key_file}")
    for name in server.home.unused_keys(server.name):
        if name != ours:
            yield _left(f"{name} looks like an earlier key.", f"take it out of {words.key_file}")
    if server.uses_key(login) and ours is None:
        yield _left("The entry's API key is still valid.", "revoke it at the provider")
    if entry and entry.has_command and not (entry.url or entry.proxied):
        yield _left(f"{words.config} has a stdio server of this name.", "take it out")


def _of_direct_entries(server: Server, changes: Sequence[AgentChange]) -> Iterator[Finding]:
    for each in changes:
        is_of_another = each.changed and each.agent.id != server.home.agent_id
        if is_of_another and each.entry in entries_of(each.agent.afresh()):
            yield _left(
                f"{each.agent.file} gets back its own entry for this server.", "take it out"
            )


def _left(message: str, remedy: str) -> Finding:
    message, remedy = redact.printable(message), f"If nothing else uses it, {remedy}."
    return Finding.of(Notice.LEFT_TO_DELETE, message, remedy, needs_person=True)
