"""Finds the other folders on this machine that hold a login's grant, and which one may use it.

A path alone proves nothing, since a home can be moved or mounted elsewhere. Only a folder that is
there now, and has the same grant, counts.
"""

import os
import threading
from collections import defaultdict
from collections.abc import Iterable, Iterator, Sequence
from contextlib import suppress
from pathlib import Path
from typing import NamedTuple

from ..errors import McpOAuthError
from ..files.folder import Folder, Owner
from .home_dir import HomeDir
from .journal import Lineage
from .login import Login
from .store import Store


class Copies(NamedTuple):
    """The other homes that have a login's grant."""

    others: tuple[HomeDir, ...] = ()
    holder: HomeDir | None = None  # One of the others. None where this home is the holder.


class Holding(NamedTuple):
    """A login as one home has it, with its lineage there."""

    store: Store
    login: Login
    lineage: Lineage

    @classmethod
    def of(cls, store: Store) -> "Holding":
        return cls(store, store.load(), store.journal.load().lineage)

    @classmethod
    def if_stored(cls, store: Store) -> "Holding | None":
        return cls.of(store) if store.token_stamp else None

    @property
    def marks(self) -> frozenset[str]:
        return self.lineage.marks(self.login)

    def outranks(self, other: "Holding") -> bool:
        """Say whether its refresh token is the newest, which alone works, or else the original."""
        mine, theirs = self.login.grant_digest, other.login.grant_digest
        if mine != theirs:
            has_moved_on = (theirs in self.marks, mine in other.marks)
            if any(has_moved_on) and not all(has_moved_on):
                return has_moved_on[0]
            if self._expiry != other._expiry:
                return self._expiry > other._expiry
        return self._seniority(other) < other._seniority(self)

    def is_copy_of(self, other: "Holding") -> bool:
        """Say whether both come from one approval."""
        # Some providers give the same refresh token at each approval, and never rotate it.
        consents = {self.login.consent, other.login.consent}
        firsts = {each.lineage.seeing(each.login).tokens[:1] for each in (self, other)}
        were_both_given_it = len(consents - {None}) == 2 and len(firsts) == 1
        return not (self.marks.isdisjoint(other.marks) or were_both_given_it)

    def has_outlived(self, other: "Holding") -> bool:
        """Say whether this home spent the other's token, and has logged in anew since."""
        tokens, marks = other.login.tokens, other.marks
        with suppress(McpOAuthError):
            replaced = self.store.replaced.load()
            return any(each.has_superseded(tokens, marks) for each in replaced)
        return False

    @property
    def _expiry(self) -> float:
        return (self.login.tokens and self.login.tokens.expires_at) or 0

    def _seniority(self, other: "Holding") -> tuple[bool, bool, bool, bool, int, Path]:
        """Rank it, the original first. With no record the ctime tells, which no copy inherits."""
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


class Neighbours:
    """The homes in which a copy of a login may be. Each name's logins are read only once.

    That reading just narrows the search. A login that it turns up is read again to be judged.
    """

    def __init__(self, homes: Sequence[HomeDir], guest_of: Owner | None = None) -> None:
        self._homes = [home for home in homes if _may_enter(home, guest_of)]
        self._by_stem: dict[str, dict[str, list[int]]] = {}
        self._holders: dict[tuple[str, str], HomeDir] = {}  # By stem and mark.
        self._reading = threading.RLock()

    def find_briefly(self, own: Holding) -> Copies:
        """Do as `find` does, but tell a copy of its holder alone. So clones share one search."""
        keys = [(own.store.stem, mark) for mark in own.marks]
        with self._reading:
            known = {self._holders[key] for key in keys if key in self._holders}
            for other in _holdings(own, known):
                if other.outranks(own) if other.is_copy_of(own) else other.has_outlived(own):
                    return Copies((other.store.home,), other.store.home)
            found = find(own, self)
            if found.holder:
                self._holders |= dict.fromkeys(keys, found.holder)
            return found

    def knowing(self, own: Store, marks: Iterable[str]) -> list[HomeDir]:
        """List those whose login of this name has one of these marks, or replaced such a one."""
        if all(home.path == own.home.path for home in self._homes[:2]):
            return []
        with self._reading:
            if own.stem not in self._by_stem:
                self._by_stem[own.stem] = self._read(own.stem)
        places = {place for mark in marks for place in self._by_stem[own.stem].get(mark, ())}
        return [self._homes[place] for place in sorted(places)]

    def _read(self, stem: str) -> dict[str, list[int]]:
        by_mark: dict[str, list[int]] = defaultdict(list)
        for place, home in enumerate(self._homes):
            with suppress(McpOAuthError):
                if holding := Holding.if_stored(Store(home, stem)):
                    for mark in holding.marks:
                        by_mark[mark].append(place)
                    for grant in holding.store.replaced.load():
                        for mark in grant.marks:
                            by_mark[mark].append(place)
        return by_mark


def find(own: Holding, neighbours: Neighbours) -> Copies:
    """Find the other homes that have this grant, and the one that may refresh it."""
    best, successor, others = own, None, []
    for other in elsewhere(own, neighbours, own.marks) if own.marks else ():
        if other.is_copy_of(own):
            others.append(other.store.home)
            best = other if other.outranks(best) else best
        elif other.has_outlived(own):
            others.append(successor := other.store.home)
    return Copies(tuple(others), successor or (None if best is own else best.store.home))


def elsewhere(own: Holding, neighbours: Neighbours, marks: Iterable[str]) -> Iterator[Holding]:
    """Give this name's logins in the neighbours that know a grant, and where this home once was."""
    earlier = (HomeDir.given_as(path) for path in own.lineage.homes)
    return _holdings(own, (*neighbours.knowing(own.store, marks), *earlier))


def _holdings(own: Holding, homes: Iterable[HomeDir]) -> Iterator[Holding]:
    for home in other_homes(own.store.home, homes):
        with suppress(McpOAuthError):
            if holding := Holding.if_stored(Store(home, own.store.stem, own.store.patience)):
                yield holding


def other_homes(here: HomeDir, candidates: Iterable[HomeDir]) -> Iterator[HomeDir]:
    """Give those with a token folder of their own, each once."""
    seen: dict[int | None, list[HomeDir]] = defaultdict(list)
    for home in candidates:
        if home.path == here.path or not _may_enter(home, here.folder.guest_of):
            continue
        with suppress(McpOAuthError, OSError, ValueError):
            alike = seen[inode := home.token_inode]
            if inode and not any(is_one_folder(home.tokens, h.tokens) for h in (here, *alike)):
                alike.append(home)
                yield home


def is_one_folder(one: Folder, other: Folder) -> bool:
    """Say whether both are one folder. A second mount of it can have another device number."""
    first, second = one.status(), other.status()
    if not (first and second and first.st_ino == second.st_ino):
        return False
    return os.path.samestat(first, second) or first.st_ctime_ns == second.st_ctime_ns


def _may_enter(home: HomeDir, guest_of: Owner | None) -> bool:
    """Say whether we may look there. A path that a user can edit must not lead root astray."""
    with suppress(OSError, ValueError):
        return home.path.is_absolute() and guest_of in (None, home.folder.guest_of)
    return False
