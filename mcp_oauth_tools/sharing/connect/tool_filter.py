"""Gives a new entry the holder's tool filter, which guards the account and not just one agent."""

import re
from typing import Any

from ... import redact
from ...agents.target import Target
from ...codes import Notice
from ...errors import Finding
from ...files.edits import assigned, at
from ...servers.server import Server


def carried(server: Server, target: Target | None) -> tuple[dict[str, Any], list[Finding]]:
    """The keys for the new entry, or else the finding that it cannot have them."""
    written = server.agent.written(server.name)
    if target and target.is_profile:  # Another profile reads them just as the holder does.
        return {key: written[key] for key in ("tools", "trust") if key in written}, []
    allowed, denied = (_names(at(written, ("tools",)).get(key)) for key in ("include", "exclude"))
    if not (names := allowed or denied):  # With both, only the first counts.
        return {}, []
    path = target and target.filter_paths[0 if allowed else 1]
    has_pattern = any(re.search(r"[*?\[]", name) for name in names)
    if target and path and (target.takes_patterns or not has_pattern):
        return at(assigned(None, path, names), ()), []
    rule = f"{'allows only' if allowed else 'excludes'} {', '.join(names)}"
    message = (
        f"{server.words.config} {rule}. The new entry cannot say that, so "
        f"{target.title if target else 'the client'} is offered every tool."
    )
    remedy = "Deny the unwanted ones in its own permission settings, or do not connect it."
    return {}, [Finding.of(Notice.FILTER_NOT_CARRIED, redact.printable(message), remedy)]


def _names(value: object) -> list[str]:
    if isinstance(value, list):
        return list(map(str, value))
    return [value] if isinstance(value, str) else []
