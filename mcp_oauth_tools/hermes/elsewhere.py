"""Finds a gateway's home that this shell was not told of, as after `sudo` or `docker exec`."""

import os
import re
from collections.abc import Iterator, Mapping
from contextlib import suppress

import psutil

from . import processes

_GATEWAY = re.compile(r"(?:^|[/ ])(?:hermes|hermes_cli[./]main(?:\.py)?)(?: -\S+ \S+)* gateway\b")
_IN_THE_IMAGE = "/opt/data"


def gateway_home(environ: Mapping[str, str]) -> str | None:
    has_config = (path for path in _places(environ) if os.path.isfile(f"{path}/config.yaml"))
    return next(has_config, None)


def _places(environ: Mapping[str, str]) -> Iterator[str]:
    for process in processes.matching(_GATEWAY):
        with suppress(psutil.Error):
            theirs = process.environ()
            yield theirs.get("HERMES_HOME") or f"{theirs.get('HOME')}/.hermes"
    if user := environ.get("SUDO_USER"):
        yield os.path.expanduser(f"~{user}/.hermes")
    yield _IN_THE_IMAGE
