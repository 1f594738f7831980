"""The `keepalive` command."""

import gc
import itertools
import sys
import time
from collections.abc import Callable, Iterator
from functools import partial
from pathlib import Path

import click

from .. import clock
from ..codes import Exit
from ..errors import McpOAuthError
from ..interrupts import Stopped
from ..machine.lookup import find_servers
from ..upkeep.alerts import Change, run_hook
from ..upkeep.one_pass import DEFAULT_WITHIN, Pass, make_pass
from ..upkeep.visit import Timing
from . import render
from .common import ONLINE, Run, duration, names_argument, subcommand
from .output import Output, show_error

_HOOK_PATIENCE_IN_TIMEOUTS = 2


@subcommand(
    "mcp-oauth keepalive --all-profiles",
    "mcp-oauth keepalive --every 5m --on-change ./notify.sh",
    shares=[*ONLINE, "all-profiles"],
)
@names_argument
@click.option(
    "--within",
    type=duration,
    default=DEFAULT_WITHIN,
    metavar="TIME",
    help="Refresh what expires this soon (15m).",
)
@click.option(
    "--every", type=duration, metavar="TIME", help="Repeat until stopped. Implies --only-changes."
)
@click.option(
    "--only-changes", is_flag=True, help="Print a verdict once, when it changes, with the link."
)
@click.option(
    "--on-change", metavar="COMMAND", help="Run this once per change, with JSON on standard input."
)
@click.option(
    "--metrics",
    "metrics_file",
    type=click.Path(dir_okay=False, path_type=Path),
    help="Write Prometheus metrics here.",
)
def keepalive(
    run: Run,
    names: tuple[str, ...],
    within: float,
    every: float | None,
    only_changes: bool,
    on_change: str | None,
    metrics_file: Path | None,
) -> int:
    """Refresh what is about to expire, and check the rest. Silent when all is well."""
    if every and run.as_json:
        raise click.UsageError(
            "--json is one object, so it cannot go with --every. Use --on-change."
        )
    timing = Timing(max(within, 2 * (every or 0)), every)
    patience = run.timeout * _HOOK_PATIENCE_IN_TIMEOUTS
    hook = partial(run_hook, on_change, patience) if on_change else None
    output = partial(_show_change, run, itertools.count()) if only_changes or every else None

    def one_pass() -> Exit:
        made = make_pass(
            run.context, names, timing, hook=hook, output=output, metrics_file=metrics_file
        )
        run.show(made, partial(_show_pass, with_troubles=output is None))
        return made.exit_code

    if every is None:
        return one_pass()
    find_servers(run.context, names)  # A misspelt name fails now, and not for ever after.
    return _repeat(one_pass, every)


def _repeat(one_pass: Callable[[], Exit], every: float) -> Exit:
    try:
        while True:
            next_pass = time.monotonic() + every
            try:
                one_pass()
            except McpOAuthError as error:
                show_error(Output(sys.stderr), error)
            gc.collect()
            clock.sleep(next_pass - time.monotonic())
    except Stopped:
        return Exit.DONE


def _show_change(run: Run, shown: Iterator[int], change: Change) -> None:
    if not run.as_json:
        run.out.line("\n" if next(shown) else "", change.message)


def _show_pass(out: Output, made: Pass, with_troubles: bool) -> None:
    for report in made.troubled if with_troubles else ():
        render.headline(out, report)
        render.trouble(out, report, titled=False)
    for error in made.errors:
        show_error(Output(sys.stderr), error)
