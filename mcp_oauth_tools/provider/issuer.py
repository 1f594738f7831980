"""A login's client at its provider, for a new login and for one that is stored."""

import re
from collections.abc import Mapping
from pathlib import Path
from typing import NamedTuple

from .. import quirks, redact, urls
from ..codes import Reason
from ..errors import McpOAuthError
from ..home.server import Server
from ..models import Client, ClientKey, Metadata
from ..oauth import grants, token
from ..oauth.access import Dpop
from ..oauth.client_auth import SECRET_METHODS, Caller, Form, preferred_method
from ..oauth.discovery import Discovery, Resource
from ..redact import Secret
from ..store.home_dir import HomeDir
from ..store.login import Login
from ..store.records import Plan
from ..transport.http import Http


class Issuer(NamedTuple):
    """The provider of a stored login, and the client by which the login is known there."""

    server: Server
    http: Http
    login: Login
    challenge: Mapping[str, str]  # The server's latest, which may say where its metadata is.
    other_client: Client | None = None  # In place of the stored one.

    def caller(self, token_endpoint: str | None = None) -> Caller:
        """Give the client as the login was made. No stored secret goes to a guessed endpoint."""
        login, client = self.login, self.other_client or self._client()
        if login.issuer_has_changed:
            raise McpOAuthError(
                Reason.ISSUER_CHANGED,
                "The token is from another issuer than the metadata file's.",
                "",
            )
        metadata = login.provider
        if token_endpoint:
            named = Metadata(issuer=urls.root(token_endpoint), token_endpoint=token_endpoint)
            metadata = (metadata or named).but(token_endpoint=token_endpoint)
        if metadata:
            self.http.guard.trust(metadata.token_endpoint)
        metadata = metadata or self._discovered()
        if plan := login.plan:
            return caller_for(
                self.server.home, self.http, plan.but(client=client, metadata=metadata)
            )
        return Caller(self.http, metadata, client)

    def resource(self) -> str:
        """Give the resource: ours, else the token file's, else the published one, else the URL."""
        if self.login.resource:
            return self.login.resource
        published = self._published()
        return published.identifier if published else urls.bare(self.http.settings.server_url)

    def successor(self) -> str | None:
        """Give the issuer that the server uses now, if it is certainly not the stored one."""
        stored, options = self.login.provider, self.login.options
        if stored is None or options.pins_provider:
            return None
        discovery = Discovery(self.http, self.challenge, resource=options.resource)
        try:
            resource = discovery.find_resource()
            if any(urls.same_issuer(stored.issuer, listed) for listed in resource.issuers):
                return None
            current = discovery.find_provider(resource)
        except McpOAuthError:
            return None
        if current is None or urls.same_issuer(current.issuer, stored.issuer):
            return None
        return current.issuer

    def require_same_endpoint(self, stored: Metadata) -> None:
        """Raise if a token endpoint that has stopped speaking OAuth was moved by its issuer."""
        options = self.login.options
        discovery = Discovery(self.http, issuer=options.issuer, endpoints=options.endpoints)
        try:
            current = discovery.find_issuer([stored.issuer])
        except McpOAuthError:
            return
        if current and not urls.same_server(current.token_endpoint, stored.token_endpoint):
            address = self.server.redactor.url(current.token_endpoint)
            message = f"The provider has moved its token endpoint to {address}."
            raise McpOAuthError(Reason.ENDPOINT_MOVED, message, "Log in again.")

    def _client(self) -> Client:
        login, entry, home = self.login, self.server.entry, self.server.home
        client, plan = login.client, login.plan
        if entry and (configured := entry.client_id):
            # Hermes rewrites the client file from these, so the file says nothing of the login.
            secret = entry.client_secret
            if plan and plan.client.client_id != configured:
                return plan.client
            if (stored := plan.client if plan else client) and home.hides(configured, secret):
                return stored
            home.require_set(configured, secret)
            client = plan.client if plan else client or Client(client_id=configured)
            matches = secret and client.client_id == configured
            return client.but(client_secret=redact.Secret(secret or "")) if matches else client
        if client is None:
            message = "The client file is missing or corrupt, and a refresh needs it."
            raise McpOAuthError(Reason.CLIENT_MISSING, message, "Log in again.")
        if login.client_is_foreign:
            message = (
                "The client file holds another client than the one that the token was issued to."
            )
            raise McpOAuthError(Reason.CLIENT_MISMATCH, message, "Log in again.")
        return client

    def _published(self) -> Resource | None:
        try:
            return Discovery(self.http, self.challenge).find_resource()
        except McpOAuthError as error:
            # An outage passes. A firewall may guard these paths for good.
            if error.is_outage and error.code is not Reason.FIREWALL:
                raise
            return None

    def _discovered(self) -> Metadata:
        named = self.login.named_issuer
        own_url = self.login.url or self.server.entry_url
        if own_url and not named and not urls.same_origin(own_url, self.http.settings.server_url):
            raise _endpoint_unknown()  # Another server does not get to say who issued the login.
        discovery = Discovery(self.http, self.challenge)
        try:
            resource = discovery.find_resource()
            issuers = [
                each for each in resource.issuers if not named or urls.same_issuer(each, named)
            ]
            if named and resource.issuers and not issuers:
                message = (
                    "The server no longer lists this login's issuer, "
                    f"{self.server.redactor.url(named)}."
                )
                raise McpOAuthError(Reason.ISSUER_CHANGED, message, "")
            # Of several, nothing says which one granted this login.
            found = None if len(issuers) > 1 else discovery.find_provider(Resource("", issuers))
        except McpOAuthError as error:
            if error.is_outage or error.code in (Reason.ISSUER_CHANGED, Reason.ADDRESS_REFUSED):
                raise
            found = None
        if found is None or (named and not urls.same_issuer(found.issuer, named)):
            raise _endpoint_unknown()
        return found


