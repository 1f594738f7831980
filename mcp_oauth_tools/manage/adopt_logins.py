"""Which login `adopt` may give a remote server, and which entries it leaves alone."""

from collections.abc import Collection, Sequence
from itertools import chain, count

from .. import urls
from ..home.by_url import url_at
from ..home.home import Home
from ..home.server import Server, knows
from ..machine.adoptable import RemoteServer
from ..machine.entries import AgentEntry
from ..machine.uses import uses_of


def login_for(
    homes: Sequence[Home], remote: RemoteServer, taken: Collection[str], may_borrow: bool
) -> Server:
    """Give the login that `adopt` made for it, or else one of its name, or else a new one."""
    base = remote.entries[0].config.name_for(remote.name).lstrip("-") or "server"
    known = [(home, name) for home in homes for name in home.server_names()]
    there: list[Server] = []
    for name in chain([base], (f"{base}-{number}" for number in count(2))):
        named = [Server.of(*each) for each in known if each[1].lower() == name.lower()]
        if name.lower() not in map(str.lower, taken):
            if not (named := named or [Server.of(h, name) for h in homes if knows(h, name)]):
                break
            there += named
    made = (each for each in there if remote.mark in made_for(each))
    fitting = [each for each in there if _fits(each, remote) and not made_for(each)]
    unused = (each for each in fitting if each.home is homes[0] and is_unused(each, remote))
    namesakes = (each for each in fitting if each.name.lower() == base.lower())
    choices = (e for e in chain(made, unused, namesakes) if may_borrow or _is_new_or_for(e, remote))
    return next(choices, None) or Server.of(homes[0], name)


def _is_new_or_for(server: Server, remote: RemoteServer) -> bool:
    movable = (each for each in remote.entries if reason_to_leave(each) is None)
    return is_unused(server, remote) or {*map(remote.mark_of, movable)} <= made_for(server)


def made_for(server: Server) -> set[str]:
    """Give the marks of the server and the entries for which `adopt` asked for this login."""
    binding, links = server.store.binding(), server.store.pending.load().links
    plan = binding.plan if binding else links[-1].plan if links else None
    return set(plan.adopted_for if plan else ())


def _fits(server: Server, remote: RemoteServer) -> bool:
    url, login = url_at(server.home, server.name) or "", server.store.load()
    scope = remote.entries[0].remote.login.get("scope")
    is_narrow_enough = not (scope and login.tokens) or login.is_within(scope or "")
    return urls.extends(remote.url or "", url) and is_narrow_enough


def is_unused(server: Server, remote: RemoteServer) -> bool:
    """Say whether a login under this name would reach none but these entries."""
    own = {(each.config.place, each.name) for each in remote.entries}
    others = [use for use in uses_of(server) if (use.place, use.entry) not in own]
    return not (others or server.store.token_stamp or server.uses_key(server.store.load()))


def reason_to_leave(entry: AgentEntry) -> tuple[str, bool] | None:
    """Give the cause, and whether `connect` would go ahead all the same."""
    config = entry.config
    if entry.has_key:
        return "has a key of its own", True
    if entry.remote.hook:
        return "has one of our logins already, by a header hook", True
    if config.is_shared:
        return "is in a file that teammates share", True
    if config.is_a_bot:
        return "is a chat bot's, whose users would act as the account", True
    if config.is_switched_off(entry.raw):
        return "is switched off", True
    return None if entry.plain_url else ("has a URL that is unset, or from a variable", False)
