"""A Hermes profile as a home: its variables, and what Hermes requires of a login's files."""

import os
import pwd
from collections.abc import Iterator, Sequence
from contextlib import suppress
from functools import cached_property
from pathlib import Path
from typing import Any, ClassVar

from ..codes import Failure, Notice
from ..errors import Finding, McpOAuthError
from ..files.edits import at
from ..files.folder import File, Folder, Owner
from ..files.user_files import expand_user
from ..home.config import KEY_FILE, NAME
from ..home.context import Context
from ..home.entry import Entry
from ..home.home import Home, Route, Situation, Wording, own_path
from ..home.launch import can_run, own_program
from ..home.proxied import Proxied
from ..models import Client, Tokens, parse_json
from ..store.copies import Neighbours
from ..store.login import Login, Part, differs
from ..store.records import Plan
from . import findings, profiles
from .cron import HermesCron, change_toolsets
from .plugin_files import PluginFiles
from .release import EDITOR_VARIABLES, REFRESH_LOCK, STATELESS_PROTOCOL, Release
from .toolsets import Toolsets, Words

ID = "hermes"

_MANAGED_DIR = "HERMES_MANAGED_DIR"
_HOLDS_CALLS = "MCP_OAUTH_HOLDS_CALLS"  # Our plugin sets it while Hermes cannot be refreshing.
_AT_THE_MACHINE = ("", "local", "cli", "tui", "desktop")  # Of its platforms.
_SEPARATORS = ("/", "pathSeparator")
_OF_THE_WORKSPACE = ("workspaceFolder", "workspaceFolderBasename")


