"""Finds a gateway's home that this shell was not told of, as after `sudo` or `docker exec`."""

import os
import re
from collections.abc import Iterator, Mapping
from contextlib import suppress

import psutil

_GATEWAY = re.compile(r"(?:^|[/ ])(?:hermes|hermes_cli[./]main(?:\.py)?)(?: -\S+ \S+)* gateway\b")
_IN_THE_IMAGE = "/opt/data"


def gateway_home(environ: Mapping[str, str]) -> str | None:
    has_config = (path for path in _places(environ) if os.path.isfile(f"{path}/config.yaml"))
    return next(has_config, None)


def _places(environ: Mapping[str, str]) -> Iterator[str]:
    for process in psutil.process_iter(["cmdline"]):
        words = (word.replace(" ", "_") for word in process.info["cmdline"] or ())
        if _GATEWAY.search(" ".join(words)):
            with suppress(psutil.Error):
                theirs = process.environ()
                yield theirs.get("HERMES_HOME") or f"{theirs.get('HOME')}/.hermes"
    if user := environ.get("SUDO_USER"):
        yield os.path.expanduser(f"~{user}/.hermes")
    yield _IN_THE_IMAGE
