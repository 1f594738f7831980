"""keepalive."""

import functools
import gc
import sys
import time
from dataclasses import dataclass
from pathlib import Path

import click

from .. import clock
from ..check.mode import Timing
from ..check.repair import retire_spares
from ..codes import Exit
from ..errors import McpOAuthError
from ..servers.selection import Skipped, select
from ..upkeep import metrics
from ..upkeep.alerts import Change, announce, run_hook
from ..upkeep.outcome import Upkeep
from ..upkeep.visit import keep_alive
from . import render
from .common import ONLINE, Run, duration, example, names_argument, shared
from .failure import error_fields, show_error
from .output import Output, emit_json
from .signals import Stopped

_HOOK_PATIENCE_IN_TIMEOUTS = 2


@click.command(
    epilog=example(
        "mcp-oauth keepalive --all-profiles",
        "mcp-oauth keepalive --every 5m --on-change ./notify.sh",
    )
)
@names_argument
@click.option(
    "--within",
    type=duration,
    default="15m",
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
@shared(*ONLINE, "all-profiles")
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
    if every is None:
        return _Pass(run, names, Timing(within), only_changes, on_change, metrics_file).make()
    if run.as_json:
        raise click.UsageError(
            "--json is one object, so it cannot go with --every. Use --on-change."
        )
    timing = Timing(max(within, 2 * every), every)
    each_pass = _Pass(run, names, timing, True, on_change, metrics_file)
    select(run.gateways(), list(names))  # A misspelt name fails now, and not for ever after.
    try:
        while True:
            next_pass = time.monotonic() + every
            try:
                each_pass.make()
            except McpOAuthError as error:
                show_error(Output(sys.stderr), error)
            gc.collect()
            clock.sleep(next_pass - time.monotonic())
    except Stopped:
        return Exit.DONE


@dataclass(frozen=True)
class _Pass:
    run: Run
    names: tuple[str, ...]
    timing: Timing
    only_changes: bool
    hook: str | None
    metrics_file: Path | None

    def make(self) -> int:
        gateways = self.run.gateways()
        servers, skipped = select(gateways, list(self.names))
        for gateway in gateways:
            retire_spares(gateway)
        errors: list[McpOAuthError] = []
        upkeeps = keep_alive(servers, self.timing, functools.partial(self._tell_hook, errors))
        if self.metrics_file:
            try:
                metrics.write(self.metrics_file, upkeeps)
            except McpOAuthError as error:
                errors.append(error)
        if self.run.as_json:
            self._emit(upkeeps, skipped, errors)
        else:
            self._show(upkeeps, errors)
        return Exit.worst(upkeep.report.exit_code for upkeep in upkeeps) or int(bool(errors))

    def _tell_hook(self, errors: list[McpOAuthError], upkeep: Upkeep) -> None:
        if self.hook:
            patience = self.run.timeout * _HOOK_PATIENCE_IN_TIMEOUTS
            try:
                announce(upkeep, "hook", functools.partial(run_hook, self.hook, patience))
            except McpOAuthError as error:
                errors.append(error)

    def _emit(
        self, upkeeps: list[Upkeep], skipped: list[Skipped], errors: list[McpOAuthError]
    ) -> None:
        changes: list[Change] = []
        for upkeep in upkeeps if self.only_changes else ():
            announce(upkeep, "output", changes.append)
        reports, failures = [each.report for each in upkeeps], list(map(error_fields, errors))
        emit_json({"servers": reports, "skipped": skipped, "changes": changes, "errors": failures})

    def _show(self, upkeeps: list[Upkeep], errors: list[McpOAuthError]) -> None:
        out = self.run.out

        def show_change(change: Change) -> None:
            out.line(change.message)
            if change.next_step.command:
                out.command(change.next_step.command)

        for upkeep in upkeeps:
            if self.only_changes:
                announce(upkeep, "output", show_change)
            elif upkeep.needs_attention:
                render.headline(out, upkeep.report)
                render.trouble(out, upkeep.report, titled=False)
        for error in errors:
            show_error(Output(sys.stderr), error)
