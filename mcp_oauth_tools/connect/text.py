"""Makes an entry's change in the text of an agent's config, and undoes it."""

import codecs
import os
from contextlib import suppress

from .. import redact
from ..agents.agent import Agent, Raw
from ..errors import McpOAuthError
from ..files.edits import Changes, KeyPath, UnsafeEdit, as_json, assigned, at, is_as_intended
from ..machine.entries import AgentEntry
from ..store.connections import Connection
from .proposal import Proposal

_LONGEST_SPLICE = 64 * 1024


def with_entry(proposal: Proposal, data: bytes) -> tuple[bytes, Connection]:
    """Give the new file, and the record that can undo it."""
    entry, connection = proposal.entry, proposal.connection
    config, text = entry.config, _as_read(entry, data)
    edited = (
        config.syntax.assign_all(text, _changes(entry, proposal.keys)) if proposal.keys else text
    )
    if entry.proxied:
        connection = _following(connection, text, edited)
    else:
        made_file = not os.path.exists(config.file)
        connection = connection.but(splice=_difference(text, edited), made_file=made_file)
    return _encoded_like(data, config.finished(edited, starts_us=True)), connection


def with_keys(
    entry: AgentEntry, keys: Raw, connection: Connection | None, data: bytes
) -> tuple[bytes, Connection | None]:
    """Change an entry of ours, and give the new file with the record that can still undo it."""
    text = _as_read(entry, data)
    edited = entry.config.syntax.assign_all(text, _changes(entry, keys))
    return _encoded_like(data, edited), connection and _following(connection, text, edited)


def with_allowed(config: Agent, name: str, is_allowed: bool, data: bytes) -> bytes:
    """Put a name on the config's list of allowed servers, or take it off."""
    before = config.allow_list(config.parse(data))
    after = [*(each for each in before if each != name), *([name] if is_allowed else [])]
    if not (config.server_lists and before and after):  # An empty list would allow them all.
        return data
    text = config.syntax.assign_all(data.decode("utf-8-sig"), {config.server_lists[0]: after})
    return _encoded_like(data, text)


def without_entry(
    entry: AgentEntry, keys: Raw | None, connection: Connection | None, data: bytes
) -> bytes | None:
    """Give the file with these keys of our entry changed, or with None all of it gone.

    Give None where we made the file, and it has nothing else.
    """
    config, text = entry.config, _as_read(entry, data)
    path = config.path_of(entry.name)
    changes = {path: None} if keys is None else _changes(entry, keys)
    edited = _spliced_back(config, text, path, changes, connection)
    if edited is None:
        edited = config.syntax.assign_all(text, changes)
    if keys is None and (limits := config.after_dropping(config.parse(data), entry.name)):
        edited = config.syntax.assign_all(edited, limits)
    if not any(map(config.proxied, config.entries_in(config.parse(edited.encode())).values())):
        edited = config.finished(edited, starts_us=False)
    is_spent = connection and connection.made_file and not edited.strip()
    return None if is_spent else _encoded_like(data, edited)


def beside_the_entry(agent: Agent, before: bytes, after: bytes) -> list[str]:
    """Give the lines of a diff for the setting that an agent needs outside its entries."""
    line = agent.finished("", starts_us=True).strip()
    was_there, is_there = (line.encode() in data for data in (before, after))
    return [] if was_there == is_there else [f"{'+' if is_there else '-'} {line}"]


def keep_limits(agent: Agent, name: str, dry_run: bool) -> list[str]:
    """Keep an entry's limits before it goes, and give a diff of all that changes outside it."""
    changes = agent.after_dropping(agent.document, name).items()
    lines = [redact.printable(f"+ {'.'.join(path)}: {value}") for path, value in changes]
    return [*lines, *agent.before_dropping(name, dry_run)]


def _as_read(entry: AgentEntry, data: bytes) -> str:
    """Give a file's text, provided that the entry is still what we worked from."""
    if at(entry.config.parse(data), entry.config.path_of(entry.name)) != entry.raw:
        raise UnsafeEdit("the entry has just been changed by something else")
    return data.decode("utf-8-sig")


def _changes(entry: AgentEntry, keys: Raw) -> Changes:
    """Give a change for each key. Removals come last, so that the entry is never empty."""
    path, in_order = (
        entry.config.path_of(entry.name),
        sorted(keys.items(), key=lambda p: p[1] is None),
    )
    return {(*path, key): value for key, value in in_order} if entry.raw else {path: dict(keys)}


def _following(connection: Connection, text: str, edited: str) -> Connection:
    """Give the record with a splice that undoes this further edit too."""
    if text == edited or not (connection.splice and text.count(connection.splice[1]) == 1):
        return connection
    original = text.replace(connection.splice[1], connection.splice[0])
    return connection.but(splice=_difference(original, edited))


def _spliced_back(
    agent: Agent, text: str, path: KeyPath, changes: Changes, connection: Connection | None
) -> str | None:
    """Put back the very bytes that were there, unless the user has changed that part since."""
    if not (connection and connection.splice and text.count(connection.splice[1]) == 1):
        return None
    restored = text.replace(connection.splice[1], connection.splice[0])
    with suppress(McpOAuthError, UnsafeEdit):
        before, after = agent.parse(text.encode()), agent.parse(restored.encode())
        # The changes come from our record, so the entry is compared in that form.
        before, after = (assigned(d, path, as_json(at(d, path)) or None) for d in (before, after))
        if is_as_intended(before, after, changes):
            return restored
    return None


def _difference(old: str, new: str) -> tuple[str, str] | None:
    """Find the part that differs. One too long for our record is left to be undone by key."""
    start = _shared_length(old, new)
    kept_end = _shared_length(old[start:][::-1], new[start:][::-1])
    if len(old) - start - kept_end > _LONGEST_SPLICE:
        return None
    return old[start : len(old) - kept_end], new[start : len(new) - kept_end]


def _shared_length(one: str, other: str) -> int:
    """Count the characters that both start with, by blocks first for speed."""
    shared, most = 0, min(len(one), len(other))
    for step in (4096, 1):
        while shared + step <= most and one.startswith(other[shared : shared + step], shared):
            shared += step
    return shared


def _encoded_like(data: bytes, text: str) -> bytes:
    return text.encode("utf-8-sig" if data.startswith(codecs.BOM_UTF8) else "utf-8")
