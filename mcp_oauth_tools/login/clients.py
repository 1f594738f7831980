"""Gets a login its client: made beforehand, a metadata document, or registered, in that order."""

from dataclasses import dataclass, replace
from urllib.parse import urlsplit

from .. import redact, urls
from ..codes import Failure, Reason
from ..errors import McpOAuthError
from ..home.server import Server
from ..models import Client, Metadata
from ..oauth.client_auth import AUTH_METHODS, SECRET_METHODS, preferred_method
from ..oauth.grants import (
    AUTHORIZATION_CODE,
    CLIENT_CREDENTIALS,
    DEVICE_CODE,
    JWT_BEARER,
    REFRESH_TOKEN,
)
from ..oauth.registration import lacks_registration, register
from ..provider.offer import Offer, require_guessed_page
from ..store.records import Lessons, LoginOptions
from ..transport.http import Http

_DEFAULT_CLIENT_NAME = "mcp-oauth"


@dataclass(frozen=True)
class EarlierClient:
    """The client of the last login or attempt, and the issuer that it belongs to."""

    client: Client
    issuer: str
    token_endpoint: str | None = None
    is_unused: bool = False  # `register` made it for the login that is starting now.

    def belongs_to(self, metadata: Metadata, is_pinned: bool) -> bool:
        """Say whether this is its issuer. A pinned name is a claim that the endpoint must prove."""
        has_moved = not urls.same_origin(self.token_endpoint or "", metadata.token_endpoint)
        return urls.same_issuer(self.issuer, metadata.issuer) and not (is_pinned and has_moved)


