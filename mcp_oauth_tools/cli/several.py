"""What authorize, login and exchange print for several logins."""

from collections.abc import Sequence

from ..codes import Exit
from ..errors import McpOAuthError
from ..login.finish import Failed
from ..login.invitation import link_message
from ..login.invite import Assessment, assess_each
from ..machine.lookup import Skipped, find_servers
from ..report.report import Report, title
from ..results import NextStep, Started
from . import person, render
from .common import Run, has_terminal
from .output import Output, emit_json, failure_fields

_NO_NEED = "No login needs a person."


def start_all(run: Run, waits: bool) -> int:
    """With `waits`, as for `login`, a link is no success: it is finished, or a person is needed."""
    homes, servers, skipped = find_servers(run.context)
    with run.waiting("Checking"):
        needs = assess_each(servers)
    links = [each.link for each in needs if each.link]
    failed = [Failed(each.report.name, error) for each in needs if (error := _obstacle(each))]
    unsure = [each.report for each in needs if not (each.cause or each.report.verdict.is_good)]
    skipped += [Skipped(r.name, r.profile, f"{r.verdict}, {r.reason}") for r in unsure]
    if links and waits and has_terminal():
        outcomes = person.finish_several(homes, links, run.waiting)
        return _conclude(run, [*outcomes, *failed], skipped)
    if run.as_json:
        steps = [each.next_step for each in links]
        emit_json(
            {
                "servers": links,
                "errors": list(map(_fields, failed)),
                "skipped": skipped,
                "message": link_message(links) if links else None,
                "next_step": steps[0] if steps else NextStep("There is no link to send."),
            }
        )
    else:
        for each in failed:
            person.show_outcome(run.out, each)
        render.skipped(run.out, skipped)
        show_links(run.out, links)
        if not (links or failed):
            run.out.line("No other login needs a person." if unsure else _NO_NEED)
    if links and waits:
        return Exit.PERSON_NEEDED
    return Exit.FAILED if failed else Exit.worst(each.exit_code for each in unsure if not links)


def show_links(out: Output, links: Sequence[Started]) -> None:
    """To the person who is there, or else as a message for an agent to pass on."""
    if has_terminal():
        person.show_links(out, links)
        person.show_how_to_finish(out, links)
    elif links:
        out.line(link_message(links), "\n")
        render.findings(out, [finding for each in links for finding in each.findings])
        for step in dict.fromkeys(each.next_step for each in links):
            render.next_step(out, step)


def show_finished(run: Run, outcomes: Sequence[Report | Failed]) -> int:
    for each in () if run.as_json else outcomes:
        person.show_outcome(run.out, each)
        run.out.line()
    return _conclude(run, outcomes, [])


def _conclude(run: Run, outcomes: Sequence[Report | Failed], skipped: list[Skipped]) -> int:
    reports = [each for each in outcomes if isinstance(each, Report)]
    failed = [each for each in outcomes if isinstance(each, Failed)]
    if run.as_json:
        emit_json({"servers": reports, "errors": list(map(_fields, failed))})
    else:
        good = [title(each.name, each.profile) for each in reports if each.verdict.is_good]
        left = ", ".join(f"{each.name or 'an address'} ({each.error.code})" for each in failed)
        tally = f"{len(good)} of {len(outcomes)} are logged in."
        run.out.prose(f"{tally} Not finished: {left}." if left else tally)
        render.skipped(run.out, skipped)
    return Exit.FAILED if failed else Exit.worst(each.exit_code for each in reports)


def _fields(failed: Failed) -> dict[str, object]:
    return {"name": failed.name, **failure_fields(failed.error)}


def _obstacle(need: Assessment) -> McpOAuthError | None:
    """Why a login that needs a person has no link, as for a rejected key."""
    if need.link or need.cause is None:
        return None
    step = need.report.next_step
    return need.error or McpOAuthError(
        need.report.reason, need.cause, step.message, step.command, step.needs_person
    )
