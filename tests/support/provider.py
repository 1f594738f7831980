"""An OAuth provider and an MCP server on loopback, whose faults are switches."""

import base64
import hashlib
import json
import secrets
import socket
import threading
import time
from contextlib import contextmanager, suppress
from dataclasses import dataclass, field
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from urllib.parse import parse_qsl, unquote, urlencode, urlsplit

import pytest

from .mcp_server import McpServer
from .replies import Reply, oauth_error

DEVICE_CODE = "urn:ietf:params:oauth:grant-type:device_code"
JWT_BEARER = "urn:ietf:params:oauth:grant-type:jwt-bearer"
RESOURCE_ROOT = "/.well-known/oauth-protected-resource"
RESOURCE_PATH = f"{RESOURCE_ROOT}/mcp"
SERVER_PATH = "/.well-known/oauth-authorization-server"

# Every secret that any provider of this process has made. No output may hold one.
SECRETS = set()


def new_secret(kind):
    secret = f"{kind}-{secrets.token_hex(12)}"
    SECRETS.add(secret)
    return secret


def jwt(**claims):
    parts = ({"alg": "none"}, {**claims, "jti": secrets.token_hex(8)})
    token = ".".join(_b64(json.dumps(part).encode()) for part in parts) + ".c2ln"
    SECRETS.add(token)
    return token


def _b64(data):
    return base64.urlsafe_b64encode(data).decode().rstrip("=")


def _never(_):
    return None


@dataclass
class Request:
    method: str
    path: str
    query: dict
    headers: object
    body: bytes
    target: str = ""  # The path with its query, as it was sent.

    @property
    def form(self):
        return dict(parse_qsl(self.body.decode()))

    @property
    def json(self):
        return json.loads(self.body) if self.body.startswith(b"{") else {}


@dataclass
class Grant:
    client_id: str
    scope: str | None
    resource: str | None
    refresh_token: str | None = None
    is_revoked: bool = False
    person: dict = field(default_factory=dict)