def caller_for(home: HomeDir, http: Http, plan: Plan) -> Caller:
    options = plan.options
    http.redactor.add(*plan.secrets())
    http.guard.allow_private |= bool(options.issuer)
    if options.token_endpoint:
        http.guard.trust(options.token_endpoint)
    key = _client_key(home, plan) if options.private_key else None
    dpop = Dpop(plan.dpop_key) if plan.dpop_key else None
    return Caller(http, plan.metadata, plan.client, key, dpop)


def unattended_grant(home: HomeDir, http: Http, plan: Plan) -> Form:
    """Build the grant that needs no person. Files are read anew, as platforms replace old ones."""
    options = plan.options
    asked = grants.wanted(plan.resource, plan.scope, options.params)
    if options.grant == "client-credentials":
        return grants.client_credentials(asked)
    if plan.idp is None:
        return grants.jwt_bearer(_read_jwt(home, options.assertion_file), asked)
    return grants.jwt_bearer(_identity_assertion(home, http, plan, plan.idp, asked), asked)


def _client_key(home: HomeDir, plan: Plan) -> ClientKey:
    options, audience = plan.options, plan.options.assertion_audience
    return ClientKey(
        _read(home, options.private_key),
        options.key_id,
        _read(home, options.certificate) if options.certificate else None,
        audience == "token-endpoint"
        if audience
        else quirks.of(plan.metadata.issuer).addresses_endpoint,
    )


def _identity_assertion(
    home: HomeDir, http: Http, plan: Plan, idp: Metadata, asked: Form
) -> str | None:
    options, secret_file = plan.options, plan.options.idp_client_secret_file
    client = Client(
        client_id=options.idp_client_id or "",
        client_secret=_read(home, secret_file) if secret_file else None,
        # Basic first, which is the default of RFC 8414 §2.
        token_endpoint_auth_method=preferred_method(idp, SECRET_METHODS[::-1]),
    )
    id_token = _read_jwt(home, options.id_token_file)
    trade = grants.identity_assertion(id_token, plan.metadata.issuer, asked)
    http.guard.trust(idp.token_endpoint)
    try:
        return token.request(Caller(http, idp, client), lambda: trade).tokens.access_token
    except McpOAuthError as error:
        if error.code is not Reason.CLIENT_REFUSED:
            raise
        raise McpOAuthError(
            Reason.CREDENTIAL_FILE,
            f"The trade at the identity provider failed. {error.message}",
            "Check the client's id there. If it has a secret, repeat the login with "
            "--idp-client-secret-file FILE added.",
        ) from None


def _read(home: HomeDir, path: str | None) -> Secret:
    data = home.read(Path(path or ""))
    if data is None:
        raise _unusable(path, "does not exist")
    return Secret(data.decode("utf-8-sig", errors="replace").strip())


def _read_jwt(home: HomeDir, path: str | None) -> Secret:
    text = _read(home, path)
    if not re.fullmatch(r"[\w-]+(\.[\w-]*){2,4}", text, re.ASCII):
        raise _unusable(path, "does not hold a JWT and nothing else")
    return text


def _unusable(path: str | None, fault: str) -> McpOAuthError:
    return McpOAuthError(
        Reason.CREDENTIAL_FILE, f"{path} {fault}.", "Put the credential in that file."
    )


def _endpoint_unknown() -> McpOAuthError:
    return McpOAuthError(
        Reason.TOKEN_ENDPOINT_UNKNOWN,
        "There is no metadata file, and discovery does not say who issued this login.",
        "Diagnose with --token-endpoint and the provider's token URL, or log in again.",
    )
