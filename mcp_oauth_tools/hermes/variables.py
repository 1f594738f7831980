"""The variables that Hermes has besides those of the environment and .env."""

import os
import pwd
from collections.abc import Mapping
from contextlib import suppress

from ..files.edits import at
from ..files.user_files import expand_user
from ..home.config import Config
from ..store.home_dir import HomeDir
from .release import EDITOR_VARIABLES, Release

_SEPARATORS = ("/", "pathSeparator")
_OF_THE_WORKSPACE = ("workspaceFolder", "workspaceFolderBasename")


def editor_variable(
    name: str, home: HomeDir, release: Release, environ: Mapping[str, str]
) -> str | None:
    """The value of one of those that Hermes took over from Cursor."""
    if name not in (*_SEPARATORS, "userHome") or release.has(EDITOR_VARIABLES) is False:
        return None
    if name in _SEPARATORS:
        return os.sep
    if owner := home.folder.guest_of:
        with suppress(KeyError):
            return pwd.getpwuid(owner.uid).pw_dir
    return expand_user("~", environ)


def is_gateways_alone(name: str, config: Config, release: Release) -> bool:
    """Whether the gateway may have a value that no other process can see."""
    if name in _OF_THE_WORKSPACE:
        return release.has(EDITOR_VARIABLES) is not False
    vaults = (at(config.document, ("secrets", each)) for each in at(config.document, ("secrets",)))
    # 1Password's settings list its variables. Bitwarden brings all that its project has.
    return any(
        vault.get("enabled") and ("env" not in vault or name in at(vault, ("env",)))
        for vault in vaults
    )