class HermesHome(Home):
    words = Wording(
        name="Hermes",
        process="gateway",
        config=NAME,
        home_variable="HERMES_HOME",
        key_file=KEY_FILE,
    )

    new_entry: ClassVar = {"timeout": 180, "connect_timeout": 60}

    @property
    def agent_id(self) -> str:
        return f"{ID}:{self.profile}"

    def create(self) -> None:
        self.state.make_private()

    @property
    def skills(self) -> Folder:
        return self.folder / "skills"

    @cached_property
    def release(self) -> Release:
        return Release(self, self.context.environ)

    @property
    def version(self) -> str | None:
        return self.release.version

    @property
    def plugin(self) -> PluginFiles:

        return PluginFiles(self, self.release)

    @cached_property
    def cron(self) -> HermesCron:

        return HermesCron(self, self.release, self.context.environ)

    def require_unreserved(self, name: str) -> None:
        if Toolsets(self.config.document).is_built_in(name):
            message = f"Hermes has a toolset named {name}, and would take the server for it."
            raise McpOAuthError(Failure.NAME_TAKEN, message, "Choose another name.")

    def rename_entry(self, name: str, new_name: str) -> None:
        # A job has both names meanwhile. With none that is there, it would get every server.
        toolsets = Toolsets(self.config.document)

        def with_both(words: Words) -> Words:
            renamed = toolsets.job_after_renaming(words, name, new_name)
            return [*words, *(each for each in renamed if each not in words)]

        def with_the_new(words: Words) -> Words:
            renamed = toolsets.job_after_renaming(words, name, new_name)
            once = [each for at, each in enumerate(renamed) if each not in renamed[:at]]
            return words if renamed == words else once

        if name in self.names:
            self.config.require_editable(name)
        change_toolsets(self, with_both)
        self.config.rename(name, new_name, toolsets.after_renaming(name, new_name))
        change_toolsets(self, with_the_new)

    def variables_for(self, name: str) -> Sequence[str]:
        return [*super().variables_for(name), _MANAGED_DIR]

    def require_client(self, entry: Entry, client_id: str, secret: str | None) -> None:
        if conflict := findings.client_conflict(entry, client_id, secret):
            raise conflict

    def usual_homes(self) -> list[Home]:
        environ, own = self.context.environ, own_path(self.context.environ)
        ours = Home(own, ("--home", str(own)), "standalone", context=self.context)
        return (
            [ours, self.context.once(_default_profile)] if profiles.is_present(environ) else [ours]
        )

    def profiles(self) -> list["HermesHome"]:
        root = self.path if "--home" in self.flags else None
        environ = self.context.environ
        return [self.at(place, self.context) for place in profiles.every_profile(environ, root)]

    @property
    def neighbours(self) -> Neighbours:
        return self.context.once(_neighbours, profiles.root_of(self.path), self.folder.guest_of)

    def objection(self, part: Part, file: File) -> str | None:
        """Say why Hermes would ignore or misread a file that we can read."""
        if not file.data.lstrip().startswith(b"{") or b"\0" in file.data:
            return "it is not plain UTF-8 without a byte order mark"
        if part == "metadata":
            return None
        document: dict[str, Any] = parse_json(file.data)
        return next(_of_tokens(document) if part == "tokens" else _of_client(document), None)

    def findings(self, situation: Situation) -> Iterator[Finding]:
        yield from super().findings(situation)
        yield from findings.about(self.config, self.release, situation)

    def findings_of_replacing(self, old: Login, plan: Plan) -> list[Finding]:
        entry = self.entry(plan.name)
        is_proxied = plan.options.needs_proxy or (entry and entry.proxied)
        has_moved = old.metadata and differs(old.metadata, plan.metadata)
        if is_proxied or not has_moved or self.plugin.connects_servers:
            return []
        message = "The issuer or token endpoint changed, and Hermes remembers the old one."
        return [Finding.of(Notice.RESTART_NEEDED, message, "Restart the gateway.")]

    @property
    def how_to_reload(self) -> str:
        return f"Run {self._reload}."

    @property
    def how_to_restart(self) -> str:
        return f"Restart the gateway of the {self.profile} profile."

    def how_to_pick_up(self, findings: Sequence[Finding], is_new: bool) -> str:
        if any(finding.code is Notice.RESTART_NEEDED for finding in findings):
            return f"{self.how_to_restart} /reload-mcp would keep the old provider's metadata."
        if is_new and self.plugin.connects_servers:
            return "Nothing to do: the gateway connects it by itself, within seconds."
        if is_new:
            return self.how_to_reload
        return f"Nothing to do. If the gateway still says not connected, run {self._reload}."

    @property
    def takes_lock(self) -> bool:
        return bool(self.release.has(REFRESH_LOCK))

    def may_be_refreshing(self, entry: Entry) -> bool:
        # Hermes keeps gateway.pid while it runs, and the root's gateway can serve every profile.
        # The pid itself would say nothing in another container.
        if self.context.environ.get(_HOLDS_CALLS) or self.takes_lock:
            return False
        folders = (self.path, profiles.root_of(self.path))
        return entry.is_direct_login and any(
            os.path.lexists(path / "gateway.pid") for path in folders
        )

    @property
    def is_in_chat(self) -> bool:
        return self.context.environ.get("HERMES_SESSION_PLATFORM", "") not in _AT_THE_MACHINE

    def route(self, is_remote: bool, has_ssh_terminal: bool) -> Route:

        from .processes import best_route  # It needs psutil, which is slow to import.

        return best_route(self.environ, is_remote, has_ssh_terminal)

    @property
    def _managed_folder(self) -> Path:
        return Path(self.context.environ.get(_MANAGED_DIR, "").strip() or "/etc/hermes")

    def _built_in(self, variable: str) -> str | None:
        """Give the value of one of those that Hermes took over from Cursor."""
        is_an_editors = variable in (*_SEPARATORS, "userHome")
        if not is_an_editors or self.release.has(EDITOR_VARIABLES) is False:
            return None
        if variable in _SEPARATORS:
            return os.sep
        if owner := self.folder.guest_of:
            with suppress(KeyError):
                return pwd.getpwuid(owner.uid).pw_dir
        return expand_user("~", self.context.environ)

    def _is_hidden(self, variable: str) -> bool:
        """Say whether the gateway may have a value that no other process can see."""
        if variable in _OF_THE_WORKSPACE:
            return self.release.has(EDITOR_VARIABLES) is not False
        secrets = at(self.config.document, ("secrets",))
        vaults = (at(secrets, (name,)) for name in secrets)
        # 1Password's settings list its variables. Bitwarden brings all that its project has.
        return variable != _MANAGED_DIR and any(
            vault.get("enabled") and ("env" not in vault or variable in at(vault, ("env",)))
            for vault in vaults
        )

    def _proxy_for(self, plan: Plan, situation: Situation) -> Sequence[str] | None:
        # An entry that is there is the user's, and is moved unasked only if it cannot work.
        is_foreign = situation.dialect == "stateless" and not self.release.has(STATELESS_PROTOCOL)
        faults = findings.refresh_faults(self.release, situation, Entry(url=plan.url))
        is_unfit = is_foreign or any(faults)
        is_plain = situation.redactor.is_showable(plan.url) and not plan.url_secrets
        command = Proxied(
            name=plan.name,
            url=plan.url if is_plain else None,
            place={"--home": str(self.path)},
            is_in_chat=True,
            program=tuple(own_program(self, self.context.environ)),
        ).command
        is_better = is_unfit and plan.name not in self.names and can_run(self, command[0])
        return command if plan.options.needs_proxy or is_better else None

    @property
    def _reload(self) -> str:
        return f"/reload-mcp in the {self.profile} profile's chat"


def _default_profile(context: Context) -> Home:
    return HermesHome.at(profiles.resolve(context.environ, None, "default"), context)


def _neighbours(context: Context, root: Path, guest_of: Owner | None) -> Neighbours:
    return Neighbours(profiles.beside(context.environ, root), guest_of)


def _of_tokens(document: dict[str, Any]) -> Iterator[str]:
    read, expiry = Tokens.model_validate(document), document.get("expires_at")
    if document.get("access_token") != read.access_token:
        yield "access_token is missing or padded"
    if str(document.get("token_type", "bearer")).lower() != "bearer":
        yield "token_type is not Bearer"
    if expiry != read.expires_at:
        yield "expires_at is not a number of seconds"
    if expiry is None and str(document.get("expires_in")).removesuffix(".0") != str(
        read.expires_in
    ):
        yield "expires_in is not a whole number"
    if not isinstance(document.get("scope") or "", str):
        yield "scope is not one string"


def _of_client(document: dict[str, Any]) -> Iterator[str]:
    client = Client.model_validate(document)
    if not client.redirect_uris or not isinstance(document["redirect_uris"], list):
        yield "redirect_uris is no list of addresses"
    if not isinstance(document.get("client_id"), str):
        yield "client_id is not a string"
    if not isinstance(document.get("scope") or "", str):
        yield "scope is not one string"
    if client.client_secret and document.get("token_endpoint_auth_method") != client.method:
        yield "its method would not send its secret"
