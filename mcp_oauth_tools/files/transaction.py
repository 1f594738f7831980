"""Replaces a token file, and the files that go with it, so that a crash loses neither login.

Before a code or a refresh token is spent, `begin` writes down the intent and takes the space for
the new token file. Filling that file commits. Its rename comes last and removes it, so the next
run can tell how far a killed one got. The caller holds the login's lock throughout.
"""

from collections.abc import Mapping, Sequence

from ..models import Model, digest, parse_json
from .folder import Folder
from .record import SIZE_LIMIT, Record

_RESERVED_BYTES = 64 * 1024


class _Rewrite(Model):
    folder: str
    name: str
    before: str | None = None
    after: str | None = None


class _Intent(Record):
    replaces: str
    changes: tuple[_Rewrite, ...] = ()


class Transaction:
    def __init__(self, tokens: Folder, others: Sequence[Folder], stem: str, intent: str) -> None:
        # The file named `intent` is among the tokens for as long as a write is open.
        self._tokens = tokens
        self._folders = {_key(folder): folder for folder in (tokens, *others)}
        self._stem = stem
        self._token_file = f"{stem}.json"
        self._staged = f".{stem}.json.next"
        self._intent = intent

    @property
    def awaited_a_refresh(self) -> bool:
        """Whether the killed run may have spent the refresh token that is still stored."""
        intent = _Intent.load_if_whole(self._tokens, self._intent)
        staged = self._tokens.contents(self._staged)
        if intent is None or staged is None or intent.changes or parse_json(staged):
            return False
        return intent.replaces == self._current()

    def begin(self, files: Mapping[tuple[Folder, str], bytes | None]) -> None:
        changes = []
        for (folder, name), data in files.items():
            before, after = _text(folder.contents(name, SIZE_LIMIT)), _text(data)
            changes.append(_Rewrite(folder=_key(folder), name=name, before=before, after=after))
        intent = _Intent(replaces=self._current(), changes=tuple(changes))
        self._tokens.write(self._intent, intent.encode())
        self._tokens.stage(self._staged, b" " * _RESERVED_BYTES)

    def commit(self, token_file: bytes) -> None:
        self._tokens.overwrite(self._staged, token_file)
        self.settle(committed_just_now=True)

    def settle(self, committed_just_now: bool = False) -> None:
        """Finish what was committed, drop what was not, and never overwrite a newer token file."""
        intent = _Intent.load_if_whole(self._tokens, self._intent)
        staged = self._tokens.contents(self._staged)
        if intent and staged and parse_json(staged):
            if committed_just_now or intent.replaces == self._current():
                for change in intent.changes:
                    self._put(change, change.after)
                self._tokens.publish(self._staged, self._token_file)
            else:
                for change in intent.changes:
                    self._undo(change)
        self._tokens.remove(self._staged)
        self._tokens.remove(self._intent)

    def _undo(self, change: _Rewrite) -> None:
        if _text(self._folders[change.folder].contents(change.name, SIZE_LIMIT)) == change.after:
            self._put(change, change.before)

    def _put(self, change: _Rewrite, text: str | None) -> None:
        # The intent is in the user's folder and we may be root, so its names are not trusted.
        if "/" in change.name or not change.name.startswith(f"{self._stem}."):
            return
        folder = self._folders[change.folder]
        if text is None:
            folder.remove(change.name)
        else:
            folder.write(change.name, text.encode("latin-1"))

    def _current(self) -> str:
        return digest(self._tokens.contents(self._token_file))


def _key(folder: Folder) -> str:
    return "/".join(folder.parts)


def _text(data: bytes | None) -> str | None:
    return None if data is None else data.decode("latin-1")  # Any bytes, there and back.
