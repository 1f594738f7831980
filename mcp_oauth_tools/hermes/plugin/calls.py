"""Stands around each tool call, so that one on a dead login is answered and does not hang."""

import functools
import json
import re
import threading
import time
from collections.abc import Callable, Iterator
from contextlib import contextmanager, suppress
from functools import partial
from pathlib import Path
from typing import Any

from . import seams, senders
from .command import UNANSWERED_REPLY, Answer, InstalledCommand, log, spawn
from .watcher import Watcher

_SILENCE = 2
# Hermes rounds a token's life down, and the request has yet to reach the server.
_EXPIRY_MARGIN = 2
_POLL = 0.05
# Hermes' own words for a call that got no answer, as opposed to a tool's error.
_UNANSWERED = re.compile(r'\{"error": "MCP (?:server \'|call failed: (?!M(?:cp|CP)Error))')
_INVITATION = re.compile(r'\{"error": "MCP call failed: [^"]{0,150}A person must log in to ')
_MAY_HAVE_RUN = re.compile(r"It may have run.*?repeating it\. ")
_LOGIN_TOOL = "__mcp_oauth_login"
_NO_PASTE = (
    "In a chat, this tool takes no paste. Have the person send the address as a message of their "
    "own. The login then finishes without you."
)
_CLOSED = '{"error": "MCP call failed: ClosedResourceError'


class _WatchedCall:
    def __init__(self) -> None:
        self.thread = threading.get_ident()
        self.lock = threading.Lock()
        self.has_ended = threading.Event()
        self.is_checked = False
        self.verdict: Answer | None = None  # Why it was stopped.

    def settle(self, verdict: Answer) -> None:
        with self.lock:
            self.is_checked = True
            if verdict["stop"]:
                self.verdict = verdict
                if not self.has_ended.is_set():
                    seams.set_interrupt(True, self.thread)

    def end(self) -> None:
        with self.lock:
            self.has_ended.set()
            if self.verdict:
                seams.set_interrupt(False, self.thread)


