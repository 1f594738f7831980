"""Makes an entry's change in the text of an agent's config, and undoes it."""

import codecs
import os
from contextlib import suppress

from .. import redact
from ..agents.agent import Agent, Raw
from ..errors import McpOAuthError
from ..files.edits import Changes, KeyPath, UnsafeEdit, as_json, assigned, at, is_as_intended
from ..home.proxied import proxied_by
from ..store.connections import Connection
from .proposal import Proposal

_LONGEST_SPLICE = 64 * 1024


def with_entry(proposal: Proposal, data: bytes) -> tuple[bytes, Connection]:
    """Give the new file, and the record that can undo it."""
    agent, connection = proposal.agent, proposal.connection
    path = (*agent.section, proposal.name)
    if at(agent.parse(data), path) != (proposal.before or {}):
        raise UnsafeEdit("the entry has just been changed by something else")
    text = edited = data.decode("utf-8-sig")
    if proposal.keys:
        changes = _by_key(path, proposal.keys) if proposal.before else {path: proposal.after}
        edited = agent.syntax.assign_all(text, changes)
        if connection.splice is None and not proposal.was_ours:
            made_file = not os.path.exists(agent.file)
            connection = connection.but(splice=_difference(text, edited), made_file=made_file)
    return _encoded_like(data, agent.finished(edited, starts_us=True)), connection


def with_keys(
    agent: Agent, name: str, keys: Raw, connection: Connection | None, data: bytes
) -> tuple[bytes, Connection | None]:
    """Change an entry of ours, and give the new file with the record that can still undo it."""
    text = data.decode("utf-8-sig")
    edited = agent.syntax.assign_all(text, _by_key((*agent.section, name), keys))
    if connection and connection.splice and text.count(connection.splice[1]) == 1:
        original = text.replace(connection.splice[1], connection.splice[0])
        connection = connection.but(splice=_difference(original, edited))
    return _encoded_like(data, edited), connection


def without_entry(
    agent: Agent, name: str, connection: Connection | None, data: bytes
) -> bytes | None:
    """Give the file with our entry undone, or None where we made it and it has nothing else."""
    agent.parse(data)
    text, path = data.decode("utf-8-sig"), (*agent.section, name)
    changes: Changes = {path: None}
    if connection and connection.replaced is not None:
        changes = _by_key(path, connection.replaced)
    edited = _spliced_back(agent, text, path, changes, connection)
    if edited is None:
        edited = agent.syntax.assign_all(text, changes)
    if changes == {path: None} and (limits := agent.after_dropping(agent.parse(data), name)):
        edited = agent.syntax.assign_all(edited, limits)
    left = at(agent.parse(edited.encode()), agent.section).values()
    starts_us = any(isinstance(raw, dict) and proxied_by(agent.command_of(raw)) for raw in left)
    edited = edited if starts_us else agent.finished(edited, starts_us=False)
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


def _by_key(entry: KeyPath, keys: Raw) -> Changes:
    """Give a change for each key. Removals come last, so that the entry is never empty."""
    in_order = sorted(keys.items(), key=lambda pair: pair[1] is None)
    return {(*entry, key): value for key, value in in_order}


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
