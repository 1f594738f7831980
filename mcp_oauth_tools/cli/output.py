"""Writes for people and for scripts: text, wrapped and coloured on a terminal, JSON and errors."""

import itertools
import json
import os
import sys
import textwrap
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager
from dataclasses import fields
from functools import cached_property
from typing import TYPE_CHECKING, Any, NamedTuple, TextIO

import click

from .. import inert, redact
from ..codes import Exit, Failure
from ..errors import McpOAuthError, explained

if TYPE_CHECKING:
    from rich.console import Console

_WIDEST_PROSE = 100


class Piece(NamedTuple):
    text: str
    style: str = ""


def failure_fields(error: McpOAuthError) -> dict[str, object]:
    from ..wording.for_chat import for_person

    message = for_person(error)
    beside = {"authorize_url": error.authorize_url, "message": message and inert.text(message)}
    return {"error": error, **{name: value for name, value in beside.items() if value}}


def emit_json(document: object) -> None:
    def plain(value: Any) -> object:
        if isinstance(value, McpOAuthError):
            return _error_fields(value)
        if hasattr(value, "dump"):
            return value.dump()
        names = (each.name for each in fields(value))
        return {name: getattr(value, name) for name in names if not name.startswith("_")}

    print(json.dumps(document, indent=2, default=plain), flush=True)


class Output:
    def __init__(self, stream: TextIO) -> None:
        self._stream = stream
        self._is_fancy = (
            stream.isatty() and not os.environ.get("NO_COLOR") and os.environ.get("TERM") != "dumb"
        )

    @cached_property
    def _console(self) -> "Console":
        from rich.console import Console

        return Console(file=self._stream, highlight=False, markup=False, emoji=False)

    @property
    def _columns(self) -> int:
        if not self._stream.isatty():
            return sys.maxsize
        return os.get_terminal_size(self._stream.fileno()).columns or 80

    def line(self, *pieces: Piece | str) -> None:
        """Write a line as it is, never wrapped: a URL or a command must survive being copied."""
        styled = [piece if isinstance(piece, Piece) else Piece(piece) for piece in pieces]
        if self._is_fancy:
            from rich.text import Text

            self._console.print(Text.assemble(*styled), soft_wrap=True)
        else:
            print("".join(piece.text for piece in styled), file=self._stream, flush=True)

    def prose(
        self, text: str, lead: Piece | None = None, indent: int = 0, hang: bool = False
    ) -> None:
        """Wrap the first line. Any after it are YAML or the like, and stay as they are."""
        first, *verbatim = text.split("\n")
        margin, opening = " " * indent, f"{lead.text} " if lead else ""
        hanging = " " * len(opening) if hang else ""
        lines = self._wrapped(first, margin + opening, margin + hanging)
        if lines[0].strip():
            self.line(margin, lead or "", lines[0][indent + len(lead.text if lead else "") :])
        for line in (*lines[1:], *verbatim):
            self.line(line)

    def command(self, command: str, indent: int = 2) -> None:
        self.line(" " * indent, Piece(command, "bold cyan"))

    def table(self, heads: Sequence[str], rows: Sequence[Sequence[Piece | str]]) -> None:
        cells = [[c if isinstance(c, Piece) else Piece(c) for c in row] for row in rows]
        cells.insert(0, [Piece(head, "dim") for head in heads])
        widths = [max(len(cell.text) for cell in column) + 2 for column in zip(*cells, strict=True)]
        # Fewer columns beat wrapped rows.
        while len(widths) > 2 and sum(widths) - 2 > self._columns:
            widths.pop()
        for *row, last in (each[: len(widths)] for each in cells):
            self.line(
                *(Piece(c.text.ljust(w), c.style) for c, w in zip(row, widths, strict=False)), last
            )

    @contextmanager
    def spinner(self, label: str, total: int) -> Iterator[Callable[[], None]]:
        """Spin, on a terminal only. The function that it gives counts one of `total` as done."""
        if not self._is_fancy:
            yield lambda: None
            return
        done = itertools.count(1)
        with self._console.status(label) as status:
            yield lambda: status.update(f"{label} {next(done)}/{total}" if total > 1 else label)

    def _wrapped(self, text: str, first_indent: str, indent: str) -> list[str]:
        if not self._stream.isatty() or not text.strip():
            return [first_indent + text]
        return textwrap.wrap(
            text,
            min(self._columns, _WIDEST_PROSE) - 1,
            initial_indent=first_indent,
            subsequent_indent=indent,
            break_long_words=False,
            break_on_hyphens=False,
        )


def _error_fields(error: McpOAuthError) -> dict[str, object]:
    names = ("code", "message", "remedy", "needs_person", "command", "authorize_url")
    return {name: value for name in names if (value := getattr(error, name)) is not None}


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
