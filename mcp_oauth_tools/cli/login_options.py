"""The options of register, authorize and login."""

import functools
from collections.abc import Callable
from typing import Any, TypeVar, get_args

import click
from click.shell_completion import CompletionItem

from ..login.begin import Options, Request
from ..oauth.client_auth import AUTH_METHODS
from ..store.records import Audience, Grant
from .common import read_secret, server_names

_Command = TypeVar("_Command", bound=Callable[..., int])


class _OrEmpty(click.ParamType[Any]):
    """A type that also takes the empty value, which drops a remembered option."""

    def __init__(self, kind: click.ParamType[Any]) -> None:
        self._kind, self.name = kind, kind.name

    def convert(self, value: Any, param: click.Parameter | None, ctx: click.Context | None) -> Any:
        return self._kind.convert(value, param, ctx) if value.strip() else ""

    def shell_complete(
        self, ctx: click.Context, param: click.Parameter, incomplete: str
    ) -> list[CompletionItem]:
        return self._kind.shell_complete(ctx, param, incomplete)


def _together(*decorators: Callable[[Any], Any]) -> Callable[[_Command], _Command]:
    return lambda command: functools.reduce(
        lambda f, apply: apply(f), reversed(decorators), command
    )


def _file(flag: str, meaning: str) -> Callable[[Any], Any]:
    return click.option(flag, type=_OrEmpty(click.Path(exists=True, dir_okay=False)), help=meaning)


exceptions = _together(
    click.option("--issuer", metavar="URL", help="Exception: trust this issuer."),
    click.option("--resource", metavar="URI", help="Exception: ask for a token for this resource."),
    click.option(
        "--assume-pkce/--no-assume-pkce",
        default=None,
        help="Exception: go on though PKCE is not advertised.",
    ),
    click.option(
        "--authorization-endpoint",
        metavar="URL",
        help="Exception: for a provider with no metadata.",
    ),
    click.option("--token-endpoint", metavar="URL", help="Exception: that provider's token URL."),
    click.option(
        "--allow-http/--no-allow-http",
        default=None,
        help="Exception: plain HTTP on a private network.",
    ),
)

callback_iss = click.option(
    "--callback-iss", metavar="URL", help="Exception: accept this iss in the callback."
)

name_or_all = _together(
    click.argument("name", required=False, shell_complete=server_names),
    click.option("--all", "everything", is_flag=True, help="Every login that needs a person."),
)

interactive = _together(
    click.argument("url", required=False),
    click.option("--scope", metavar="SCOPES", help="Ask for exactly these scopes."),
    click.option("--add-scope", metavar="SCOPES", multiple=True, help="Ask for these too."),
    click.option("--client-id", metavar="ID", help="A client that was made beforehand."),
    click.option(
        "--client-secret-stdin", is_flag=True, help="Read its secret from standard input."
    ),
    click.option(
        "--auth-method",
        type=_OrEmpty(click.Choice(AUTH_METHODS)),
        metavar="METHOD",
        help="none, client_secret_post or client_secret_basic.",
    ),
    click.option("--client-name", metavar="TEXT", help="The name to register under (mcp-oauth)."),
    click.option("--client-metadata-url", metavar="URL", help="A Client ID Metadata Document."),
    click.option("--redirect-uri", metavar="URI", help="Default: http://127.0.0.1:8765/callback."),
    click.option(
        "--param", metavar="KEY=VALUE", multiple=True, help="Add a parameter to the request."
    ),
    click.option("--device/--no-device", default=None, help="Use the device flow, with no paste."),
    click.option("--dpop/--no-dpop", default=None, help="Bind the login to a key (RFC 9449)."),
    click.option("--no-config/--config", default=None, help="Leave config.yaml alone."),
    exceptions,
    click.option(
        "--allow-missing-iss/--no-allow-missing-iss",
        default=None,
        help="Exception: accept a callback without the promised iss.",
    ),
    callback_iss,
)

unattended = _together(
    click.option(
        "--grant",
        type=_OrEmpty(click.Choice(get_args(Grant))),
        metavar="GRANT",
        help="With no person: client-credentials, jwt-bearer or id-jag. "
        "Back to a person: authorization-code.",
    ),
    _file("--private-key", "A PEM key, for private_key_jwt."),
    click.option("--key-id", metavar="KID", help="The kid by which the provider knows that key."),
    _file("--certificate", "That key's certificate, to send its x5t#S256."),
    click.option(
        "--assertion-audience",
        type=_OrEmpty(click.Choice(get_args(Audience))),
        metavar="AUD",
        help="Of that key's assertions: issuer or token-endpoint.",
    ),
    _file("--assertion-file", "The JWT for jwt-bearer, read at each renewal."),
    click.option("--idp-issuer", metavar="URL", help="The identity provider, for id-jag."),
    click.option("--idp-client-id", metavar="ID", help="The client there."),
    _file("--idp-client-secret-file", "That client's secret, if it has one."),
    _file("--id-token-file", "Its ID token, read at each renewal."),
)


def request(
    url: str | None,
    client_secret_stdin: bool,
    param: tuple[str, ...],
    add_scope: tuple[str, ...],
    **given: Any,
) -> Request:
    pairs = [pair for pair in param if pair.strip()]
    if not all("=" in pair and not pair.startswith("=") for pair in pairs):
        raise click.UsageError("--param takes KEY=VALUE.")
    params = dict(pair.split("=", 1) for pair in pairs) if param else None
    options = Options(**given, params=params, add_scope=" ".join(add_scope) if add_scope else None)
    return Request(url, options, read_secret("Client secret") if client_secret_stdin else None)
