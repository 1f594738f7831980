"""config.yaml: a home's servers, and our edits to them."""

import os
import re
from collections.abc import Mapping, Set
from copy import deepcopy
from pathlib import Path
from typing import Any

import yaml

from ..codes import Failure, Reason
from ..errors import McpOAuthError
from ..files import env_file, user_files, yaml_text
from ..files.edits import Changes, UnsafeEdit, at
from ..files.folder import MIB
from ..files.user_files import Rewriter
from ..redact import Redactor
from ..store.home_dir import HomeDir
from .entry import Lookup, WrittenEntry

NAME = "config.yaml"
KEY_FILE = ".env"
SIZE_LIMIT = 5 * MIB

SECTION = "mcp_servers"

_MERGE = f"Merge the lines below into {NAME}, with no key given twice."


class Config:
    def __init__(
        self, home: HomeDir, given: Mapping[str, str], managed: Path | None, built_in: Lookup
    ) -> None:
        """Read it, and never raise: a broken config must not stand between anyone and a login.

        The files in `managed` are an administrator's, and override the home's own. `built_in` gives
        the variables that the agent itself defines.
        """
        self.home = home
        self.stamp = config_stamp(home)  # Before the reading, so that no edit can slip between.
        self.environ = dict(given)
        self.defined: dict[str, str] = {}  # The variables of its .env files.
        self._built_in = built_in
        self.text = ""  # The home's own file,
        self.document: dict[str, Any] = {}  # and what it parses as.
        self.entries: dict[str, WrittenEntry] = {}
        self.unquoted: dict[str, list[str]] = {}  # By server, the `oauth` keys that are numbers.
        self.error: McpOAuthError | None = None
        self.repeats_servers = False  # Of two `mcp_servers` keys, YAML keeps only the last.
        self._may_be_managed = managed is not None
        self._managed_names: Set[str] = frozenset()
        try:
            self._read(given, managed)
        except McpOAuthError as error:
            self.error = error

    @property
    def references(self) -> list[str]:
        """The lines of .env, in which one variable may refer to another."""
        data = self.home.read(self.home.path / KEY_FILE) or b""
        lines = data.decode(errors="replace").splitlines()
        return [line for line in lines if not line.lstrip().startswith("#")]

    def written(self, raw: Mapping[str, Any]) -> WrittenEntry:
        return WrittenEntry(raw, self.environ, self._built_in)

    def require_editable(self, name: str | None) -> None:
        if self.error:
            raise self.error
        managed = self.environ.get("HERMES_MANAGED", "").strip() or name in self._managed_names
        if self._may_be_managed and (managed or os.path.exists(self.home.path / ".managed")):
            raise UnsafeEdit("it is managed by an administrator")

    def rewrite(self, change: Rewriter) -> None:
        self.home.edit(NAME, change, SIZE_LIMIT)

    def edit(self, name: str, changes: Changes, redactor: Redactor) -> None:
        """Change keys below the server's name. An unsafe edit raises, with the lines to add."""

        def change(data: bytes) -> bytes:
            paths = {(SECTION, name, *path): value for path, value in changes.items()}
            return yaml_text.assign_all(data.decode(), paths).encode()

        try:
            self.require_editable(name)
            self.rewrite(change)
        except (McpOAuthError, yaml.YAMLError, ValueError) as error:
            raise self.not_edited(error, by_hand(name, changes, redactor)) from None

    def rename(self, name: str, new_name: str, along: Changes) -> None:
        """Rename an entry, which may have its new name already, or raise UnsafeEdit."""

        def change(data: bytes) -> bytes:
            text = yaml_text.assign_all(data.decode(), along)
            if name in self.entries:
                text = yaml_text.rename(text, (SECTION, name), new_name)
            return text.encode()

        if name in self.entries or along:
            self.require_editable(name)
            self.rewrite(change)

    def assign_variable(self, name: str, value: str | None) -> None:

        path = self.home.path / KEY_FILE
        self.home.edit(KEY_FILE, lambda data: env_file.assign(path, data, name, value), MIB, 0o600)

    def not_edited(self, error: Exception, remedy: str) -> McpOAuthError:
        """Explain a failed edit, and not in a parser's words, which may quote a secret."""
        if isinstance(error, McpOAuthError):
            cause = error.message
        else:
            cause = f"The cause: {error if isinstance(error, UnsafeEdit) else 'it does not parse'}."
        message = f"{self.home.path / NAME} was left as it is. {cause}"
        return McpOAuthError(Failure.CONFIG_NOT_EDITED, message, remedy)

    def _read(self, given: Mapping[str, str], managed: Path | None) -> None:
        home = self.home
        for folder in filter(None, (home.path, managed)):
            if data := home.read(folder / KEY_FILE):
                self.defined |= env_file.values(folder / KEY_FILE, data, given)
        self.environ |= self.defined
        text = self.text = _text(home, home.path / NAME)
        self.document = _document(text, home.path / NAME)
        overriding = _document(_text(home, managed / NAME), managed / NAME) if managed else {}
        own, imposed = _servers(self.document), _servers(overriding)
        self.entries = {
            name: self.written(raw)
            for name, raw in _overlay(own, imposed, depth=3).items()
            if isinstance(raw, dict)
        }
        self.unquoted = _unquoted(yaml_text.load(text))
        self.repeats_servers = len(re.findall(r"^mcp_servers *:", text, re.MULTILINE)) > 1
        self._managed_names = imposed.keys()


