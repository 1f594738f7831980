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

_PATIENCE = 300  # Each wait of the command's has a shorter limit of its own.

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
            return dict(json.loads(done.stdout))
        except (OSError, ValueError, subprocess.SubprocessError) as error:
            log.warning("%s did not answer %s: %s", self._program[0], ask, error)
            raise Unanswered from None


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

    thread = threading.Thread(target=contextvars.copy_context().run, args=[guarded], daemon=True)
    thread.start()
    return thread
