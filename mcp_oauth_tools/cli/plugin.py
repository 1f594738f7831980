"""The `plugin` command, which only the plugin in Hermes runs."""

import click

from ..chat.readers import Readers
from ..codes import Exit
from ..errors import McpOAuthError
from ..home.context import Context
from ..machine.homes import home_for
from ..machine.lookup import Want, find_server
from .common import Run, read_input, subcommand
from .output import emit_json

_OF_CALLS = ("renew", "call", "silent-call", "dropped-call", "proxied-call")
_OF_PEOPLE = ("login", "status", "paste", "device")


@subcommand(shares=["home"])
@click.argument("ask", type=click.Choice(["survey", *_OF_CALLS, *_OF_PEOPLE]))
@click.option("--group", is_flag=True, help="Others read the reply too.")
@click.option("--onlooker", is_flag=True, help="Whoever asked may not log in.")
@click.option("--admin", multiple=True, help="Someone who may.")
def plugin(run: Run, ask: str, group: bool, onlooker: bool, admin: tuple[str, ...]) -> int:
    """Answer the plugin with one JSON object. A name or a paste comes on standard input."""
    if ask == "survey":
        from ..chat.survey import survey

        emit_json(survey(home_for(run.context)))
    else:
        answer = _about_call if ask in _OF_CALLS else _reply
        emit_json(answer(run.context, ask, Readers(group, onlooker, admin)))
    return Exit.DONE


def _about_call(context: Context, ask: str, readers: Readers) -> object:
    from ..chat.calls import Stage, judge_call, judge_invitation, renew

    server = find_server(context, read_input(), Want.ANYTHING)
    if ask == "renew":
        return renew(server)
    if ask == "proxied-call":
        return judge_invitation(server, readers)
    return judge_call(server, Stage(ask), readers)


def _reply(context: Context, ask: str, readers: Readers) -> object:
    from ..chat import replies

    work = {
        "login": replies.log_in,
        "status": replies.status,
        "paste": replies.paste,
        "device": replies.device,
    }[ask]
    try:
        parts = work(context, read_input(), readers)
    except McpOAuthError as error:
        parts = [replies.failure(error)]
    return replies.ChatReply(parts)
