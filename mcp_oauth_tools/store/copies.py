"""Finds the other folders on this machine that hold a login's grant, and which one may use it.

A path alone proves nothing, since a home can be moved or mounted elsewhere. Only a folder that is
there now, and has the same grant, counts.
"""

import os
from collections.abc import Iterator, Sequence
from contextlib import suppress
from pathlib import Path
from typing import NamedTuple

from ..errors import McpOAuthError
from .home import Home
from .lineage import Lineage
from .login import Login
from .store import Store


class Copies(NamedTuple):
    others: tuple[Home, ...] = ()
    holder: Home | None = None  # One of the others. None where this home is the holder.


class Holding(NamedTuple):
    store: Store
    login: Login
    lineage: Lineage

    @property
    def marks(self) -> frozenset[str]:
        return self.lineage.marks(self.login)

    def outranks(self, other: "Holding") -> bool:
        """The newest refresh token is the only one that works. Of two alike, the original's."""
        mine, theirs = self.login.grant_digest, other.login.grant_digest
        if mine != theirs:
            has_moved_on = (theirs in self.marks, mine in other.marks)
            if any(has_moved_on) and not all(has_moved_on):
                return has_moved_on[0]
            if self._expiry != other._expiry:
                return self._expiry > other._expiry
        return self._seniority < other._seniority

    def has_outlived(self, other: "Holding") -> bool:
        """Whether this home spent the other's token, and has logged in anew since."""
        tokens, marks = other.login.tokens, other.marks
        with suppress(McpOAuthError):
            replaced = self.store.replaced.load()
            return any(each.has_superseded(tokens, marks) for each in replaced)
        return False

    @property
    def _expiry(self) -> float:
        return (self.login.tokens and self.login.tokens.expires_at) or 0

    @property
    def _seniority(self) -> tuple[bool, int, Path]:
        """Where we have no record, the ctime tells: no copy can bring its original's along."""
        home = self.store.home
        status = home.tokens.status(self.store.file_name("tokens"))
        is_stranger = home.real_path not in self.lineage.homes
        return is_stranger, status.st_ctime_ns if status else 0, home.path


def find(own: Holding, neighbours: Sequence[Home]) -> Copies:
    marks, best, successor, others = own.marks, own, None, []
    for other in elsewhere(own, neighbours) if marks else ():
        if marks & other.marks:
            others.append(other.store.home)
            best = other if other.outranks(best) else best
        elif other.has_outlived(own):
            others.append(successor := other.store.home)
    return Copies(tuple(others), successor or (None if best is own else best.store.home))


def elsewhere(own: Holding, neighbours: Sequence[Home]) -> Iterator[Holding]:
    """The logins of this name in the neighbours, and in the homes that this one once was."""
    here = own.store.home
    seen, guest_of = [here], here.folder.guest_of
    earlier = (Home(Path(path), ("--home", path)) for path in own.lineage.homes)
    for home in (*neighbours, *earlier):
        if not home.path.is_absolute() or home.path == here.path:
            continue
        with suppress(McpOAuthError, OSError, ValueError):
            store = Store(home, own.store.stem, own.store.patience)
            # The paths are the user's to edit, and must not lead root into someone else's home.
            if not store.token_stamp or (guest_of and home.folder.guest_of != guest_of):
                continue
            if not any(_is_one_folder(home, each) for each in seen):
                seen.append(home)
                yield Holding(store, store.load(), store.journal.load().lineage)


def _is_one_folder(one: Home, other: Home) -> bool:
    """A second mount of a folder can have another device number."""
    first, second = one.tokens.status(), other.tokens.status()
    if not (first and second and first.st_ino == second.st_ino):
        return False
    return os.path.samestat(first, second) or first.st_ctime_ns == second.st_ctime_ns