@dataclass
class ClientChoice:
    """Chooses the client for one login, and registers it where that is called for."""

    server: Server
    offer: Offer
    options: LoginOptions
    given: LoginOptions
    secret: str | None
    earlier: EarlierClient | None
    lessons: Lessons  # This and the next are brought up to date by `obtain`.
    has_guessed_method: bool = False

    @property
    def metadata(self) -> Metadata:
        return self.offer.metadata

    def obtain(self, http: Http, redirect_uri: str, scope: str | None) -> Client:
        wanted = Client(
            client_name=self.options.client_name or _DEFAULT_CLIENT_NAME,
            redirect_uris=[redirect_uri],
            grant_types=self._grant_types(),
            response_types=["code"],
            scope=scope,
            token_endpoint_auth_method=self.options.auth_method,
        )
        if self.options.client_id or self.options.grant == "jwt-bearer":
            return self._made_beforehand(wanted, self.options.client_id or "")
        if self.secret or self.options.is_unattended:
            raise McpOAuthError(
                Failure.CLIENT_NEEDED,
                "This login needs a client id.",
                "Repeat the login with --client-id CLIENT_ID added.",
                is_usage=True,
            )
        document = self.options.client_metadata_url
        if document and self.metadata.client_id_metadata_document_supported:
            return wanted.but(client_id=_document_url(document), token_endpoint_auth_method="none")
        return self._registered(http, wanted)

    def _grant_types(self) -> list[str]:
        if self.options.grant == "client-credentials":
            return [CLIENT_CREDENTIALS]
        if self.options.is_unattended:
            return [JWT_BEARER]
        # Glean refreshes only for a client that registered the grant.
        grants = [AUTHORIZATION_CODE, REFRESH_TOKEN]
        return [*grants, DEVICE_CODE] if self.options.device else grants

    def _known(self) -> Client | None:
        """Give the earlier client if it is this issuer's, as its credentials are for no other."""
        if self.earlier and self.earlier.belongs_to(self.metadata, self.options.pins_provider):
            return self.earlier.client
        return None

    def _made_beforehand(self, wanted: Client, client_id: str) -> Client:
        entry, earlier, known = self.server.entry, self.earlier, self._known()
        is_inherited = (
            earlier and earlier.client.client_id == client_id and not self.given.client_id
        )
        if earlier and is_inherited and not known:
            config = self.server.words.config
            raise McpOAuthError(
                Failure.CLIENT_OF_OTHER_ISSUER,
                f"The client in {config} belongs to {self.server.redactor.url(earlier.issuer)}, "
                f"and the server now uses {self.server.redactor.url(self.metadata.issuer)}. "
                "Its secret was not sent.",
                f"Make an app at the new issuer and put that in {config}, or remove the old one.",
                needs_person=True,
            )
        secret = self.secret
        if secret is None and entry and entry.client_id in (client_id, None):
            secret = entry.client_secret
        if secret is None and known and known.client_id == client_id:
            secret = known.client_secret
        self.server.home.require_set(client_id, secret)
        if entry and entry.is_direct and not self.options.needs_proxy:
            self.server.home.require_client(entry, client_id, secret)
        if self.options.private_key:
            return wanted.but(client_id=client_id, token_endpoint_auth_method="private_key_jwt")
        method = self.options.auth_method or preferred_method(self.metadata, SECRET_METHODS)
        secret = redact.Secret(secret) if secret and method != "none" else None
        if secret and not (
            self.options.auth_method or self.metadata.token_endpoint_auth_methods_supported
        ):
            self.has_guessed_method = True
            if known and known.client_id == client_id and known.method in SECRET_METHODS:
                method = known.method
        client = wanted.but(
            client_id=client_id, client_secret=secret, token_endpoint_auth_method=method
        )
        return client.but(token_endpoint_auth_method=client.method)

    def _registered(self, http: Http, wanted: Client) -> Client:
        """Register afresh for each login, since providers purge clients and let secrets expire."""
        known = self._known()
        if known and self.earlier and self.earlier.is_unused:
            same = all(
                getattr(known, n) == getattr(wanted, n) for n in ("redirect_uris", "grant_types")
            )
            if same and known.scope in (None, wanted.scope):
                return known
        try:
            return self._register(http, wanted)
        except McpOAuthError as error:
            is_guess_wrong = self.offer.is_guessed and _is_no_answer(error)
            if error.code is not Failure.CLIENT_NEEDED and not is_guess_wrong:
                raise
            if known and known.redirect_uris:  # Hermes or a person set this one up by hand.
                return known
            if self.offer.is_guessed:
                require_guessed_page(http, self.metadata)
            lack = lacks_registration(wanted) if is_guess_wrong else error
            raise self._with_ways_on(lack, http.settings.server_url) from None

    def _register(self, http: Http, wanted: Client) -> Client:
        """Register a public client, or else one with a secret."""
        # Cloudflare 1.3 lists the method `none`, and then registers no public client.
        offered = self.metadata.token_endpoint_auth_methods_supported or AUTH_METHODS
        with_secret = next((each for each in SECRET_METHODS if each in offered), None)
        named = wanted.token_endpoint_auth_method
        is_public = (named or preferred_method(self.metadata, AUTH_METHODS)) == "none"
        if not (is_public and with_secret):
            return register(http, self.metadata, wanted)
        if named or not self.lessons.needs_secret:
            try:
                return register(http, self.metadata, wanted)
            except McpOAuthError as error:
                if error.code is not Failure.REGISTRATION_REFUSED or error.status in (401, 403):
                    raise
                if named:
                    remedy = f"Repeat the login with --auth-method {with_secret} added."
                    raise replace(error, remedy=remedy, needs_person=False) from None
        self.lessons = self.lessons.but(needs_secret=True)
        return register(http, self.metadata, wanted.but(token_endpoint_auth_method=with_secret))

    def _with_ways_on(self, needs_client: McpOAuthError, server_url: str) -> McpOAuthError:
        remedy = needs_client.remedy
        url = [] if self.server.entry_url else [server_url]
        if url and not self.server.redactor.is_showable(server_url):
            url, remedy = ["URL"], f"{remedy} Give the same whole URL as URL."
        if self.metadata.client_id_metadata_document_supported:
            remedy += " In place of an app, this provider also takes --client-metadata-url URL."
        if self.offer.is_guessed:
            remedy += " With no metadata, it may take only a key: `mcp-oauth use-key NAME URL`."
        given, app = self.given.flags, ("--client-id", "CLIENT_ID", "--client-secret-stdin")
        is_showable = given is not None and all(map(self.server.redactor.is_showable, given))
        command = self.server.command("login", *url, *(given or ()), *app) if is_showable else None
        return replace(needs_client, remedy=remedy, command=command)


def _is_no_answer(error: McpOAuthError) -> bool:
    """Say whether a guessed path has nothing. A 403 or a web page there says only that."""
    return error.status in (401, 403) or error.code in (Reason.UNEXPECTED_REPLY, Reason.REDIRECTED)


def _document_url(url: str) -> str:
    if not (urls.is_web_url(url) and url.startswith("https://") and urlsplit(url).path.strip("/")):
        raise McpOAuthError(
            Reason.INVALID_URL,
            "The client metadata URL must be https:// and have a path.",
            "Give one such as https://example.com/mcp-oauth-client.json.",
        )
    return url
