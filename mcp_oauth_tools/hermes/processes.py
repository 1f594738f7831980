"""Finds Hermes' processes on this machine."""

import re
from collections.abc import Iterator

import psutil


def matching(command_line: re.Pattern[str]) -> Iterator[psutil.Process]:
    for process in psutil.process_iter(["cmdline"]):
        # Only whole arguments count, not a shell script that mentions the words.
        words = (word.replace(" ", "_") for word in process.info["cmdline"] or ())
        if command_line.search(" ".join(words)):
            yield process