@dataclass
class Provider:
    issuer_path: str = ""
    metadata: dict = field(default_factory=dict)  # Overrides; None removes a field.
    resource_metadata: dict = field(default_factory=dict)
    token_reply: dict = field(default_factory=dict)
    registration_reply: dict = field(default_factory=dict)
    # By path: a Reply, or a function of the request that may return one, in place of the usual.
    faults: dict = field(default_factory=dict)
    rotates: bool = True
    repeats_refresh_token: bool = True
    issues_refresh_token: bool = True
    token_life: int = 3600
    token_status: int = 200
    token_as_form: bool = False
    token_delay: float = 0
    keeps_one_grant: bool = False  # For a client and an account, however often that approves.
    grace: float = 0  # For how long a refresh token that was replaced is forgiven.
    audience: str | None = None  # With one, access tokens are JWTs.
    default_resource: str | None = None  # For a refresh that names none.
    sends_iss: bool | str = False
    refuses_link: object = _never  # Given its parameters, it may return an error's fields.
    person: dict = field(default_factory=dict)  # The claims of whoever approves next.
    reveals: str | None = None  # Where they show: "id_token", "access_token" or "userinfo".
    device_answers: list = field(default_factory=list)
    tls: object = None
    now: object = time.time

    def __post_init__(self):
        self.requests = []
        self.clients = {}
        self.grants = []
        self.access_tokens = {}
        self.replays = 0
        self.token_request_seen = threading.Event()
        self.may_answer = threading.Event()  # While it is clear, token replies are held back.
        self.may_answer.set()
        self._replaced_at = {}
        self._codes = {}
        self._pushed = {}
        self.refresh_tokens = {}
        self._lock = threading.Lock()
        self._http = _Server(("127.0.0.1", 0), _Handler)
        self._http.provider = self
        if self.tls:
            self._http.socket = self.tls.wrap_socket(self._http.socket, server_side=True)
        self.origin = f"{'https' if self.tls else 'http'}://127.0.0.1:{self._http.server_port}"
        self.url = f"{self.origin}/mcp"
        self.mcp = McpServer(self)
        self._is_stopped = False
        self._serving = threading.Thread(target=self._serve, daemon=True)
        self._serving.start()

    def _serve(self):
        """Not serve_forever, which polls: twenty of those keep a core busy."""
        with self._http:
            while not self._is_stopped:
                self._http.handle_request()

    def stop(self):
        self._is_stopped = True
        with suppress(OSError):
            socket.create_connection(self._http.server_address).close()
        self._serving.join()

    def go_by(self, host):
        self.origin = self.origin.replace("127.0.0.1", host)
        self.url = f"{self.origin}/mcp"
        return self

    @property
    def issuer(self):
        return self.origin + self.issuer_path

    def seen(self, path):
        return [request for request in self.requests if request.path == path]

    @property
    def refreshes(self):
        forms = (request.form for request in self.seen("/token"))
        return [form for form in forms if form.get("grant_type") == "refresh_token"]

    def add_client(self, client_id, method="client_secret_post"):
        secret = None if method == "none" else new_secret("secret")
        self.clients[client_id] = {"client_secret": secret, "token_endpoint_auth_method": method}
        return secret

    def add_key(self):
        key = new_secret("key")
        self.access_tokens[key] = Grant("key", "read", None), float("inf")
        return key

    def grant(self, client_id, scope="read", resource=None):
        """Tokens as if someone else had logged in."""
        alike = [each for each in self._alike(client_id, self.person) if not each.is_revoked]
        if alike and not self.rotates:
            return self._tokens(alike[0])
        self.grants.append(Grant(client_id, scope, resource or self.url, person=self.person))
        return self._tokens(self.grants[-1])

    def _alike(self, client_id, person):
        grants = self.grants if self.keeps_one_grant else ()
        return [each for each in grants if (each.client_id, each.person) == (client_id, person)]

    @contextmanager
    def holding_replies(self):
        """Gives a function that waits until a code or a refresh token has been spent."""
        self.token_request_seen.clear()
        self.may_answer.clear()
        try:
            yield lambda: self.token_request_seen.wait(60) or pytest.fail("nothing was spent")
        finally:
            self.may_answer.set()

    def lose_replies(self, count, instead):
        """The next token requests are carried out, and the client gets `instead()`."""
        left = [instead] * count
        self.faults["/token"] = lambda r: left and self.token(r) and left.pop()()

    def postpone(self, seconds):
        """Makes it as if every token had been issued this much later."""
        self._replaced_at = {token: at + seconds for token, at in self._replaced_at.items()}
        for token, (grant, expires_at) in self.access_tokens.items():
            self.access_tokens[token] = grant, expires_at + seconds

    def drop_access_tokens(self):
        self.access_tokens.clear()

    def revoke_grants(self):
        for grant in self.grants:
            grant.is_revoked = True

    def grant_of(self, access_token):
        grant, expires_at = self.access_tokens.get(access_token, (None, 0))
        return grant if grant and not grant.is_revoked and self.now() < expires_at else None

    def handle(self, request):
        self.requests.append(request)
        fault = self.faults.get(request.path)
        if reply := fault(request) if callable(fault) else fault:
            return reply
        routes = {
            RESOURCE_PATH: self._resource_document,
            SERVER_PATH + self.issuer_path: self.server_document,
            "/register": self._register,
            "/authorize": self._authorize,
            "/pushed": self._push,
            "/device": self._device,
            "/token": self.token,
            "/revoke": self._revoke,
            "/userinfo": self._userinfo,
            "/mcp": self.mcp.handle,
            "/messages": self.mcp.handle_posted,
        }
        return routes.get(request.path, lambda _: Reply(404, "no such page"))(request)

    def _resource_document(self, _):
        usual = {
            "resource": self.url,
            "authorization_servers": [self.issuer],
            "scopes_supported": ["read"],
        }
        return Reply(200, _overridden(usual, self.resource_metadata))

    def server_document(self, _=None):
        usual = {
            "issuer": self.issuer,
            "authorization_endpoint": f"{self.origin}/authorize",
            "token_endpoint": f"{self.origin}/token",
            "registration_endpoint": f"{self.origin}/register",
            "revocation_endpoint": f"{self.origin}/revoke",
            "grant_types_supported": ["authorization_code", "refresh_token"],
            "code_challenge_methods_supported": ["S256"],
        }
        if self.reveals == "userinfo":
            usual["userinfo_endpoint"] = f"{self.origin}/userinfo"
        return Reply(200, _overridden(usual, self.metadata))

    def _register(self, request):
        client_id, method = f"client{len(self.clients)}", request.json["token_endpoint_auth_method"]
        secret = self.add_client(client_id, method)
        reply = {**request.json, "client_id": client_id, "client_secret": secret}
        reply = _overridden(reply, self.registration_reply)
        if reply.get("client_secret") != secret:
            self.add_client(client_id)
            self.clients[client_id]["client_secret"] = reply["client_secret"]
        return Reply(201, reply)

    def require_pushing(self):
        self.metadata["pushed_authorization_request_endpoint"] = f"{self.origin}/pushed"
        self.metadata["require_pushed_authorization_requests"] = True

    def _push(self, request):
        if self._authenticated(request, beside_basic=True) is None:
            return oauth_error("invalid_client", status=401)
        if refusal := self.refuses_link(request.form):
            return Reply(400, refusal)
        uri = f"urn:ietf:params:oauth:request_uri:{secrets.token_urlsafe(12)}"
        self._pushed[uri] = request.form
        return Reply(201, {"request_uri": uri, "expires_in": 90})

    def _authorize(self, request):
        asked, code = request.query, new_secret("code")
        if self.metadata.get("require_pushed_authorization_requests"):
            asked = self._pushed.pop(asked.get("request_uri"), {})
        if "state" not in asked:
            return oauth_error("invalid_request")
        self._codes[code] = asked
        answer = {**(self.refuses_link(asked) or {"code": code}), "state": asked["state"]}
        if self.sends_iss:
            answer["iss"] = (
                self.server_document().body["issuer"] if self.sends_iss is True else self.sends_iss
            )
        return Reply(302, headers={"Location": f"{asked['redirect_uri']}?{urlencode(answer)}"})

    def _device(self, request):
        if self._authenticated(request) is None:
            return oauth_error("invalid_client", status=401)
        code = new_secret("device")
        self._codes[code] = request.form
        answer = {"device_code": code, "user_code": "WDJB-MJHT", "expires_in": 600, "interval": 1}
        return Reply(200, {**answer, "verification_uri": f"{self.origin}/activate"})

    def token(self, request):
        with self._lock:
            outcome = self._decide(request)
        self.token_request_seen.set()
        time.sleep(self.token_delay)
        self.may_answer.wait(60)
        if isinstance(outcome, Reply):
            return outcome
        reply = _overridden(outcome, self.token_reply)
        if self.token_as_form:
            return Reply(
                200, urlencode(reply), {"Content-Type": "application/x-www-form-urlencoded"}
            )
        return Reply(self.token_status, reply)

    def _decide(self, request):
        form = request.form
        client_id = self._authenticated(request)
        if client_id is None:
            return oauth_error("invalid_client", status=401)
        if form["grant_type"] == "refresh_token":
            return self._refresh(form, client_id)
        if form["grant_type"] in ("client_credentials", JWT_BEARER):
            return self._tokens(Grant(client_id, form.get("scope"), form["resource"]), False)
        if form["grant_type"] == DEVICE_CODE and self.device_answers:
            return oauth_error(self.device_answers.pop(0))
        asked = self._codes.pop(form.get("code") or form.get("device_code"), None)
        if asked is None or asked["resource"] != form.get("resource"):
            return oauth_error("invalid_grant", "The code is unknown or has expired")
        if "code" in form:
            challenge = _b64(hashlib.sha256(form["code_verifier"].encode()).digest())
            SECRETS.add(form["code_verifier"])
            if (challenge, form["redirect_uri"]) != (
                asked["code_challenge"],
                asked["redirect_uri"],
            ):
                return oauth_error("invalid_grant", "PKCE failed")
        return self.grant(client_id, asked.get("scope"), asked["resource"])

    def expire_codes(self):
        self._codes.clear()

    def _authenticated(self, request, beside_basic=False):
        form, header = request.form, request.headers.get("Authorization", "")
        if "client_assertion" in form or form.get("grant_type") == JWT_BEARER:
            return form.get("client_id", "")
        client_id, secret = form.get("client_id"), form.get("client_secret")
        method = "client_secret_post" if secret else "none"
        if header.startswith("Basic "):
            if client_id and not beside_basic:
                return None  # As Notion does.
            client_id, secret = map(unquote, base64.b64decode(header[6:]).decode().split(":"))
            method = "client_secret_basic"
        presented = {"client_secret": secret, "token_endpoint_auth_method": method}
        return client_id if self.clients.get(client_id) == presented else None

    def _refresh(self, form, client_id):
        grant = self.refresh_tokens.get(form["refresh_token"])
        age = self.now() - self._replaced_at.get(form["refresh_token"], 0)
        if grant and grant.refresh_token != form["refresh_token"] and not 0 <= age < self.grace:
            self.replays += 1
            grant.is_revoked = True
        if grant is None or grant.is_revoked or grant.client_id != client_id:
            return oauth_error("invalid_grant", "The grant is gone")
        if form.get("resource", self.default_resource) != grant.resource:
            return oauth_error("invalid_target")
        tokens = self._tokens(grant)
        if not self.repeats_refresh_token:
            del tokens["refresh_token"], tokens["scope"]
        return tokens

    def _tokens(self, grant, refreshable=True):
        expiry = self.now() + self.token_life
        access = jwt(aud=self.audience, exp=int(expiry)) if self.audience else new_secret("access")
        if self.reveals == "access_token":
            access = jwt(**grant.person)
        self.access_tokens[access] = grant, expiry
        tokens = {"access_token": access, "token_type": "Bearer", "expires_in": self.token_life}
        if self.reveals == "id_token":
            tokens["id_token"] = jwt(**grant.person)
        if refreshable and self.issues_refresh_token:
            if self.rotates or grant.refresh_token is None:
                self._replaced_at[grant.refresh_token] = self.now()
                grant.refresh_token = new_secret("refresh")
                self.refresh_tokens[grant.refresh_token] = grant
            tokens["refresh_token"] = grant.refresh_token
        return {**tokens, "scope": grant.scope}

    def _userinfo(self, request):
        grant = self.grant_of(request.headers.get("Authorization", " ").split(" ")[1])
        return Reply(200, grant.person) if grant else Reply(401)

    def _revoke(self, request):
        if self._authenticated(request) is None:
            return oauth_error("invalid_client", status=401)
        grant = self.refresh_tokens.get(request.form["token"])
        if grant and grant.refresh_token == request.form["token"]:  # A spent one ends nothing.
            for each in (grant, *self._alike(grant.client_id, grant.person)):
                each.is_revoked = True
        self.access_tokens.pop(request.form["token"], None)
        return Reply(200)


def _overridden(usual, overrides):
    removed = {name for name, value in overrides.items() if value is None}
    return {name: value for name, value in {**usual, **overrides}.items() if name not in removed}


class _Server(ThreadingHTTPServer):
    request_queue_size = 1024
    block_on_close = False

    def handle_error(self, request, client_address):
        with suppress(OSError):  # A client that hangs up is part of many tests.
            raise


class _Handler(BaseHTTPRequestHandler):
    protocol_version = "HTTP/1.1"
    disable_nagle_algorithm = True

    def _serve(self):
        target = urlsplit(self.path)
        body = self.rfile.read(int(self.headers.get("Content-Length", 0)))
        request = Request(
            self.command, target.path, dict(parse_qsl(target.query)), self.headers, body, self.path
        )
        self.server.provider.handle(request).write(self)

    do_GET = do_POST = do_DELETE = do_HEAD = do_CONNECT = _serve

    def log_message(self, *_):
        pass
