"""The worker: a process that takes a few named jobs as data, and does each on a thread."""

import json
import os
import signal
import sys
import threading
from functools import lru_cache, partial
from pathlib import Path
from typing import Any, NoReturn

from . import interrupts, startup, threads
from .credential.worker import Job, Outbox, as_data, from_data, messages_in, restart_needed
from .errors import McpOAuthError, explained
from .home.context import Context
from .home.server import Server
from .machine.homes import home_in
from .store.home_dir import HomeDir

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


class _Worker:
    def __init__(self, answers: Outbox) -> None:
        self._answers = answers
        self._changed = threading.Condition()
        self._is_spending: dict[int, bool] = {}  # By the number of each job that is under way.
        # The jobs of one pass share a context, and so read each config once.
        self._context = lru_cache(_MOST_CONTEXTS)(self._new_context)
        answers.send(pid=os.getpid())

    def take(self, message: dict[str, Any]) -> None:
        if "withdraw" in message:
            self._withdraw(message["withdraw"])
            return
        number = message.get("id", -1)
        try:
            work = self._read(message)
            self._is_spending[number] = False
            threads.spawn(self._do, number, *work)
        except McpOAuthError as error:
            self._end(number, error=as_data(error))

    def finish(self) -> None:
        with self._changed:
            self._changed.wait_for(lambda: not self._is_spending)

    def _read(self, order: dict[str, Any]) -> tuple[Job, Context, HomeDir, str]:
        """Make sense of an order. One from another version is refused before anything is spent."""
        try:
            module, kind = _JOBS[order["job"]]
            job = from_data(
                getattr(startup.load(f"{__package__}.{module}"), kind), order["arguments"]
            )
            home = order["home"]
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
            agent=given["agent"],
            trace=trace if given["is_traced"] else None,
        )

    def _do(self, number: int, job: Job, context: Context, place: HomeDir, name: str) -> None:
        try:
            server = Server.of(context.once(home_in, place), name)
            self._end(number, result=as_data(job.run(server, partial(self._commit, number))))
        except Exception as error:
            self._end(number, error=as_data(explained(error, context.trace)))

    def _commit(self, number: int) -> None:
        with self._changed:
            if number not in self._is_spending:
                raise interrupts.stopping()
            self._is_spending[number] = True

    def _withdraw(self, number: int) -> None:
        """End a job that is still waiting for its lock, which its caller need not sit out."""
        with self._changed:
            if self._is_spending.get(number) is False:
                self._end(number, error=as_data(interrupts.stopping()))

    def _end(self, number: int, **outcome: object) -> None:
        with self._changed:
            try:
                self._answers.send(id=number, **outcome)
            finally:
                self._is_spending.pop(number, None)
                self._changed.notify_all()
