"""Makes a plan's client ready to call its provider, with the files that it signs in with."""

import re
from pathlib import Path

from .. import quirks
from ..codes import Reason
from ..errors import McpOAuthError
from ..models import Client, Metadata
from ..oauth import grants, token
from ..oauth.access import Dpop
from ..oauth.client_auth import SECRET_METHODS, Caller, ClientKey, Form, preferred_method
from ..redact import Secret
from ..store.home_dir import HomeDir
from ..store.records import Plan
from ..transport.http import Http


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
    """Files are read anew each time, since a workload's platform replaces them as they expire."""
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
    file = home.read(Path(path or ""))
    if file is None:
        raise _unusable(path, "does not exist")
    return Secret(file.data.decode("utf-8-sig", errors="replace").strip())


def _read_jwt(home: HomeDir, path: str | None) -> Secret:
    text = _read(home, path)
    if not re.fullmatch(r"[\w-]+(\.[\w-]*){2,4}", text, re.ASCII):
        raise _unusable(path, "does not hold a JWT and nothing else")
    return text


def _unusable(path: str | None, fault: str) -> McpOAuthError:
    return McpOAuthError(
        Reason.CREDENTIAL_FILE, f"{path} {fault}.", "Put the credential in that file."
    )
