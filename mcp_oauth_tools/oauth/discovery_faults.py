"""The faults in a server's metadata that an exception gets past, each with the one that does."""

import shlex

from .. import urls
from ..codes import Failure
from ..errors import McpOAuthError
from ..redact import Redactor

_ASK = "ask the person first."
_MAY_POSE = f"A wrong choice lets one server pose as another and take the login: {_ASK}"

NAME_THE_ISSUER = (
    "The server's operator has to correct it. Until then, if you know its provider, repeat the "
    f"login with --issuer ISSUER added. {_MAY_POSE}"
)


def no_metadata(message: str) -> McpOAuthError:
    return McpOAuthError(
        Failure.NO_METADATA,
        message,
        "Look up the provider's OAuth endpoints, and make an app there. Then repeat the login with "
        "--authorization-endpoint URL --token-endpoint URL --client-id CLIENT_ID added, and "
        "--client-secret-stdin if the app has a secret. A wrong address can take the login: "
        f"{_ASK} Or use an API key: `mcp-oauth use-key NAME URL`.",
        needs_person=True,
    )


def other_resource(redactor: Redactor, named: str | None, server_url: str) -> McpOAuthError:
    value = "RESOURCE added, where that is " + ("the one it names" if named else "the server's URL")
    has_key = named and redactor.mask(named) != named
    shows_key = (
        "Its hidden part is the URL's key, which the link will then show. " if has_key else ""
    )
    return McpOAuthError(
        Failure.RESOURCE_MISMATCH,
        f"The metadata of {redactor.url(server_url)} describes another resource: "
        f"{_shown(redactor, named) if named else 'it names none'}.",
        f"If both belong to one service, repeat the login with --resource {value}. {shows_key}"
        f"The server then receives a token that is good for that other resource: {_ASK}",
        needs_person=True,
    )


def other_issuer(redactor: Redactor, declared: str, expected: str) -> McpOAuthError:
    return McpOAuthError(
        Failure.ISSUER_MISMATCH,
        f"The metadata of {redactor.url(expected)} claims to be from {_shown(redactor, declared)}.",
        "If both are your provider's, repeat the login with --issuer ISSUER added, where that is "
        f"the one it claims to be (for Entra, with your tenant's id in it). {_MAY_POSE}",
        needs_person=True,
    )


def published_as_http(
    redactor: Redactor, resource: str | None, issuer: str | None, reached_at: str
) -> McpOAuthError:
    """Both exceptions are named at once, where both are needed."""
    published, options, alternative = [], [], ""
    if resource:
        published.append(f"its resource as {redactor.url(resource)}")
        options.append(f"--resource {shlex.quote(redactor.url(resource))}")
    if issuer:
        as_https, on_same_host = "https" + issuer[len("http") :], urls.over_tls(issuer, reached_at)
        secured = as_https if on_same_host == issuer else on_same_host
        if on_same_host != as_https:
            alternative = (
                " If the issuer has no HTTPS and is on a private network, give --allow-http "
                "in place of --issuer."
            )
        published.append(f"its issuer as {redactor.url(issuer)}")
        options.append(f"--issuer {shlex.quote(redactor.url(secured))}")
    return McpOAuthError(
        Failure.RESOURCE_MISMATCH if resource else Failure.ISSUER_MISMATCH,
        f"The server is reached over HTTPS, but publishes {' and '.join(published)}. That is "
        "usual behind a TLS proxy.",
        "Its operator should set its public URL. Until then, repeat the login with "
        f"{' '.join(options)} added.{alternative} That gives up a check of who the server "
        f"is: {_ASK}",
        needs_person=True,
    )


def _shown(redactor: Redactor, identifier: str) -> str:
    return redactor.url(identifier) if urls.is_web_url(identifier) else redactor.quote(identifier)
