"""An agent, as one of its configs has it: the user's, or that of one project."""

import os
import re
from abc import ABC, abstractmethod
from collections.abc import Iterator, Mapping, Sequence
from contextlib import suppress
from functools import cached_property
from pathlib import Path
from typing import Any, ClassVar, NamedTuple, Self

from ..codes import Reason
from ..errors import McpOAuthError
from ..files import user_files
from ..files.edits import Changes, KeyPath, Syntax, Unparsable, assigned, at, value_at
from ..files.folder import MIB, Folder
from ..files.user_files import Rewriter
from ..home.home import shared_skills
from ..home.proxied import Proxied, hooked_by, proxied_by
from ..home.tool_filter import EVERY, ToolFilter, names_in, wildcards_in
from ..redact import printable
from .remote import RemoteEntry, bridged_by

Raw = Mapping[str, Any]  # An entry, as its file has it.

_SIZE_LIMIT = 32 * MIB
_NO_KEY = (None, False, "", "oauth", "dynamic_discovery", "authorization_code")
_IN_A_SHELL = r"\$\{(?P<name>\w+)(?::-(?P<default>[^}]*))?\}"


class ConfigPlace(NamedTuple):
    """Tells one config from every other."""

    agent: str
    file: str
    project: str | None = None

    def titled(self, agent: str) -> str:
        """Name it in prose, given its agent's title."""
        return printable(f"{agent} (in {self.project})") if self.project else agent


