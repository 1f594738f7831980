"""Finds and validates the metadata of a server and of its provider (RFC 9728, RFC 8414)."""

import shlex
from collections.abc import Callable, Iterable, Mapping
from dataclasses import dataclass, field, replace
from functools import partial
from typing import Any, Literal, NamedTuple, TypeVar
from urllib.parse import urlsplit

from .. import urls
from ..codes import Failure, Notice, Reason
from ..errors import Finding, McpOAuthError
from ..models import Flag, Metadata, Model, Words
from ..redact import Redactor
from ..transport.http import Http

_MAX_AUTHORIZATION_SERVERS = 10
_MOST_POINTERS = 5

Stage = Literal["resource_metadata", "server_metadata"]
_Found = TypeVar("_Found")

_TELL_OPERATOR = "The server's operator has to correct it."
_AS_GOOD_AS_ABSENT = (
    Failure.INVALID_METADATA,
    Reason.UNEXPECTED_REPLY,
    Reason.FIREWALL,
    Reason.REDIRECTED,
)
_OPTIONAL_ENDPOINTS = (
    *("registration_endpoint", "revocation_endpoint", "userinfo_endpoint"),
    *("device_authorization_endpoint", "pushed_authorization_request_endpoint"),
)
_ASK = "ask the person first."
_MAY_POSE = f"A wrong choice lets one server pose as another and take the login: {_ASK}"

_NAME_THE_ISSUER = (
    "The server's operator has to correct it. Until then, if you know its provider, repeat the "
    f"login with --issuer ISSUER added. {_MAY_POSE}"
)


class _ResourceDocument(Model):
    """Resource metadata (RFC 9728 §2). `resource` is read as a list, since some publish one."""

    resource: Words = None
    authorization_servers: Words = None
    scopes_supported: Words = None
    dpop_bound_access_tokens_required: Flag = False
    dpop_signing_alg_values_supported: Words = None


@dataclass(frozen=True)
class Resource:
    identifier: str
    issuers: list[str] = field(default_factory=list)
    scopes: list[str] = field(default_factory=list)
    requires_dpop: bool = False
    dpop_algorithms: list[str] | None = None


class Attempt(NamedTuple):
    stage: Stage
    url: str
    error: McpOAuthError | None


