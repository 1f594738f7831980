"""How the change of an agent's entry looks."""

from ..connect.outcome import AgentChange
from ..errors import NextStep
from ..redact import printable
from . import render
from .output import Output, Piece


def show_change(
    out: Output, change: AgentChange, state: Piece, step: NextStep | None = None, indent: int = 0
) -> None:
    agent, margin = change.agent, " " * indent
    place = f"{change.entry} in {agent.file}" if change.entry else str(agent.file)
    place += f", for {agent.project}" if agent.project and not agent.is_shared else ""
    out.line(margin, Piece(f"{agent.label}:", "bold"), " ", state)
    out.line(margin, "  ", Piece(printable(place), "dim"))
    render.findings(out, change.findings, step, indent + 2)


def show_diff(out: Output, change: AgentChange) -> None:
    for line in change.diff:
        out.line("  ", Piece(line, "green" if line.startswith("+") else "red"))


def state_of(change: AgentChange, done: str, dry_run: bool = False) -> Piece:
    """Say what became of it. `done` is the word for a change that was made."""
    if change.has_failed:
        return Piece("not changed", "red")
    if change.passed_over:
        return Piece("passed over", "yellow")
    state = f"already {done}" if not change.changed else f"would be {done}" if dry_run else done
    return Piece(f"{state}, and its tools were listed" if change.proven else state, "green")
