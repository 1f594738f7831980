"""Gives a test its login without the three processes that a login takes.

The first login from each starting point is real. What it left in the home and at the provider is
kept, and later tests that start from the same point get a copy, with their own port, path and time.
"""

import pickle
import re
import stat
import time
from contextlib import suppress

# What is part of running a provider, and no part of what it knows.
_MACHINERY = {
    *("origin", "url", "mcp", "_http", "_serving", "_lock", "token_request_seen", "may_answer"),
    *("provider", "streams", "release", "_answers"),
}
MOMENT = re.compile(r"\b\d{10}\.\d+\b")

_RECORDINGS = {}


class Recording:
    def __init__(self, home, provider):
        self._made_at, self._names = time.time(), names_of(home, provider)
        self._files = files_of(home)
        self._knowledge = pickle.dumps(knowledge_of(provider))

    def play(self, home, provider):
        """Leaves the home and the provider as the recorded login left its own."""
        elapsed = time.time() - self._made_at
        self._write_files(home, provider, elapsed)
        self._teach(provider, elapsed)

    def _write_files(self, home, provider, elapsed):
        for name, (mode, text) in self._files.items():
            path = home.user / name
            path.mkdir(exist_ok=True) if text is None else path.touch()
            path.chmod(mode)
        names = names_of(home, provider)
        for name, (_, text) in self._files.items():
            if text:
                text = MOMENT.sub(lambda found: repr(float(found[0]) + elapsed), text)
                for kind, old in self._names.items():
                    text = text.replace(old, names[kind])
                (home.user / name).write_text(text)

    def _teach(self, provider, elapsed):
        knowledge, (old, new) = self._knowledge, (self._names["host"], host_of(provider))
        for colon in (":", "%3A"):
            knowledge = knowledge.replace(*(h.replace(":", colon).encode() for h in (old, new)))
        for part, known in zip((provider, provider.mcp), pickle.loads(knowledge), strict=True):
            vars(part).update(known)
        provider.postpone(elapsed)


def log_in(home, provider, played):
    """Logs in as `Home.login` does. `played` is the test's own, so that no token serves twice."""
    start = _starting_point(home, provider)
    if start is None or start in played:
        home.login(provider)
    elif start in _RECORDINGS:
        _RECORDINGS[start].play(home, provider)
    else:
        home.login(provider)
        _RECORDINGS[start] = Recording(home, provider)
    played.add(start)


def _starting_point(home, provider):
    """Gives all that a login depends on, or None where that cannot be compared or copied."""
    files = files_of(home)
    has_files = any(text is not None for _, text in files.values())
    # A JWT holds its own expiry.
    if has_files or provider.audience or not home.takes_shortcuts:
        return None
    with suppress(pickle.PicklingError, AttributeError, TypeError):  # A fault may be a function.
        setting = repr((home.path, home.env, home.prepare, files)).replace(str(home.user), "~")
        # One host can take another's place in a pickle only if they are of one length.
        return setting, len(provider.origin), pickle.dumps(knowledge_of(provider))
    return None


def files_of(home):
    """Gives the mode and the text of all that the user has. A folder has no text."""
    return {
        path.relative_to(home.user): (
            stat.S_IMODE(path.stat().st_mode),
            None if path.is_dir() else path.read_text(errors="replace"),
        )
        for path in sorted(home.user.rglob("*"))
    }


def knowledge_of(provider):
    """Gives the switches and the records of the provider and of its MCP server."""
    parts = (vars(provider), vars(provider.mcp))
    return [{name: v for name, v in part.items() if name not in _MACHINERY} for part in parts]


def names_of(home, provider):
    """Gives each text by which the files know this home and this provider."""
    inode = home.file().parent.stat().st_ino
    return {"host": host_of(provider), "user": str(home.user), "inode": f'"inode": {inode}'}


def host_of(provider):
    return provider.origin.partition("://")[2]