@dataclass
class Discovery:
    """Fetches the metadata documents, and notes each attempt.

    `issuer`, `resource` and `endpoints` are the exceptions that the user granted, if any.
    """

    http: Http
    challenge: Mapping[str, str] = field(default_factory=dict)
    issuer: str | None = None
    resource: str | None = None
    endpoints: Mapping[str, str] = field(default_factory=dict)
    attempts: list[Attempt] = field(default_factory=list)
    findings: list[Finding] = field(default_factory=list)

    def __post_init__(self) -> None:
        self._redactor = self.http.redactor
        self._url = self.http.settings.server_url
        self.http.guard.allow_private |= bool(self.issuer)
        self.issuer = self.issuer and self._over_tls(self.issuer, self._url)
        self._needs_no_issuer = bool(self.issuer or "token_endpoint" in self.endpoints)

    def find_resource(self) -> Resource:
        """Fetch the resource metadata. Where the server has none, the result lists no issuers."""
        named = self.challenge.get("resource_metadata", "").split()[:_MOST_POINTERS]
        whole = (urls.root(self._url) + each if each.startswith("/") else each for each in named)
        pointers = [self._over_tls(each, self._url) for each in whole if urls.is_web_url(each)]
        candidates = resource_metadata_urls(self._url, pointers)
        found = self._first("resource_metadata", ((url, self._read_resource) for url in candidates))
        if found is None and pointers and not self._needs_no_issuer:
            raise McpOAuthError(
                Failure.NO_METADATA,
                f"The server names {self._redactor.url(pointers[0])} as its metadata, but nothing "
                "is there.",
                _NAME_THE_ISSUER,
                needs_person=True,
            )
        return found or Resource(self.resource or urls.bare(self._url))

    def find_provider(self, resource: Resource) -> Metadata | None:
        """Fetch the provider's metadata. MCP 2025-03-26 allowed there to be none."""
        # That revision has the authorization server on the MCP server's origin.
        issuers = resource.issuers or [urls.root(self._url)]
        issuer, found = self.issuer or issuers[0], None
        for name, url in self.endpoints.items():
            self.http.guard.trust(url)
            self.http.check(url, name.replace("_", " "))
        try:
            found = (
                self._find_pinned(self.issuer, issuers)
                if self.issuer
                else self._find_listed(issuers)
            )
        except McpOAuthError as error:
            if error.code not in _AS_GOOD_AS_ABSENT or "token_endpoint" not in self.endpoints:
                raise
        if found is None and "token_endpoint" in self.endpoints:
            fields = {"issuer": issuer, "code_challenge_methods_supported": ["S256"]}
            return Metadata.model_validate(fields | dict(self.endpoints))
        if found is None and (resource.issuers or self.issuer or self.endpoints):
            raise no_metadata(f"The issuer {self._redactor.url(issuer)} publishes no metadata.")
        return found

    def find_issuer(self, issuers: list[str]) -> Metadata | None:
        """Fetch the metadata of the first of these issuers that publishes any."""

        candidates = (
            (url, partial(self._read_metadata, listed=issuer))
            for issuer in issuers
            for url in server_metadata_urls(issuer)
        )
        return self._first("server_metadata", candidates)

    def _find_listed(self, issuers: list[str]) -> Metadata | None:
        if all(map(self._has_lost_its_tls, issuers)):
            raise _published_as_http(self._redactor, None, issuers[0], self._url)
        return self.find_issuer(issuers)

    def _over_tls(self, url: str, known: str) -> str:
        """Do as `urls.over_tls`, but for another port where plain HTTP is allowed."""
        # Where plain HTTP is allowed, another port of the same host may really speak it.
        secured = urls.over_tls(url, known)
        is_another_port = secured not in (url, url.replace("http", "https", 1))
        return url if is_another_port and self.http.settings.allows_http() else secured

    def _has_lost_its_tls(self, issuer: str) -> bool:
        """Say whether an HTTPS server names an issuer that we would not reach as it is written."""
        if self._over_tls(issuer, self._url) != issuer:
            return True
        is_plain = urls.origin(self._url)[0] == "https" and not urls.is_secure(issuer)
        return is_plain and not self.http.settings.allows_http()

    def _find_pinned(self, pinned: str, listed: list[str]) -> Metadata | None:
        """Fetch the metadata of the issuer that the user named, from its own origin if it can."""
        self.http.require_secure(pinned, "issuer")
        listed = [self._over_tls(issuer, pinned) for issuer in listed]
        near = [issuer for issuer in listed if urls.same_origin(issuer, pinned)]
        found = self.find_issuer(list(dict.fromkeys([*near, pinned])))
        return found or self.find_issuer([issuer for issuer in listed if issuer not in near])

    def _first(
        self, stage: Stage, candidates: Iterable[tuple[str, Callable[[dict[str, Any]], _Found]]]
    ) -> _Found | None:
        """Give the first valid document, or None if all are absent. Otherwise raise the fault."""
        errors = []
        for url, read in candidates:
            try:
                found = read(self._fetch(url))
            except McpOAuthError as error:
                self.attempts.append(Attempt(stage, url, error))
                errors.append(error)
            else:
                self.attempts.append(Attempt(stage, url, None))
                return found
        faults = [error for error in errors if error.code is not Failure.NO_METADATA]
        if faults:
            # An outage first: the document that it hid might have needed no exception.
            raise next((fault for fault in faults if fault.is_outage), faults[0])
        return None

    def _fetch(self, url: str) -> dict[str, Any]:
        reply = self.http.fetch("GET", url)
        if outage := reply.outage():
            raise outage
        if reply.ok and (document := reply.json_object()) is not None:
            return document
        if reply.ok and reply.body.lstrip().startswith((b"{", b"[")):
            raise reply.unexpected("metadata")
        raise McpOAuthError(
            Failure.NO_METADATA, f"{reply.summary}, with no metadata.", _TELL_OPERATOR
        )

    def _read_resource(self, document: dict[str, Any]) -> Resource:
        if not document.keys() & _ResourceDocument.model_fields.keys():
            raise _other_json()
        published = _ResourceDocument.model_validate(document)
        listed = published.authorization_servers or []
        if len(listed) > _MAX_AUTHORIZATION_SERVERS:
            raise _invalid(f"lists more than the limit of {_MAX_AUTHORIZATION_SERVERS} issuers")
        issuers = [issuer for issuer in listed if urls.is_web_url(issuer)]
        if not (issuers or self._needs_no_issuer):
            fault = _invalid("lists no usable authorization server")
            raise replace(fault, remedy=_NAME_THE_ISSUER, needs_person=True)
        names = published.resource or []
        covering = (name for name in names if urls.covers(name, self._url))
        identifier = self.resource or next(covering, None)
        if identifier is None:  # RFC 9728 §3.3
            raise self._describes_another(names, issuers)
        return Resource(
            identifier,
            issuers,
            published.scopes_supported or [],
            published.dpop_bound_access_tokens_required,
            published.dpop_signing_alg_values_supported,
        )

    def _describes_another(self, names: list[str], issuers: list[str]) -> McpOAuthError:
        for name in names:
            if urls.covers(self._over_tls(name, self._url), self._url):
                is_plain = not self._needs_no_issuer and all(map(self._has_lost_its_tls, issuers))
                issuer = issuers[0] if is_plain else None
                return _published_as_http(self._redactor, name, issuer, self._url)
        return _other_resource(self._redactor, next(iter(names), None), self._url)

    def _read_metadata(self, document: dict[str, Any], listed: str) -> Metadata:
        if not document.keys() & Metadata.model_fields.keys():
            raise _other_json()
        metadata = Metadata.parse(document)
        if metadata is None or not urls.is_web_url(metadata.issuer):
            fault = no_metadata("The metadata lacks an issuer or a token endpoint.")
            raise replace(fault, code=Failure.INVALID_METADATA)
        expected = self.issuer or listed
        self._check_issuer(metadata.issuer, expected)
        endpoints = {
            name: url and self._over_tls(url, expected)
            for name in ("token_endpoint", "authorization_endpoint", *_OPTIONAL_ENDPOINTS)
            for url in [getattr(metadata, name)]
        }
        # Hermes discards the whole file over one malformed URL.
        broken = (
            name for name in _OPTIONAL_ENDPOINTS if not urls.is_web_url(endpoints[name] or "")
        )
        metadata = metadata.but(**endpoints | dict.fromkeys(broken) | dict(self.endpoints))
        self.http.check(metadata.token_endpoint, "token endpoint")
        if metadata.authorization_endpoint:
            self.http.check_link(metadata.authorization_endpoint, "authorization endpoint")
        return metadata

    def _check_issuer(self, declared: str, expected: str) -> None:
        """Apply RFC 8414 §3.3, but for the slash after a bare origin (Google, JumpCloud)."""
        over_tls = self._over_tls(declared, expected)
        if over_tls != declared and over_tls.rstrip("/") == expected.rstrip("/"):
            if self.issuer:
                return
            raise _published_as_http(self._redactor, None, declared, expected)
        if declared == expected:
            return
        if {declared, expected} == {urls.root(expected), f"{urls.root(expected)}/"}:
            self.findings.append(
                Finding.of(
                    Notice.ISSUER_SLASH,
                    f"The issuer is listed as {self._redactor.url(expected)} and calls itself "
                    f"{self._redactor.url(declared)}.",
                    "Nothing to do: a slash after a bare origin is accepted.",
                )
            )
            return
        raise _other_issuer(self._redactor, declared, expected)


