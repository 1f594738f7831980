"""The options that a caller gives, checked in one way for the command line and the API."""

import os
from typing import TYPE_CHECKING

from pydantic import ValidationError, field_validator

from .. import redact
from ..codes import Failure
from ..errors import McpOAuthError
from ..oauth.client_auth import AUTH_METHODS
from ..store.records import LoginOptions


class Options(LoginOptions, extra="forbid"):
    """The options of a login, named as the flags. A wrong name or value raises McpOAuthError.

    None means "not given". An empty value, or False, drops a remembered option.
    """

    if not TYPE_CHECKING:  # A type checker goes by the fields, and so sees the mistake sooner.

        def __init__(self, **given: object) -> None:
            try:
                super().__init__(**{name: _trimmed(value) for name, value in given.items()})
            except ValidationError as error:
                raise _misuse(error) from None

    @field_validator("auth_method")
    @classmethod
    def _is_known(cls, method: str | None) -> str | None:
        if method and method not in AUTH_METHODS:
            raise ValueError(f"it is none of {', '.join(AUTH_METHODS)}")
        return method

    @field_validator("grant", mode="before")
    @classmethod
    def _usual_if_empty(cls, grant: object) -> object:
        return "authorization-code" if grant == "" else grant

    @field_validator(
        "private_key", "certificate", "assertion_file", "idp_client_secret_file", "id_token_file"
    )
    @classmethod
    def _absolute(cls, path: str | None) -> str | None:
        return path and os.path.abspath(path)  # Not resolved: platforms swap the symlink.


def _trimmed(value: object) -> object:
    return value.strip() if isinstance(value, str) else value


def _misuse(error: ValidationError) -> McpOAuthError:
    """Name the wrong option, and never its value, which may be a secret in the wrong place."""
    fault = error.errors()[0]
    name = redact.printable(str(fault["loc"][0]))
    if name in Options.model_fields:
        message = f"The option {name} has a wrong value. {fault['msg']}."
        return McpOAuthError(Failure.USAGE, message, "Correct it.")
    remedy = f"Use one of: {', '.join(Options.model_fields)}."
    return McpOAuthError(Failure.USAGE, f"There is no option {name}.", remedy)
