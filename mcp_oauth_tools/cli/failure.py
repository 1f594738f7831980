"""Reports whatever ended a command, as text or as JSON. Never a bare traceback."""

import sys

import click

from .. import redact
from ..codes import Exit, Failure
from ..errors import McpOAuthError, explained
from .output import Output, Piece, emit_json, failure_fields


def report_failure(exception: Exception, argv: list[str]) -> int:
    if isinstance(exception, click.exceptions.NoArgsIsHelpError):
        click.echo(exception.format_message(), err=True)
        return Exit.USAGE
    error = _as_error(exception, verbose="--verbose" in argv)
    if "--json" in argv:
        emit_json(failure_fields(error))
    else:
        show_error(Output(sys.stderr), error)
    return error.exit_code


def show_error(
    out: Output, error: McpOAuthError, name: str | None = None, with_command: bool = True
) -> None:
    """Word an error for a terminal. `name` is its server's, where there are several."""
    out.prose(
        f"{name}: {error.message}" if name else error.message, lead=Piece("Error:", "bold red")
    )
    out.prose(error.remedy)
    if error.authorize_url:
        out.line()
        out.line(error.authorize_url)
        out.line()
    if error.command and with_command:
        out.command(error.command)


def _as_error(exception: Exception, verbose: bool) -> McpOAuthError:
    if isinstance(exception, McpOAuthError):
        return exception
    if not isinstance(exception, click.UsageError):
        return explained(exception, Output(sys.stderr).line if verbose else None)
    message = redact.printable(exception.format_message())
    if isinstance(exception, click.exceptions.NoSuchCommand):  # The word itself may be a secret.
        nearest = (exception.possibilities or [])[:1]
        message = "There is no such command." + "".join(f" Did you mean {n}?" for n in nearest)
    elif isinstance(exception, click.NoSuchOption) and not (exception.ctx and exception.ctx.parent):
        message += " A command's options come after its name."
    path = exception.ctx.command_path if exception.ctx else "mcp-oauth"
    return McpOAuthError(Failure.USAGE, message, "See the help.", f"{path} --help")
