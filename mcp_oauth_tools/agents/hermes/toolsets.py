"""The lists in config.yaml that allow or forbid a server by its name."""

from typing import Any

from ...files.edits import Changes, KeyPath, at
from ..config.entry import WrittenEntry
from ..config.file import SECTION

_BY_PLATFORM = "platform_toolsets"
_NO_SERVERS = "no_mcp"


def after_renaming(document: Any, name: str, new_name: str) -> Changes:
    renamed = {name: new_name, f"mcp-{name}": f"mcp-{new_name}"}
    return {
        path: [renamed.get(str(each), each) for each in listed]
        for path, listed in _lists(document).items()
        if not renamed.keys().isdisjoint(map(str, listed))
    }


def after_dropping(document: Any, name: str) -> Changes:
    """Hermes gives every server to a platform whose list names none that is there."""
    others = {
        str(each)
        for each, raw in at(document, (SECTION,)).items()
        if str(each) != name and isinstance(raw, dict) and WrittenEntry(raw, {}).is_enabled
    }
    return {
        path: [_NO_SERVERS if str(each) == name else each for each in listed]
        for path, listed in _lists(document).items()
        if path[0] == _BY_PLATFORM
        and name in map(str, listed)
        and others.isdisjoint(map(str, listed))
    }


def _lists(document: Any) -> dict[KeyPath, list[Any]]:
    paths: list[KeyPath] = [
        (_BY_PLATFORM, str(platform)) for platform in at(document, (_BY_PLATFORM,))
    ]
    paths += [("agent", "disabled_toolsets"), ("toolsets",)]
    found = {path: at(document, path[:-1]).get(path[-1]) for path in paths}
    return {path: listed for path, listed in found.items() if isinstance(listed, list)}
