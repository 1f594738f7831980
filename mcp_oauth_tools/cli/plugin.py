"""plugin, which only the plugin in Hermes runs. An earlier copy of that may still be loaded."""

import click

from ..codes import Exit
from ..errors import McpOAuthError
from ..servers.context import Context
from .common import Command, Run, read_input, shared
from .output import emit_json

_OF_CALLS = ("renew", "call", "silent-call", "dropped-call")
_OF_PEOPLE = ("login", "status", "paste", "device")


@click.command(cls=Command, hidden=True)
@click.argument("ask", type=click.Choice(["survey", *_OF_CALLS, *_OF_PEOPLE]))
@shared("home")
def plugin(run: Run, ask: str) -> int:
    """Answer the plugin with one JSON object. A name or a paste comes on standard input."""
    answer = _survey if ask == "survey" else _about_call if ask in _OF_CALLS else _reply
    emit_json(answer(run.context, ask))
    return Exit.DONE


def _survey(context: Context, _: str) -> object:
    from ..chat.survey import survey

    return survey(context.roster())


def _about_call(context: Context, ask: str) -> object:
    from ..chat.calls import Stage, judge_call, renew

    server = context.roster().server(read_input())
    stages = {"call": Stage.UNSENT, "silent-call": Stage.SILENT, "dropped-call": Stage.DROPPED}
    return judge_call(server, stages[ask]) if ask in stages else renew(server)


def _reply(context: Context, ask: str) -> object:
    from ..chat import replies

    work = {
        "login": replies.log_in,
        "status": replies.status,
        "paste": replies.paste,
        "device": replies.device,
    }[ask]
    try:
        return work(context, read_input())
    except McpOAuthError as error:
        return replies.Reply([replies.failure(error)])
