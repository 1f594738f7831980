"""The file in which Hermes keeps its cron jobs."""

import json
from collections.abc import Callable
from typing import Any

from .. import redact
from ..files import user_files
from ..files.edits import at
from ..files.folder import MIB
from ..models import parse_json
from ..store.home_dir import HomeDir
from .toolsets import Words

_FILE = "cron/jobs.json"
_SIZE_LIMIT = 16 * MIB
_TOOLSETS = "enabled_toolsets"
_PATIENCE = 30


def jobs_of(home: HomeDir) -> list[dict[str, Any]]:
    file = home.read(home.path / _FILE, _SIZE_LIMIT)
    return _jobs_in(parse_json(file.data, strict=False) if file else None)


def toolset_changes(home: HomeDir, change: Callable[[Words], Words]) -> list[str]:
    """As the lines of a diff."""
    return [
        redact.printable(f"+ the cron job {job.get('name')}: {job[_TOOLSETS]}")
        for job in _changed(jobs_of(home), change)
    ]


def change_toolsets(home: HomeDir, change: Callable[[Words], Words]) -> None:
    """`hermes cron edit` cannot, so this takes the lock that it would take."""

    def rewritten(data: bytes) -> bytes:
        document = parse_json(data, strict=False)
        return (
            json.dumps(document, indent=2).encode()
            if _changed(_jobs_in(document), change)
            else data
        )

    if toolset_changes(home, change):
        with (home.folder / "cron").lock(".jobs.lock", _PATIENCE):
            user_files.rewrite(home.folder, _FILE, rewritten, _SIZE_LIMIT, mode=None)


def _changed(jobs: list[dict[str, Any]], change: Callable[[Words], Words]) -> list[dict[str, Any]]:
    """Changes the jobs in place, and returns those that differ now."""
    changed = []
    for job in jobs:
        if isinstance(words := job.get(_TOOLSETS), list) and (new := change(words)) != words:
            job[_TOOLSETS] = new
            changed.append(job)
    return changed


def _jobs_in(document: object) -> list[dict[str, Any]]:
    listed = document if isinstance(document, list) else at(document, ()).get("jobs")
    return [job for job in listed if isinstance(job, dict)] if isinstance(listed, list) else []
