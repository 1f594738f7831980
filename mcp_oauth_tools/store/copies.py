"""Finds the other folders on this machine that hold a login's grant, and which one may use it.

A path alone proves nothing, since a home can be moved or mounted elsewhere. Only a folder that is
there now, and has the same grant, counts.
"""

import os
from collections.abc import Iterable, Iterator, Sequence
from contextlib import suppress
from pathlib import Path
from typing import NamedTuple

from ..errors import McpOAuthError
from ..files.folder import Folder
from .home_dir import HomeDir
from .lineage import Lineage
from .login import Login
from .store import Store


class Copies(NamedTuple):
    others: tuple[HomeDir, ...] = ()
    holder: HomeDir | None = None  # One of the others. None where this home is the holder.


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
        return self._seniority(other) < other._seniority(self)

    def is_copy_of(self, other: "Holding") -> bool:
        """Some providers give the same refresh token at each approval, and never rotate it."""
        consents = {self.login.consent, other.login.consent}
        firsts = {each.lineage.seeing(each.login).tokens[:1] for each in (self, other)}
        were_both_given_it = len(consents - {None}) == 2 and len(firsts) == 1
        return not (self.marks.isdisjoint(other.marks) or were_both_given_it)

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

    def _seniority(self, other: "Holding") -> tuple[bool, bool, bool, bool, int, Path]:
        """Where we have no record, the ctime tells: no copy can bring its original's along."""
        home, name = self.store.home, self.store.file_name("tokens")
        here, there = home.real_path, other.store.home.real_path
        status = home.tokens.status(name)
        return (
            os.path.islink(home.tokens.path / name),
            self.lineage.inode != home.token_inode,
            here not in self.lineage.homes,
            any(each.lineage.has_moved(here, there) for each in (self, other)),
            status.st_ctime_ns if status else 0,
            home.path,
        )


def find(own: Holding, neighbours: Sequence[HomeDir]) -> Copies:
    best, successor, others = own, None, []
    for other in elsewhere(own, neighbours) if own.marks else ():
        if other.is_copy_of(own):
            others.append(other.store.home)
            best = other if other.outranks(best) else best
        elif other.has_outlived(own):
            others.append(successor := other.store.home)
    return Copies(tuple(others), successor or (None if best is own else best.store.home))


def elsewhere(own: Holding, neighbours: Sequence[HomeDir]) -> Iterator[Holding]:
    """The logins of this name in the neighbours, and in the homes that this one once was."""
    earlier = (HomeDir(Path(path), ("--home", path)) for path in own.lineage.homes)
    for home in other_homes(own.store.home, (*neighbours, *earlier)):
        with suppress(McpOAuthError):
            if (store := Store(home, own.store.stem, own.store.patience)).token_stamp:
                yield Holding(store, store.load(), store.journal.load().lineage)


def other_homes(here: HomeDir, candidates: Iterable[HomeDir]) -> Iterator[HomeDir]:
    """Those with a token folder of their own, each once."""
    seen, guest_of = [here], here.folder.guest_of
    for home in candidates:
        if not home.path.is_absolute() or home.path == here.path:
            continue
        with suppress(McpOAuthError, OSError, ValueError):
            # The paths are the user's to edit, and must not lead root into someone else's home.
            if not home.tokens.status() or (guest_of and home.folder.guest_of != guest_of):
                continue
            if not any(is_one_folder(home.tokens, each.tokens) for each in seen):
                seen.append(home)
                yield home


def is_one_folder(one: Folder, other: Folder) -> bool:
    """A second mount of a folder can have another device number."""
    first, second = one.status(), other.status()
    if not (first and second and first.st_ino == second.st_ino):
        return False
    return os.path.samestat(first, second) or first.st_ctime_ns == second.st_ctime_ns
