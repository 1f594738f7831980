"""Works on many servers at once."""

import resource
from collections.abc import Callable, Sequence
from concurrent.futures import ThreadPoolExecutor, as_completed
from typing import TypeVar

from .gateway import Server

_Result = TypeVar("_Result")

_MOST_THREADS = 128
_FILES_PER_THREAD = 7  # Sockets to the server and its provider, two locks, a folder and a file.


def each(
    servers: Sequence[Server],
    work: Callable[[Server], _Result],
    on_done: Callable[[], None] = lambda: None,
) -> list[_Result]:
    """The results in the servers' order."""
    open_files = resource.getrlimit(resource.RLIMIT_NOFILE)[0]
    affordable = open_files // _FILES_PER_THREAD if open_files > 0 else _MOST_THREADS
    pool = ThreadPoolExecutor(max(1, min(affordable, _MOST_THREADS)))
    try:
        futures = [pool.submit(work, server) for server in servers]
        for _ in as_completed(futures):
            on_done()
        return [future.result() for future in futures]
    finally:
        pool.shutdown(wait=False, cancel_futures=True)
