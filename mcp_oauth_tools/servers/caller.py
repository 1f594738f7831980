"""A plan's client at its provider, and the grants that need no person."""

import re
from pathlib import Path

from ..codes import Reason
from ..errors import McpOAuthError
from ..models import Client
from ..oauth import token
from ..oauth.access import Dpop
from ..oauth.client_auth import Caller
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


def unattended_grant(home: Home, http: Http, plan: Plan) -> dict[str, str | None]:
    """Files are read anew each time, since a workload's platform replaces them as they expire."""
    options = plan.options
    wanted = {**(options.params or {}), "resource": plan.resource, "scope": plan.scope}
    if options.grant == "client-credentials":
        return {**wanted, "grant_type": "client_credentials"}
    assertion: str | None
    if plan.idp:
        http.guard.trust(plan.idp.token_endpoint)
        idp = Caller(http, plan.idp, Client(client_id=options.idp_client_id or ""))
        id_token = _read_jwt(home, options.id_token_file)
        assertion = token.identity_assertion(
            idp, id_token, {**wanted, "audience": plan.metadata.issuer}
        )
    else:
        assertion = _read_jwt(home, options.assertion_file)
    return {**wanted, "grant_type": token.JWT_BEARER, "assertion": assertion}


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
