"""Finds and validates the metadata of a server and of its provider (RFC 9728, RFC 8414)."""

from collections.abc import Callable, Iterable, Mapping
from dataclasses import dataclass, field
from typing import Any, Literal, TypeVar

from .. import urls
from ..codes import Failure, Notice
from ..errors import Finding, McpOAuthError
from ..models import Metadata, Model, Words
from ..transport.http import Http
from . import well_known

MAX_AUTHORIZATION_SERVERS = 10

Stage = Literal["resource_metadata", "server_metadata"]
_Found = TypeVar("_Found")

_TELL_OPERATOR = "The server's operator has to correct it."


class _ResourceDocument(Model):
    """RFC 9728 §2. `resource` is read as a list because some servers publish one."""

    resource: Words = None
    authorization_servers: Words = None
    scopes_supported: Words = None


@dataclass(frozen=True)
class Resource:
    identifier: str
    issuers: list[str] = field(default_factory=list)
    scopes: list[str] = field(default_factory=list)


@dataclass(frozen=True)
class Attempt:
    stage: Stage
    url: str
    error: McpOAuthError | None


@dataclass
class Discovery:
    """Fetches the metadata documents, and notes each attempt.

    `issuer` and `resource` are the exceptions that the user granted, if any.
    """

    http: Http
    challenge: Mapping[str, str] = field(default_factory=dict)
    issuer: str | None = None
    resource: str | None = None
    attempts: list[Attempt] = field(default_factory=list)
    findings: list[Finding] = field(default_factory=list)

    def __post_init__(self) -> None:
        self._redactor = self.http.redactor
        self._url = self.http.settings.server_url
        self.http.guard.allow_private |= bool(self.issuer)

    def find_resource(self) -> Resource:
        """Fetch the resource metadata. Where the server has none, the result lists no issuers."""
        pointer = self.challenge.get("resource_metadata")
        if pointer and pointer.startswith("/"):
            pointer = urls.root(self._url) + pointer
        if pointer and not urls.is_web_url(pointer):
            pointer = None
        candidates = well_known.resource_metadata_urls(self._url, pointer)
        found = self._first("resource_metadata", ((url, self._read_resource) for url in candidates))
        if found is None and pointer and not self.issuer:
            raise McpOAuthError(
                Failure.NO_METADATA,
                f"The server names {self._redactor.url(pointer)} as its metadata, but nothing "
                "is there.",
                _TELL_OPERATOR,
            )
        return found or Resource(self.resource or urls.bare(self._url))

    def find_provider(self, resource: Resource) -> Metadata | None:
        """Fetch the provider's metadata. MCP 2025-03-26 allowed there to be none."""
        # That revision has the authorization server on the MCP server's origin.
        issuers = resource.issuers or [urls.root(self._url)]
        found = (
            self._find_pinned(self.issuer, issuers) if self.issuer else self.find_issuer(issuers)
        )
        if found is None and (resource.issuers or self.issuer):
            raise McpOAuthError(
                Failure.NO_METADATA,
                f"The issuer {self._redactor.url(self.issuer or issuers[0])} publishes no "
                "metadata.",
                _TELL_OPERATOR,
            )
        return found

    def find_issuer(self, issuers: list[str]) -> Metadata | None:
        """Fetch the metadata of the first of these issuers that publishes any."""

        def reader(listed: str) -> Callable[[dict[str, Any]], Metadata]:
            return lambda document: self._read_metadata(document, listed)

        candidates = (
            (url, reader(issuer))
            for issuer in issuers
            for url in well_known.server_metadata_urls(issuer)
        )
        return self._first("server_metadata", candidates)

    def _find_pinned(self, pinned: str, listed: list[str]) -> Metadata | None:
        """Fetch the metadata of the issuer that the user named, from its own origin if it can."""
        near = [issuer for issuer in listed if urls.same_origin(issuer, pinned)]
        found = self.find_issuer(list(dict.fromkeys([*near, pinned])))
        return found or self.find_issuer([issuer for issuer in listed if issuer not in near])

    def _first(
        self, stage: Stage, candidates: Iterable[tuple[str, Callable[[dict[str, Any]], _Found]]]
    ) -> _Found | None:
        """The first valid document, or None if all are absent. Failing that, the fault."""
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
        # An outage first: the document that it hid might have needed no exception.
        faults = sorted(errors, key=lambda error: not error.is_outage)
        if fault := next(
            (error for error in faults if error.code is not Failure.NO_METADATA), None
        ):
            raise fault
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
        if len(listed) > MAX_AUTHORIZATION_SERVERS:
            raise _invalid(f"lists more than the limit of {MAX_AUTHORIZATION_SERVERS} issuers")
        issuers = [issuer for issuer in listed if urls.is_web_url(issuer)]
        if not issuers and not self.issuer:
            raise _invalid("lists no usable authorization server")
        names = published.resource or []
        covering = (name for name in names if urls.covers(name, self._url))
        identifier = self.resource or next(covering, None)
        if identifier is None:  # RFC 9728 §3.3
            raise McpOAuthError(
                Failure.RESOURCE_MISMATCH,
                f"The metadata of {self._redactor.url(self._url)} describes another resource: "
                f"{self._named(names[0]) if names else 'it names none'}.",
                "If both belong to one service, log in with --resource and that value. The server "
                "then receives a token that is good for that other resource: ask the person first.",
                needs_person=True,
            )
        return Resource(identifier, issuers, published.scopes_supported or [])

    def _read_metadata(self, document: dict[str, Any], listed: str) -> Metadata:
        if not document.keys() & Metadata.model_fields.keys():
            raise _other_json()
        metadata = Metadata.parse(document)
        if metadata is None or not urls.is_web_url(metadata.issuer):
            raise _invalid("lacks an issuer or a token endpoint")
        self._check_issuer(metadata.issuer, self.issuer or listed)
        self.http.check(metadata.token_endpoint, "token endpoint")
        if metadata.authorization_endpoint:
            urls.require_secure(
                metadata.authorization_endpoint, "authorization endpoint", self._redactor
            )
        optional = ("registration_endpoint", "revocation_endpoint", "device_authorization_endpoint")
        # Hermes discards the whole file over one malformed URL.
        broken = [name for name in optional if not urls.is_web_url(getattr(metadata, name) or "")]
        return metadata.but(**dict.fromkeys(broken))

    def _check_issuer(self, declared: str, expected: str) -> None:
        """RFC 8414 §3.3, but for the slash after a bare origin (Google, JumpCloud)."""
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
        raise McpOAuthError(
            Failure.ISSUER_MISMATCH,
            f"The metadata of {self._redactor.url(expected)} claims to be from "
            f"{self._named(declared)}.",
            "If both are your provider's, log in with --issuer and the issuer that it really uses "
            "(for Entra, the one with your tenant's id). A wrong choice lets one server pose as "
            "another and take the login: ask the person first.",
            needs_person=True,
        )

    def _named(self, identifier: str) -> str:
        return (
            self._redactor.url(identifier)
            if urls.is_web_url(identifier)
            else self._redactor.quote(identifier)
        )


def default_endpoints(server_url: str) -> Metadata:
    """MCP 2025-03-26, "Fallbacks for Servers without Metadata Discovery". It requires PKCE."""
    root = urls.root(server_url)
    return Metadata(
        issuer=root,
        authorization_endpoint=f"{root}/authorize",
        token_endpoint=f"{root}/token",
        registration_endpoint=f"{root}/register",
        code_challenge_methods_supported=["S256"],
    )


def _invalid(fault: str) -> McpOAuthError:
    return McpOAuthError(Failure.INVALID_METADATA, f"The metadata {fault}.", _TELL_OPERATOR)


def _other_json() -> McpOAuthError:
    return McpOAuthError(Failure.NO_METADATA, "The reply is JSON, but no metadata.", _TELL_OPERATOR)
