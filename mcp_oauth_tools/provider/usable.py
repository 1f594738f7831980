"""Whether a login can be made with these options, from what the provider offers."""

from collections.abc import Mapping
from urllib.parse import unquote

from .. import redact, urls
from ..codes import Failure
from ..errors import McpOAuthError
from ..oauth import authorize, device
from ..redact import Redactor
from ..store.options import LoginOptions
from .offer import Offer

_NEEDED_FOR_GRANT = {
    "jwt-bearer": ("assertion_file",),
    "id-jag": ("idp_issuer", "idp_client_id", "id_token_file"),
}


def require_usable(
    found: Offer, options: LoginOptions, url: str, redactor: Redactor, variables: Mapping[str, str]
) -> None:
    metadata = found.metadata
    if reserved := sorted(authorize.RESERVED_PARAMS & (options.params or {}).keys()):
        message = f"--param cannot set {reserved[0]}, which the login itself decides."
        raise McpOAuthError(Failure.USAGE, message, "Use its own option, if it has one.")
    for name in _NEEDED_FOR_GRANT.get(options.grant or "", ()):
        if not getattr(options, name):
            message = f"--grant {options.grant} needs --{name.replace('_', '-')}."
            raise McpOAuthError(Failure.USAGE, message, "Add it.")
    # The exception may have been for another issuer than the one that was found with it.
    for each in filter(None, (url, metadata.token_endpoint, metadata.authorization_endpoint)):
        urls.require_secure(each, "address", redactor, lambda: bool(options.allow_http))
    if options.is_unattended:
        return
    if options.device:
        device.endpoint(metadata)
        return
    if options.token_endpoint and metadata.authorization_endpoint is None:
        message = "The provider does not say where a person approves."
        remedy = "Repeat the login with --authorization-endpoint URL added."
        raise McpOAuthError(Failure.NO_METADATA, message, remedy, needs_person=True)
    if options.grant is None:  # Whoever names the grant knows better than the list.
        authorize.require_code_grant(metadata)
    authorize.require_code_flow(metadata, bool(options.assume_pkce))
    if not (options.resource or metadata.require_pushed_authorization_requests):
        require_keyless(found, url, variables)


def require_keyless(found: Offer, url: str, variables: Mapping[str, str]) -> None:
    """The resource stands in the link, and the link goes through chat."""
    named = (value for name, value in variables.items() if redact.is_secret_name(name))
    keys = (key for key in (*urls.keys_in(url), *named) if len(key) >= redact.SHORTEST_SECRET)
    if any(key in unquote(found.resource.identifier) for key in keys):
        remedy = (
            "Repeat the login with --resource RESOURCE added, where that is the URL without its "
            "key. That may widen where the token is good: ask the person first."
        )
        if found.metadata.device_authorization_endpoint:
            remedy = "Repeat the login with --device added, whose link has no resource in it."
        raise McpOAuthError(
            Failure.URL_HAS_SECRET,
            "The link would show the key that is in this server's URL.",
            remedy,
            needs_person=True,
        )
