"""The configs that an agent has in projects, and which of them wins where."""

import os
import re
from collections import defaultdict
from collections.abc import Iterator, Mapping
from contextlib import suppress
from functools import cached_property
from pathlib import Path
from typing import Literal, NamedTuple

from .. import urls
from ..agents.agent import Agent, ConfigPlace, Raw
from ..codes import Failure
from ..errors import McpOAuthError
from ..files.edits import value_at
from ..files.folder import Folder

Planned = Mapping[ConfigPlace, Raw | None]  # What one entry is about to be, in each config.


class Shadow(NamedTuple):
    """A config that keeps an agent from using an entry of ours."""

    place: ConfigPlace
    by: Literal["entry", "other server", "allow list", "deny list"]
    stops_agent: bool = False  # With the two, it does not start at all.


class Projects:
    """The projects of one agent that we can see: the current one, and those that it lists."""

    def __init__(self, agent: Agent, here: Path | None, reads_users: bool = True) -> None:
        """Without `reads_users`, the user's config is not parsed, and so lists no project."""
        self.user = agent.user
        self._here = here
        self._reads_users = reads_users
        self._known: dict[Path, list[Agent]] = {}
        self._winners: dict[str, dict[ConfigPlace, list[Agent]]] = {}

    @cached_property
    def here(self) -> list[Agent]:
        """The current project's configs that have entries, or a list of allowed ones."""
        folders = up_to_root(self._here) if self._here and self.user.has_projects else []
        folders += [_main_checkout(folders[-1])] if folders else []
        return [config for folder in dict.fromkeys(folders) for config in self._in(folder)]

    @cached_property
    def configs(self) -> list[Agent]:
        """Those of the current project, and of each that the user's config lists."""
        folders = []
        with suppress(McpOAuthError):
            listed = self.user.listed_projects() if self._reads_users else ()
            folders = [Path(each) for each in listed if os.path.isabs(each) and "\0" not in each]
        return list(dict.fromkeys([*self.here, *(c for each in folders for c in self._in(each))]))

    def current(self, name: str) -> Agent:
        """Give the config in which an entry is for the current project alone."""
        user, folders = self.user, up_to_root(self._here) if self._here else []
        if folders and (personal := user.personal_in(_main_checkout(folders[-1]))):
            return personal
        own = user.project_files or user.foreign_files
        files = [each for folder in folders for each in user.files_in(folder, own)]
        files = [each for each in files if not _is_users_own(each)]
        if not files:
            cause = "This folder is no project" if own else f"{user.title} has no such config"
            raise McpOAuthError(Failure.USAGE, f"{cause}.", "Leave out --project.")
        there = [each for each in files if os.path.isfile(each.file)]
        naming = (each for each in there if name.lower() in map(str.lower, entries_of(each)))
        return next(naming, None) or next(iter(there), files[-1])

    def below(self, config: Agent) -> list[Agent]:
        """List the configs that this one wins over, with the strongest first."""
        if config.project is None:
            return []
        folders, names = up_to_root(config.project), self._file_names
        # A personal entry also wins over the files of the current folder, which may be deeper.
        if not config.is_shared and self._here and config.project in self._here.parents:
            folders = up_to_root(self._here)
        files = [each.place for folder in folders for each in self.user.files_in(folder, names)]
        weaker = files[files.index(config.place) + 1 :] if config.place in files else files
        there = (each for folder in folders for each in self._in(folder))
        return [*(each for each in there if each.place in weaker), self.user]

    def over(self, config: Agent, name: str) -> list[Agent]:
        """List the configs whose entry of this name holds somewhere, in place of this one's."""
        if name not in self._winners:
            naming = [(each, self.below(each)) for each in self.configs if name in each.entries]
            beaten = {weaker.place for _, below in naming for weaker in below}
            self._winners[name] = defaultdict(list)
            for each, below in naming:
                for weaker in () if each.place in beaten else below:
                    self._winners[name][weaker.place].append(each)
        return self._winners[name].get(config.place, [])

    def shadows(
        self, config: Agent, name: str, url: str | None, planned: Planned
    ) -> Iterator[Shadow]:
        """Find what wins over an entry of ours for this URL. Another of ours is meant to."""
        for each in (each for each in self.over(config, name) if each.place not in planned):
            raw = each.entries[name]
            stops = not each.can_start(self.merged(each, name, planned))
            theirs = each.expanded(each.remote(raw).url or "")
            is_whole = bool(theirs or each.command_of(raw))
            if not each.proxied(raw) and (is_whole or stops):
                is_same = urls.same_server(theirs, url or theirs) or not is_whole
                yield Shadow(each.place, "entry" if is_same else "other server", stops)
        if config.is_shared and not config.can_start(self.merged(config, name, planned)):
            yield Shadow(self.user.place, "entry", stops_agent=True)
        yield from (Shadow(each.place, "allow list") for each in self.barring(config, name))
        denying = (each for each in self._with_lists(config) if each.denies(name))
        yield from (Shadow(each.place, "deny list") for each in denying)

    def barring(self, config: Agent, name: str) -> list[Agent]:
        """List the configs whose allow list lacks this entry, where it would hold."""
        lists = ((each, each.allow_list(each.document)) for each in self._with_lists(config))
        return [each for each, allowed in lists if allowed and name not in allowed]

    def merged(self, config: Agent, name: str, planned: Planned) -> Raw:
        """Give an entry as an agent that merges them would have it in this project."""
        layers = reversed([config, *self.below(config)])
        entries = (planned.get(each.place, entries_of(each).get(name)) for each in layers)
        return {key: value for raw in entries for key, value in (raw or {}).items()}

    def stopped_by(self, changed: list[Agent], name: str, planned: Planned) -> list[Agent]:
        """List the projects' configs with which the agent starts now, and then would not."""
        there = {each.place: each for each in (*self.configs, *changed) if each.project}
        return [
            each
            for each in there.values()
            if (each.place in planned or name in each.entries)
            and not each.can_start(self.merged(each, name, planned))
            and each.can_start(self.merged(each, name, {}))
        ]

    def widened_by(self, name: str, planned: Planned) -> list[Agent]:
        """List the projects' configs whose entry would lose a limit that merging now gives it."""
        naming = (each for each in self.configs if each.merges_entries and name in each.entries)
        return [
            each
            for each in naming
            if each.place not in planned and self._loses(each, name, planned)
        ]

    def _loses(self, config: Agent, name: str, planned: Planned) -> bool:
        before, after, own = (
            self.merged(config, name, {}),
            self.merged(config, name, planned),
            config.entries[name],
        )
        if config.written_url(own):  # It stays direct, and so takes nothing from our command.
            return any(before.get(key) and not after.get(key) for key in config.limit_keys)
        becomes_ours = config.proxied(after) and not config.proxied(before)
        return bool(becomes_ours) and any(map(own.get, config.limit_keys))

    @cached_property
    def _file_names(self) -> tuple[str, ...]:
        user = self.user
        is_reader = user.foreign_files and user.is_found
        return (*user.project_files, *(user.foreign_files if is_reader else ()))

    def _with_lists(self, config: Agent) -> list[Agent]:
        if not config.server_lists:
            return []
        near = [config, *self.below(config)] if config.project else [config, *self.configs]
        return list(filter(_has_a_say, near))

    def _in(self, folder: Path) -> list[Agent]:
        if folder not in self._known:
            user = self.user
            # A config may list thousands of projects, so most get no more than this look.
            names = [name for name in self._file_names if os.path.isfile(f"{folder}/{name}")]
            files = [each for each in user.files_in(folder, names) if not _is_users_own(each)]
            personal = user.personal_in(folder)
            configs = [personal, *files] if personal and self._reads_users else files
            self._known[folder] = list(filter(_has_a_say, configs))
        return self._known[folder]