def default_endpoints(server_url: str) -> Metadata:
    """Give the endpoints of a server that publishes no metadata."""
    # MCP 2025-03-26, "Fallbacks for Servers without Metadata Discovery". It requires PKCE.
    root = urls.root(server_url)
    return Metadata(
        issuer=root,
        authorization_endpoint=f"{root}/authorize",
        token_endpoint=f"{root}/token",
        registration_endpoint=f"{root}/register",
        code_challenge_methods_supported=["S256"],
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


def _invalid(fault: str) -> McpOAuthError:
    return McpOAuthError(Failure.INVALID_METADATA, f"The metadata {fault}.", _TELL_OPERATOR)


def _other_json() -> McpOAuthError:
    return McpOAuthError(Failure.NO_METADATA, "The reply is JSON, but no metadata.", _TELL_OPERATOR)


def _other_resource(redactor: Redactor, named: str | None, server_url: str) -> McpOAuthError:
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


def _other_issuer(redactor: Redactor, declared: str, expected: str) -> McpOAuthError:
    return McpOAuthError(
        Failure.ISSUER_MISMATCH,
        f"The metadata of {redactor.url(expected)} claims to be from {_shown(redactor, declared)}.",
        "If both are your provider's, repeat the login with --issuer ISSUER added, where that is "
        f"the one it claims to be (for Entra, with your tenant's id in it). {_MAY_POSE}",
        needs_person=True,
    )


def _published_as_http(
    redactor: Redactor, resource: str | None, issuer: str | None, reached_at: str
) -> McpOAuthError:
    """Make the error for http:// identifiers. It names both exceptions, where both are needed."""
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


def resource_metadata_urls(server_url: str, from_challenge: list[str]) -> list[str]:
    """List those of RFC 9728 §5.1, then of §3.1 with the server's path, then the root's."""
    base = f"{urls.root(server_url)}/.well-known/oauth-protected-resource"
    path = urlsplit(server_url).path
    candidates = [
        *from_challenge,
        base + path if path != "/" else base,
        base + path.rstrip("/"),
        base,
    ]
    return list(dict.fromkeys(candidates))


def server_metadata_urls(issuer: str) -> list[str]:
    """List those of RFC 8414 §3.1 and §5, then of OpenID Connect Discovery §4."""
    root, path = urls.root(issuer), urlsplit(issuer).path.rstrip("/")
    candidates = [
        f"{root}/.well-known/oauth-authorization-server{path}",
        f"{root}/.well-known/openid-configuration{path}",
        f"{root}{path}/.well-known/openid-configuration",
    ]
    return list(dict.fromkeys(candidates))