class Calls:
    def __init__(self, command: InstalledCommand, watcher: Watcher) -> None:
        self._command = command
        self._watcher = watcher

    def around(
        self, tool_name: str, args: Any, next_call: Callable[[Any], Any], **_: object
    ) -> Any:
        """Make a tool call, or answer in its place where its login is dead.

        If this raises, Hermes makes the call itself, or keeps the result that it already has.
        """
        is_login_tool = tool_name.endswith(_LOGIN_TOOL)
        if is_login_tool and seams.serves_chats() and isinstance(args, dict) and args.get("paste"):
            return _as_result(_NO_PASTE)
        if (name := self._server_of(tool_name)) is None:
            return next_call(args)
        if not self._watcher.servers[name]["is_direct"]:
            return self._through_proxy(name, partial(next_call, args), is_login_tool)
        if (verdict := self._ask_first(name)) and verdict["stop"]:
            return _as_result(verdict["stop"])
        call = _WatchedCall()
        with self._under_way(name, call):
            spawn(partial(self._watch, name, call))
            result = next_call(args)
            if not call.is_checked and _UNANSWERED.match(str(result)):
                call.end()
                _wait_for(partial(self._check, name, call))
        if str(result).startswith(_CLOSED):
            self._watcher.note_broken(name)
        # An answer that came in time is the answer, whatever the check has found.
        if call.verdict is None or not str(result).startswith('{"error":'):
            return result
        if call.verdict["is_mended"]:
            self._watcher.note_broken(name)
            _wait_for(partial(self._watcher.connect, name))
        return _as_result(call.verdict["stop"])

    def _through_proxy(self, name: str, call: Callable[[], Any], is_login_tool: bool) -> Any:
        """Make a call, and take the proxy's login link out of it for readers who may not log in.

        The proxy answers for itself, but cannot know whose turn this is.
        """
        with self._under_way(name, _WatchedCall()):
            result = call()
        is_invitation = is_login_tool or _INVITATION.match(str(result))
        if not (is_invitation and seams.serves_chats()):
            return result
        try:
            stop = self._ask("proxied-call", name)["stop"]
        except Exception:  # Hermes would keep the result, with its link, whoever reads it.
            log.exception("Could not tell who may have a link for %s", name)
            stop = f"No login link can be given for {name}. Do not retry. {UNANSWERED_REPLY}"
        if not stop:
            return result
        return _as_result("".join([*_MAY_HAVE_RUN.findall(str(result)), stop]))

    def _ask(self, ask: str, name: str, holds_calls: bool = False) -> Answer:
        return self._command.ask(ask, name, holds_calls, options=senders.options_for_current())

    @contextmanager
    def _under_way(self, name: str, call: _WatchedCall) -> Iterator[None]:
        self._watcher.calls[call] = name
        try:
            if name in self._watcher.connecting:  # Meanwhile Hermes knows none of its tools.
                _wait_for(partial(self._watcher.wait_until_connected, name))
            yield
        finally:
            call.end()
            del self._watcher.calls[call]

    def _server_of(self, tool_name: str) -> str | None:
        if not tool_name.startswith("mcp__"):
            return None
        names = [name for name in self._watcher.servers if tool_name.startswith(_prefix_of(name))]
        return names[0] if len(names) == 1 else None

    def _ask_first(self, name: str) -> Answer | None:
        """Check the login before a call, if it is known to be dead or Hermes would refresh it."""
        verdicts: list[Answer] = []

        def is_doubtful() -> bool:
            server = self._watcher.servers[name]
            return server["is_logged_out"] or _is_expiring(server["token_file"])

        def ask() -> None:
            with self._watcher.lock_of(name):
                if is_doubtful():
                    is_idle = seams.has_session(name)
                    verdicts.append(self._ask("call", name, holds_calls=is_idle))
                    if verdicts[0]["is_mended"]:
                        self._watcher.connect(name)

        if is_doubtful() and not _wait_for(ask):
            return {"stop": "The call was interrupted before it was sent."}
        return verdicts[0] if verdicts else None

    def _watch(self, name: str, call: _WatchedCall) -> None:
        deadline, stranded = time.monotonic() + _SILENCE, None
        while not (call.has_ended.wait(_POLL) or call.verdict):
            request = seams.stranded_request(name)
            if request is not None and request is not stranded:
                stranded = request
                self._check(name, call, stranded)
            elif time.monotonic() >= deadline and not call.is_checked:
                self._check(name, call)

    def _check(self, name: str, call: _WatchedCall, stranded: object = None) -> None:
        with self._watcher.lock_of(name):
            # Calls that were sent together share the one check, since a second would see it mended.
            together: list[Any] = self._watcher.calls_to(name)
            if call.verdict or call not in together:
                return
            verdict = self._ask("silent-call" if stranded is None else "dropped-call", name)
            # Hermes may have given that request up meanwhile, and be trying again by itself.
            is_lost = stranded is not None and seams.awaited_request(name) is stranded
            if is_lost and not verdict["stop"]:
                verdict["stop"] = verdict["if_lost"]
            for each in together:
                if each is call or (verdict["stop"] and (is_lost or not each.is_checked)):
                    each.settle(verdict)


@functools.lru_cache(maxsize=1024)
def _prefix_of(name: str) -> str:
    return f"mcp__{re.sub(r'[^A-Za-z0-9_]', '_', name)}__"


def _is_expiring(token_file: str | None) -> bool:
    """Tell whether the token is about to expire, by the file itself, as Hermes will."""
    with suppress(OSError, ValueError, TypeError, KeyError):
        expires_at = json.loads(Path(token_file or "").read_bytes())["expires_at"]
        return bool(time.time() >= expires_at - _EXPIRY_MARGIN)
    return False


def _wait_for(work: Callable[[], object]) -> bool:
    """Do the work on another thread, and wait for it.

    Returns False if the person interrupts the turn first. The work then goes on.
    """
    thread = spawn(work)
    while thread.is_alive() and not seams.is_interrupted():
        thread.join(_POLL)
    return not thread.is_alive()


def _as_result(text: str) -> str:
    return json.dumps({"error": text}, ensure_ascii=False)
