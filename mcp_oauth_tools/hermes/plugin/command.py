"""Asks the installed command. mcp_oauth_tools/chat/ has its side."""

import contextvars
import json
import logging
import os
import subprocess
import threading
from collections.abc import Callable, Sequence
from pathlib import Path
from typing import Any

PINNED = "pinned.json"
HOLDS_CALLS = "MCP_OAUTH_HOLDS_CALLS"  # Set where Hermes cannot be refreshing for itself.
UNANSWERED_REPLY = (
    "mcp-oauth could not be run. On the gateway's machine, run `mcp-oauth setup` again."
)

_PATIENCE = 300  # Each wait of the command's has a shorter limit of its own.
_VERDICT = {"stop", "is_mended", "if_lost"}
_FIELDS_OF_ANSWER = {
    "survey": {"servers", "context"},
    **dict.fromkeys(("renew", "call", "silent-call", "dropped-call", "proxied-call"), _VERDICT),
    **{ask: {"parts"} for ask in ("login", "status", "paste", "device")},
}

Answer = dict[str, Any]

log = logging.getLogger("mcp-oauth")


class Unanswered(Exception):
    """The command gave no answer that can be used. The log says why."""


class InstalledCommand:
    def __init__(self, folder: Path) -> None:
        pinned = json.loads((folder / PINNED).read_bytes())
        self._program: list[str] = pinned["program"]
        self.edition: str = pinned["edition"]
        self.home = folder.parent.parent
        self.unloaded = threading.Event()

    def ask(
        self,
        ask: str,
        text: str = "",
        holds_calls: bool = False,
        patience: float | None = _PATIENCE,
        options: Sequence[str] = (),
    ) -> Answer:
        """Run the command, and return its answer or raise `Unanswered`.

        It blocks. The text goes on standard input, since it may be a paste.
        """
        # Hermes' own libraries must not take the place of ours.
        environ = {n: v for n, v in os.environ.items() if n not in ("PYTHONPATH", "PYTHONHOME")}
        environ[HOLDS_CALLS] = "1" if holds_calls else ""
        try:
            done = subprocess.run(
                [*self._program, "plugin", ask, "--home", str(self.home), *options],
                input=text.encode(errors="replace"),
                capture_output=True,
                env=environ,
                cwd="/",
                timeout=patience,
                # Hermes may take a new child for an MCP server, and later kill its whole group.
                start_new_session=True,
                check=True,
            )
            return _read_answer(ask, done.stdout)
        except (OSError, ValueError, subprocess.SubprocessError) as error:
            log.warning("%s did not answer %s: %s", self._program[0], ask, error)
            raise Unanswered from None


def _read_answer(ask: str, output: bytes) -> Answer:
    answer = json.loads(output)
    if not (isinstance(answer, dict) and answer.keys() >= _FIELDS_OF_ANSWER[ask]):
        raise ValueError("it printed JSON that is no answer to that")
    return answer


def spawn(work: Callable[[], object]) -> threading.Thread:
    """Do the work on a new thread.

    The thread keeps Hermes' context, and neither holds up its exit nor crashes.
    """

    def guarded() -> None:
        try:
            work()
        except Unanswered:
            pass
        except Exception:
            log.exception("The plugin failed")

    context = contextvars.copy_context()
    thread = threading.Thread(target=context.run, args=[guarded], name=log.name, daemon=True)
    thread.start()
    return thread