def config_stamp(home: HomeDir) -> object:
    """Give a value that changes whenever config.yaml or .env does. It is cheap to ask for."""
    return [user_files.stamp(f"{home.path}/{name}") for name in (NAME, KEY_FILE)]


def by_hand(name: str, changes: Changes, redactor: Redactor) -> str:
    """Give the edit as instructions for a person."""
    lines = ""
    for path, value in changes.items():
        if value is not None:
            shown = redactor.url(str(value)) if path == ("url",) else value
            lines = yaml_text.assign_all(lines, {(SECTION, name, *path): shown})
    removed = [".".join(path) for path, value in changes.items() if value is None]
    url = changes.get(("url",))
    notes = [
        f"Remove {' and '.join(removed)} from this server's entry in {NAME}." if removed else "",
        "Complete the url, whose private parts are left out."
        if url and f"{url}" not in lines
        else "",
        f"{_MERGE}\n{lines.rstrip()}" if lines else "",
    ]
    return " ".join(filter(None, notes))


def with_clients_as_typed(document: dict[str, Any], text: str) -> dict[str, Any]:
    """Restore clients' ids and secrets as typed. As a float, a Slack id loses half its digits."""
    if unquoted := _unquoted(document):
        typed, document = _servers(yaml_text.load_as_typed(text)), deepcopy(document)
        for name, raw in _servers(document).items():
            texts = at(typed, (name, "oauth"))
            at(raw, ("oauth",)).update({k: texts[k] for k in unquoted.get(name, ()) if k in texts})
    return document


def _text(home: HomeDir, path: Path) -> str:
    try:
        return (home.read(path, SIZE_LIMIT) or b"").decode("utf-8-sig")
    except UnicodeDecodeError:
        raise _invalid(path, "it is not saved as UTF-8") from None


def _document(text: str, path: Path) -> dict[str, Any]:
    try:
        document = yaml_text.load(text)
    except yaml.MarkedYAMLError as error:
        raise _invalid(path, _syntax_fault(error, text)) from None
    except (yaml.YAMLError, ValueError):
        raise _invalid(path, "it has a character or a value that YAML does not allow") from None
    if not isinstance(document or {}, dict):
        raise _invalid(path, "its top level is not a mapping")
    if not isinstance((document or {}).get(SECTION) or {}, dict):
        raise _invalid(path, "mcp_servers is not a mapping from names to servers")
    return with_clients_as_typed(document or {}, text)


def _servers(document: dict[str, Any]) -> dict[str, Any]:
    return {str(name): entry for name, entry in at(document, (SECTION,)).items()}


def _unquoted(document: Any) -> dict[str, list[str]]:
    found: dict[str, list[str]] = {}
    for name, raw in _servers(document).items():
        for key in ("client_id", "client_secret"):
            if type(at(raw, ("oauth",)).get(key)) in (int, float):
                found.setdefault(name, []).append(key)
    return found


def _syntax_fault(error: yaml.MarkedYAMLError, text: str) -> str:
    """Describe the fault, and not by str(error), which shows the line and any secret on it."""
    problem, mark = str(error.problem).partition(" '")[0], error.problem_mark
    if mark is None:
        return problem
    character = text[mark.index : mark.index + 1]
    if character == "\t":
        problem = "it has a tab, where YAML needs spaces"
    elif character in ("`", "@", "%"):
        problem = f"nothing in YAML may start with {character}"
    return f"line {mark.line + 1}: {problem}"


def _overlay(own: Any, imposed: Any, depth: int) -> Any:
    if depth == 0 or not (isinstance(own, dict) and isinstance(imposed, dict)):
        return imposed
    return {
        **own,
        **{key: _overlay(own.get(key), each, depth - 1) for key, each in imposed.items()},
    }


def _invalid(path: Path, fault: str) -> McpOAuthError:
    return McpOAuthError(
        Reason.CONFIG_INVALID,
        f"{path} does not parse: {fault}.",
        "Correct it. Until then none of its MCP servers can be seen.",
    )
