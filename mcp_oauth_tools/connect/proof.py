"""Starts an entry as its agent would, before it is written."""

import subprocess

from .. import exact_json
from ..codes import Code, Failure, Notice, Reason
from ..errors import TRY_LATER, Finding, McpOAuthError
from ..files.edits import at
from ..home.context import Context
from ..home.launch import LIVE, PASSED_ON_BY_ALL, as_owner, own_program
from ..home.server import Server
from ..mcp import messages
from .proposal import Proposal, leading_to_homes

_PATIENCE_IN_TIMEOUTS = 8
_CODES: dict[str, Code] = {code.value: code for code in (*Reason, *Failure)}


def tried(server: Server, proposal: Proposal) -> list[Finding]:
    """Prove an entry. A login that needs a person is no fault of it: they can log in through it."""
    try:
        _prove(server, proposal)
    except McpOAuthError as error:
        if error.code is Reason.VARIABLE_HIDDEN:
            message = "The entry starts, but needs a variable from a vault, so it was not proved."
            return [Finding.of(Notice.TOKEN_UNPROVEN, message, "Try a call in the agent.")]
        if not error.needs_login:
            raise
        message = f"The entry starts, but {server.name} needs a login ({error.code})."
        remedy = "Log in from inside the agent, or see what the diagnosis says."
        return [Finding.of(Notice.LOGIN_NEEDED, message, remedy, server.command("diagnose"))]
    return []


def _prove(server: Server, proposal: Proposal) -> None:
    """Start the entry's command, and raise unless the server itself has answered."""
    agent, entry, proxied = proposal.entry.config, proposal.after, proposal.proxied
    given, command = server.home.context.environ, agent.started_by(entry)
    inherited = (*PASSED_ON_BY_ALL, *(leading_to_homes(server) if proxied.is_portable else ()))
    environ = {name: given[name] for name in inherited if name in given}
    if proxied.is_portable:  # Its program may be anyone's choice, and so may a project's variables.
        command = [*own_program(server.home, given), *command[len(proxied.program) :]]
    written = {} if agent.is_shared else at(entry, (agent.env_key,))
    own = {str(name): agent.expanded(str(value)) for name, value in written.items()}
    own |= {name: agent.environ[name] for name in proposal.passed_on if name in agent.environ}
    launch, proved = (*command, *environ.items(), *own.items()), server.home.context.once(_proved)
    if launch in proved:  # Many agents and projects get the very same entry.
        return
    live = {"_meta": {LIVE: True}}
    asked = [
        messages.request(1, "initialize", messages.HELLO),
        messages.INITIALIZED,
        messages.request(2, "tools/list", live),
    ]
    patience = server.timeout * _PATIENCE_IN_TIMEOUTS
    try:
        done = subprocess.run(
            command,
            input=b"".join(exact_json.encode(each) + b"\n" for each in asked),
            capture_output=True,
            timeout=patience,
            check=False,
            **as_owner(server.home, environ, own),
        )
    except subprocess.TimeoutExpired:
        raise McpOAuthError(
            Reason.TIMEOUT, f"No answer came within {patience:g} s.", TRY_LATER
        ) from None
    except (OSError, ValueError) as error:
        raise _no_start(server, str(error)) from None
    answers = (each for line in done.stdout.splitlines() for each in messages.decode(line))
    answer = next((each for each in answers if each.get("id") == 2), None)
    if answer is None:
        raise _no_start(server, done.stderr.decode(errors="replace"))
    if (failure := messages.section(answer, "error")) and not messages.is_unknown_method(answer):
        data = messages.section(failure, "data")
        code = _CODES.get(str(data.get("reason")), Reason.RPC_ERROR)
        cause = server.redactor.quote(failure.get("message"))
        raise McpOAuthError(
            code,
            f"The entry was started, and failed with {cause}.",
            "Mend that, and connect again.",
            server.command("diagnose"),
            is_verdict=data.get("needs_person") is True,
        )
    proved.add(launch)


def _proved(_: Context) -> set[object]:
    return set()


def _no_start(server: Server, words: str) -> McpOAuthError:
    message = f"The proxy did not start. It says {server.redactor.quote(words)}."
    return McpOAuthError(
        Reason.WORKER_FAILED, message, "Install mcp-oauth where the home's owner can run it."
    )