def entries_of(config: Agent) -> dict[str, Raw]:
    """Give a config's entries. The agent has none from one that cannot be read."""
    with suppress(McpOAuthError):
        return config.entries
    return {}


def up_to_root(folder: Path) -> list[Path]:
    """List a folder and those above it, up to its repository's root. Outside one, it is alone."""
    chain = [folder, *folder.parents]
    roots = (n for n, each in enumerate(chain) if os.path.lexists(each / ".git"))
    return chain[: next(roots, 0) + 1]


def _main_checkout(root: Path) -> Path:
    """Give the checkout that a git worktree belongs to, by which Claude Code knows its project."""
    with suppress(McpOAuthError):
        pointer = os.fsdecode(Folder(root).contents(".git") or b"")
        if found := re.fullmatch(r"gitdir: (/.*)/\.git/worktrees/[^/]+\n?", pointer):
            return Path(found[1])
    return root


def _is_users_own(config: Agent) -> bool:
    """Say whether a project's config is really the user's, as it is in the home folder."""
    return os.path.realpath(config.file) == os.path.realpath(config.user.file)


def _has_a_say(config: Agent) -> bool:
    with suppress(McpOAuthError):
        lists = (value_at(config.document, path) for path in config.server_lists or ())
        return bool(config.entries) or any(lists)
    return False
