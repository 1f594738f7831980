"""Makes a plan's client ready to call its provider, with the files that it signs in with."""

import re
from pathlib import Path

from ..codes import Reason
from ..errors import McpOAuthError
from ..models import Client
from ..oauth import grants, token
from ..oauth.access import Dpop
from ..oauth.client_auth import Caller, Form
from ..redact import Secret
from ..store.home import Home
from ..store.records import Plan
from ..transport.http import Http


def caller_for(home: Home, http: Http, plan: Plan) -> Caller:
    options = plan.options
    http.redactor.add(*plan.secrets())
    http.guard.allow_private |= bool(options.issuer)
    private_key = _read(home, options.private_key) if options.private_key else None
    dpop = Dpop(plan.dpop_key) if plan.dpop_key else None
    return Caller(http, plan.metadata, plan.client, private_key, dpop)


def unattended_grant(home: Home, http: Http, plan: Plan) -> Form:
    """Files are read anew each time, since a workload's platform replaces them as they expire."""
    options = plan.options
    asked = grants.wanted(plan.resource, plan.scope, options.params)
    if options.grant == "client-credentials":
        return grants.client_credentials(asked)
    if plan.idp is None:
        return grants.jwt_bearer(_read_jwt(home, options.assertion_file), asked)
    http.guard.trust(plan.idp.token_endpoint)
    idp = Caller(http, plan.idp, Client(client_id=options.idp_client_id or ""))
    id_token = _read_jwt(home, options.id_token_file)
    trade = grants.identity_assertion(id_token, plan.metadata.issuer, asked)
    return grants.jwt_bearer(token.request(idp, lambda: trade).tokens.access_token, asked)


def _read(home: Home, path: str | None) -> Secret:
    file = home.read(Path(path or ""))
    if file is None:
        raise _unusable(path, "does not exist")
    return Secret(file.data.decode("utf-8-sig", errors="replace").strip())


def _read_jwt(home: Home, path: str | None) -> Secret:
    text = _read(home, path)
    if not re.fullmatch(r"[\w-]+(\.[\w-]*){2,4}", text, re.ASCII):
        raise _unusable(path, "does not hold a JWT and nothing else")
    return text


def _unusable(path: str | None, fault: str) -> McpOAuthError:
    return McpOAuthError(
        Reason.CREDENTIAL_FILE, f"{path} {fault}.", "Put the credential in that file."
    )
