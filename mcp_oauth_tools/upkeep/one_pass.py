"""One keepalive pass: refresh early, check the rest, and tell of what has changed."""

from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager, suppress
from dataclasses import dataclass, field
from pathlib import Path

from .. import clock
from ..codes import Exit
from ..credential import fleet, worker
from ..credential.repair import retire_spares
from ..errors import McpOAuthError
from ..home.context import Context
from ..home.server import Server
from ..machine.lookup import Skipped, find_servers
from ..report.report import Report
from ..store.schedule import schedule_file
from . import metrics
from .alerts import Change, announce, forget_undelivered
from .visit import Timing, Visit, VisitResult, is_due, is_gone

DEFAULT_WITHIN = 15 * clock.MINUTE

Deliver = Callable[[Change], None]


@dataclass(frozen=True)
class Pass:
    """What one keepalive pass did."""

    servers: list[Report]
    """A report on each login, in the config's order."""
    skipped: list[Skipped]
    """The entries that were passed over."""
    changes: list[Change]
    """Where only changes were asked for, each one that had not been told before."""
    errors: list[McpOAuthError]
    """What failed beside the checks: a hook, or the metrics file."""
    _troubled: list[Report] = field(repr=False)

    @property
    def troubled(self) -> list[Report]:
        """The reports that need attention. A single INCONCLUSIVE does not."""
        return self._troubled

    @property
    def exit_code(self) -> Exit:
        """What `keepalive` exits with."""
        worst = Exit.worst(report.exit_code for report in self.servers)
        return Exit.FAILED if self.errors and worst is Exit.DONE else worst


def make_pass(
    context: Context,
    names: Sequence[str],
    timing: Timing,
    *,
    hook: Deliver | None = None,
    output: Deliver | None = None,
    metrics_file: Path | None = None,
) -> Pass:
    """Visit each server. `hook` and `output` are two audiences, each told every change once."""
    began_at = clock.now()
    homes, servers, skipped = find_servers(context, names)
    for home in homes:
        retire_spares(home)
        if output:
            forget_undelivered(home, servers)
    visited = {(server.home.real_path, server.name) for server in servers}
    errors: list[McpOAuthError] = []

    def begin(server: Server) -> Visit:
        return Visit(server, timing, is_one_of_many=len(servers) > 1).begin()

    def finish(server: Server) -> VisitResult:
        visit = begun.pop(id(server), None)
        result = VisitResult.of(
            (visit if visit and not visit.is_outdated else begin(server)).finish(), timing, visited
        )
        if hook:  # At once, so that a slow server holds up no other's alert.
            with _collecting(errors):
                announce(result, "hook", hook)
        return result

    with worker.kept():
        # Due refreshes come before any probe, which could use up what a host allows.
        due = [server for server in servers if is_due(server, timing)]
        begun = dict(zip(map(id, due), fleet.each(due, begin), strict=True))
        results = fleet.each(servers, finish)
    for home in homes:
        with suppress(McpOAuthError):
            if home.state.status():
                schedule_file(home).update(lambda past: past.noting_pass(began_at))
    if metrics_file:
        with _collecting(errors):
            metrics.write(metrics_file, results)
    told = [announce(result, "output", output) for result in results] if output else []
    for result in [each for each in results if each.is_overtaken()]:
        results.remove(result)
        with suppress(McpOAuthError):
            if is_gone(result.server):
                result.server.store.forget()  # What this pass has written since.
    troubled = [result.report for result in results if result.needs_attention]
    return Pass(
        [each.report for each in results], skipped, list(filter(None, told)), errors, troubled
    )


@contextmanager
def _collecting(errors: list[McpOAuthError]) -> Iterator[None]:
    try:
        yield
    except McpOAuthError as error:
        errors.append(error)
