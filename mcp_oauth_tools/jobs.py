"""The worker: a process that takes a few named jobs as data, and does each on a thread."""

import json
import os
import signal
import sys
import threading
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager
from dataclasses import dataclass, replace
from functools import cache, lru_cache, partial
from pathlib import Path
from typing import Any, NoReturn

from . import interrupts, startup, threads
from .codes import Reason
from .credential.worker import Job, Outbox, as_data, from_data, messages_in, restart_needed
from .errors import McpOAuthError, explained
from .home.context import Context, OwnHeaders
from .home.server import Server
from .machine.homes import home_in
from .store.home_dir import HomeDir
from .store.store import Store

# Each job's name, with its module and class. A refresh does not pay for importing a login.
_JOBS = {
    "refresh": ("credential.refresh", "Refresh"),
    "redeem": ("login.redeem", "Redemption"),
}
_MOST_CONTEXTS = 8


def serve() -> NoReturn:
    """Do the jobs that come on standard input. Those that were begun outlast its end."""
    for number in interrupts.SIGNALS:  # systemd signals every process of a service.
        signal.signal(number, signal.SIG_IGN)
    worker = _Worker(Outbox(sys.stdout.buffer))
    try:
        for message in messages_in(sys.stdin.buffer):
            worker.take(message)
    finally:
        worker.finish()
        os._exit(0)


@dataclass
class _Task:
    """A job that is under way."""

    is_blocked: bool = False  # Another process has its lock.
    is_unwanted: bool = False  # Its caller is stopping.


class _Worker:
    def __init__(self, answers: Outbox) -> None:
        self._answers = answers
        self._changed = threading.Condition()
        self._tasks: dict[int, _Task] = {}
        # The jobs of one pass share a context, and so read each config once.
        self._context = lru_cache(_MOST_CONTEXTS)(self._new_context)
        answers.send(pid=os.getpid())

    def take(self, message: dict[str, Any]) -> None:
        if "withdraw" in message:
            self._note(message["withdraw"], is_unwanted=True)
            return
        number = message.get("id", -1)
        try:
            work = self._read(message)
            self._tasks[number] = _Task()
            threads.spawn(self._do, number, *work)
        except McpOAuthError as error:
            self._end(number, error=as_data(error))

    def finish(self) -> None:
        with self._changed:
            self._changed.wait_for(lambda: not self._tasks)

    def _read(self, order: dict[str, Any]) -> tuple[Job, Context, HomeDir, str]:
        """Make sense of an order. One from another version is refused before anything is spent."""
        try:
            job, home = from_data(_kind_of(order["job"]), order["arguments"]), order["home"]
            place = HomeDir(Path(home["path"]), tuple(home["flags"]), home["profile"])
            return job, self._context(json.dumps(order["context"])), place, order["server"]
        except (KeyError, TypeError):
            raise restart_needed() from None

    def _new_context(self, described: str) -> Context:
        given = json.loads(described)

        def trace(line: str) -> None:
            self._answers.send(context=given["id"], trace=line)

        return Context(
            given["environ"],
            timeout=given["timeout"],
            own=from_data(OwnHeaders, given["own"]),
            working_folder=given["working_folder"] and Path(given["working_folder"]),
            trace=trace if given["is_traced"] else None,
        )

    def _do(self, number: int, job: Job, context: Context, place: HomeDir, name: str) -> None:
        try:
            server = Server.of(context.once(home_in, place), name)
            self._end(number, result=as_data(job.run(server, partial(self._locked, number))))
        except Exception as error:
            self._end(number, error=as_data(explained(error, context.trace)))

    @contextmanager
    def _locked(self, number: int, store: Store) -> Iterator[None]:
        """Hold a login's lock. Only while a job has to wait for that can it be withdrawn."""
        with ExitStack() as held:
            try:
                held.enter_context(store.locked(wait=False))
            except McpOAuthError as error:
                if error.code is not Reason.LOCK_TIMEOUT:
                    raise
                self._note(number, is_blocked=True)
                held.enter_context(store.locked())
                if not self._note(number, is_blocked=False):
                    raise interrupts.stopping() from None
            yield

    def _note(self, number: int, **news: bool) -> bool:
        """Update a task, and say whether it goes on. It ends once it is blocked and unwanted."""
        with self._changed:
            if number in self._tasks:
                task = self._tasks[number] = replace(self._tasks[number], **news)
                if task.is_blocked and task.is_unwanted:
                    self._end(number, is_withdrawn=True)
            return number in self._tasks

    def _end(self, number: int, **outcome: object) -> None:
        with self._changed:
            try:
                self._answers.send(id=number, **outcome)
            finally:
                self._tasks.pop(number, None)
                self._changed.notify_all()


@cache  # Each loading freezes all that is alive, which could then never be freed.
def _kind_of(name: str) -> type[Job]:
    module, class_name = _JOBS[name]
    kind: type[Job] = getattr(startup.load(f"{__package__}.{module}"), class_name)
    return kind
