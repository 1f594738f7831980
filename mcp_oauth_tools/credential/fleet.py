"""Works on many servers at once."""

import resource
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager
from typing import TypeVar

from .. import threads
from . import worker
from .worker import MOST_JOBS

_Item = TypeVar("_Item")  # A server, or some other piece of work at one.
_Result = TypeVar("_Result")

_MOST_THREADS = 128
_FILES_PER_THREAD = 7  # Sockets to the server and its provider, two locks, a folder and a file.
_TASKS_PER_THREAD = 3  # Itself, a deadline and a DNS lookup.


def each(
    servers: Sequence[_Item],
    work: Callable[[_Item], _Result],
    on_done: Callable[[], None] = lambda: None,
) -> list[_Result]:
    """Do the work on several threads, and give the results in the servers' order."""
    waiting = list(enumerate(servers))[::-1]
    results: dict[int, _Result] = {}
    failures: list[Exception] = []

    def work_through() -> None:
        while not failures:
            try:
                number, server = waiting.pop()
            except IndexError:
                return
            try:
                results[number] = work(server)
                on_done()
            except Exception as error:
                failures.append(error)

    try:
        with _team(len(servers)) as size:
            for thread in [threads.spawn(work_through) for _ in range(size)]:
                thread.join()
    finally:
        waiting.clear()  # After a signal, no other server is begun.
    if failures:
        raise failures[0]
    return [results[number] for number in range(len(servers))]


def affordable(wanted: int = _MOST_THREADS) -> int:
    """Say how many threads may each talk to a server, within the limits on files and tasks."""
    of_the_worker = 2 + MOST_JOBS * _TASKS_PER_THREAD
    open_files = resource.getrlimit(resource.RLIMIT_NOFILE)[0]
    by_files = open_files // _FILES_PER_THREAD if open_files > 0 else wanted
    wanted = min(wanted, by_files, _MOST_THREADS)
    tasks = threads.obtainable(wanted * _TASKS_PER_THREAD + of_the_worker)
    return max(1, (tasks - of_the_worker) // _TASKS_PER_THREAD)


@contextmanager
def _team(servers: int) -> Iterator[int]:
    """Give the number of threads to use, which share one worker."""
    if servers <= 1:
        yield servers
        return

    with worker.kept():
        yield affordable(servers)