class Agent(ABC):
    """A program that uses a login, and the way to read and edit a config of its own.

    The class attributes are its row of data. A subclass needs a method only for a quirk.
    """

    title: str
    id: str
    program: ClassVar[str]
    pick_up: str  # A sentence: how a running one comes to see a changed entry.
    hides_senders: ClassVar[bool] = False  # It is a chat bot, and we cannot tell who is talking.

    # Its configs. Of the user's, the first that is there counts. Of a project's, the first wins.
    user_files: ClassVar[tuple[str, ...]] = ()
    project_files: ClassVar[tuple[str, ...]] = ()
    foreign_files: ClassVar[tuple[str, ...]] = ()  # Another agent's in a project, which it reads.
    merges_entries: ClassVar[bool] = False  # A project's entry is laid over the user's, key by key.
    section: ClassVar[KeyPath] = ("mcpServers",)  # Where its entries are.
    server_lists: ClassVar[tuple[KeyPath, KeyPath] | None] = None  # By name: allow, deny.

    # A direct entry.
    url_keys: ClassVar[tuple[str, ...]] = ("url",)  # The first is for HTTP, and the last for SSE.
    over_http: ClassVar[Raw] = {}
    over_sse: ClassVar[Raw] = {}
    headers_key: ClassVar[str] = "headers"
    hook_key: ClassVar[str | None] = None  # It names a program that gives headers.
    # By the name of a login's option, where that may be. A port stands for the `callback`.
    login_paths: ClassVar[Mapping[str, tuple[KeyPath, ...]]] = {}
    callback: ClassVar[str] = "http://127.0.0.1:{port}/callback"
    usual_port: ClassVar[str | None] = None
    scope_is_list: ClassVar[bool] = True
    tls_keys: ClassVar[Mapping[str, str]] = {}  # Its own, by those of config.yaml.
    key_paths: ClassVar[tuple[KeyPath, ...]] = ()  # Its ways to sign in with no person's login.
    other_remote_keys: ClassVar[tuple[str, ...]] = ()

    # An entry that starts a program.
    over_stdio: ClassVar[Raw] = {}
    new_entry: ClassVar[Raw] = {}
    unless_set: ClassVar[Raw] = {}  # What it takes to have the tools in the first turn.
    env_key: ClassVar[str] = "env"

    # Any entry.
    filter_paths: ClassVar[tuple[KeyPath | None, KeyPath | None]] = (None, None)  # Allow, deny.
    wildcards: ClassVar[frozenset[str]] = frozenset()  # Those that its tool filter knows.
    timeout: ClassVar[tuple[KeyPath, float]] = (("timeout",), 0.001)  # Of a call, and its unit.
    usual_timeout: ClassVar[float] = 0  # In seconds, where that is longer than the proxy's.
    variable: ClassVar[str] = _IN_A_SHELL  # It finds a name, and perhaps a default.
    reference: ClassVar[str] = "${%s}"
    expands_args: ClassVar[bool] = True
    passes_environment: ClassVar[bool] = True  # A program that it starts gets its variables.

    def __init__(
        self,
        environ: Mapping[str, str],
        file: Path | None = None,
        project: Path | None = None,
        user: Self | None = None,
    ) -> None:
        self._environ, self._file, self._user = environ, file, user
        self.project = project

    @property
    def environ(self) -> Mapping[str, str]:
        return self._environ

    @property
    def label(self) -> str:
        """Its id, as a person would type it."""
        return self.id.removesuffix(":default")

    @property
    def is_profile(self) -> bool:
        """Whether it is one of several of its kind, each with a home that can hold logins."""
        return ":" in self.id

    @property
    def is_a_bot(self) -> bool:
        """Whether other people may talk to it, and so would act as an account that it is given."""
        return self.hides_senders or self.is_profile

    @property
    def has_projects(self) -> bool:
        return bool(self.project_files or self.foreign_files)

    @property
    def is_found(self) -> bool:
        return os.path.exists(self.user.file) or user_files.is_on_path(self.program, self.environ)

    @property
    def version(self) -> str | None:
        return None

    @property
    def skills(self) -> Folder:
        """The folder in which it looks for the user's skills."""
        return shared_skills(self.environ)

    # Its configs.

    @cached_property
    def file(self) -> Path:
        if self._file:
            return self._file
        paths = list(map(self._path, self.user_files))
        used = (each for each in paths if os.path.isdir(each.parent))
        return next(filter(os.path.exists, paths), None) or next(used, paths[0])

    @property
    def user(self) -> Self:
        """The same agent, as the user's own config has it."""
        return self._user or self

    @property
    def place(self) -> ConfigPlace:
        return ConfigPlace(self.id, str(self.file), str(self.project) if self.project else None)

    @property
    def is_shared(self) -> bool:
        """Whether this is a project's own file, which teammates get too."""
        return self.file != self.user.file

    def at_place(self, place: ConfigPlace) -> Self:
        """Give its config at that place, to which a variable such as CODEX_HOME may have led."""
        file, project = Path(place.file), Path(place.project) if place.project else None
        is_users = project is None or (self.personal_in(project) and file.name == self.file.name)
        user = type(self)(self.environ, file) if is_users and file != self.file else self
        return type(self)(self.environ, file, project, user) if project else user

    def afresh(self) -> Self:
        """Give the same config, as its file is now."""
        return type(self)(self.environ, self.file, self.project, self._user and self._user.afresh())

    def listed_projects(self) -> Iterator[str]:
        """Give the folders that its own config knows it to have worked in."""
        return iter(())

    def personal_in(self, project: Path) -> Self | None:
        """Give the part of the user's config that is for this project, where it has that kind."""
        return None

    def files_in(self, folder: Path, names: Sequence[str]) -> list[Self]:
        """Give a project's configs of these names, whether they are there or not."""
        return [type(self)(self.environ, folder / name, folder, self) for name in names]

    def reads(self, project: Path) -> bool:
        """Say whether it reads this project's config without being asked to trust it first."""
        return True

    def can_start(self, merged: Raw) -> bool:
        """Say whether it starts at all with an entry that it has merged from several configs."""
        return True

    def allow_list(self, document: Any) -> list[str]:
        """Give the names of the only servers that it starts. With none, it starts all."""
        return (self.server_lists and names_in(value_at(document, self.server_lists[0]))) or []

    def denies(self, name: str) -> bool:
        listed = self.server_lists and names_in(value_at(self.document, self.server_lists[1]))
        return name in (listed or ())

    # One config's file.

    @property
    @abstractmethod
    def syntax(self) -> Syntax: ...

    @cached_property
    def data(self) -> bytes:
        if self._user and not self.is_shared:
            return self._user.data
        return user_files.read(Folder.at(self.file.parent), self.file, _SIZE_LIMIT) or b""

    @cached_property
    def may_start_us(self) -> bool:
        """Whether its file names us at all, which is far quicker to learn than its entries."""
        if self._user and not self.is_shared:
            return self._user.may_start_us
        with suppress(McpOAuthError):
            return b"mcp-oauth" in self.data or b"mcp_oauth" in self.data
        return False

    @cached_property
    def document(self) -> Any:
        return self._user.document if self._user and not self.is_shared else self.parse(self.data)

    @property
    def entries(self) -> dict[str, Raw]:
        return self.entries_in(self.document)

    def entries_in(self, document: Any) -> dict[str, Raw]:
        listed = at(document, self.path_of("")[:-1])
        return {str(name): raw for name, raw in listed.items() if isinstance(raw, dict)}

    def path_of(self, name: str) -> KeyPath:
        """Give the place of an entry in its file."""
        return (*self.section, name)

    def twin_of(self, name: str) -> KeyPath | None:
        """Give the place of a second entry of this name, which some versions of it would use."""
        return None

    def parse(self, data: bytes) -> Any:
        try:
            document = self.syntax.load(data.decode("utf-8-sig"))
            for depth, key in enumerate(("its top level", *self.section)):
                value = at(document, self.section[: depth - 1]).get(key) if depth else document
                if not isinstance(value, dict | None):
                    raise Unparsable(f"{key} is not a mapping")
        except (UnicodeDecodeError, Unparsable) as error:
            fault = error if isinstance(error, Unparsable) else "it is not saved as UTF-8"
            message = f"{self.file} does not parse: {fault}."
            raise McpOAuthError(Reason.CONFIG_INVALID, message, "Correct it.") from None
        return document

    def require_editable(self, name: str) -> None:
        """Raise where the file is not ours to change."""
        user_files.require_writable(Folder.at(self.file.parent), self.file.name)

    def rewrite(self, change: Rewriter) -> None:
        mode = 0o644 if self.is_shared and not os.path.exists(self.file) else None
        user_files.rewrite(Folder.at(self.file.parent), self.file.name, change, _SIZE_LIMIT, mode)

    def finished(self, text: str, starts_us: bool) -> str:
        """Give the text with any setting outside the entries that ours need, while there is one."""
        return text

    def after_dropping(self, document: Any, name: str) -> Changes:
        """Give the changes needed outside an entry that goes, so that no limit goes with it."""
        return {}

    def before_dropping(self, name: str, dry_run: bool) -> list[str]:
        """Make the changes of `after_dropping` in its other files, and give a diff's lines."""
        return []

    # How an entry reaches its server.

    @property
    def remote_keys(self) -> tuple[str, ...]:
        """The keys that are about reaching a remote server."""
        of_login = (path[0] for paths in self.login_paths.values() for path in paths)
        keys = (*self.url_keys, *self.over_http, *self.over_sse, self.headers_key, self.hook_key)
        keys += (
            *of_login,
            *(path[0] for path in self.key_paths),
            *self.tls_keys.values(),
            *self.other_remote_keys,
        )
        return tuple(dict.fromkeys(filter(None, keys)))

    @property
    def limit_keys(self) -> tuple[str, ...]:
        """Those among them that may limit what a call can do."""
        return (self.headers_key, *(path[0] for path in self.login_paths.get("scope", ())))

    def name_for(self, login: str) -> str:
        """Name a new entry. Codex and Claude Code take no other characters."""
        return re.sub(r"[^A-Za-z0-9_-]", "_", login)

    def command_of(self, raw: Raw) -> list[str]:
        """Give an entry's command line as it is written. A direct one has none."""
        args = raw.get("args", [])
        words = [raw["command"], *args] if "command" in raw and isinstance(args, list) else []
        return [] if self.written_url(raw) else list(map(str, words))

    def started_by(self, raw: Raw) -> list[str]:
        """Give the command line as the agent runs it."""
        command = self.command_of(raw)
        return list(map(self.expanded, command)) if self.expands_args else command

    def written_url(self, raw: Raw) -> str | None:
        return next((url for key in self.url_keys if isinstance(url := raw.get(key), str)), None)

    def remote(self, raw: Raw) -> RemoteEntry:
        """Read a direct entry, one of mcp-remote or one of ours. Any other has no URL."""
        command, own = self.command_of(raw), self._by_its_keys(raw)
        if proxied := proxied_by(command):
            return RemoteEntry.of_proxy(proxied).over(own)
        if (bridged := bridged_by(command)) is None:
            return own

        def filled(reference: re.Match[str]) -> str:
            """Do as mcp-remote, which fills in its own variables."""
            return str(at(raw, (self.env_key,)).get(reference[1], self.reference % reference[1]))

        headers = {n: re.sub(r"\$\{(\w+)\}", filled, value) for n, value in bridged.headers.items()}
        return bridged._replace(headers=headers)

    def proxied(self, raw: Raw) -> Proxied | None:
        """Read an entry of ours, as the agent runs it."""
        return proxied_by(self.started_by(raw))

    def starting(self, command: Sequence[str]) -> Raw:
        """Give the keys by which an entry starts this command."""
        return {**self.over_stdio, "command": command[0], "args": list(command[1:])}

    @property
    def starting_keys(self) -> tuple[str, ...]:
        """The names of those keys, whatever the command."""
        return tuple(self.starting([""]))

    def reaching(self, url: str, is_sse: bool) -> Raw:
        """Give the keys by which an entry connects to a server itself."""
        kind, key = (
            (self.over_sse, self.url_keys[-1]) if is_sse else (self.over_http, self.url_keys[0])
        )
        return {**kind, key: url}

    def asking_for(self, raw: Raw, scope: str) -> Raw | None:
        """Give a direct entry with this scope, or None where the agent has no such setting."""
        paths, value = self.login_paths.get("scope"), scope.split() if self.scope_is_list else scope
        return at(assigned(raw, paths[0], value), ()) if paths else None

    def passing_on(self, raw: Raw, names: Sequence[str]) -> Raw:
        """Give the keys that pass these variables on, for an agent that would not by itself."""
        return {}

    def is_switched_off(self, raw: Raw) -> bool:
        return raw.get("enabled") is False or raw.get("disabled") is True

    def call_timeout(self, raw: Raw) -> float:
        """Give the seconds for which it waits for a call."""
        path, unit = self.timeout
        try:
            return float(str(value_at(raw, path))) * unit
        except ValueError:
            return self.usual_timeout

    # An entry's tool filter.

    def tool_filter(self, raw: Raw) -> ToolFilter:
        """Give the filter that the entry's own keys ask for."""
        return ToolFilter.of(*self._lists(raw))

    def enforced_filter(self, raw: Raw) -> ToolFilter:
        """Give as much of it as the agent itself sees to."""
        allowed, denied = self._lists(raw)
        return ToolFilter.of(allowed, list(filter(self._knows, denied or ())))

    def filtering(self, raw: Raw, wanted: ToolFilter) -> Raw:
        """Give the entry with as much of a narrower filter as its keys can say."""
        lacking = wanted.beyond(self.enforced_filter(raw))
        (allow, deny), (allowed, denied) = self.filter_paths, self._lists(raw)
        if (
            allow
            and lacking.include
            and all(map(self._knows, (*(allowed or ()), *lacking.include)))
        ):
            raw = at(assigned(raw, allow, list(lacking.include)), ())
        more = [
            each for each in lacking.exclude if self._knows(each) and each not in (denied or ())
        ]
        return at(assigned(raw, deny, [*(denied or ()), *more]), ()) if deny and more else raw

    def _lists(self, raw: Raw) -> tuple[list[str] | None, list[str] | None]:
        allowed, denied = (names_in(value_at(raw, p)) if p else None for p in self.filter_paths)
        return allowed, denied

    def _knows(self, pattern: str) -> bool:
        # Excluding all would hide our login tool too.
        return wildcards_in(pattern) <= self.wildcards and pattern != EVERY

    # Its variables.

    def may_be_from_vault(self, variable: str) -> bool:
        return False

    def would_expand(self, text: str) -> bool:
        """Say whether it may take a part of this text for a variable, a file or a prompt."""
        return re.search(rf"{self.variable}|\$\{{|\{{(?:env|file):", text) is not None

    def expanded(self, text: str) -> str:
        """Fill in the variables. One that is unset stays as it is."""

        def filled(reference: re.Match[str]) -> str:
            return reference[0] if (value := self.value_of(reference)) is None else value

        return re.sub(self.variable, filled, text)

    def value_of(self, reference: re.Match[str]) -> str | None:
        return self.environ.get(reference["name"]) or reference.groupdict().get("default")

    def _path(self, template: str) -> Path:
        path = re.sub(_IN_A_SHELL, lambda found: self.value_of(found) or "", template)
        return user_files.absolute(path, self.environ)

    def _by_its_keys(self, raw: Raw) -> RemoteEntry:
        found = {
            option: " ".join(map(str, value)) if isinstance(value, list) else str(value)
            for option, paths in self.login_paths.items()
            for path in reversed(paths)
            if (value := value_at(raw, path))
        }
        port = found.pop("port", self.usual_port)
        if "client_id" not in found:  # A client that is registered afresh can have our callback.
            found.pop("redirect_uri", None)
        elif port:
            found.setdefault("redirect_uri", self.callback.format(port=port))
        headers = {str(n): str(v) for n, v in at(raw, (self.headers_key,)).items() if v is not None}
        if any(value_at(raw, path) not in _NO_KEY for path in self.key_paths):
            headers["Authorization"] = ""  # Whatever it sends, that is where it goes.
        hook = hooked_by(raw.get(self.hook_key or ""))
        tls = {ours: raw[theirs] for ours, theirs in self.tls_keys.items() if theirs in raw}
        url = self.written_url(raw)
        return RemoteEntry(
            url, headers, login=found, tls=tls, obstacle=self._obstacle(raw), hook=hook
        )

    def _obstacle(self, raw: Raw) -> str | None:
        """Name a setting that the proxy could not keep."""
        if self.hook_key and self.hook_key in raw and not hooked_by(raw[self.hook_key]):
            return f"headers from a program, in {self.hook_key}"
        if not isinstance(raw.get(self.headers_key) or {}, dict):
            return f"{self.headers_key} that are not names with values"
        texts = (re.sub(self.variable, "", str(e)) for e in at(raw, (self.headers_key,)).values())
        if any(map(self.would_expand, texts)):
            return f"a header whose value only {self.title} can fill in"
        return None


def by_reference(raw: Raw, names: Sequence[str]) -> Raw:
    """Do `passing_on` for an agent that expands variables in an entry's `env`."""
    return {"env": {**{name: f"${{{name}}}" for name in names}, **at(raw, ("env",))}}
